"""Element types."""

import enum
import math

import ml_dtypes
import numpy as np


class DType(enum.Enum):
    """An element type. Integers wrap at their width; `index` is exact and never wraps."""

    F16 = "f16", "float", 16, np.float16
    BF16 = "bf16", "float", 16, ml_dtypes.bfloat16
    F32 = "f32", "float", 32, np.float32
    F64 = "f64", "float", 64, np.float64
    BOOL = "i1", "bool", 1, np.bool_
    I4 = "i4", "signed", 4, ml_dtypes.int4
    I8 = "i8", "signed", 8, np.int8
    I16 = "i16", "signed", 16, np.int16
    I32 = "i32", "signed", 32, np.int32
    I64 = "i64", "signed", 64, np.int64
    U4 = "ui4", "unsigned", 4, ml_dtypes.uint4
    U8 = "ui8", "unsigned", 8, np.uint8
    U16 = "ui16", "unsigned", 16, np.uint16
    U32 = "ui32", "unsigned", 32, np.uint32
    U64 = "ui64", "unsigned", 64, np.uint64
    INDEX = "index", "signed", 64, np.int64

    def __init__(self, spelling: str, kind: str, bits: int, numpy: type) -> None:
        self.spelling = spelling
        self.kind = kind
        self.bits = bits
        self.numpy: np.dtype = np.dtype(numpy)
        self.is_float = kind == "float"
        self.is_integer = kind in ("signed", "unsigned")

    def __repr__(self) -> str:
        return self.spelling

    __str__ = __repr__

    @staticmethod
    def parse(spelling: str) -> "DType":
        """The type that MLIR spells this way; raises KeyError for any other."""
        return _BY_SPELLING[spelling]

    @property
    def bytes(self) -> float:
        """Storage for one element: 4-bit types are packed, and a boolean takes a byte."""
        return 1 if self is DType.BOOL else self.bits / 8

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest finite value."""
        if self.is_float:
            highest = float(ml_dtypes.finfo(self.numpy).max)
            return -highest, highest
        if self is DType.INDEX:
            return -math.inf, math.inf
        if self.kind == "signed":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next value of a float type."""
        return float(ml_dtypes.finfo(self.numpy).eps)

    def fit(self, value: float) -> float:
        """The value as this type holds it: rounded, wrapped, or made a truth value."""
        if self.is_float:
            with np.errstate(over="ignore"):
                return float(np.float64(value).astype(self.numpy))
        if self is DType.BOOL:
            return bool(value)
        if self is DType.INDEX:
            return int(value)
        lowest = int(self.limits[0])
        return (int(value) - lowest) % (1 << self.bits) + lowest


_BY_SPELLING = {dtype.spelling: dtype for dtype in DType}
