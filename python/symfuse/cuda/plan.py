"""Spreads a tile program over a block's threads: a phase for each loop, and one for the final stores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from symfuse.algebra import DType, Term, indices, substitute
from symfuse.cuda import access, distribute, nodes, operands, orders, pipeline, settings
from symfuse.cuda.boxes import MAP_BYTES
from symfuse.cuda.butterfly import WORD_BYTES
from symfuse.cuda.hopper import BARRIER_BYTES
from symfuse.cuda.layout import BitSpace
from symfuse.cuda.nodes import Distributed, Phase
from symfuse.cuda.shared import SWIZZLE_PERIOD
from symfuse.cuda.values import Result
from symfuse.cuda.wide_values import WideValues
from symfuse.errors import TooLarge, Unsupported
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Schedule
from symfuse.tile.program import Carry, Grouping, Loop, Store, TileProgram, extreme, is_ready, surface

# A mask over fewer of a thread's elements costs less than a second copy of the loop.
_FEWEST_MASKED_BITS = 4


class OutOfSharedMemory(TooLarge):
    """A schedule that needs more shared memory than a block has."""


@dataclass(frozen=True)
class ThreadPlan:
    """It has one of `pipelines` for each of its `phases`. Tensor maps are built at the byte `staging`."""

    program: TileProgram
    settings: settings.Settings
    space: BitSpace
    phases: Sequence[Phase]
    pipelines: Sequence[pipeline.Pipeline]
    shared_bytes: int
    staging: int = 0
    search: nodes.Search | None = None

    @property
    def rings(self) -> list[nodes.Ring]:
        return [ring for phase in self.phases for ring in phase.rings.values()]

    @property
    def fetches(self) -> list[nodes.Fetch]:
        return [fetch for ring in self.rings for fetch in ring.fetches]


def plan(program: TileProgram, schedule: Schedule, device: Device) -> ThreadPlan:
    planner = _Planner(program, settings.read(program, schedule, device))
    phases = [*map(planner.loop, program.loops), planner.finish()]
    users = [phase for phase in phases if phase.shared_bytes]
    # A persistent block's first phase follows the last one of its previous tile.
    followers = users if planner.settings.blocks else users[1:]
    pipelines = [pipeline.of(phase, reuses_memory=phase in followers) for phase in phases]
    taken = max(phase.shared_bytes for phase in phases)
    result = ThreadPlan(program, planner.settings, planner.space, phases, pipelines, taken)
    if program.grouping:
        words = planner.space.sizes[program.grouping.rows] + planner.settings.threads
        search = planner.search(program.grouping, taken)
        result = replace(result, search=search, shared_bytes=taken + words * WORD_BYTES)
    if planner.settings.blocks:
        result = _with_rings_placed(result)
        if planner.settings.overlap and not any(phase.chain for phase in phases):
            raise Unsupported(
                "overlap needs a loop in which one product feeds another, from tiles that TMA brings"
            )
        if len(program.inputs) + len(program.outputs) >= device.most_bindings:
            raise Unsupported("the kernel has no binding to spare for its tensor maps")
    if result.shared_bytes > device.block_bytes:
        raise OutOfSharedMemory(
            f"the schedule needs {result.shared_bytes} bytes of shared memory, and {device.name} gives a "
            f"block {device.block_bytes}; use smaller tiles or fewer stages"
        )
    return result


def _with_rings_placed(planned: ThreadPlan) -> ThreadPlan:
    """Rings lie behind what the phases share, since the producer runs on into the next phase."""
    if not planned.rings:
        raise Unsupported("TMA can make none of the kernel's loads; choose the mma layout")
    end = planned.shared_bytes
    for tile in sorted((fetch.tile for fetch in planned.fetches), key=lambda tile: -tile.tile_bytes):
        tile.offset = end + -end % min(SWIZZLE_PERIOD, tile.tile_bytes)
        end = tile.offset + tile.bytes
    staging, end = end, end + MAP_BYTES * len(planned.fetches)
    for ring in planned.rings:
        ring.barriers, end = end, end + 2 * BARRIER_BYTES * ring.slots
    return replace(planned, shared_bytes=end + SWIZZLE_PERIOD, staging=staging)


def _chain(phase: Phase) -> nodes.Chain | None:
    """The step's two products, if the second can wait until the next step has started the first."""
    products = [node for node in phase.nodes if isinstance(node, nodes.Fold) and node.is_wide]
    if len(products) != 2 or phase.stores or phase.shared_bytes or any(fold.chunks for fold in products):
        return None
    first, second = products
    lagging = next((carry for carry in phase.carried if carry.update is second), None)
    (a, b), is_fresh = second.operands, first.initial is None and phase.axis in first.depends
    is_streamed = isinstance(b, nodes.Described) and 1 in phase.rings and b.write in phase.rings[1].fetches
    if lagging and second.initial and is_fresh and is_streamed and not isinstance(a, nodes.Described):
        return nodes.Chain(first, second, lagging)
    return None


