"""A symbolic superoptimizer for tensor programs.

`compile`, `check` and `lift` mirror the commands, `load` makes a compiled module callable, and `register`
makes the passes known to MLIR's Python bindings. Each is imported when it is first used.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

__all__ = ["check", "compile", "lift", "load", "plugin_path", "register"]

_FUNCTIONS = {
    "compile": "symfuse.driver.compile",
    "load": "symfuse.runtime.loading",
    "plugin_path": "symfuse.native",
    "register": "symfuse.passes.in_process",
}
_CALLABLE_PACKAGES = ("check", "lift")


class _CallablePackage(ModuleType):
    """`symfuse.check(...)` calls `symfuse.check.api.check(...)`."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        api = importlib.import_module(f"{self.__name__}.api")
        return getattr(api, self.__name__.rpartition(".")[2])(*arguments, **keywords)


class _Root(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTIONS:
            return getattr(importlib.import_module(_FUNCTIONS[name]), name)
        if name in _CALLABLE_PACKAGES:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a subpackage binds its name here, which would replace a plain function of that name.
        if name in _CALLABLE_PACKAGES and type(value) is ModuleType:
            value.__class__ = _CallablePackage
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _Root
