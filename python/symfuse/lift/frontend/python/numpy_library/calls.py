"""Finds the translation of a NumPy function or method."""

from __future__ import annotations

import inspect

from symfuse.lift.frontend.python.library import Library
from symfuse.lift.frontend.python.numpy_library.histograms import Histograms
from symfuse.lift.frontend.python.numpy_library.products import Products
from symfuse.lift.frontend.python.values import Value

_SYNONYMS = {"amax": "max", "amin": "min", "identity": "eye", "linalg.norm": "norm", "absolute": "abs"}
METHODS = frozenset(
    {"sum", "prod", "mean", "var", "std", "max", "min", "any", "all", "argmax", "argmin", "cumsum", "trace"}
    | {"dot", "clip", "reshape", "ravel", "flatten", "transpose", "swapaxes", "astype", "fill"}
)


class NumPy(Histograms, Products):
    """One call: `numpy_<name>` translates each function."""

    def function(self, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        name, keywords = _SYNONYMS.get(name, name), dict(keywords)
        if (target := keywords.pop("out", None)) is not None:
            self.arrays.assign(self.arrays.grid(target, 1), self.function(name, arguments, keywords))
            return target
        name, _, method = name.partition(".")
        handler = getattr(self, f"numpy_{name}", None)
        if handler is None and hasattr(Library, f"numpy_{name}") and name != "abs":
            return self.scalars.function(f"numpy.{name}", arguments, keywords)
        if handler is None and not keywords and arguments and method in ("", "outer", "at"):
            return self._elementwise(name, method, arguments)
        try:
            if handler is None or method:
                raise TypeError
            inspect.signature(handler).bind(*arguments, **keywords)
        except TypeError:
            spelled = ".".join(filter(None, ("numpy", name, method)))
            raise self.out.refuse(f"'{spelled}' is not supported with these arguments") from None
        return handler(*arguments, **keywords)
