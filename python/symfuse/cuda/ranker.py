"""Ranks a kernel's schedules: prune, predict all survivors, then plan the best for their exact needs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from symfuse.algebra import Axis, Term, size
from symfuse.algebra.sliding import windows
from symfuse.backends import Ranking
from symfuse.cuda import atoms, model, orders, registers, space, wide_model, wide_space
from symfuse.cuda.candidates import Candidates, Choice
from symfuse.cuda.grid import launch_order
from symfuse.cuda.nodes import Fetch, Fold
from symfuse.cuda.plan import OutOfSharedMemory, ThreadPlan, plan
from symfuse.cuda.settings import CHUNK_PREFIX
from symfuse.cuda.work import WorkSummary
from symfuse.errors import Unsupported
from symfuse.sgraph.device import Device
from symfuse.sgraph.instantiate import with_sizes
from symfuse.sgraph.ir import Kernel, Schedule
from symfuse.tile import grouping
from symfuse.tile.build import build
from symfuse.tile.program import TileProgram

_SPARE_PLANS = 2
_MOST_REJECTED = 40
_MOST_WIDE_REJECTED = 8
# While a product is in flight, ptxas can move none of its registers.
_WIDE_MARGIN = 24
_GROUP = 8
_FEWEST_IN_A_GROUP = 1.4


def tile(kernel: Kernel, schedule: Schedule | None = None) -> TileProgram:
    """Of a schedule's choices, only the grouping of rows changes it."""
    schedule = schedule or kernel.schedule
    return build(kernel, unscale=True, group=bool(schedule and schedule.options.get(grouping.OPTION)))


def rank(kernel: Kernel, device: Device, sizes: Mapping[str, int], keep: int) -> Ranking:
    """The `keep` fastest schedules. `sizes` has typical run-time sizes, and the part counts so far."""
    kernel = with_sizes(replace(kernel, schedule=None), _part_counts(kernel, sizes))
    summary = WorkSummary(tile(kernel), sizes, atoms.available(device))
    ranking = _rank_by_warps(kernel, summary, device, keep)
    if grouped := _rank_in_groups(kernel, sizes, device, keep):
        return min(ranking, grouped, key=lambda found: found.schedules[0].predicted_seconds or 0)
    if not atoms.of_warpgroups(device) or not (wide := _rank_by_warpgroups(kernel, summary, device, keep)):
        return ranking
    both = sorted((*ranking.schedules, *wide.schedules), key=lambda schedule: schedule.predicted_seconds or 0)
    funnel = {stage: count + wide.funnel["efficient"] for stage, count in ranking.funnel.items()}
    return Ranking(tuple(both[:keep]), funnel, (wide if both[0].layout == "wgmma" else ranking).explanation)


def explain(kernel: Kernel, device: Device) -> dict[str, float]:
    """The terms of the prediction for an instantiated kernel with a schedule, in seconds."""
    assert kernel.schedule is not None
    summary, schedule = WorkSummary(tile(kernel), {}, atoms.available(device)), kernel.schedule
    planned = plan(summary.program, schedule, device)
    chosen = planned.settings
    row: dict[Choice, int] = {}
    row.update(chosen.sizes.items())
    row["overlap"] = chosen.overlap
    row |= {"warps": chosen.warps * chosen.sharing, "stages": chosen.stages, "slices": chosen.slices}
    row |= {"cluster": chosen.cluster, "parts": schedule.parts, "mma": schedule.layout == "mma"}
    one = Candidates(summary, {choice: np.array([float(value)]) for choice, value in row.items()})
    needs = np.array([[registers.estimate(planned)], [planned.shared_bytes]], float)
    prediction = wide_model.predict(one, device) if chosen.blocks else model.predict(one, device, *needs)
    return _terms(prediction, 0)


def _terms(prediction: model.Prediction, row: int) -> dict[str, float]:
    return {name: float(f"{values[row]:.4g}") for name, values in prediction.terms.items()}


