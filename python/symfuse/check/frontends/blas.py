"""cuBLAS's matrix products, by their documented meaning: C = alpha op(A) op(B) + beta C, column by column."""

from collections.abc import Callable
from dataclasses import dataclass

from symfuse.algebra import (
    Axis,
    Definition,
    DType,
    Program,
    Tensor,
    Term,
    apply,
    cast,
    const,
    index,
    reduce,
    select,
)
from symfuse.check.sides import Compute, Formula
from symfuse.errors import Unsupported, UsageError
from symfuse.ptx.plan import Range, View

_TYPES = {0: DType.F32, 1: DType.F64, 2: DType.F16, 14: DType.BF16}
"""By their numbers in `cudaDataType`."""


@dataclass(frozen=True)
class Matrix:
    """`leading` elements lie between two columns, and `stride` between two matrices of a batch."""

    address: int
    type: int
    leading: int
    stride: int
    is_transposed: bool

    @property
    def dtype(self) -> DType:
        if self.type not in _TYPES:
            raise Unsupported("cuBLAS is modelled only on f16, bf16, f32 and f64")
        return _TYPES[self.type]

    def position(self, batch: Term, row: Term, column: Term) -> Term:
        row, column = (column, row) if self.is_transposed else (row, column)
        return batch * self.stride + column * self.leading + row

    def length(self, name: str, batches: int, rows: int, columns: int) -> int:
        rows, columns = (columns, rows) if self.is_transposed else (rows, columns)
        if self.leading < rows or self.stride < 0:
            raise UsageError(
                f"cuBLAS refuses the product: {name} has {rows} rows, and ld{name.lower()} is {self.leading}"
            )
        return (batches - 1) * self.stride + (columns - 1) * self.leading + rows


def product(
    sizes: tuple[int, int, int, int],
    matrices: list[Matrix],
    alpha: float,
    beta: float,
    is_tf32: bool,
    locate: Callable[[int, int], Range],
) -> Compute:
    """`sizes` are the batch, m, n and k. `locate` finds some bytes of device memory."""
    (batches, m, n, k), (a, b, c) = sizes, matrices
    if min(sizes) < 1:
        raise Unsupported("a cuBLAS product of empty matrices is not modelled")
    lengths = a.length("A", batches, m, k), b.length("B", batches, k, n), c.length("C", batches, m, n)
    tensors = [Tensor(name, (size,), x.dtype) for name, size, x in zip("abc", lengths, matrices, strict=True)]
    views = [
        View(locate(x.address, size * x.dtype.numpy.itemsize), (size,), x.dtype.numpy.name)
        for x, size in zip(matrices, lengths, strict=True)
    ]
    wide, at, depth = DType.F64 if c.dtype is DType.F64 else DType.F32, Axis("at", lengths[2]), Axis("k", k)
    is_dense = c.leading == m and (batches == 1 or c.stride == m * n)
    axes = (Axis("batch", batches), Axis("column", n), Axis("row", m))
    batch, column, row = map(index, axes)
    left, right = (
        tensors[0][a.position(batch, row, index(depth))],
        tensors[1][b.position(batch, index(depth), column)],
    )
    term = reduce("sum", depth, cast(left, wide) * cast(right, wide)) * const(alpha, wide)
    if beta:
        term += cast(tensors[2][c.position(batch, row, column)], wide) * const(beta, wide)
    definitions = [Definition(Tensor("product", (batches, n, m), c.dtype), axes, cast(term, c.dtype))]
    if not is_dense:
        term = _scattered(definitions[0].tensor, c, index(at), tensors[2][at])
        definitions.append(Definition(Tensor("result", (lengths[2],), c.dtype), (at,), term))
    count, result = 2 if is_dense and not beta else 3, definitions[-1].tensor
    formula = Formula(Program(tuple(tensors[:count]), tuple(definitions), (result,)))
    output = View(views[2].range, (batches, n, m) if is_dense else views[2].shape, views[2].dtype)
    assumes = frozenset(["tf32"] if is_tf32 and a.dtype is DType.F32 else [])
    return Compute(formula, tuple(views[:count]), (output,), assumes)


def _scattered(values: Tensor, c: Matrix, at: Term, old: Term) -> Term:
    """The element of C at a position, where gaps between its columns or matrices keep what they held."""
    batches, n, m = values.shape
    assert isinstance(batches, int) and isinstance(n, int) and isinstance(m, int)
    if batches == 1:
        batch, column, row = index(0), at // c.leading, at % c.leading
    elif c.stride >= (n - 1) * c.leading + m:
        batch, column, row = at // c.stride, at % c.stride // c.leading, at % c.stride % c.leading
    elif c.stride >= m and c.leading >= (batches - 1) * c.stride + m:
        column, batch, row = at // c.leading, at % c.leading // c.stride, at % c.leading % c.stride
    else:
        raise Unsupported("the results of a batched cuBLAS product may overlap")
    inside = apply("and", apply("and", batch < batches, column < n), row < m)
    return select(inside, values[batch, column, row], old)
