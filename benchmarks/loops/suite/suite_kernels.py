"""The suite's kernels, with their arguments, and how to run each as it was written."""

import ctypes
import re
import runpy
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from symfuse.lift.api import Project, analyze

HERE = Path(__file__).parent
SMALL = {"n": 13, "m": 9, "steps": 3, "side": 6}
LARGE = {"n": 1000, "m": 900, "steps": 50, "side": 100}
# Where the large sizes would take a kernel far more or far less than a second.
_OWN_SIZES = {
    name: sizes
    for names, sizes in (
        ("normal_equations update_and_apply banded_apply substitute_both_ways", {"n": 2000, "m": 1800}),
        ("predictor smooth_line", {"n": 4000, "steps": 1000}),
        ("orbit", {"steps": 8}),
        ("relax_rows", {"n": 200, "m": 200, "steps": 5}),
        ("conjugate_gradients", {"n": 2000}),
        ("shortest_paths best_split orthogonalize", {"n": 600, "m": 500}),
        ("symmetric_product triangular_product factor_by_rows", {"n": 700, "m": 600}),
        ("implicit_columns relax_in_place relax_until_still", {"n": 700, "steps": 20}),
    )
    for name in names.split()
}
_MACROS = {"n": "N", "m": "M", "steps": "STEPS", "side": "SIDE"}
_SHAPE = "width", "hidden", "layers", "heads", "shared_heads", "words", "context"
_DECODERS = {False: (16, 24, 2, 4, 2, 11, 6), True: (288, 768, 6, 6, 3, 4096, 256)}


@dataclass(frozen=True)
class Kernel:
    path: Path
    name: str
    given: str = field(default="", compare=False)

    def __str__(self):
        return f"{self.path.stem}.{self.name}"

    @property
    def is_c(self):
        return self.path.suffix == ".c"

    def sizes(self, large):
        if self.name == "decode":
            shape = dict(zip(_SHAPE, _DECODERS[large]))
            return {f"decoder.shape.{name}": value for name, value in shape.items()}
        return LARGE | _OWN_SIZES.get(self.name, {}) if large else SMALL

    def project(self, large):
        macros = [f"{_MACROS[name]}={size}" for name, size in self.sizes(large).items() if name in _MACROS]
        return Project([HERE / "include"], macros) if self.is_c else Project()

    def lifted(self, large=False, sizes=None):
        return analyze(self.path, function=self.name, sizes=sizes, project=self.project(large))

    def arguments(self, summary, large=False):
        """By the names of the summary's parameters. Square matrices are symmetric and diagonally dominant."""
        random, sizes = np.random.default_rng(len(self.name)), self.sizes(large)
        if self.name == "decode":
            return _decoder_arguments(summary, dict(zip(_SHAPE, _DECODERS[large])), random)
        makers = {
            "below": lambda count, limit: random.integers(0, limit, count),
            "offsets": lambda count, limit: np.sort(random.integers(0, limit + 1, count)),
        }
        given = eval(f"dict({self.given})", makers | sizes)
        arguments = {}
        for parameter in summary.function.parameters:
            name, dtype = parameter.name, parameter.dtype
            if not parameter.shape:
                arguments[name] = sizes.get(name, 0.75)
            elif isinstance(given.get(name), np.ndarray):
                arguments[name] = given[name]
            else:
                declared = (length.attr for length in summary.function.declared.get(name, ()))
                shape = tuple(np.atleast_1d(given.get(name, tuple(declared))))
                values = random.uniform(0, 1, shape) if dtype.is_float else random.integers(1, 30, shape)
                if len(shape) == 2 and shape[0] == shape[1] and dtype.is_float:
                    values = (values + values.T) / shape[0] + 2 * np.eye(shape[0])
                arguments[name] = values.astype(dtype.numpy)
        return arguments

    def original(self, summary, folder, large=False, flags=("-O1",)):
        """A function from arguments by name to a call of the source."""
        if not self.is_c:
            function = runpy.run_path(str(self.path))[self.name]
            return lambda arguments: lambda: function(**arguments)
        library = Path(folder, f"{self}.{'large' if large else 'small'}.so")
        if not library.exists():
            command = ["gcc", *flags, "-w", "-shared", "-fPIC", *self.project(large).flags(self.path)]
            subprocess.run([*command, self.path, "-lm", "-o", library], check=True)
        entry = ctypes.CDLL(str(library))[self.name]
        entry.restype = ctypes.c_int

        def bound(arguments):
            passed = [_c_value(parameter, arguments) for parameter in summary.function.parameters]
            if self.name != "decode":
                return lambda: (entry(*passed),)[: len(summary.results)]
            fields = [(f"field{place}", type(value)) for place, value in enumerate(passed[:-2])]
            decoder = type("Decoder", (ctypes.Structure,), {"_fields_": fields})(*passed[:-2])
            logits = arguments["decoder.scratch.logits"]
            return lambda: (entry(ctypes.byref(decoder), *passed[-2:]), logits)[1:]

        return bound

    def check(self, summary, lifted, folder):
        """Compare a function that was lifted to NumPy with the source, at the small sizes."""
        theirs = self.arguments(summary)
        ours = copied(theirs)
        results = lifted(**as_objects(ours)), self.original(summary, folder)(theirs)()
        for actual, expected in zip(*map(as_tuple, results), strict=True):
            assert_close(actual, expected, f"the result of {self}")
        for name in theirs:
            assert_close(ours[name], theirs[name], f"{name} of {self}")


