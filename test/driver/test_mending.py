"""Exported modules whose ops IREE's front end converts wrongly. They are written by hand, as exports are."""

import math

import iree.runtime as runtime
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import symfuse
from support import commands
from symfuse.errors import CompileError, UsageError
from symfuse.toolchain.stock import compile_stock

ELEMENTS = {"uint8": "ui8", "int64": "si64", "float32": "f32", "bool": "i1"}
BYTES = np.array([[200, 3, 255, 128], [0, 127, 129, 9]], np.uint8)
FLOATS = np.array([[-200, 250.5, 0.25, 130], [7, -3, 0, 128]], np.float32)
GAPS = np.where(FLOATS == 7, math.nan, FLOATS)
LONGS = np.array([[2**62 + 1, -(2**60) - 1, 7, -7, -(2**63)]], np.int64)
QUERIES = np.arange(32, dtype=np.float32).reshape(1, 1, 2, 16) / 32
KEPT = np.array([[[[False, False], [True, False]]]])
ATTENDED = np.stack([np.zeros(16, np.float32), QUERIES[0, 0, 0]])[None, None]


def type_of(value):
    if isinstance(value, list):
        return "!torch.list<vtensor>"
    if isinstance(value, np.ndarray):
        return f"!torch.vtensor<[{','.join(map(str, value.shape))}],{ELEMENTS[value.dtype.name]}>"
    return "!torch.none" if value is None else f"!torch.{type(value).__name__}"


def function(name, op, operands, result):
    """A function of one op, and its arguments."""
    arrays, lines = [], []

    def spelled(value):
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return f"%x{len(arrays) - 1}"
        if isinstance(value, list):
            items, types = ", ".join(map(spelled, value)), ", ".join(map(type_of, value))
            text = f"torch.prim.ListConstruct {items} : ({types}) -> {type_of(value)}"
        else:
            literal = f'"{value}"' if isinstance(value, str) else "" if value is None else str(value).lower()
            text = f"torch.constant.{type_of(value).partition('.')[2]} {literal}"
        lines.append(f"%c{len(lines)} = {text}")
        return f"%c{len(lines) - 1}"

    names, types = ", ".join(map(spelled, operands)), ", ".join(map(type_of, operands))
    lines += [
        f"%y = torch.aten.{op} {names} : {types} -> {type_of(result)}",
        f"return %y : {type_of(result)}",
    ]
    arguments = ", ".join(f"%x{place}: {type_of(array)}" for place, array in enumerate(arrays))
    return "\n".join([f"func.func @{name}({arguments}) -> {type_of(result)} {{", *lines, "}\n"]), arrays


def attention(mask):
    return (
        "scaled_dot_product_attention",
        [QUERIES, QUERIES, QUERIES, mask, 0.0, False, None, False],
        ATTENDED,
    )