def _rank_in_groups(kernel: Kernel, sizes: Mapping[str, int], device: Device, keep: int) -> Ranking | None:
    """None unless the rows look up matrices, and so many that most share theirs with another."""
    if not (found := grouping.grouped(kernel)):
        return None
    # A launch is told the extent of each run-time axis of the kernel's grid, so two cannot become one.
    before, after = (sum(isinstance(it.extent, Term) for it in own.grid) for own in (kernel, found[0]))
    summary = WorkSummary(build(kernel, unscale=True, group=True), sizes, atoms.available(device))
    if before != after or summary.groups[1] < _FEWEST_IN_A_GROUP:
        return None
    try:
        ranking = _rank_by_warps(kernel, summary, device, keep)
    except Unsupported:
        return None
    # The axes that the rows stand for still need a size.
    ones = {axis.name: 1 for axis in kernel.grid}
    return replace(
        ranking, schedules=tuple(replace(it, tiles={**ones, **it.tiles}) for it in ranking.schedules)
    )


def _rank_by_warpgroups(kernel: Kernel, summary: WorkSummary, device: Device, keep: int) -> Ranking | None:
    chunked = space.chunked_axes(summary, False)
    if summary.orders or (pool := wide_space.survivors(summary, device, chunked)) is None:
        return None
    seconds, rows, schedules = wide_model.predict(pool, device).seconds, list[int](), []
    for row in np.argsort(seconds, kind="stable")[
        : min(keep + _MOST_WIDE_REJECTED, np.isfinite(seconds).sum())
    ]:
        if len(rows) < keep and (
            fitted := _with_room(kernel, summary, pool.where(np.array([row])), device, chunked)
        ):
            rows.append(row)
            schedules.append(fitted)
    if not rows:
        return None
    best = pool.where(np.array(rows))
    best["stages"][:] = [schedule.options["stages"] for schedule in schedules]
    return _ranking(wide_model.predict(best, device), schedules, {"efficient": pool.count}, keep)


def _with_room(
    kernel: Kernel, summary: WorkSummary, one: Candidates, device: Device, chunked: list[Axis]
) -> Schedule | None:
    """The schedule with as many stages as fit, if it runs as the model took it to."""
    base = _schedule(one, device, chunked, for_warpgroups=True)
    for stages in range(int(one["stages"][0]), 1, -1):
        options = {**base.options, "stages": stages, "cluster": int(one["cluster"][0])}
        options |= {"overlap": 1} if one["overlap"][0] else {}
        schedule = replace(base, layout="wgmma", options=options)
        try:
            planned = _checked(kernel, summary, schedule, device)
        except OutOfSharedMemory:
            continue
        except Unsupported:
            return None
        folds = [node for phase in planned.phases for node in phase.nodes if isinstance(node, Fold)]
        fed_by_tma = [fold for fold in folds if isinstance(getattr(fold.operands[-1], "write", None), Fetch)]
        is_piped = len(fed_by_tma) >= len(wide_space.products(summary))
        # TMA takes no window that moves by more than one pixel, and nothing else would bring it ahead.
        is_piped &= sum(load.slides for load in summary.loads) <= sum(
            bool(windows(fetch.boxed.load)) for fetch in planned.fetches
        )
        return schedule if is_piped and not any(phase.staged for phase in planned.phases) else None
    return None


def _rank_by_warps(kernel: Kernel, summary: WorkSummary, device: Device, keep: int) -> Ranking:
    reason = f"no tiles fit the registers and shared memory of {device.name}"
    for chunk_all in (False, True):
        chunked = space.chunked_axes(summary, chunk_all)
        pool, funnel = space.survivors(summary, device, chunked)
        if not pool.count:
            continue
        prediction = model.predict(pool, device)
        waiting = np.argsort(prediction.seconds, kind="stable")
        plans: dict[int, tuple[Schedule, ThreadPlan]] = {}
        for _ in range(keep + _SPARE_PLANS + _MOST_REJECTED):
            if len(plans) >= keep + _SPARE_PLANS or not len(waiting):
                break
            row, waiting = waiting[0], waiting[1:]
            schedule = _schedule(pool.where(np.array([row])), device, chunked)
            try:
                plans[row] = schedule, _checked(kernel, summary, schedule, device)
            except Unsupported as error:
                # The model was too hopeful about this one, and so about all like it that need no less.
                reason, is_staged = error.message, pool["stages"] > 0
                need = prediction.registers if isinstance(error, registers.Spills) else prediction.shared
                alike = (pool["mma"] == pool["mma"][row]) & (is_staged == is_staged[row])
                waiting = waiting[~(alike & (need >= need[row]) & (need > need.min()))[waiting]]
        if plans:
            needs = np.array([(registers.estimate(it), it.shared_bytes) for _, it in plans.values()], float)
            exact = model.predict(pool.where(np.array(list(plans))), device, needs[:, 0], needs[:, 1])
            return _ranking(exact, [schedule for schedule, _ in plans.values()], funnel, keep)
    raise Unsupported(reason)


