"""Run a function of loops as its author would, and as it was lifted, on the same arguments.

A comment above a function says how large its arguments are, as keyword arguments over sizes that are drawn:

    // given: a=m*k, w=(m, n), lda=k + 2, labels=below(n, m), least=1

An array that is not listed has n elements, or m rows of n. An integer that is not listed is a size.
"""

import atexit
import ctypes
import functools
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from symfuse.lift.api import analyze, emit

BRIDGE = Path(__file__).with_name("bridge.hpp")
CHECKED = ("-O0", "-fsanitize=signed-integer-overflow,shift,float-cast-overflow")


@dataclass(frozen=True)
class Case:
    path: Path
    name: str
    given: str = ""

    def __str__(self):
        return self.name


def cases_in(*paths):
    pattern = re.compile(r"^(?://|#) given:(.*)\n.*?(\w+)\(", re.MULTILINE)
    return [Case(path, name, given) for path in paths for given, name in pattern.findall(path.read_text())]


@functools.cache
def summary_of(case):
    return analyze(case.path, function=case.name)


@dataclass(frozen=True)
class Values:
    """An array, or with no shape a number, whose values lie in a range and are never `skipped`."""

    shape: object
    low: float | None = None
    high: float | None = None
    skipped: tuple = ()


class _Sizes(dict):
    def __init__(self, draw):
        super().__init__(
            dict=dict,
            max=max,
            min=min,
            below=lambda shape, limit: Values(shape, 0, limit - 1),
            between=Values,
            nonzero=lambda shape: Values(shape, skipped=(0,)),
            pixels=lambda shape: Values(shape, 0, 255),
            positive=lambda shape: Values(shape, 1, 9),
        )
        self.draw = draw

    def __missing__(self, name):
        self[name] = self.draw()
        return self[name]


def draw_arguments(case, random, size=None, extreme=False):
    """Arguments by name. Every size is `size`, if given; `extreme` integers are near their limits."""
    least = int(found[1]) if (found := re.search(r"least=(\d+)", case.given)) else 0
    sizes = _Sizes(lambda: max(least, int(random.integers(0, 7)) if size is None else size))
    given = eval(f"dict({case.given})", {}, sizes)
    arguments = {}
    for parameter in summary_of(case).function.parameters:
        name, rank, dtype = parameter.name, len(parameter.shape), parameter.dtype
        wanted = given.get(name)
        if not rank and not isinstance(wanted, Values) and (wanted is not None or not dtype.is_float):
            arguments[name] = sizes[name] if wanted is None else wanted
            continue
        if wanted is None:
            wanted = [sizes[each] for each in "kmn"[3 - rank :]]
        wanted = wanted if isinstance(wanted, Values) else Values(wanted)
        values = _values(wanted, dtype, random, extreme, is_python=case.path.suffix == ".py")
        arguments[name] = values if rank else values.item()
    return arguments