CASES = {
    "scaled": ("div.Scalar", [BYTES, 255], BYTES / np.float32(255)),
    "total": ("sum", [BYTES, None], np.array(BYTES.sum(), np.int64)),
    "joined": ("cat", [[BYTES, FLOATS], 0], np.concatenate([BYTES, FLOATS])),
    "chosen": ("where.self", [FLOATS > 0, BYTES, FLOATS], np.where(FLOATS > 0, BYTES, FLOATS)),
    "absolute": ("abs", [BYTES], BYTES),
    "rest": ("remainder.Scalar", [BYTES, 7], BYTES % 7),
    "wrapped": ("add.Tensor", [BYTES, BYTES, 1], BYTES + BYTES),
    "to_bytes": ("to.dtype", [abs(FLOATS), 0, False, False, None], abs(FLOATS).astype(np.uint8)),
    "thirds": ("floor_divide.Scalar", [LONGS, 3], LONGS // 3),
    "negated": ("neg", [LONGS], -LONGS),
    "negated_bytes": ("neg", [BYTES], -BYTES),
    "floored": ("div.Tensor_mode", [LONGS, LONGS % 5 - 7, "floor"], LONGS // (LONGS % 5 - 7)),
    "least": ("argmin", [GAPS, 1, False], GAPS.argmin(1)),
    "clamped": ("clamp", [GAPS, -1, 1.5], GAPS.clip(-1, 1.5)),
    "capped": ("clamp_max", [GAPS, 1], np.minimum(GAPS, 1)),
    "larger": ("maximum", [GAPS, np.roll(GAPS, 1)], np.maximum(GAPS, np.roll(GAPS, 1))),
    "smaller": ("minimum", [GAPS, np.roll(GAPS, 1)], np.minimum(GAPS, np.roll(GAPS, 1))),
    "above_a_tenth": ("gt.Scalar", [np.float32([0.1, 0.2, 0]), 0.1], np.array([False, True, False])),
    "log_sigmoid": ("log_sigmoid", [FLOATS], -np.logaddexp(0, -FLOATS)),
    "no_key": attention(KEPT),
    "no_key_added": attention(np.where(KEPT, 0, -math.inf).astype(np.float32)),
}


@pytest.fixture(scope="module")
def compiled():
    text = "".join(function(name, *case)[0] for name, case in CASES.items())
    return runtime.load_vm_flatbuffer(symfuse.compile(text), driver="local-sync")


@pytest.mark.parametrize("name", CASES)
def test_an_op_gives_what_pytorch_gives(name, compiled):
    want = CASES[name][2]
    got = compiled[name](*function(name, *CASES[name])[1]).to_host().copy()
    assert got.dtype == want.dtype
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-30)
    else:
        np.testing.assert_array_equal(got, want)


WEIGHTED = """
func.func @main() -> !torch.vtensor<[2],f32> {
  %w = torch.vtensor.literal(dense_resource<weight> : tensor<2xui8>) : !torch.vtensor<[2],ui8>
  %two = torch.constant.int 2
  %y = torch.aten.div.Scalar %w, %two : !torch.vtensor<[2],ui8>, !torch.int -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}
{-# dialect_resources: { builtin: { weight: "0x01000000FE04" } } #-}
"""


@pytest.mark.parametrize("flags", [[], ["--emit-bytecode"]])
def test_weights_come_through_in_text_and_in_bytecode(flags):
    source = commands.command("iree-opt", *flags, input=WEIGHTED.encode(), text=False, check=True).stdout
    np.testing.assert_array_equal(commands.run_module(compile_stock(source)), [127, 2])


def test_a_diagnostic_keeps_its_place(tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(
        WEIGHTED.replace("  return", '  torch.operator "torch.unheard_of"() : () -> ()\n  return')
    )
    with pytest.raises(CompileError) as failure:
        compile_stock(path)
    assert failure.value.location == f"{path}:6:3"


def division(folder, dtype):
    arrays = np.array([np.iinfo(dtype).max, 9], dtype), np.array([2, np.iinfo(dtype).max], dtype)
    a, b, y = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [2])
        for name in "aby"
    )
    graph = helper.make_graph([helper.make_node("Div", ["a", "b"], ["y"])], "main", [a, b], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx", arrays, ReferenceEvaluator(model).run(None, dict(zip("ab", arrays)))[0]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32])
def test_onnx_divides_unsigned_numbers(dtype, tmp_path):
    path, arrays, want = division(tmp_path, dtype)
    np.testing.assert_array_equal(commands.run_module(symfuse.compile(path), *arrays), want)


def test_onnx_negates_integers_exactly_and_minds_their_sign(tmp_path):
    text = '<ir_version: 9, opset_import: ["" : 18]> main (int32[2] x) => (int32[2] y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    model = symfuse.load(symfuse.compile(tmp_path / "model.onnx"))
    np.testing.assert_array_equal(model(np.array([123456789, -5], ">i4")), [-123456789, 5])
    with pytest.raises(UsageError, match=r"must be int32\[2\], not uint32"):
        model(np.zeros(2, np.uint32))
    with pytest.raises(UsageError, match="out of bounds"):
        model([2**40, 0])


@pytest.mark.parametrize("dtype", [np.uint16, np.uint64])
def test_what_cannot_be_widened_is_refused(dtype, tmp_path):
    with pytest.raises(CompileError, match=r"unsigned operand \(ui\d+\) of Div"):
        symfuse.compile(division(tmp_path, dtype)[0])


def test_lifted_loops_keep_doubles_and_unsigned_results(tmp_path):
    (tmp_path / "levels.c").write_text("""
        void levels(const float *x, unsigned char *y, int n) {
            for (int i = 0; i < n; i++) y[i] = ((double)x[i] + 1e9) - 1e9;
        }""")
    x = np.array([3, 200, 255], np.float32)
    vmfb = symfuse.compile(tmp_path / "levels.c", sizes="n=3")
    got = commands.run_module(vmfb, x, np.zeros(3, np.uint8), function="levels")
    np.testing.assert_array_equal(got, x.astype(np.uint8), strict=True)
