"""How a load or a store walks its tensor: the order of its axes, and how wide a vector it may use."""

from dataclasses import dataclass
from functools import lru_cache

from symfuse.algebra import Axis, Definition, Size, Tensor, Term, index, indices, ordered, substitute
from symfuse.tile.program import Load

VECTOR_BYTES = 16
SECTOR_BYTES = 32


@dataclass(frozen=True)
class Access:
    """`axes` are in memory order, innermost first, and neighbours along a `contiguous` innermost one touch.

    Along that axis, each aligned group of `run` elements is aligned in memory too, and lies either wholly
    inside or wholly outside both the axis and the tensor. `checks` pairs each subscript that may leave the
    tensor with its limit.
    """

    tensor: Tensor
    address: Term
    axes: tuple[Axis, ...]
    contiguous: bool
    run: int
    checks: tuple[tuple[Term, Size], ...] = ()

    @property
    def width(self) -> int:
        """The most elements that one instruction can move."""
        return min(self.run, int(VECTOR_BYTES / self.tensor.dtype.bytes))


@lru_cache(maxsize=4096)
def of_load(load: Term) -> Access:
    def depth(axis: Axis) -> tuple[int, int, float]:
        """Of a window's two axes, the longer is the inner."""
        place = max(at for at, subscript in enumerate(load.args) if axis in subscript.free)
        step = indices.stride(load.args[place], axis)
        return -place, abs(step) if isinstance(step, int) else 1, -index(axis.extent).bounds[1]

    node = Load.of(load)
    return _access(load.attr, node.address, sorted(ordered(load.free), key=depth), node.checks)


def of_store(store: Definition) -> Access:
    return _access(store.tensor, store.address, list(reversed(store.axes)), ())


def _access(tensor: Tensor, address: Term, axes: list[Axis], checks: tuple[tuple[Term, Size], ...]) -> Access:
    runs = {axis: _run(address, axis, checks) for axis in axes if axis.extent != 1}
    inner = next((axis for axis, run in runs.items() if run > 1 or indices.stride(address, axis) == 1), None)
    axes.sort(key=lambda axis: axis != inner)
    return Access(tensor, address, tuple(axes), inner is not None, runs[inner] if inner else 1, checks)


def _divides(divisor: int, value: Size) -> bool:
    return all(coefficient % divisor == 0 for coefficient in indices.polynomial(index(value)).values())


def _run(address: Term, axis: Axis, checks: tuple[tuple[Term, Size], ...]) -> int:
    if indices.stride(address, axis) not in (1, None):
        return 1
    for run in (32, 16, 8, 4, 2):
        if not _divides(run, axis.extent):
            continue
        group, member = Axis("group of " + axis.name, axis.extent // run), Axis("member of " + axis.name, run)

        def is_aligned(position: Term, run: int = run, group: Axis = group, member: Axis = member) -> bool:
            start = substitute(position, {axis: group * run + member}) - member
            return member not in start.free and _divides(run, start)

        if is_aligned(address) and all(
            member not in substitute(subscript, {axis: group * run + member}).free
            or (is_aligned(subscript) and _divides(run, limit))
            for subscript, limit in checks
        ):
            return run
    return 1
