"""Ops that move data and compute nothing: reshapes, slices, concatenation, padding and constants."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from iree.compiler import ir

from symfuse.algebra import DType, Size, Term, apply, as_size, const, index, indices, select
from symfuse.errors import Unsupported
from symfuse.importer.attributes import DYNAMIC, dtype_of, number, producer
from symfuse.importer.nodes import own_subscripts
from symfuse.importer.scope import Scope
from symfuse.importer.structured import Result, read_body


def _zero(op: ir.Operation) -> Term:
    return const(0, dtype_of(op.results[0].type.element_type))


@lru_cache(maxsize=1024)
def _source_subscripts(shape: tuple[Size, ...], source: tuple[Size, ...]) -> tuple[Term, ...]:
    return indices.reshape(own_subscripts(shape), shape, source)


def _reshaped(scope: Scope, op: ir.Operation, shape: Sequence[Size]) -> list[Result]:
    source = op.operands[0]
    if source.type.element_type != op.results[0].type.element_type:
        raise Unsupported(f"{op.name} changes the element type")
    scope.unify(indices.volume(scope.shape(source)), indices.volume(shape))
    shape = _refined(scope, op, shape)
    if 0 in shape or scope.node(source).uninitialized:
        return [(shape, None if scope.node(source).uninitialized else _zero(op))]
    return [(shape, scope.read(source, _source_subscripts(tuple(shape), scope.shape(source))))]


def _refined(scope: Scope, op: ir.Operation, shape: Sequence[Size]) -> list[Size]:
    """The shape, with every extent that the result's type states."""
    static = op.results[0].type.shape
    return [found if n == DYNAMIC else scope.unify(found, n) for found, n in zip(shape, static, strict=True)]


def _groups(op: ir.Operation) -> list[list[int]]:
    return [[entry.value for entry in group] for group in op.attributes["reassociation"]]


def _collapse(scope: Scope, op: ir.Operation) -> list[Result]:
    source = scope.shape(op.operands[0])
    return _reshaped(scope, op, [indices.volume([source[n] for n in group]) for group in _groups(op)])


def _expand(scope: Scope, op: ir.Operation) -> list[Result]:
    shape = scope.mixed(op.attributes["static_output_shape"], list(op.operands)[1:], extents=True)
    for extent, group in zip(scope.shape(op.operands[0]), _groups(op), strict=True):
        scope.unify(extent, indices.volume([shape[n] for n in group]))
    return _reshaped(scope, op, shape)


def _cast(scope: Scope, op: ir.Operation) -> list[Result]:
    return _reshaped(scope, op, _refined(scope, op, scope.shape(op.operands[0])))


def _reshape(scope: Scope, op: ir.Operation) -> list[Result]:
    extents, static = producer(op.operands[1]), op.results[0].type.shape
    if DYNAMIC not in static:
        return _reshaped(scope, op, static)
    if extents is None or extents.name != "tensor.from_elements":
        raise Unsupported("the new shape depends on data")
    shape = [
        scope.extent(value) if n == DYNAMIC else n for n, value in zip(static, extents.operands, strict=True)
    ]
    return _reshaped(scope, op, shape)


def _trailing_shape(scope: Scope, op: ir.Operation) -> list[Size]:
    """The result's shape, for an op whose last operands are its run-time extents."""
    static, operands = op.results[0].type.shape, list(op.operands)
    return scope.mixed(static, operands[len(operands) - static.count(DYNAMIC) :], extents=True)


def _flow_reshape(scope: Scope, op: ir.Operation) -> list[Result]:
    shape = _trailing_shape(scope, op)
    if op.name == "flow.tensor.tie_shape":
        shape = [scope.unify(a, b) for a, b in zip(scope.shape(op.operands[0]), shape, strict=True)]
    return _reshaped(scope, op, shape)


def _window(scope: Scope, op: ir.Operation, tensors: int) -> tuple[list[Size], list[Size], list[Size]]:
    dynamic = list(op.operands)[tensors:]
    offsets = scope.mixed(op.attributes["static_offsets"], dynamic)
    sizes = scope.mixed(op.attributes["static_sizes"], dynamic, extents=True)
    return offsets, sizes, scope.mixed(op.attributes["static_strides"], dynamic)


def _kept(op: ir.Operation, small: ir.Value) -> list[int]:
    """The dimensions of a slice that its tensor has: it may drop some of extent 1."""
    kept: list[int] = []
    wanted = small.type.shape
    for dimension, extent in enumerate(op.attributes["static_sizes"]):
        if len(kept) < len(wanted) and extent == wanted[len(kept)]:
            kept.append(dimension)
        elif extent != 1:
            raise Unsupported("the slice's type differs from its sizes")
    return kept


def _extract_slice(scope: Scope, op: ir.Operation) -> list[Result]:
    offsets, sizes, strides = _window(scope, op, 1)
    subscripts = [
        i * stride + offset for i, stride, offset in zip(own_subscripts(sizes), strides, offsets, strict=True)
    ]
    shape = [sizes[dimension] for dimension in _kept(op, op.results[0])]
    uninitialized = scope.node(op.operands[0]).uninitialized
    return [(shape, None if uninitialized else scope.read(op.operands[0], subscripts))]


