"""Numbers that host code reads from tensors with `.item()`, and so depend on data."""

import operator
import struct
from collections.abc import Callable
from typing import Any, NoReturn

from symfuse.check.frontends.recording import Choices
from symfuse.errors import Unsupported
from symfuse.ptx.plan import View

_SIGNALLING = {4: ("I", 0x7F95_0000), 8: ("Q", 0x7FF5_A5A5_A5A5_0000)}
_ADVICE = "keep the number in a tensor"


class Datum:
    """Stands for a Python number. `tensor` has rank 0, and arithmetic on it is recorded as any other."""

    def __init__(self, tensor: Any, refuse: Callable[[Unsupported], NoReturn]) -> None:
        self.tensor, self._refuse = tensor, refuse

    def _steer(self, *others: Any) -> NoReturn:
        self._refuse(Unsupported(f"the host code tests or converts a value from .item(); {_ADVICE}"))

    __bool__ = __float__ = __int__ = __index__ = __round__ = _steer
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _steer

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        result = function(*(item.tensor if isinstance(item, Datum) else item for item in operands))
        is_number = all(isinstance(item, Datum | int | float) for item in operands)
        return Datum(result, self._refuse) if is_number else result

    def __neg__(self) -> Any:
        return self._apply(operator.neg, self)

    def __abs__(self) -> Any:
        return self._apply(operator.abs, self)


def _add_operator(name: str) -> None:
    function = getattr(operator, name)
    setattr(Datum, f"__{name}__", lambda self, other: self._apply(function, self, other))
    setattr(Datum, f"__r{name}__", lambda self, other: self._apply(function, other, self))


for _name in ("add", "sub", "mul", "truediv", "pow"):
    _add_operator(_name)


class Markers:
    """In C++ such a number is a signalling NaN, whose payload says which.

    Moving it keeps its bits, and any arithmetic or comparison is an invalid operation, which the stand-in
    runtime sees. Only the sign can be changed or tested unseen, so the host code is run with both signs.
    """

    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self._tensors: dict[bytes, tuple[Any, View]] = {}

    def mark(self, tensor: Any, view: View) -> int:
        """The bits that stand for a tensor of one f32 or f64, which is stored in `view`."""
        size = view.range.size
        code, bits = _SIGNALLING[size]
        data = struct.pack(code, bits | len(self._tensors) | self._choices.is_negative << 8 * size - 1)
        self._tensors[data], self._choices.has_markers = (tensor, view), True
        return int.from_bytes(data, "little", signed=True)

    @property
    def tensors(self) -> list[Any]:
        return [tensor for tensor, _ in self._tensors.values()]

    def find(self, data: bytes) -> tuple[Any, View] | None:
        """What some bytes stand for, if they are a marker."""
        if data not in self._tensors and any(marker[:-1] in data for marker in self._tensors):
            raise self.misuse()
        return self._tensors.get(data)

    def refuse(self, data: bytes) -> None:
        if self.find(data):
            raise self.misuse()

    @staticmethod
    def misuse() -> Unsupported:
        return Unsupported(f"the host code compares, negates or stores a value from .item(); {_ADVICE}")