def _c_value(parameter, arguments):
    value = arguments[parameter.name]
    if parameter.shape:
        return ctypes.c_void_p(value.ctypes.data)
    return np.ctypeslib.as_ctypes_type(parameter.dtype.numpy)(value)


def _decoder_arguments(summary, shape, random):
    width, hidden, layers, heads, shared_heads, words, context = shape.values()
    cached = width * shared_heads // heads
    lengths = {
        "embedding": words * width,
        **dict.fromkeys(("attention_gain", "mlp_gain"), layers * width),
        **dict.fromkeys(("to_query", "from_heads"), layers * width * width),
        **dict.fromkeys(("to_key", "to_value"), layers * width * cached),
        **dict.fromkeys(("to_gate", "to_up", "from_hidden"), layers * width * hidden),
        **dict.fromkeys(("gate", "up"), hidden),
        **dict.fromkeys(("keys", "values"), layers * context * cached),
        "scores": heads * context,
        "logits": words,
    }
    numbers = shape | {"file": 0, "word": 3, "position": context // 2}
    arguments = {}
    for parameter in summary.function.parameters:
        member = parameter.name.rpartition(".")[2]
        values = random.normal(0, width**-0.5, lengths.get(member, width)).astype(np.float32)
        arguments[parameter.name] = values if parameter.shape else numbers[member]
    return arguments


def as_objects(arguments):
    """Arguments by name, with the fields of each structure in one object."""
    members = {}
    for name, value in arguments.items():
        owner, _, rest = name.partition(".")
        members[owner] = members.get(owner, {}) | {rest: value} if rest else value
    return {
        name: SimpleNamespace(**as_objects(value)) if isinstance(value, dict) else value
        for name, value in members.items()
    }


def copied(arguments):
    return {
        name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()
    }


def as_tuple(returned):
    return returned if isinstance(returned, tuple) else (returned,) * (returned is not None)


def assert_close(actual, expected, label):
    expected, tolerance = np.asarray(expected), 2e-4 if np.asarray(expected).dtype == np.float32 else 1e-8
    assert np.isfinite(expected).all(), label
    scale = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale, err_msg=label)


def _kernels():
    for path in sorted(HERE.glob("*.c")):
        for name in re.findall(r"^(?:void |int |float \*)(\w+)\(", path.read_text(), re.MULTILINE):
            yield Kernel(path, name)
    path = HERE / "arrays.py"
    for given, name in re.findall(r"^# given:(.*)\ndef (\w+)", path.read_text(), re.MULTILINE):
        yield Kernel(path, name, given)


KERNELS = list(_kernels())
