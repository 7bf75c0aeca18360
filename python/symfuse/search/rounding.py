"""Rounding the operands of contractions to 16 bits, as the source did, so that atoms can take them."""

from collections.abc import Sequence
from dataclasses import replace

from symfuse.algebra import Definition, DType, Term, cast, reduce, rewrite, tensors_of, walk
from symfuse.search.blocks import PART
from symfuse.search.work import is_contraction
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Carry, Kernel


def operand_type(sources: Sequence[Definition], device: Device) -> DType | None:
    """What to round to: nothing, unless the source gives all its contractions the same 16-bit type."""
    found: dict[DType | None, None] = {}
    for node in walk(*(source.term for source in sources)):
        product = node.args[0] if node.op == "sum" else node
        product = product.args[0] if product.op == "cast" else product
        if node.op == "sum" and product.op == "mul" and is_contraction(reduce("sum", node.attr, product)):
            a, b = (operand.args[0].dtype if _widens(operand) else operand.dtype for operand in product.args)
            found[a if a is b and a in (DType.F16, DType.BF16) else None] = None
    dtype = next(iter(found)) if len(found) == 1 else None
    if device.kind == "cuda":
        return dtype
    # A core would spend more on rounding dequantized weights than it gained.
    is_quantized = any(
        tensor.dtype.bits <= 8 and len(tensor.shape) > 1 and tensor.dtype is not DType.BOOL
        for tensor in tensors_of(*(source.term for source in sources))
    )
    return dtype if not is_quantized and any(dtype in dot.operands for dot in device.dots) else None


def _widens(term: Term) -> bool:
    return term.op == "cast" and term.args[0].dtype.is_float and term.args[0].dtype.bits < term.dtype.bits


def with_rounded_operands(term: Term, dtype: DType) -> Term:
    def round_operands(node: Term) -> Term:
        # Partial results stay in f32: they are not yet normalized.
        if not is_contraction(node) or not node.dtype.is_float or node.attr.name == PART:
            return node
        a, b = (cast(cast(operand, dtype), node.dtype) for operand in node.args[0].args)
        return reduce("sum", node.attr, a * b)

    return rewrite(term, round_operands)


def rounded(kernel: Kernel, dtype: DType | None) -> Kernel:
    if dtype is None:
        return kernel

    def term(old: Term) -> Term:
        return with_rounded_operands(old, dtype)

    def stores(old: tuple[Definition, ...]) -> tuple[Definition, ...]:
        return tuple(replace(store, term=term(store.term)) for store in old)

    loops = tuple(
        replace(
            loop,
            carries=tuple(Carry(c.state, c.initial, term(c.update), term(c.meaning)) for c in loop.carries),
            stores=stores(loop.stores),
        )
        for loop in kernel.loops
    )
    return replace(kernel, loops=loops, stores=stores(kernel.stores))
