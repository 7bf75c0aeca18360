"""A kernel's function: its block's place in the grid, and the walk through each phase's pipeline."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain

from iree.compiler import ir

from symfuse.algebra import Axis, DType, Term
from symfuse.cuda import grid, instructions, linear, nodes, pipeline, registers, rings, roles
from symfuse.cuda.code import Code, Register, Registers
from symfuse.cuda.elements import UNSIGNED
from symfuse.cuda.linear import Linear
from symfuse.cuda.overlap import Overlapped
from symfuse.cuda.pipeline import Action
from symfuse.cuda.plan import ThreadPlan, plan
from symfuse.cuda.streams import Streamer
from symfuse.cuda.threads import Frame, Thread, allocate
from symfuse.cuda.unroll import Unroller
from symfuse.errors import Unsupported
from symfuse.lower import builder
from symfuse.lower.builder import Index
from symfuse.lower.executable import executable
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Schedule
from symfuse.tile.program import TileProgram

MOST_BLOCKS = (1 << 31) - 1
# In a shorter loop, too few steps are free of its masks to pay for a second copy of its code.
_FEWEST_STEPS_TO_PEEL = 4
_ZERO = Linear.of(0)
_Step = Callable[[Linear, Registers], Registers]


def emit(program: TileProgram, schedule: Schedule, name: str, device: Device) -> None:
    planned = plan(program, schedule, device)
    settings = planned.settings

    def blocks(extents: Mapping[Axis, Index]) -> list[Index]:
        # CUDA refuses an empty grid. The block that takes its place finds all its elements masked.
        tiles = {axis: builder.ceil_div(extents[axis], planned.space.sizes[axis]) for axis in program.grid}
        tiles |= {program.grouping.rows: program.grouping.count} if program.grouping else {}
        count = math.prod(builder.maximum(along, 1) for along in tiles.values()) * settings.sharing
        if isinstance(count, int) and count > MOST_BLOCKS:
            raise Unsupported(f"the grid has {count} blocks, more than CUDA launches; use larger tiles")
        return [builder.minimum(count, settings.blocks) if settings.blocks else count]

    blocks({axis: axis.extent if isinstance(axis.extent, int) else 1 for axis in program.grid})
    threads = f"workgroup_size = [{settings.threads}, 1, 1] subgroup_size = 32"
    space, scratch = "#gpu.address_space<global>", settings.scratch_bytes(program)
    with executable(program, name, blocks, threads, space, _storage, scratch) as entry:
        resident = registers.assured_blocks(planned, device)
        entry.function.attributes["nvvm.minctasm"] = ir.Attribute.parse(f"{resident} : i32")
        if settings.cluster > 1:
            sizes = ir.Attribute.parse(f"array<i32: {settings.cluster}, 1, 1>")
            entry.function.attributes["nvvm.cluster_dim"] = sizes
        shared = allocate(planned.shared_bytes, is_swizzled=bool(settings.blocks))

        @contextmanager
        def piece() -> Iterator[Unroller]:
            """Code that shares no register with the rest."""
            yield Unroller(
                program, Thread(code := Code(), planned.space, settings, entry, shared, len(planned.fetches))
            )
            code.build()

        if settings.blocks:
            return roles.emit(planned, entry, piece, partial(_compute, planned))
        with piece() as unroller:
            if settings.sharing > 1:  # A block must have started before another writes to it.
                unroller.thread.barrier()
            _compute(planned, unroller)


def _storage(dtype: DType) -> DType:
    return UNSIGNED.get(dtype.bits, DType.U8)


def _compute(planned: ThreadPlan, unroller: Unroller) -> None:
    def tile(frame: Frame, turns: Registers) -> Registers:
        emitter = _Emitter(planned, unroller, frame)
        return [*map(emitter.run, planned.phases, planned.pipelines, turns)]

    grid.for_each_tile(planned, unroller, [unroller.code.constant(0)] * len(planned.phases), tile)


class _Emitter:
    """`stop` and `slots` are those of the current loop, and `kept` is what its last `Compute` carries on."""

    def __init__(self, planned: ThreadPlan, unroller: Unroller, frame: Frame) -> None:
        self.unroller, self.code, self.space, self.frame = unroller, unroller.code, planned.space, frame
        self.early = registers.early_loads(planned)
        self.phase, self.stop, self.slots = planned.phases[0], _ZERO, 0
        self.pending: list[Callable[[], None]] = []
        self.kept: list[Register] = []
        self.overlapped: Overlapped | None = None

    def run(self, phase: nodes.Phase, actions: pipeline.Pipeline, turns: Register) -> Register:
        """`turns` counts the steps that the phase took for the block's earlier tiles. Gives the new count."""
        start, self.stop = self.unroller.steps(self.frame, phase)
        self.phase, self.slots, first_slot = phase, actions.slots, self.code.constant(0)
        self.overlapped = Overlapped(self.unroller, phase, phase.chain) if phase.chain else None
        self._perform(actions.prologue, self.frame, start, first_slot)
        while self.early:
            self.unroller.find(self.frame, self.early.pop(0), 0)
        if phase.axis is None:
            self._perform(actions.step, self.frame, start, first_slot)
        else:
            self._loop(phase.axis, actions, start, Linear.of(turns) - start)
        self._perform(actions.epilogue, self.frame, start, first_slot)
        return self.unroller.turns_after(turns, start, self.stop) if phase.rings else turns

    def _loop(self, axis: Axis, actions: pipeline.Pipeline, start: Linear, first_turn: Linear) -> None:
        code, unroller, phase = self.code, self.unroller, self.phase
        size, held = self.space.sizes[axis], self._held()

        def enter(number: Linear, carried: Registers, assumed: Mapping[Term, bool]) -> Frame:
            """What a loop carries are the states, the words of an overlapped product's A, and the slot."""
            frame = self.frame.step(code, axis, number * size)
            frame.assumed, frame.slot, frame.turn = assumed, self._slot(carried[-1]), first_turn + number
            for (carry, point), value in zip(held, carried):
                frame.known.setdefault(carry.during, {})[point] = value
            if self.overlapped:
                self.overlapped.words = carried[len(held) : -1]
            return frame

        def steps(first: Linear, end: Linear, carried: Registers, step: _Step) -> Registers:
            if (end - first).bounds == (1, 1):
                return step(first, carried)
            low, high = (linear.value(code, number, DType.I32) for number in (first, end))
            with code.loop(low, high, carried) as loop:
                loop.kept = step(
                    Linear.of(loop.index, (max(0, first.bounds[0]), end.bounds[1] - 1)), loop.carried
                )
            return loop.results

        def step(assumed: Mapping[Term, bool], number: Linear, carried: Registers) -> Registers:
            self._perform(actions.step, enter(number, carried, assumed), number, carried[-1])
            return self.kept

        def all_steps(first: Linear, carried: Registers) -> Registers:
            if phase.masks and phase.most_steps >= _FEWEST_STEPS_TO_PEEL:
                edge = linear.count(code, linear.extreme("maximum", code, self._first_masked(size), first))
                if (edge - first).bounds[1] > 0:
                    assumed = {test: early for test, (early, _) in phase.masks.items()}
                    first, carried = edge, steps(first, edge, carried, partial(step, assumed))
            return steps(first, self.stop, carried, partial(step, {}))

        def lagging_steps(first: Linear, carried: Registers) -> Registers:
            """The first step has no product to finish, and the last leaves one."""
            assert self.overlapped is not None
            carried = all_steps(first + 1, step({}, first, carried))
            totals = iter(self.overlapped.drain(enter(self.stop, carried, {})))
            lagging = self.overlapped.products.lagging
            return [
                *(next(totals) if it is lagging else value for (it, _), value in zip(held, carried)),
                carried[-1],
            ]

        values: Registers = [
            *(unroller.element(self.frame, it.initial, point) for it, point in held),
            code.constant(0),
        ]
        if self.overlapped:  # A loop of one trip, or of none if the block has no step.
            values = steps(
                start, linear.extreme("minimum", code, start + 1, self.stop), values, lagging_steps
            )
        else:
            values = all_steps(start, values)
        for (carry, point), value in zip(held, values):
            self.frame.known.setdefault(carry.after, {})[point] = value

    def _first_masked(self, size: int) -> Linear:
        """The first step that a mask may touch."""
        code, edge = self.code, self.stop
        for _, limit in self.phase.masks.values():
            unmasked = linear.extreme("maximum", code, self.unroller.index(self.frame, limit, 0), _ZERO)
            edge = linear.extreme("minimum", code, edge, linear.divide(code, unmasked, Linear.of(size))[0])
        return edge

    def _held(self) -> list[tuple[nodes.Carried, int]]:
        """The elements that a thread carries from step to step."""
        points = self.unroller.held_points
        return [(carry, point) for carry in self.phase.carried for point in points(carry.update)]

    def _slot(self, register: Register) -> Linear:
        return Linear.of(register, (0, self.slots - 1)) if self.slots > 1 else _ZERO

    def _following(self, slot: Register) -> Register:
        if not self.slots:
            return slot
        wraps = self.code.apply("eq", slot, self.slots - 1)
        return self.code.select(wraps, self.code.constant(0), self.code.apply("add", slot, 1))

    def _perform(self, actions: Sequence[Action], frame: Frame, number: Linear, slot: Register) -> None:
        """The actions of the step with this tile `number`, which reads this `slot`."""
        code, unroller = self.code, self.unroller
        for action in actions:
            match action:
                case pipeline.Role(idle, copies):
                    for copy in copies:
                        self._copy(copy, number, slot, idle)
                case pipeline.Commit():
                    instructions.statement(code, "cp.async.commit_group;")
                case pipeline.Land():
                    while self.pending:
                        self.pending.pop(0)()
                case pipeline.Wait(groups):
                    instructions.statement(code, f"cp.async.wait_group {groups};")
                case pipeline.Barrier(publishes, frees) if not frees or (frame.tokens and code.current.depth):
                    frame.tokens |= dict.fromkeys(publishes, unroller.thread.barrier())
                case pipeline.Prime(stream):
                    Streamer(unroller, frame, stream).prime()
                case pipeline.Take(ring):
                    rings.take(unroller.thread, ring, frame)
                case pipeline.Release(ring):
                    rings.release(unroller.thread, ring, frame)
                case pipeline.Overlap() if self.overlapped:
                    states = self.overlapped.step(frame)
                    self.kept = [
                        *chain(*map(states.__getitem__, self.phase.carried)),
                        *self.overlapped.words,
                        slot,
                    ]
                case pipeline.Compute():
                    updates = (unroller.element(frame, carry.update, at) for carry, at in self._held())
                    following = self._following(slot)
                    self.kept = [*updates, following]
                    for store in self.phase.stores:
                        unroller.walk(frame, store.chunks, [], partial(self._store, store))

    def _copy(self, copy: pipeline.Copy, number: Linear, slot: Register, idle: int) -> None:
        code, axis, number = self.code, self.phase.axis, number + copy.ahead
        assert axis is not None
        if slot.constant is not None:
            slot = code.constant((slot.constant + copy.ahead) % self.slots)
        else:
            # A refill goes nearly all the way round the ring, so it is nearer to count backward.
            for _ in range(-copy.ahead % self.slots):
                last = code.constant(self.slots - 1)
                slot = code.select(code.apply("eq", slot, 0), last, code.apply("sub", slot, 1))
        exists = linear.compare("lt", code, number, self.stop)
        later = self.frame.step(code, axis, number * self.space.sizes[axis], exists)
        when = code.all_of([exists, self.unroller.thread.lacks(idle)])
        self.pending += self.unroller.stage(later, copy.write, self._slot(slot), when)

    def _store(self, store: nodes.GlobalStore, frame: Frame, carried: Registers) -> Registers:
        self.unroller.store(frame, store)
        return carried
