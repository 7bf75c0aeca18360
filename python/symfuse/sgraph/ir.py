"""Regions, families, kernels and schedules: the data that the dialect spells and the passes transform."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from symfuse.algebra import REDUCTIONS, Axis, Definition, DType, Program, Tensor, Term, tensors_of
from symfuse.algebra.program import scalars_of


@dataclass(frozen=True)
class Carry:
    """A value that a loop keeps from one tile of its axis to the next.

    In `update`, a reduction over the loop's axis runs over the current tile only, and this loop's states
    are their values before the step. All the updates of a step happen at once. `meaning` is the invariant
    that the verifier proves: the state's value, with its reductions over the indices seen so far. The back
    ends ignore it.
    """

    state: Term
    initial: Term
    update: Term
    meaning: Term


def tile_reduction(update: Term, axis: Axis) -> Term | None:
    """The reduction over a tile of `axis` that an update folds in: in `state + sum[k](x)`, the sum."""
    folds = (arg for arg in update.args if arg.is_reduction and REDUCTIONS[arg.op].operator == update.op)
    return next((fold for fold in folds if fold.attr == axis), None)


@dataclass(frozen=True)
class Loop:
    """A block's walk along an axis, one tile at a time. States of earlier loops hold their final values.

    `stores` have the loop's axis among theirs, and write one tile each step; they use no state of this loop.
    With a `window` (start, stop), indices outside start <= i < stop change no state, so a block may skip
    every tile that lies outside the windows of all its points. Both ends are indices over the grid's axes,
    and may lie outside the axis. One that is not affine in an axis, such as a sequence's length, helps only
    where that axis has tiles of one. A loop with a window has no stores.
    """

    axis: Axis
    carries: tuple[Carry, ...] = ()
    stores: tuple[Definition, ...] = ()
    window: tuple[Term, Term] | None = None

    def mapped(self, change: Callable[[Term], Term]) -> "Loop":
        carries = (
            replace(old, initial=change(old.initial), update=change(old.update)) for old in self.carries
        )
        stores = (replace(store, term=change(store.term)) for store in self.stores)
        window = self.window and (change(self.window[0]), change(self.window[1]))
        return Loop(self.axis, tuple(carries), tuple(stores), window)


@dataclass(frozen=True)
class Split:
    """A loop axis shared out over the grid: block `p` of the axis `part` takes the p-th run of tiles.

    Each run has ceil(tiles / parts) tiles, so the last ones may be short or empty. `part` is an axis of the
    grid, with tile 1, and of every store. Its extent is a `size` term that stands for `Schedule.parts` until
    `symfuse.sgraph.instantiate` puts the number in.
    """

    axis: Axis
    part: Axis


@dataclass(frozen=True)
class Schedule:
    """The sizes of a kernel, and its thread level.

    `tiles` has the tile size of each grid and loop axis, by name; a tile need not divide its axis. `layout`
    and `options` belong to the back end: how threads or vector lanes cover a tile, warps, pipeline depth.
    """

    tiles: Mapping[str, int]
    layout: str
    options: Mapping[str, int | str] = field(default_factory=dict)
    parts: int = 1
    predicted_seconds: float | None = None
    measured_seconds: float | None = None


@dataclass(frozen=True)
class Kernel:
    """One dispatch. Each block takes one tile of every `grid` axis, runs the loops in order, then stores.

    Every grid axis is an axis of every store, and no loop's axis is in the grid. Any other axis is *whole*:
    a block holds or reduces all of it. A reduction that a term shares with another is computed once.

        m, n, k = Axis("m", 8), Axis("n", 4096), Axis("k", 4096)
        squares, dot = state("squares", [m], F32), state("dot", [m, n], F32)
        x2, xw = reduce("sum", k, x[m, k] * x[m, k]), reduce("sum", k, (x[m, k] * g[k]) * w[n, k])
        loop = Loop(k, (Carry(squares, zero, squares + x2, x2), Carry(dot, zero, dot + xw, xw)))
        Kernel((m, n), (loop,), (Definition(y, (m, n), dot * apply("rsqrt", squares / 4096 + 1e-6)),))

    Float arithmetic is f32: narrow types appear only as `cast(load)`, as the cast before a store, as
    `cast(cast(value, f16), f32)` where an operand is rounded for tensor cores, and under `rounded`.
    A contraction is a sum whose body is one product of two operands.
    An update is `combine(rest, reduction over the tile)`, where `rest`
    lacks the loop's axis and is the state itself or the state repaired, such as `state * exp(old - new)`.
    """

    grid: tuple[Axis, ...]
    loops: tuple[Loop, ...]
    stores: tuple[Definition, ...]
    split: Split | None = None
    schedule: Schedule | None = None

    @property
    def all_stores(self) -> tuple[Definition, ...]:
        return (*(store for loop in self.loops for store in loop.stores), *self.stores)

    @property
    def terms(self) -> tuple[Term, ...]:
        """Everything that the kernel computes."""
        carried = (
            term for loop in self.loops for carry in loop.carries for term in (carry.initial, carry.update)
        )
        windows = (end for loop in self.loops for end in loop.window or ())
        return (*carried, *windows, *(store.term for store in self.all_stores))

    def mapped(self, change: Callable[[Term], Term]) -> "Kernel":
        """The kernel with a change made to each of its `terms`."""
        stores = tuple(replace(store, term=change(store.term)) for store in self.stores)
        return replace(self, loops=tuple(loop.mapped(change) for loop in self.loops), stores=stores)

    @property
    def scalars(self) -> tuple[Term, ...]:
        """The `size` and `scalar` terms that it takes as arguments, by name."""
        axes, nothing = (*self.grid, *(loop.axis for loop in self.loops)), Tensor("", (), DType.BOOL)
        return scalars_of(*self.all_stores, *(Definition(nothing, axes, term) for term in self.terms))

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tensors_of(*self.terms)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(store.tensor for store in self.all_stores)

    @property
    def bindings(self) -> int:
        return len(self.inputs) + len(self.outputs)


@dataclass(frozen=True)
class Obligation:
    """A fact that the verifier established, and by which method."""

    claim: str
    method: str


@dataclass(frozen=True)
class Proof:
    """Why a family equals the source. `error` is the numerical gate's worst relative error."""

    obligations: tuple[Obligation, ...]
    rules: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    error: float = 0.0


