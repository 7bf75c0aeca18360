"""The array frameworks: for each, how it spells what the printer needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from symfuse.algebra import DType
from symfuse.lift.backend import adapters
from symfuse.lift.backend.formulas import FORMULAS

_TYPES = {
    DType.BOOL: "bool", DType.F32: "float32", DType.F64: "float64", DType.INDEX: "int64",
    **{DType.parse(f"i{bits}"): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{DType.parse(f"ui{bits}"): f"uint{bits}" for bits in (8, 16, 32, 64)},
}  # fmt: skip

# `xp` stands for the framework's module. An operator that is not listed is infix, or `xp.<its name>`.
_COMMON = {
    "scalar": "xp.asarray({0}, dtype={1})",
    "cast": "{0}.astype({1})",
    "zeros": "xp.zeros({0}, dtype={1})",
    "arange": "xp.arange({0})",
    "reshape": "{0}.reshape({1})",
    "transposed": "{0}.T",
    "permute": "{0}.transpose({1})",
    "flip": "xp.flip({0}, {1})",
    "broadcast": "xp.broadcast_to({0}, {1})",
    "take": "{0}[{1}]",
    "clip": "xp.clip({0}, 0, {1})",
    "pad": "xp.pad(x, [(0, 0)] * axis + [(before, after)] + [(0, 0)] * (x.ndim - 1 - axis))",
    "einsum": "xp.einsum({0}, {1})",
    "sum": "xp.sum({0}, axis={1})",
    "prod": "xp.prod({0}, axis={1})",
    "integer sum": "xp.sum({0}, axis={1}, dtype={2})",
    "integer prod": "xp.prod({0}, axis={1}, dtype={2})",
    "max": "xp.max({0}, axis={1})",
    "min": "xp.min({0}, axis={1})",
    "argmax": "xp.argmax({0}, axis={1})",
    "cumulative sum": "xp.cumsum(x, -1, dtype=x.dtype)",
    "select": "xp.where({0}, {1}, {2})",
    "pow": "xp.power({0}, {1})",
    "atan2": "xp.arctan2({0}, {1})",
    "roundeven": "xp.round({0})",
    "quotient": "quotient({0}, {1})",
    "remainder": "xp.fmod({0}, {1})",
    **{f"libm_a{name}": f"xp.arc{name}({{0}})" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
# Python's float division and remainder are written out, unless a framework has them exactly.
_LACKING = frozenset({"libm_fma", "libm_mod", "libm_floor_divide"})

_PADDED = '''
def padded(x, axis, start, stop):
    """The slice start:stop along an axis, with zeros where that lies outside x."""
    before, after = max(0, -start), max(0, stop - x.shape[axis])
    x = PAD if before or after else x
    return x[(slice(None),) * axis + (slice(start + before, max(start, stop) + before),)]
'''

_PREFIX_SUMS = '''
def prefix_sums(x):
    """Along the last axis, the totals of the first 0, 1, 2 ... elements."""
    return padded(TOTALS, x.ndim - 1, -1, x.shape[-1])
'''

_QUOTIENT = '''
def quotient(a, b):
    """Integer division that rounds toward zero, as in C."""
    floor = a // b
    return floor + ((floor < 0) & (floor * b != a))
'''


@dataclass(frozen=True)
class Framework:
    """`spellings` are templates by operation, and `helpers` the source of each function that they call.

    In a framework with no `assign in place`, a function returns the arrays that the source writes.
    """

    module: str
    imports: tuple[str, ...]
    spellings: Mapping[str, str]
    helpers: Mapping[str, str] = field(default_factory=dict)
    types: Mapping[DType, str] = field(default_factory=lambda: _TYPES)
    decorator: str = ""
    contracts: tuple[DType, ...] = (DType.F32, DType.F64, DType.I32, DType.I64)
    functions_take_literals: bool = True
    vector_matmul: bool = True
    # The types that it stores but cannot compute in.
    storage_only: tuple[DType, ...] = ()
    # The functions that `formulas` writes out, and those for which there is no accurate formula.
    lacking: frozenset[str] = _LACKING
    refused: tuple[str, ...] = ()

    def spelling(self, operation: str) -> str | None:
        return self.spellings.get(operation, _COMMON.get(operation))

    @property
    def is_mutable(self) -> bool:
        return "assign in place" in self.spellings

    def all_helpers(self) -> dict[str, str]:
        return {
            "padded": _PADDED.replace("PAD", self.spelling("pad") or ""),
            "prefix_sums": _PREFIX_SUMS.replace("TOTALS", self.spelling("cumulative sum") or ""),
            "quotient": _QUOTIENT,
            **self.helpers,
        }


NUMPY = Framework(
    "np",
    ("import numpy as np",),
    {
        "scalar": "{1}({0})",
        "copy": "{0}.copy()",
        "einsum": "xp.einsum({0}, {1}, optimize=True)",
        "correlate": 'xp.correlate({0}, {1}, "valid")',
        "windows": "windows({0}, {1}, {2}, {3}, {4})",
        "max of few": "xp.max({0}, axis={1}, initial={2})",
        "min of few": "xp.min({0}, axis={1}, initial={2})",
        "max of numbers": "xp.fmax.reduce({0}, axis={1}, initial=-xp.inf)",
        "min of numbers": "xp.fmin.reduce({0}, axis={1}, initial=xp.inf)",
        "erf": "erf({0})",
        "libm_erfc": "erfc({0})",
        "assign in place": "{0}[{1}] = {2}",
        "scatter": "scatter({0}, {1}, {2}, {3}, add={4})",
    },
    {
        "windows": '''
def windows(x, axis, start, shape, strides):
    """A view where an axis becomes several: (i, j) is x[start + i * strides[0] + j * strides[1]]."""
    if min(shape) > 0 and not 0 <= start < x.shape[axis] - xp.dot(xp.subtract(shape, 1), strides):
        raise IndexError("an array is too short")
    x = x[(slice(None),) * axis + (slice(start, None),)]
    steps = (*x.strides[:axis], *xp.multiply(strides, x.strides[axis]), *x.strides[axis + 1 :])
    return xp.lib.stride_tricks.as_strided(x, (*x.shape[:axis], *shape, *x.shape[axis + 1 :]), steps)
''',
        "scatter": '''
def scatter(x, positions, values, mask, add):
    """Store or add the values at row-major positions of x, where the mask holds."""
    positions, values, mask = xp.broadcast_arrays(positions, values, mask)
    where = xp.unravel_index(positions[mask], x.shape)
    if add:
        xp.add.at(x, where, values[mask])
    else:
        x[where] = values[mask]
''',
        **{
            name: f'''
def {name}(x):
    """NumPy lacks this function, so each element goes through the C library's."""
    import math
    return xp.asarray(xp.frompyfunc(math.{name}, 1, 1)(x), dtype=x.dtype)
