"""`symfuse.load`: a compiled module as Python functions of NumPy arrays or PyTorch tensors."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import iree.runtime as runtime
import ml_dtypes
import numpy as np

from symfuse.errors import SymfuseError, UsageError
from symfuse.runtime import PREPARE
from symfuse.runtime.modules import Function, Loaded, Value, opened_module
from symfuse.runtime.signature import DRIVER_KEY, KEY, Port, Signature

Name = str | os.PathLike[str]
# The scopes that iree-turbine and IREE's own tools give external weights.
_USUAL_SCOPES = ("model", "")
_FAILURES = (RuntimeError, ValueError, IndexError, NotImplementedError)


def load(
    module: Name | bytes, weights: Name | Mapping[str, Name] | None = None, *, threads: int | None = None
) -> "Model":
    """Load a `.vmfb`, from a path or from what `symfuse.compile` returned.

    `weights` is the file of its external weights, or one for each scope. A call uses at most `threads`
    threads, by default as many as the affinity mask allows.
    """
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise UsageError(f"threads must be a positive whole number, not {threads!r}")
    name = "the module" if isinstance(module, bytes) else os.fspath(module)
    source = module if isinstance(module, bytes) else _readable(module)
    files = (
        weights if isinstance(weights, Mapping) else dict.fromkeys(_USUAL_SCOPES if weights else (), weights)
    )
    providers = [_index(path).create_provider(scope=scope) for scope, path in files.items() if path]
    try:
        reflections = _reflections(source)
    except _FAILURES:
        raise UsageError(f"{name} is not a compiled module; `symfuse compile` makes one") from None
    if not reflections:
        raise UsageError(f"{name} has no public function")
    driver = next(iter(reflections.values())).get(DRIVER_KEY, "local-task")
    count = (threads or os.cpu_count()) if driver == "local-task" else None
    try:
        loaded = Loaded(source, driver, providers, count)
    except _FAILURES as error:
        if "io_parameters" in str(error) and not providers:
            raise UsageError(f"{name} has external weights; give their file as `weights`") from None
        raise UsageError(f"cannot load {name}: {_cause(error)}") from None
    return Model(
        {key: Entry(loaded, key, Signature.from_json(it.get(KEY))) for key, it in reflections.items()}
    )


def signatures(path: Path) -> list[Signature]:
    """Those of the functions in a `.vmfb`. Any other file has none."""
    try:
        return list(filter(None, (Signature.from_json(it.get(KEY)) for it in _reflections(path).values())))
    except _FAILURES:
        return []


class Entry:
    """One function of a loaded module. Its results are tensors if an argument is one, and else arrays."""

    def __init__(self, loaded: Loaded, name: str, signature: Signature | None) -> None:
        self.name, self.signature, self._function = name, signature, Function(loaded, name)

    def __repr__(self) -> str:
        return f"<symfuse function {self.signature or self.name}>"

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        given = self._in_order(arguments, named)
        ports = self.signature.arguments if self.signature else [Port(f"input{n}") for n in range(len(given))]
        sizes: dict[str, tuple[int, str]] = {}
        values = [self._checked(port, value, sizes) for port, value in zip(ports, given)]
        try:
            results = self._function.in_place(
                values, [at for at, port in enumerate(ports) if port.is_updated]
            )
        except _FAILURES as error:
            raise SymfuseError(f"{self.name} failed: {_cause(error)}") from None
        tensors = [value for value in given if _is_tensor(value)]
        for port, value, array in zip(ports, given, values):
            if port.is_updated and _is_tensor(value) and not value.is_cpu:
                value.copy_(_as_tensor(np.asarray(array)))
        declared = self.signature.results if self.signature else [Port("")] * len(results)
        results = [_with_sign(result, port) for result, port in zip(results, declared)]
        made = [_as_tensor(result).to(tensors[0].device) for result in results] if tensors else results
        return made[0] if len(made) == 1 else tuple(made)

    def _in_order(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        if self.signature is None:
            if named:
                raise UsageError(f"the arguments of {self.name} have no names; give them in order")
            return list(arguments)
        later = [port.name for port in self.signature.arguments[len(arguments) :]]
        problems = [
            *(f"'{name}' is not expected" for name in named if name not in later),
            *(f"'{name}' is missing" for name in later if name not in named),
            *(["there are too many arguments"] if len(arguments) > len(self.signature.arguments) else []),
        ]
        if problems:
            raise UsageError(f"{problems[0]}; the function is {self.signature}")
        return [*arguments, *map(named.__getitem__, later)]

    def _checked(self, port: Port, value: Any, sizes: dict[str, tuple[int, str]]) -> Value:
        """`sizes` has each named size so far, with the argument that gave it."""
        is_array = _is_tensor(value) or isinstance(value, np.ndarray | np.generic)
        if port.dtype is None and isinstance(value, int | float):
            return value
        array = _as_array(value) if _is_tensor(value) else np.asarray(value)
        # Python's own numbers and lists have no width.
        if port.dtype and not is_array and np.can_cast(array.dtype, _nearest(port.dtype), "same_kind"):
            try:
                array = np.asarray(value, port.dtype)
            except OverflowError as error:
                raise UsageError(f"{self.name}: {port.name}: {error}") from None
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        shape = port.shape or ()
        fits = len(shape) == array.ndim and all(
            isinstance(wanted, str) or wanted == size for wanted, size in zip(shape, array.shape)
        )
        if port.dtype and not (
            fits and array.dtype.name in (port.dtype, f"{'u' * port.is_signless}{port.dtype}")
        ):
            raise UsageError(
                f"{self.name}: {port.name} must be {port.type}, not {array.dtype}{list(array.shape)}"
            )
        for name, size in zip(shape, array.shape):
            if isinstance(name, str) and name != "?" and sizes.setdefault(name, (size, port.name))[0] != size:
                raise UsageError(
                    f"{self.name}: {name} is {sizes[name][0]} in {sizes[name][1]}, but {size} in {port.name}"
                )
        return array.item() if port.dtype and port.shape is None else array


class Model:
    """Calling it calls `main`, or the only function. Each function is also an attribute, and is in
    `functions`."""

    def __init__(self, functions: Mapping[str, Entry]) -> None:
        self.functions = dict(functions)

    def __repr__(self) -> str:
        return "\n".join(str(entry.signature or entry.name) for entry in self.functions.values())

    def __getattr__(self, name: str) -> Entry:
        if name not in (functions := vars(self).get("functions", {})):
            raise AttributeError(f"the module has no function '{name}'; it has {', '.join(functions)}")
        return functions[name]

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        first, *others = self.functions
        if others and "main" not in self.functions:
            raise UsageError(f"the module has several functions; call one of {', '.join(self.functions)}")
        return self.functions["main" if others else first](*arguments, **named)


def _readable(name: Name) -> Path:
    try:
        Path(name).open("rb").close()
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    return Path(name)


def _index(path: Name) -> Any:
    index = runtime.ParameterIndex()
    try:
        index.load(str(_readable(path)))
    except _FAILURES as error:
        raise UsageError(f"cannot read the weights in {path}: {_cause(error)}") from None
    return index


def _reflections(source: bytes | Path) -> dict[str, Mapping[str, str]]:
    module = opened_module(runtime.VmInstance(), source)
    names = (name for name in module.function_names if not re.fullmatch(rf"__.*|.*\$async|{PREPARE}", name))
    return {name: module.lookup_function(name).reflection for name in names}


def _cause(error: Exception) -> str:
    """IREE starts with a place in its own source, and ends with a stack."""
    return re.sub(r"^.*?\.\w+:\d+: ", "", str(error).strip().partition("\n")[0]).rstrip("; ")


def _nearest(dtype: str) -> str:
    return "float16" if dtype == "bfloat16" else dtype.removeprefix("u")


def _with_sign(result: np.ndarray, port: Port) -> np.ndarray:
    return result.view(port.dtype) if port.dtype == f"u{result.dtype}" else result


def _is_tensor(value: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def _as_array(tensor: Any) -> np.ndarray:
    torch = sys.modules["torch"]
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.detach().view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16))
    return np.asarray(tensor.numpy(force=True))


def _as_tensor(array: np.ndarray) -> Any:
    torch = sys.modules["torch"]
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
