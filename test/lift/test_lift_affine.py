"""Loops in MLIR, through the command and through the pass."""

from pathlib import Path

import numpy as np
import pytest

import symfuse
from support.commands import command, plugin_flags
from symfuse.errors import SymfuseError
from symfuse.runtime.modules import Function

LOOPS = Path(__file__).parent / "stages" / "loops.mlir"
RANDOM = np.random.default_rng(0)
A, LOWER, X = RANDOM.random((3, 4)), RANDOM.random((5, 5), np.float32), RANDOM.random(5, np.float32) - 0.5
TALL = np.full((4, 3), 5, np.float32)
BLURRED = X + np.pad(np.convolve(np.abs(X), [0.25, 0.5, 0.25], "valid"), 1)
# The arguments, the results, and by position what the arguments that are written hold afterwards.
CALLS = {
    "lower_product": (
        [np.int32(3), np.float64(2), np.zeros((3, 4)), A],
        [],
        {2: np.pad(np.tril(2 * A @ A.T), [(0, 0), (0, 1)])},
    ),
    "substitute": ([LOWER, X], [], {1: np.linalg.solve(np.tril(LOWER, -1) + np.eye(5), X)}),
    "blur": ([X], [BLURRED], {}),
    "halve_a_column": ([TALL, np.float32(1)], [3], {0: TALL / [1, 8, 1]}),
}


def assert_outputs(name, outputs):
    _, results, written = CALLS[name]
    for ours, theirs in zip(outputs, [*results, *written.values()], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", CALLS)
def test_numpy_computes_what_the_loops_do(name):
    exec(symfuse.lift(LOOPS, "numpy", function=name), scope := {})
    arguments = [argument.copy() for argument in CALLS[name][0]]
    result = scope[name](*arguments)
    assert_outputs(name, [*[result] * (result is not None), *(arguments[place] for place in CALLS[name][2])])


@pytest.mark.slow
def test_compile_takes_the_file():
    module = symfuse.compile(LOOPS, function="substitute")
    assert_outputs("substitute", Function(module, "substitute")(LOWER, X))


@pytest.mark.slow
def test_iree_compile_lifts_and_then_optimizes(tmp_path):
    flags = plugin_flags("sgraph-lift,sgraph-superoptimize")
    done = command("iree-compile", str(LOOPS), *flags, "-o", str(tmp_path / "loops.vmfb"))
    assert done.returncode == 0 and "Line 30 stays sequential" in done.stderr
    for name, (arguments, _, _) in CALLS.items():
        assert_outputs(
            name, Function((tmp_path / "loops.vmfb").read_bytes(), name)(*map(np.asarray, arguments))
        )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%0 = memref.load %x[] : memref<4xf32>", r"f\.mlir:2: this is not MLIR"),
        ('"other.op"(%x) : (memref<4xf32>) -> ()', r"f\.mlir:2: 'other\.op' is not supported"),
        ("%0 = memref.alloca() : memref<4xf16>", r"f\.mlir:2: the type f16"),
    ],
)
def test_a_refusal_names_the_line(tmp_path, body, message):
    (path := tmp_path / "f.mlir").write_text(f"func.func @f(%x: memref<4xf32>) {{\n{body}\nreturn\n}}")
    with pytest.raises(SymfuseError, match=message):
        symfuse.lift(path, "numpy")


def test_a_file_as_windows_saves_it(tmp_path):
    (path := tmp_path / "LOOPS.MLIR").write_bytes(
        b"\xef\xbb\xbf" + LOOPS.read_bytes().replace(b"\n", b"\r\n")
    )
    assert symfuse.lift(path, "numpy", function="substitute") == symfuse.lift(
        LOOPS, "numpy", function="substitute"
    )


def test_the_older_name_of_a_maximum(tmp_path):
    (path := tmp_path / "f.mlir").write_text("""func.func @f(%x: memref<?xf32>, %low: f32) {
      affine.for %i = 0 to 3 {
        %0 = affine.load %x[%i] : memref<?xf32>
        %1 = arith.maxf %0, %low : f32
        affine.store %1, %x[%i] : memref<?xf32>
      }
      return
    }""")
    exec(symfuse.lift(path, "numpy"), scope := {})
    scope["f"](x := np.array([1, np.nan, 3], np.float32), 2.0)
    np.testing.assert_array_equal(x, [2, np.nan, 3])