def _values(wanted, dtype, random, extreme, is_python):
    shape = np.maximum(np.atleast_1d(wanted.shape), 0).astype(int)
    if dtype.is_float:
        low, high = (-2, 2) if wanted.low is None else (wanted.low, wanted.high)
        values = random.uniform(low, high, shape)
        # Exact zeros reach the guards around divisions.
        zeros = (random.random(shape) < 0.15) & (wanted.low is None) & (not wanted.skipped)
        return np.where(zeros, 0, values).astype(dtype.numpy)
    lowest, highest = (-(1 << 29), 1 << 29) if is_python else dtype.limits
    low, high = (lowest, highest) if wanted.low is None else (wanted.low, max(wanted.low, wanted.high))
    pool = [low, low + 1, high - 1, high, low // 2, high // 2, 0, 1, 2, -3] if extreme else []
    if not pool:
        narrow = high - low < 1 << 17
        pool = (
            random.integers(low if narrow else max(low, -40), (high if narrow else 40) + 1, 64).tolist()
            + [0] * 8
        )
    pool = [value for value in pool if low <= value <= high and value not in wanted.skipped] or [1]
    return np.array(pool, dtype=dtype.numpy)[random.integers(0, len(pool), shape)]


class _Slot(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("shape", ctypes.c_long * 4))


@functools.cache
def _folder():
    folder = Path(tempfile.mkdtemp(prefix="symfuse-loops-"))
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def library_of(path, names, flags=CHECKED):
    """The file, compiled. C is called directly, and each C++ function through `bridge.hpp`."""
    stem = Path(tempfile.mkdtemp(dir=_folder()), "loops")
    source = stem.with_suffix(path.suffix)
    handlers = "add_overflow sub_overflow mul_overflow negate_overflow divrem_overflow shift_out_of_bounds"
    hooks = "".join(
        f"void __ubsan_handle_{name}(void *a, void *b, void *c) {{ was_undefined = 1; }}\n"
        for name in (*handlers.split(), "float_cast_overflow")
    )
    hooks_file = stem.with_name("hooks.c")
    hooks_file.write_text(f"int was_undefined;\n{hooks}")
    bridges = "".join(f"BRIDGE({name})\n" for name in names)
    source.write_text(
        f'#include "{path}"\n' + (f'#include "{BRIDGE}"\n{bridges}' if path.suffix != ".c" else "")
    )
    compiler = "gcc" if path.suffix == ".c" else "g++"
    subprocess.run([compiler, "-w", "-fPIC", *flags, "-c", source, "-o", f"{stem}.o"], check=True)
    subprocess.run(
        [compiler, "-shared", "-fPIC", f"{stem}.o", "-xc", hooks_file, "-lm", "-o", f"{stem}.so"], check=True
    )
    return ctypes.CDLL(f"{stem}.so")


def run_original(case, arguments, flags=CHECKED):
    """The results and the arguments afterwards; None if the original is not defined on these arguments."""
    function = summary_of(case).function
    after = {
        name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()
    }
    if case.path.suffix == ".py":
        return _run_python(case, after)
    names = tuple(each.name for each in cases_in(case.path)) or (case.name,)
    library = library_of(case.path, names, flags)
    undefined = ctypes.c_int.in_dll(library, "was_undefined")
    undefined.value = 0
    kinds = [each.dtype for each in summary_of(case).results]
    if case.path.suffix == ".c":
        results = call_c(library[case.name], function.parameters, after, kinds)()
    else:
        results = _call_cpp(
            library[f"bridge_{case.name}"], function.parameters, after, summary_of(case).results
        )
    return None if undefined.value else (results, after)


def call_c(entry, parameters, arguments, kinds):
    def ctype(dtype):
        return np.ctypeslib.as_ctypes_type(dtype.numpy)

    entry.restype = ctype(kinds[0]) if kinds else None
    passed = [
        ctypes.c_void_p(arguments[each.name].ctypes.data)
        if each.shape
        else ctype(each.dtype)(arguments[each.name])
        for each in parameters
    ]
    return lambda: [entry(*passed)][: len(kinds)]


def slots_of(parameters, arguments):
    arrays = [np.asarray(arguments[each.name], each.dtype.numpy) for each in parameters]
    slots = (_Slot * (len(arrays) + 1))(*(_Slot(each.ctypes.data, each.shape) for each in arrays))
    return arrays, slots


def _call_cpp(entry, parameters, arguments, outputs):
    arrays, slots = slots_of(parameters, arguments)
    entry(slots)
    results = []
    for output in outputs:
        shape = slots[len(arrays)].shape[: len(output.shape)]
        data = ctypes.string_at(slots[len(arrays)].data, int(np.prod(shape)) * output.dtype.numpy.itemsize)
        results.append(np.frombuffer(data, output.dtype.numpy).reshape(shape))
    return results


@functools.cache
def python_function(path, name):
    scope = {}
    exec(path.read_text(), scope)
    return scope[name]


def _run_python(case, arguments):
    uses_numpy = "numpy" in case.path.read_text()
    passed = {
        k: v.tolist() if isinstance(v, np.ndarray) and not uses_numpy else v for k, v in arguments.items()
    }
    try:
        result = python_function(case.path, case.name)(**passed)
    except (ArithmeticError, IndexError, ValueError):
        return None
    return list(result) if isinstance(result, tuple) else [result] * (result is not None), passed


@functools.cache
def lifted_function(case, target):
    scope = {}
    exec(emit(summary_of(case), target), scope)
    return scope[case.name]


def _converter(target):
    if target == "torch":
        return __import__("torch").from_numpy
    if target == "mlx":
        mx = __import__("mlx.core").core
        return lambda array: mx.array(array, dtype=getattr(mx, array.dtype.name.replace("bool", "bool_")))
    return np.asarray


def run_lifted(case, target, arguments):
    """As `run_original`. What is returned because it cannot be written in place is put back."""
    summary = summary_of(case)
    if target in ("mlir", "kernels"):
        after, mutable = dict(arguments), False
        returned = list((iree_function if target == "mlir" else kernels_function)(case)(arguments))
    else:
        convert, mutable = _converter(target), target in ("numpy", "torch", "mlx")
        after = {k: convert(v.copy()) if isinstance(v, np.ndarray) else v for k, v in arguments.items()}
        returned = lifted_function(case, target)(*after.values())
        returned = list(returned) if isinstance(returned, tuple) else [returned] * (returned is not None)
    handed_back = [each for each in summary.updates if not (mutable and each.in_place)]
    assert len(returned) == len(summary.results) + len(handed_back)
    after |= {
        each.parameter.name: value for each, value in zip(handed_back, returned[len(summary.results) :])
    }
    return returned[: len(summary.results)], after


def iree_caller(module_bytes, summary, has_doubles=False):
    """A function from arguments by name to a compiled module's results."""
    from iree import runtime

    config = runtime.Config("local-sync")
    module = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, module_bytes), config)
    taken = [
        each for each in summary.function.parameters if not isinstance(summary.sizes.get(each.name), int)
    ]
    outputs = *summary.results, *summary.updates

    def held(dtype):
        """IREE computes f64 in f32, at the interface too, unless it is told otherwise."""
        return np.float32 if dtype.is_float and not has_doubles else dtype.numpy

    def call(arguments):
        results = module[summary.function.name](
            *(np.asarray(arguments[p.name], held(p.dtype)) for p in taken)
        )
        results = results if len(outputs) > 1 else [results]
        return [np.array(each.to_host()).astype(output.dtype.numpy) for each, output in zip(results, outputs)]

    return call