def _inside(position: Term, extent: Size) -> Term:
    if indices.below(position, extent):
        return const(True, DType.BOOL)
    return apply("eq", position, 0) if extent == 1 else (position >= 0) & (position < extent)


def _insert_slice(scope: Scope, op: ir.Operation) -> list[Result]:
    source, destination = op.operands[0], op.operands[1]
    offsets, sizes, strides = _window(scope, op, 2)
    shape, kept = scope.shape(destination), _kept(op, source)
    for dimension, extent in zip(kept, scope.shape(source), strict=True):
        scope.unify(sizes[dimension], extent)
    if not all(isinstance(stride, int) and stride > 0 for stride in strides):
        raise Unsupported("the slice's stride is not a positive constant")
    own, inside, positions = own_subscripts(shape), const(True, DType.BOOL), []
    for subscript, offset, extent, stride in zip(own, offsets, sizes, strides, strict=True):
        positions.append((subscript - offset) // stride)
        inside &= _inside(positions[-1], extent) & apply("eq", (subscript - offset) % stride, 0)
    if 0 in sizes:
        return [(shape, scope.read(destination, own))]
    inserted = scope.read(source, [positions[dimension] for dimension in kept])
    # Elements that were never written may hold anything, so they need no test.
    if scope.node(destination).uninitialized:
        return [(shape, inserted if not scope.whole else select(inside, inserted, 0))]
    return [(shape, select(inside, inserted, scope.read(destination, own)))]


def _concat(scope: Scope, op: ir.Operation) -> list[Result]:
    dimension, shapes = op.attributes["dim"].value, [scope.shape(operand) for operand in op.operands]
    shape = list(shapes[0])
    for other in shapes[1:]:
        shape = [
            as_size(index(a) + b) if place == dimension else scope.unify(a, b)
            for place, (a, b) in enumerate(zip(shape, other, strict=True))
        ]
    shape = _refined(scope, op, shape)
    own, end, term = own_subscripts(shape), index(shape[dimension]), None
    for operand, piece in reversed(list(zip(op.operands, shapes, strict=True))):
        start = end - piece[dimension]
        if piece[dimension] != 0:
            value = scope.read(operand, [*own[:dimension], own[dimension] - start, *own[dimension + 1 :]])
            term = value if term is None else select(own[dimension] < end, value, term)
        end = start
    return [(shape, _zero(op) if term is None else term)]


def _pad(scope: Scope, op: ir.Operation) -> list[Result]:
    source, *dynamic = op.operands
    low = scope.mixed(op.attributes["static_low"], dynamic)
    high = scope.mixed(op.attributes["static_high"], dynamic)
    inner = scope.shape(source)
    shape = _refined(scope, op, [as_size(index(n) + a + b) for n, a, b in zip(inner, low, high, strict=True)])
    own, block = own_subscripts(shape), op.regions[0].blocks[0]
    (padding,) = read_body(scope, block, dict(zip(block.arguments, own, strict=True)), [])
    positions, inside = [i - before for i, before in zip(own, low, strict=True)], const(True, DType.BOOL)
    for position, extent in zip(positions, inner, strict=True):
        inside &= _inside(position, extent)
    return [(shape, padding if 0 in inner else select(inside, scope.read(source, positions), padding))]


def _generate(scope: Scope, op: ir.Operation) -> list[Result]:
    shape, block = _trailing_shape(scope, op), op.regions[0].blocks[0]
    return [
        (
            shape,
            read_body(scope, block, dict(zip(block.arguments, own_subscripts(shape), strict=True)), [])[0],
        )
    ]


def _splat(scope: Scope, op: ir.Operation) -> list[Result]:
    if len(op.operands) != 1 and op.name == "tensor.from_elements":
        raise Unsupported("the tensor is made of host scalars")
    return [(_trailing_shape(scope, op), scope.host(op.operands[0]))]


def _constant(scope: Scope, op: ir.Operation) -> list[Result]:
    if (value := number(op.attributes["value"])) is None:
        raise Unsupported("it is constant data")
    return [(op.results[0].type.shape, value)]


# A used result with no term is one whose elements were never written.
LAYOUT_OPS: dict[str, Callable[[Scope, ir.Operation], list[Result]]] = {
    "arith.constant": _constant,
    "flow.tensor.reshape": _flow_reshape,
    "flow.tensor.tie_shape": _flow_reshape,
    "tensor.cast": _cast,
    "tensor.collapse_shape": _collapse,
    "tensor.concat": _concat,
    "tensor.empty": lambda scope, op: [(_trailing_shape(scope, op), None)],
    "tensor.expand_shape": _expand,
    "tensor.extract_slice": _extract_slice,
    "tensor.from_elements": _splat,
    "tensor.generate": _generate,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.reshape": _reshape,
    "tensor.splat": _splat,
}