class _Planner(WideValues):
    def loop(self, loop: Loop) -> Phase:
        phase = self._begin(loop)
        phase.steps = [self._uniform(number) for number in loop.steps(self.space.sizes)]
        phase.most_steps = loop.run_length(self.space.sizes).bounds[1]
        states = {carry: self._state(loop, carry) for carry in loop.carries}
        initial = {carry: self.value(carry.initial, state.layout) for carry, state in states.items()}
        finals = {}
        with self._walking([loop.axis]):
            self.results |= {carry.state: Result(state) for carry, state in states.items()}
            for carry, state in states.items():
                after = nodes.State(state.dtype, state.mask, state.layout, frozenset())
                if (found := carry.accumulation) and found.deferrable:
                    start = self._repaired(state, carry.state, found.repair)
                    update: Distributed = self._fold(found.reduce, start)
                    finals[carry.state] = self._combined(found.reduce, after)
                else:
                    update, finals[carry.state] = self.value(carry.update, state.layout), Result(after)
                phase.carried.append(nodes.Carried(initial[carry], state, update, after))
            phase.stores += map(self._store, loop.stores)
        self.results |= finals
        self.arranger.states |= {term: end.node.layout for term, end in finals.items() if not end.spread}
        self._find_masks(loop)
        phase.chain = _chain(phase) if self.settings.overlap else None
        return phase

    def finish(self) -> Phase:
        phase = self._begin(None)
        phase.stores += map(self._store, self.program.stores)
        return phase

    def search(self, grouping: Grouping, offset: int) -> nodes.Search:
        axis = settings.searched(grouping)
        self._begin(None)
        key = substitute(grouping.key, {grouping.rows: axis})
        layout = distribute.coalesced(self.space, self.arranger.walk_through(key), fill=True)
        tests = [Term("eq", (key, grouping.number), DType.BOOL), operands.inside(axis)]
        return nodes.Search(grouping, axis, [self.value(it, layout, direct=True) for it in tests], offset)

    def _begin(self, loop: Loop | None) -> Phase:
        """Nothing that lives in shared memory outlasts its phase."""
        self.values, self.staged, self.writes = {}, {}, {}
        self.phase = Phase(loop.axis if loop else None)
        self.arranger.enter(loop)
        return self.phase

    def _find_masks(self, loop: Loop) -> None:
        """Comparisons of the loop's index that cost a thread many selections in each step."""
        # A scan's running total would not pass from one copy of the loop to the other.
        has_scan = any(isinstance(node, nodes.Prefix) for node in self.phase.nodes)
        is_piped = (self.phase.copies or self.phase.rings) and not has_scan
        maps = [node for node in self.phase.nodes if isinstance(node, nodes.Pointwise) and is_piped]
        wide = (node.term for node in maps if node.registers.bit_count() >= _FEWEST_MASKED_BITS)
        for test in surface(*(term.args[0] for term in wide if term.op == "select")):
            match test:
                case Term(op="lt" | "le", args=(Term(dtype=DType.INDEX) as a, b)):
                    gap = a - b - int(test.op == "le")  # Negative where the test holds.
                    holds_early = indices.stride(gap, loop.axis) == 1
                    limit = loop.axis - (gap if holds_early else -gap - 1)
                    is_known = is_ready(limit) and limit.free <= {*self.program.grid} - {*self.space.listed}
                    if is_known and (end := extreme(limit, self.space.sizes, highest=False)) is not None:
                        self.phase.masks[test] = holds_early, self._uniform(end)

    def _state(self, loop: Loop, carry: Carry) -> nodes.State:
        mask, found = self.space.mask(carry.state.free), carry.accumulation
        if found:
            layout = self.arranger.of_reduction(found.reduce).layout.restrict(mask)
        else:
            layout = distribute.coalesced(self.space, self.arranger.walk_through(carry.state), fill=True)
        if not (found and found.deferrable):
            self.arranger.states[carry.state] = layout
        return self._add(nodes.State(carry.state.dtype, mask, layout, frozenset([loop.axis])))

    def _repaired(self, state: Distributed, term: Term, factor: Term | None) -> Distributed:
        if factor is None:
            return state
        operands = [state, self.value(factor, state.layout)]
        return nodes.Pointwise(*self._of(term * factor, state.layout), term * factor, operands)

    def _store(self, store: Store) -> nodes.GlobalStore:
        scanned = {node.along for node in orders.scans(self.program)}
        with self._walking(chunks := sorted(self._walked(store.chunks), key=scanned.__contains__)):
            layout = self.arranger.of_store(store)
            place = self._place(access.of_store(store), layout)
            if store.tensor.dtype.bits == 4 and not place.vector:
                raise Unsupported(f"the 4-bit values of {store.tensor} must be stored in aligned pairs")
            value = self.value(store.term, layout)
            return nodes.GlobalStore(value, place, self.space.mask(store.axes), layout, chunks)
