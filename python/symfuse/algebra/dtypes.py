"""Element types."""

import enum
import importlib
import math
from functools import cache
from typing import Any

import numpy as np


class DType(enum.Enum):
    """An element type. Integers wrap at their width; `index` is exact and never wraps.

    An 8-bit float is only stored, chosen and converted: no arithmetic has that type.
    """

    F8E4M3 = "f8E4M3FN", "float", 8, "float8_e4m3fn"
    F8E5M2 = "f8E5M2", "float", 8, "float8_e5m2"
    F16 = "f16", "float", 16, "float16"
    BF16 = "bf16", "float", 16, "bfloat16"
    F32 = "f32", "float", 32, "float32"
    F64 = "f64", "float", 64, "float64"
    BOOL = "i1", "bool", 1, "bool_"
    I4 = "i4", "signed", 4, "int4"
    I8 = "i8", "signed", 8, "int8"
    I16 = "i16", "signed", 16, "int16"
    I32 = "i32", "signed", 32, "int32"
    I64 = "i64", "signed", 64, "int64"
    U4 = "ui4", "unsigned", 4, "uint4"
    U8 = "ui8", "unsigned", 8, "uint8"
    U16 = "ui16", "unsigned", 16, "uint16"
    U32 = "ui32", "unsigned", 32, "uint32"
    U64 = "ui64", "unsigned", 64, "uint64"
    INDEX = "index", "signed", 64, "int64"

    def __init__(self, spelling: str, kind: str, bits: int, numpy_name: str) -> None:
        self.spelling = spelling
        self.kind = kind
        self.bits = bits
        self.is_float = kind == "float"
        self.is_f8 = self.is_float and bits == 8
        self.is_integer = kind in ("signed", "unsigned")
        self._numpy_name = numpy_name

    def __repr__(self) -> str:
        return self.spelling

    __str__ = __repr__

    @staticmethod
    def parse(spelling: str) -> "DType":
        """The type that MLIR spells this way; raises KeyError for any other."""
        return _BY_SPELLING[spelling]

    @property
    def numpy(self) -> np.dtype:
        return _numpy_type(self._numpy_name)

    @property
    def bytes(self) -> float:
        """Storage for one element: 4-bit types are packed, and a boolean takes a byte."""
        return 1 if self is DType.BOOL else self.bits / 8

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest finite value."""
        if self.is_float:
            highest = float(_float_facts(self._numpy_name).max)
            return -highest, highest
        if self is DType.INDEX:
            return -math.inf, math.inf
        if self.kind == "signed":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next value of a float type."""
        return float(_float_facts(self._numpy_name).eps)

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


def _library(name: str) -> Any:
    """ml_dtypes takes most of a second to import, so only its own types load it."""
    return np if hasattr(np, name) else importlib.import_module("ml_dtypes")


@cache
def _numpy_type(name: str) -> np.dtype:
    return np.dtype(getattr(_library(name), name))


@cache
def _float_facts(name: str) -> Any:
    return _library(name).finfo(_numpy_type(name))


_BY_SPELLING = {dtype.spelling: dtype for dtype in DType}