@functools.cache
def iree_function(case):
    from symfuse.toolchain.stock import compile_stock

    module = compile_stock(emit(summary_of(case), "mlir"), iree_flags=["--iree-input-demote-f64-to-f32"])
    return iree_caller(module, summary_of(case))


@functools.cache
def kernels_function(case):
    """Through the lifter's own CPU kernels, whether or not `symfuse compile` would choose them."""
    from symfuse.lift.kernels.choice import print_kernels
    from symfuse.toolchain.stock import compile_stock

    return iree_caller(compile_stock(print_kernels(summary_of(case))), summary_of(case), has_doubles=True)


def assert_same(expected, actual):
    (results, after), (our_results, ours_after) = expected, actual
    pairs = [*zip(results, our_results, strict=True), *((after[name], ours_after[name]) for name in after)]
    for theirs, ours in pairs:
        theirs, ours = np.asarray(theirs), np.asarray(ours)
        if theirs.size == 0:
            assert ours.size == 0
            continue
        assert ours.shape == theirs.shape
        if theirs.dtype.kind == "f" or ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-4)
        else:
            np.testing.assert_array_equal(ours, theirs)


def compare(case, target, rounds=6, extremes=True, may_decline=False, sizes=()):
    """Check empty, length-one, random and extreme arguments, and count those on which it is defined."""
    random, defined = np.random.default_rng(len(case.name)), 0
    has_integers = any(each.dtype.is_integer and each.shape for each in summary_of(case).function.parameters)
    plans = [
        (0, False),
        (1, False),
        (5, False),
        *[(None, False)] * rounds,
        *((size, False) for size in sizes),
    ]
    plans += [(size, True) for size in (1, 1, 1, 2) for _ in range(rounds * has_integers * extremes)]
    for size, extreme in plans:
        arguments = draw_arguments(case, random, size, extreme)
        if (expected := run_original(case, arguments)) is not None:
            defined += 1
            try:
                assert_same(expected, run_lifted(case, target, arguments))
            except Exception as failure:
                if may_decline and "does not handle" in str(failure):
                    continue
                failure.add_note(f"{case.name} as {target}, on {arguments}")
                raise
    return defined