'''
            for name in ("erf", "erfc")
        },
    },
    # Both sides of a condition are computed, and the side that is not chosen may divide by zero.
    decorator='@xp.errstate(all="ignore")',
    lacking=frozenset({"libm_fma"}),
)

TORCH = Framework(
    "torch",
    ("import torch",),
    {
        "scalar": "xp.as_tensor({0}, dtype={1})",
        "cast": "{0}.to({1})",
        "copy": "{0}.clone(memory_format=xp.contiguous_format)",
        "permute": "{0}.permute({1})",
        "pad": "xp.nn.functional.pad(x, [0, 0] * (x.ndim - 1 - axis) + [before, after])",
        "correlate": "xp.nn.functional.conv1d({0}[None, None], {1}[None, None])[0, 0]",
        "windows": "windows({0}, {1}, {2}, {3}, {4})",
        "sum": "{0}.sum({1})",
        "integer sum": "{0}.sum({1}, dtype={2})",
        "prod": "{0}.prod({1})",
        "integer prod": "{0}.prod({1}, dtype={2})",
        "max": "{0}.amax({1})",
        "argmax": "{0}.argmax({1})",
        "min": "{0}.amin({1})",
        "pow": "xp.pow({0}, {1})",
        "quotient": 'xp.div({0}, {1}, rounding_mode="trunc")',
        "libm_fmod": "fmod({0}, {1})",
        "assign in place": "{0}[{1}] = {2}",
        "scatter": "scatter({0}, {1}, {2}, {3}, add={4})",
    },
    {
        "windows": '''
