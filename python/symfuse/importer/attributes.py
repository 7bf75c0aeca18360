"""MLIR's types, attributes and locations as plain Python values."""

from collections.abc import Iterator, Sequence

from iree.compiler import ir

from symfuse.algebra import DType, Term, const, index
from symfuse.errors import Unsupported

WEIGHTS = "sgraph.weights"
"""On a module with one function: the positions of the arguments that seldom change. See `lower.once`."""

DYNAMIC = -(1 << 63)


def dtype_of(element: ir.Type) -> DType:
    try:
        return DType.parse(str(element))
    except KeyError:
        raise Unsupported(f"the type {element} is not supported") from None


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def producer(value: ir.Value) -> ir.Operation | None:
    """The op that has the value as a result; None for a block's argument."""
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


def operations(block: ir.Block) -> list[ir.Operation]:
    return [op.operation for op in block.operations]


def nested(op: ir.Operation) -> Iterator[ir.Operation]:
    """Every op inside the op's regions, parents first."""
    for region in op.regions:
        for block in region.blocks:
            for inner in operations(block):
                yield inner
                yield from nested(inner)


def number(attribute: ir.Attribute) -> Term | None:
    """A scalar or a splat as a constant; None for any other attribute."""
    if isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat:
        attribute = attribute.get_splat_value()
    if isinstance(attribute, ir.BoolAttr):
        return const(attribute.value, DType.BOOL)
    if isinstance(attribute, ir.FloatAttr | ir.IntegerAttr):
        return const(attribute.value, dtype_of(attribute.type))
    return None


def affine(expression: ir.AffineExpr, dimensions: Sequence[Term], symbols: Sequence[Term] = ()) -> Term:
    """The value of an affine expression."""
    if isinstance(expression, ir.AffineDimExpr):
        return dimensions[expression.position]
    if isinstance(expression, ir.AffineConstantExpr):
        return index(expression.value)
    if isinstance(expression, ir.AffineSymbolExpr):
        return symbols[expression.position]
    a, b = affine(expression.lhs, dimensions, symbols), affine(expression.rhs, dimensions, symbols)
    if isinstance(expression, ir.AffineAddExpr):
        return a + b
    if isinstance(expression, ir.AffineMulExpr):
        return a * b
    if isinstance(expression, ir.AffineModExpr):
        return a % b
    return (a + b - 1) // b if isinstance(expression, ir.AffineCeilDivExpr) else a // b


def weight_position(value: ir.Value) -> int | None:
    """Which of its function's arguments a tensor is, if the module lists that one among its weights."""
    op = producer(value)
    if op is None or op.name != "hal.tensor.import" or not isinstance(op.operands[0], ir.BlockArgument):
        return None
    function, position = op.parent, op.operands[0].arg_number
    if (
        function.name != "util.func"
        or WEIGHTS not in function.parent.attributes
        or DYNAMIC in value.type.shape
    ):
        return None
    return position if position in list(function.parent.attributes[WEIGHTS]) else None
