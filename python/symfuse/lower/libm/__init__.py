"""Writes out, in plain arithmetic, the math ops that are left to IREE and that it lacks or gets wrong.

Its CPU library has almost no function of f64, and on every target it expands some ops by formulas that
cancel, overflow or lose a negative base. The formulas here are accurate to a few units in the last place.
"""

from collections.abc import Callable, Mapping

from iree.compiler import ir, passmanager

from symfuse.errors import CompileError
from symfuse.importer.attributes import number, producer
from symfuse.lower.libm import exponential, periodic
from symfuse.lower.libm.scalars import Scalar, floor, select
from symfuse.sgraph.dialect.syntax import place_of

Formula = Callable[..., Scalar]

# What CUDA's libdevice has, and IREE's CPU library does not.
_MISSING_ON_CPU: Mapping[str, Formula] = {
    "arith.remf": periodic.remainder,
    "math.acos": periodic.acos,
    "math.asin": periodic.asin,
    "math.atan2": periodic.atan2,
    "math.cbrt": exponential.cbrt,
    "math.ceil": lambda x: -floor(-x),
    "math.cos": periodic.cos,
    "math.erf": exponential.erf,
    "math.erfc": exponential.erfc,
    "math.expm1": exponential.expm1,
    "math.log10": exponential.log10,
    "math.log1p": exponential.log1p,
    "math.log2": exponential.log2,
    "math.sin": periodic.sin,
    "math.tan": periodic.tan,
    "math.tanh": exponential.tanh,
}
# Wrong or imprecise in every float type. Narrower types are computed in f64.
_CANCELLING: Mapping[str, Formula] = {
    "math.acosh": exponential.acosh,
    "math.asinh": exponential.asinh,
    "math.atan": periodic.atan,
    "math.atanh": exponential.atanh,
    "math.sinh": exponential.sinh,
}
_INEXACT: Mapping[str, Formula] = {
    "math.cosh": exponential.cosh,
    "math.exp2": exponential.exp2,
    "math.trunc": lambda x: select(x < 0, -floor(-x), floor(x)),
}
_POWERS = ("math.powf", "math.fpowi")
# IREE multiplies these powers out.
_PLAIN_EXPONENTS = (-2, -1, 0, 1, 2, 3)
_ATTENTION = ("iree_linalg_ext.attention", "iree_linalg_ext.online_attention")
# The functions of kernels, ours among them, are already scheduled.
_EXECUTABLES = ("stream.executable", "flow.executable", "hal.executable", "hal.executable.source")


def expand(module: ir.Operation, *, has_libdevice: bool) -> None:
    doubles = {**_CANCELLING, **_INEXACT, **({} if has_libdevice else _MISSING_ON_CPU)}

    def formula_of(op: ir.Operation) -> Formula | None:
        if op.name in _POWERS:
            return None if _has_plain_exponent(op) else _power
        if op.name in doubles and _is_double(op.results[0]):
            return doubles[op.name]
        return _in_f64(_CANCELLING[op.name]) if op.name in _CANCELLING else None

    for member in module.regions[0].blocks[0]:
        if member.operation.name not in _EXECUTABLES:
            _expand_in(member.operation, formula_of)


def _expand_in(function: ir.Operation, formula_of: Callable[[ir.Operation], Formula | None]) -> None:
    def wanted() -> list[ir.Operation]:
        found = []

        def visit(op: ir.Operation) -> ir.WalkResult:
            if op.name in _ATTENTION or formula_of(op):
                found.append(op)
            return ir.WalkResult.ADVANCE

        function.walk(visit)
        for op in found:
            if op.name in _ATTENTION and _is_double(op.operands[0]):
                raise CompileError(
                    "IREE would compute this f64 attention in f32; write it with matmul and softmax, "
                    "or convert its operands to f32",
                    place_of(op.location),
                )
        return [op for op in found if op.name not in _ATTENTION]

    ops = wanted()
    # A formula is scalar code, and only a generic op's body can be changed.
    passes = ["convert-elementwise-to-linalg"] * any(_is_tensor(op) for op in ops)
    passes += ["linalg-generalize-named-ops"] * any(_is_in_named_op(op) for op in ops)
    if passes:
        passmanager.PassManager.parse(f"any({','.join(passes)})").run(function)
        ops = wanted()
    for op in ops:
        # The host computes what stands outside tensor ops, with the C library.
        is_device = "translation_info" in function.attributes or op.parent.name.startswith(
            ("linalg.", "iree_linalg_ext.")
        )
        if is_device and (formula := formula_of(op)):
            with ir.InsertionPoint(op), op.location:
                op.result.replace_all_uses_with(formula(*map(Scalar, op.operands)).value)
            op.erase()


def _is_tensor(op: ir.Operation) -> bool:
    return isinstance(op.results[0].type, ir.RankedTensorType)


def _is_in_named_op(op: ir.Operation) -> bool:
    return op.parent.name.startswith("linalg.") and op.parent.name not in ("linalg.generic", "linalg.map")


def _is_double(value: ir.Value) -> bool:
    return isinstance(getattr(value.type, "element_type", value.type), ir.F64Type)


def _has_plain_exponent(op: ir.Operation) -> bool:
    source = producer(op.operands[1])
    exponent = number(source.attributes["value"]) if source and source.name == "arith.constant" else None
    return exponent is not None and exponent.attr in _PLAIN_EXPONENTS


def _power(x: Scalar, y: Scalar) -> Scalar:
    own = str(x.value.type)
    if own not in ("f32", "f64"):
        wide = (value.convert("arith.extf", "f32") if value.is_float else value for value in (x, y))
        return _power(*wide).convert("arith.truncf", own)
    y = y if y.is_float else y.convert("arith.sitofp", own)
    if own == "f64":
        return exponential.power(x, y)
    return exponential.signed_power(x, y, abs(x).apply("math.powf", y))


def _in_f64(formula: Formula) -> Formula:
    def narrow(x: Scalar) -> Scalar:
        single = formula(x.convert("arith.extf", "f64")).convert("arith.truncf", "f32")
        # IREE's CPU library cannot round from f64 to a 16-bit type in one step.
        own = str(x.value.type)
        return single if own == "f32" else single.convert("arith.truncf", own)

    return narrow