def windows(x, axis, start, shape, strides):
    """A view where an axis becomes several: (i, j) is x[start + i * strides[0] + j * strides[1]]."""
    step, strides = x.stride(axis), xp.tensor(strides)
    if min(shape) > 0 and not 0 <= start < x.shape[axis] - (xp.tensor(shape) - 1) @ strides:
        raise IndexError("an array is too short")
    steps = (*x.stride()[:axis], *(strides.clamp(min=0) * step).tolist(), *x.stride()[axis + 1 :])
    offset = x.storage_offset() + max(start, 0) * step
    return x.as_strided((*x.shape[:axis], *shape, *x.shape[axis + 1 :]), steps, offset)
''',
        "scatter": '''
def scatter(x, positions, values, mask, add):
    """Store or add the values at row-major positions of x, where the mask holds."""
    positions, values, mask = xp.broadcast_tensors(xp.as_tensor(positions), values, xp.as_tensor(mask))
    x.index_put_(xp.unravel_index(positions[mask], x.shape), values[mask].to(x.dtype), accumulate=add)
''',
        "fmod": '''
def fmod(x, y):
    """In three steps, since PyTorch's own is NaN where x / y overflows."""
    step = 2.0**1000 if y.dtype == xp.float64 else 2.0**100
    return xp.fmod(xp.fmod(xp.fmod(x, y * step * step), y * step), y)
''',
        **adapters.TORCH,
    },
    functions_take_literals=False,
    storage_only=(DType.U16, DType.U32, DType.U64),
    lacking=_LACKING | {"libm_cbrt", "libm_sinh", "libm_cosh"},
)

JAX = Framework(
    "jnp",
    ("import jax", "import jax.numpy as jnp"),
    {
        "correlate": 'xp.correlate({0}, {1}, "valid")',
        "max of few": "xp.max({0}, axis={1}, initial={2})",
        "min of few": "xp.min({0}, axis={1}, initial={2})",
        "erf": "jax.lax.erf({0})",
        "libm_erfc": "jax.lax.erfc({0})",
        "assign": "{0} = {0}.at[{1}].set({2})",
        "scatter": "{0} = scatter({0}, {1}, {2}, {3}, add={4})",
    },
    {
        "scatter": '''
def scatter(x, positions, values, mask, add):
    """x with the values stored or added at row-major positions, where the mask holds."""
    if not x.size:
        return x
    positions, values = xp.broadcast_arrays(xp.where(mask, positions, x.size), values)
    elements = x.reshape(-1).at[positions]
    return (elements.add if add else elements.set)(values, mode="drop").reshape(x.shape)
''',
        **adapters.JAX,
    },
    decorator="@jax.enable_x64(True)",
    lacking=_LACKING | {"libm_sinh", "libm_cosh"},
)

TENSORFLOW = Framework(
    "tf",
    ("import tensorflow as tf",),
    {
        "scalar": "xp.cast(xp.convert_to_tensor({0}, dtype_hint={1}), {1})",
        "cast": "xp.cast({0}, {1})",
        "arange": "xp.range({0}, dtype=xp.int64)",
        "reshape": "xp.reshape({0}, {1})",
        "transposed": "xp.transpose({0})",
        "permute": "xp.transpose({0}, {1})",
        "flip": "xp.reverse({0}, {1})",
        "take": "xp.gather({0}, {1})",
        "cumulative sum": "xp.cumsum(x, -1)",
        "clip": "xp.clip_by_value({0}, 0, {1})",
        "correlate": 'xp.nn.conv1d({0}[None, :, None], {1}[:, None, None], 1, "VALID")[0, :, 0]',
        **{name: f"xp.reduce_{name}({{0}}, axis={{1}})" for name in ("sum", "prod", "max", "min")},
        **{f"integer {name}": f"xp.reduce_{name}({{0}}, axis={{1}})" for name in ("sum", "prod")},
        **{name: f"xp.math.{name}({{0}})" for name in ("log", "log1p", "expm1", "ceil")},
        # Its own is NaN for a huge double.
        "erf": "xp.math.erf(xp.clip_by_value({0}, -7, 7))",
        **{f"libm_a{name}": f"xp.a{name}({{0}})" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
        "libm_erfc": "xp.math.erfc({0})",
        "libm_fmod": "xp.truncatemod({0}, {1})",
        "log2": "xp.experimental.numpy.log2({0})",
        "log10": "xp.experimental.numpy.log10({0})",
        "pow": "xp.pow({0}, {1})",
        "atan2": "xp.atan2({0}, {1})",
        "quotient": "xp.truncatediv({0}, {1})",
        "remainder": "xp.truncatemod({0}, {1})",
        "shl": "xp.bitwise.left_shift({0}, {1})",
        "shr": "xp.bitwise.right_shift({0}, {1})",
        "scatter": "{0} = scatter({0}, {1}, {2}, {3}, add={4})",
    },
    {
        "scatter": '''