@dataclass(frozen=True)
class Step:
    """One rewrite of a derivation, as text for people. It proves nothing, and no pass acts on it."""

    rules: tuple[str, ...]
    before: str
    after: str


@dataclass(frozen=True)
class Family:
    """Kernels that compute some of the region's definitions, for every choice of sizes.

    Families with the same `results` are alternatives; the region's groups stand in order of evaluation.
    Tuning keeps one family of a group, or several with a condition on run-time sizes: the first whose `when`
    holds runs, and the last has none. Tensors that the kernels store and `results` lacks are temporaries.
    `steps` lead from the program's definitions to the forms that the kernels were cut from.
    """

    results: tuple[Tensor, ...]
    kernels: tuple[Kernel, ...]
    proof: Proof | None = None
    when: Term | None = None
    steps: tuple[Step, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Region:
    """A piece of the source, and what the passes have made of it so far.

    `variants` are other forms of the program's definitions, and `steps` say how each was derived. `funnel`
    counts what each stage made and dropped, in order. `location` is for messages, and lives on the op.
    """

    program: Program
    variants: tuple[Definition, ...] = ()
    families: tuple[Family, ...] = ()
    funnel: Mapping[str, int] = field(default_factory=dict)
    location: str = field(default="", compare=False)
    steps: Mapping[Definition, tuple[Step, ...]] = field(default_factory=dict, compare=False)

    @property
    def is_covered(self) -> bool:
        """Whether some family computes each of the program's definitions."""
        computed = {tensor for family in self.families for tensor in family.results}
        return all(definition.tensor in computed for definition in self.program.definitions)

    @property
    def groups(self) -> dict[tuple[Tensor, ...], list[Family]]:
        """The alternatives for each set of results."""
        groups: dict[tuple[Tensor, ...], list[Family]] = {}
        for family in self.families:
            groups.setdefault(family.results, []).append(family)
        return groups