def _part_counts(kernel: Kernel, sizes: Mapping[str, int]) -> dict[str, int]:
    """The sizes that will be constants when the kernel is lowered."""
    own = kernel.split and kernel.split.part.extent
    return {name: count for name, count in sizes.items() if name.endswith("parts") and size(name) is not own}


def _checked(kernel: Kernel, summary: WorkSummary, schedule: Schedule, device: Device) -> ThreadPlan:
    if kernel.split and isinstance(kernel.split.part.extent, Term):
        kernel = with_sizes(kernel, {kernel.split.part.extent.attr: schedule.parts})
    planned = plan(tile(kernel, schedule), schedule, device)
    folded = (node.reduce for phase in planned.phases for node in phase.nodes if isinstance(node, Fold))
    if any(orders.is_running(node, planned.program) for node in folded):
        raise Unsupported("with these tiles, a scan would take quadratic time")
    limit = space.register_limit(summary, 32 * planned.settings.warps)
    if planned.settings.blocks:  # The producer's warpgroup gives up its share of the file.
        limit = space.register_limit(summary, 32) - _WIDE_MARGIN
    if registers.estimate(planned) > limit:
        raise registers.Spills("every schedule would spill registers")
    return planned


def _ranking(
    prediction: model.Prediction, planned: list[Schedule], funnel: Mapping[str, int], keep: int
) -> Ranking:
    order = np.argsort(prediction.seconds, kind="stable")[:keep]
    # Six digits hide the last bits, which differ between NumPy's vector paths.
    seconds = {row: float(f"{prediction.seconds[row]:.6g}") for row in order}
    schedules = (replace(planned[row], predicted_seconds=seconds[row]) for row in order)
    return Ranking(tuple(schedules), funnel, _terms(prediction, order[0]))


def _schedule(one: Candidates, device: Device, chunked: list[Axis], for_warpgroups: bool = False) -> Schedule:
    tiles = {axis.name: int(one[axis][0]) for axis in one.summary.program.tiled}
    options = {name: int(one[name][0]) for name in ("warps", "stages", "slices")}
    if not for_warpgroups and (cluster := int(one["cluster"][0])) > 1:
        options |= {"warps": options["warps"] // cluster, "cluster": cluster}
    options["group"] = _group(one, device)
    options |= {grouping.OPTION: 1} if one.summary.program.grouping else {}
    options |= {CHUNK_PREFIX + axis.name: int(one[axis][0]) for axis in chunked}
    return Schedule(tiles, "mma" if one["mma"][0] else "simt", options, int(one["parts"][0]))


def _group(one: Candidates, device: Device) -> int:
    """How many tiles of the slower axes the blocks go through before they move along the fastest."""
    moving = [entry for entry in launch_order(one.summary.program) if one.tiles(entry[0])[0] > 1]
    if len(moving) < 2:
        return 1
    (fast, is_uneven), (slow, _) = moving[:2]
    loads = [load for load in one.summary.loads if load.streams]
    if is_uneven:
        # The longest blocks of as many batches as L2 can hold go first.
        batches = one.blocks[0] / one.tiles(fast)[0]
        batch_bytes = sum(model.distinct_bytes(one, load)[0] for load in loads) / batches
        return 1 << int(np.log2(np.clip(device.cache_bytes / 2 / max(batch_bytes, 1), 1, 2 * batches - 1)))
    crossed = {(fast in load.axes, slow in load.axes) for load in loads} >= {(True, False), (False, True)}
    return _GROUP if crossed else 1