def scatter(x, positions, values, mask, add):
    """x with the values stored or added at row-major positions, where the mask holds."""
    positions = xp.where(mask, xp.cast(positions, xp.int64), xp.size(x, xp.int64))
    values = xp.reshape(xp.broadcast_to(values, positions.shape), [-1])
    update = xp.tensor_scatter_nd_add if add else xp.tensor_scatter_nd_update
    longer = update(xp.pad(xp.reshape(x, [-1]), [(0, 1)]), xp.reshape(positions, [-1, 1]), values)
    return xp.reshape(longer[:-1], x.shape)
''',
        **adapters.TENSORFLOW,
    },
    functions_take_literals=False,
    vector_matmul=False,
    lacking=frozenset(FORMULAS) - {"libm_fmod", "libm_sinh", "libm_cosh"},
    storage_only=(DType.U16, DType.U32, DType.U64),
)

MLX = Framework(
    "mx",
    ("import mlx.core as mx",),
    {
        "scalar": "xp.array({0}, dtype={1})",
        "copy": "xp.array({0})",
        "argmax": "xp.argmax({0}, axis={1}).astype(xp.int64)",
        "cumulative sum": "xp.cumsum(x, -1).astype(x.dtype)",
        "arange": "xp.arange({0}, dtype=xp.int64)",
        "flip": "{0}[(slice(None),) * {2} + (slice(None, None, -1),)]",
        "correlate": "xp.conv1d({0}[None, :, None], {1}[None, :, None])[0, :, 0]",
        **{f"integer {name}": f"xp.{name}({{0}}, axis={{1}}).astype({{2}})" for name in ("sum", "prod")},
        "erf": "erf({0})",
        "floordiv": "floordiv({0}, {1})",
        "remainder": "remainder({0}, {1})",
        "assign in place": "{0}[{1}] = {2}",
        "scatter": "scatter({0}, {1}, {2}, {3}, add={4})",
    },
    {
        "quotient": '''
def quotient(a, b):
    """Integer division that rounds toward zero, as in C."""
    return (a - remainder(a, b)) // b
''',
        "floordiv": '''
def floordiv(a, b):
    """Integer division that rounds down, as in Python."""
    return quotient(a, b) - (remainder(a, b) != a % b)
''',
        "remainder": '''
def remainder(a, b):
    """The remainder with the sign of the dividend, as in C."""
    rest = a % b
    return xp.where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)
''',
        "scatter": '''
def scatter(x, positions, values, mask, add):
    """Store or add the values at row-major positions of x, where the mask holds."""
    positions, values = xp.broadcast_arrays(xp.where(mask, positions, x.size), values)
    longer = xp.pad(x.reshape(-1), (0, 1))
    if add:
        longer = longer.at[positions].add(values)
    else:
        longer[positions] = values
    x[:] = longer[:-1].reshape(x.shape)
''',
        "erf": '''
def erf(x):
    """Near zero by its series, since MLX's own loses a float32's digits there."""
    s = x * x
    series = 1.1283791670955126 * x * (1 - s * (1 / 3 - s * (1 / 10 - s * (1 / 42 - s / 216))))
    return xp.where(s < 0.09, series, xp.erf(x)) if x.dtype == xp.float32 else xp.erf(x)
''',
        **adapters.MLX,
    },
    types={**_TYPES, DType.BOOL: "bool_"},
    contracts=(DType.F32, DType.F64),
    lacking=frozenset(FORMULAS) - {"libm_sinh", "libm_cosh"},
    refused=("libm_erfc",),
    functions_take_literals=False,
)

FRAMEWORKS = {"numpy": NUMPY, "torch": TORCH, "jax": JAX, "tensorflow": TENSORFLOW, "mlx": MLX}
