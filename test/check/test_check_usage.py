"""Finding out how a kernel is called, the user's own errors, and folders of candidates."""

import json

import pytest

import symfuse
from symfuse.cli.main import main
from symfuse.errors import UsageError

SUBTRACT = """func.func @main(%x: tensor<4x8xf32>, %y: tensor<SHAPExf32>) -> tensor<4x8xf32> {
  %e = tensor.empty() : tensor<4x8xf32>
  %z = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (AT)>,
                       affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %y : tensor<4x8xf32>, tensor<SHAPExf32>) outs(%e : tensor<4x8xf32>) {
    ^bb0(%a: f32, %b: f32, %c: f32):
      %d = arith.subf %a, %b : f32
      linalg.yield %d : f32
  } -> tensor<4x8xf32>
  return %z : tensor<4x8xf32>
}"""
ALIKE, BIASED = (
    SUBTRACT.replace("SHAPE", shape).replace("AT", at) for shape, at in (("4x8", "i, j"), ("8", "j"))
)
BLAS = """#include <cublas_v2.h>
extern "C" int elsewhere(void*);
void unused() { elsewhere(nullptr); }
void run(float* c, const float* a, const float* b, int how) {
  cublasHandle_t handle;
  cublasCreate(&handle);
  float one = 1, zero = 0;
  if (how == 2) elsewhere(c);
  if (how == 3) cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH);
  for (int half = 0; half < 2; half++)
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 3, 4, how == 1 ? 4 : 5, &one,
                b + 3 * half, 6, a, 5, &zero, c + 3 * half, 6);
}"""
PRODUCT = """func.func @main(%a: tensor<4x5xf32>, %b: tensor<5x6xf32>) -> tensor<4x6xf32> {
  %zero = arith.constant dense<0.0> : tensor<4x6xf32>
  %c = linalg.matmul ins(%a, %b : tensor<4x5xf32>, tensor<5x6xf32>)
      outs(%zero : tensor<4x6xf32>) -> tensor<4x6xf32>
  return %c : tensor<4x6xf32>
}"""


def kernel(pointers, period=32, op="sub"):
    """PTX for `y[t] = a[t] - b[t % period]`, with its pointers in some order. Without `y`, it changes `b`."""
    loads = "".join(f"ld.param.u64 %{name}, [p{name}];\n" for name in pointers)
    return f""".version 8.0
.target sm_80
.address_size 64
.visible .entry k({", ".join(f".param .u64 p{name}" for name in pointers)}) {{
.reg .b64 %a, %b, %y, %at, %from, %to; .reg .b32 %t, %u, %v;
{loads}mov.u32 %t, %tid.x;
mad.wide.u32 %at, %t, 4, %a; ld.global.f32 %u, [%at];
mad.wide.u32 %to, %t, 4, %{"y" if "y" in pointers else "b"};
rem.u32 %t, %t, {period}; mad.wide.u32 %from, %t, 4, %b; ld.global.f32 %v, [%from];
{op}.f32 %u, %u, %v; st.global.f32 [%to], %u; ret;
}}"""


@pytest.fixture
def check(tmp_path):
    def run(reference, text, **options):
        (tmp_path / "k.ptx").write_text(text)
        return symfuse.check(reference, tmp_path / "k.ptx", grid=1, block=32, **options)

    return run


@pytest.mark.parametrize("pointers", ["yab", "ayb", "ab"])
def test_the_pointers_that_are_written_are_the_outputs(check, pointers):
    assert check(ALIKE, kernel(pointers)).verdict == "equivalent"


def test_a_wrong_order_is_the_users_error(check):
    with pytest.raises(UsageError, match=r"equivalent with .* --order input1,input0,output0"):
        check(BIASED, kernel("bay", 8))
    assert check(BIASED, kernel("bay", 8), order="input1,input0,output0").verdict == "equivalent"
    assert check(BIASED, kernel("bay", 8, "add")).verdict == "out-of-bounds"
    with pytest.raises(UsageError, match="must name each of"):
        check(BIASED, kernel("bay", 8), order="input1,input1,output0")


def test_a_kernel_may_itself_have_swapped_two_tensors_that_are_alike(check):
    result = check(ALIKE, kernel("bay"))
    assert (result.verdict, "--order input1,input0,output0" in result.notes[0]) == ("different", True)


@pytest.mark.cuda_toolkit
@pytest.mark.parametrize(
    ("how", "verdict", "message"),
    [
        (0, "equivalent", "all 24"),
        pytest.param(1, "different", "output 0", marks=pytest.mark.slow),
        pytest.param(2, "unsupported", "calls elsewhere", marks=pytest.mark.slow),
        pytest.param(3, "unknown", "--allow tf32", marks=pytest.mark.slow),
    ],
)
def test_cublas_has_its_meaning_and_other_libraries_need_not_link(tmp_path, how, verdict, message):
    (tmp_path / "blas.cuh").write_text(BLAS)
    (tmp_path / "k.cu").write_text('#include "blas.cuh"\n')
    result = symfuse.check(PRODUCT, tmp_path / "k.cu", entry="run", arguments=[how])
    assert (result.verdict, message in result.message) == (verdict, True), result


@pytest.mark.cuda_toolkit
def test_a_template_in_a_header_is_instantiated(tmp_path):
    text = """template <class T, int K = 1>
    __global__ void k(T* y, T* a, T* b) { int t = threadIdx.x; y[t] = a[t] - K * b[t]; }"""
    (tmp_path / "k.cuh").write_text(text)
    assert (
        symfuse.check(ALIKE, tmp_path / "k.cuh", grid=1, block=32, entry="k<float>").verdict == "equivalent"
    )
    with pytest.raises(UsageError, match="no kernel"):
        symfuse.check(ALIKE, tmp_path / "k.cuh", grid=1, block=32, entry="k<float>; int x")


def test_a_folder_gives_a_line_for_each_candidate(tmp_path, capfd):
    (tmp_path / "reference.mlir").write_text(ALIKE)
    for name, text in {
        "right": kernel("aby"),
        "wrong": kernel("aby", op="add"),
        "broken; $(x)": "nonsense",
    }.items():
        (tmp_path / f"{name}.ptx").write_text(text)
    arguments = [
        tmp_path / "reference.mlir",
        tmp_path,
        "--grid",
        1,
        "--block",
        32,
        "--jobs",
        2,
        "--witness",
        tmp_path,
    ]
    assert main(["check", *map(str, arguments)]) == 1
    printed = capfd.readouterr()
    records = {record["verdict"]: record for record in map(json.loads, printed.out.splitlines())}
    assert {verdict: record["candidate"].rpartition("/")[2] for verdict, record in records.items()} == {
        "equivalent": "right.ptx",
        "different": "wrong.ptx",
        "error": "broken; $(x).ptx",
    }
    assert (tmp_path / "wrong.ptx.npz").samefile(records["different"]["witness"]["file"])
    assert printed.err.startswith("3 checked: ")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("held = [b'x' * 2**20 for _ in range(2000)]\nwhile True: pass", "more than 300 MB"),
        ("while True: pass", "more than 5 s"),
        ("import os; os._exit(7)", "crashed"),
    ],
)
def test_a_candidate_cannot_hold_up_a_folder(tmp_path, capfd, monkeypatch, text, message):
    pytest.importorskip("torch")
    monkeypatch.setattr("symfuse.cli.check._READING_SECONDS", 4)
    (tmp_path / "greedy.py").write_text(text)
    assert main(["check", str(tmp_path), "--memory-limit", "300", "--time-limit", "1"]) == 3
    assert message in json.loads(capfd.readouterr().out)["message"]
