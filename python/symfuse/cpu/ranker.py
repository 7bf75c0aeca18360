"""Makes a kernel's tile program, and ranks its schedules by the cost model."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from symfuse.algebra import Size, Term, const, index, rewrite
from symfuse.backends import Ranking
from symfuse.cpu import dots
from symfuse.cpu.access import UNKNOWN_EXTENT
from symfuse.cpu.model import Model, group_sizes
from symfuse.cpu.plan import Strategy, VectorPlan
from symfuse.cpu.planner import plan
from symfuse.cpu.space import enumerate_candidates, strategies, tiled_axes
from symfuse.errors import Unsupported
from symfuse.lower import weights
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Kernel, Schedule
from symfuse.tile import grouping
from symfuse.tile.build import build
from symfuse.tile.program import TileProgram

# Whole axes are walked in shorter pieces only when nothing fits otherwise.
_CHUNKS = (Strategy.chunk, 256, 32)


def tile(kernel: Kernel, schedule: Schedule) -> TileProgram:
    chunk = Strategy.of(schedule.layout, schedule.options).chunk
    return build(weights.as_run(kernel), chunk, group=bool(schedule.options.get(grouping.OPTION)))


def rank(kernel: Kernel, device: Device, sizes: Mapping[str, int], keep: int) -> Ranking:
    """The `keep` fastest schedules of a kernel. `sizes` are typical values of its run-time sizes."""
    # A matrix that can be turned at load time always is: its stream then suits any number of rows.
    turnable = weights.turnable(kernel)
    turns = [bool(turnable), *([False] if any(len(weight.shape) > 2 for weight in turnable) else [])]
    groups = [False, *([True] if grouping.grouped(kernel) else [])]
    # Grouped rows are one axis, and the others that they stand for still need a size.
    ones = {axis.name: 1 for axis in kernel.grid}
    for chunk in _CHUNKS:
        found = []
        for turn, group in product(turns, groups):
            program = build(weights.turn(kernel) if turn else kernel, chunk, group=group)
            ranking = _rank(program, device, sizes, keep, chunk)
            options = {name: 1 for name, used in ((weights.OPTION, turn), (grouping.OPTION, group)) if used}
            schedules = [
                replace(best, tiles={**ones, **best.tiles}, options={**best.options, **options})
                for best in ranking.schedules
            ]
            found += [replace(ranking, schedules=tuple(schedules))] if schedules else []
        if found:
            return min(found, key=lambda ranking: ranking.schedules[0].predicted_seconds or 0)
    raise Unsupported(f"no tiles of the kernel fit a core's {device.block_bytes} bytes of scratch")


def _rank(program: TileProgram, device: Device, sizes: Mapping[str, int], keep: int, chunk: int) -> Ranking:
    @cache
    def value(size: Size) -> int:
        def typical(node: Term) -> Term:
            if node.op in ("size", "scalar", "axis", "load") and node.dtype.is_integer:
                return const(sizes.get(node.attr, UNKNOWN_EXTENT), node.dtype)
            return node

        known = rewrite(index(size), typical)
        return known.attr if known.op == "const" else UNKNOWN_EXTENT

    extents = {axis: max(1, value(axis.extent)) for axis in tiled_axes(program)}
    if program.grouping:
        extents[program.grouping.rows] = math.ceil(group_sizes(program.grouping, value)[1])
    funnel: Counter[str] = Counter()
    best: list[tuple[Schedule, dict[str, float]]] = []
    seen: list[tuple[VectorPlan, dict[str, int]]] = []
    for strategy in strategies(program, chunk, dots.choices(program, device)):
        steps = plan(program, strategy)
        if earlier := next((counts for other, counts in seen if other == steps), None):
            funnel.update(space=earlier["space"], valid=earlier["valid"])
            continue
        found, counts = enumerate_candidates(program, steps, extents, device)
        seen.append((steps, counts))
        funnel.update(counts)
        if not len(found):
            continue
        terms = Model(program, steps, found, device, value).predict()
        seconds = sum(terms.values(), np.zeros(len(found)))
        for at in np.argsort(seconds, kind="stable")[:keep]:
            tiles = {axis.name: int(found.tiles[axis][at]) for axis in program.tiled}
            parts, predicted = int(found.parts[at]), float(seconds[at])
            schedule = Schedule(tiles, strategy.layout, strategy.options, parts, predicted)
            best.append((schedule, {name: float(term[at]) for name, term in terms.items()}))
    best.sort(key=lambda entry: entry[0].predicted_seconds or 0)
    return Ranking(tuple(schedule for schedule, _ in best[:keep]), dict(funnel), best[0][1] if best else {})
