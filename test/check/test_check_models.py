"""Python files with a `Model` and a `ModelNew`: PyTorch calls, extensions and Triton kernels."""

import textwrap

import pytest

import symfuse
from symfuse.errors import UsageError

torch = pytest.importorskip("torch")

HEAD = "import torch\nfrom torch import nn\nfrom torch.utils.cpp_extension import load_inline\n"
EXTENSION = '''
ext = load_inline("ext", "", r"""
__global__ void axpy(const float* x, float* y, float a) { y[threadIdx.x] += a * x[threadIdx.x]; }
void add(torch::Tensor x, torch::Tensor y, float a) {
  axpy<<<1, x.numel()>>>(x.data_ptr<float>(), y.data_ptr<float>(), a);
}
torch::Tensor scaled(torch::Tensor x, int how) {
  auto y = torch::zeros_like(x);
  float total = x.sum().item<float>();
  add(x, y, how == 1 ? (total > 1e9f ? 0 : total) : how == 2 ? fabsf(total) : how == 3 ? copysignf(1, total)
            : 2.0 * total / std::sqrt(1 + total * total));
  return y;
}
std::tuple<torch::Tensor, int> joined(std::vector<torch::Tensor> parts, std::string how) {
  return {torch::cat(parts, 0), how.size()};
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("add", &add, "adds", py::arg("x"), py::arg("y"), py::arg("a") = 1.0);
  m.def("scaled", &scaled);
  m.def("joined", &joined);
}
""")
'''
TRITON = """
import triton
import triton.language as tl

@triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 16})], key=[])
@triton.jit
def scale(x, y, a, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at) * a)
"""


def model(name, forward, init=""):
    methods = f"def __init__(self):\n    super().__init__()\n    {init}\ndef forward(self, x):\n"
    body = textwrap.indent(textwrap.dedent(forward).strip(), "    ")
    return f"class {name}(nn.Module):\n{textwrap.indent(methods + body, '    ')}\n"


@pytest.fixture
def check(tmp_path):
    def run(reference, candidate, inits=("", ""), module="", example="torch.randn(4, 8)", **options):
        inputs = f"def get_inputs():\n    return [{example}]\n"
        (tmp_path / "a.py").write_text(HEAD + model("Model", reference, inits[0]) + inputs)
        (tmp_path / "b.py").write_text(HEAD + module + model("ModelNew", candidate, inits[1]))
        return symfuse.check(tmp_path / "a.py", tmp_path / "b.py", **options)

    return run


LINEAR = "self.fc = nn.Linear(8, 8)"


@pytest.mark.parametrize(
    ("init", "forward", "verdict"),
    [
        ("self.w = nn.Linear(8, 8).weight.t().contiguous().cuda()", "return x @ self.w", "different"),
        (
            "a = nn.Linear(8, 8); self.w, self.b = a.weight.t().contiguous(), a.bias",
            "return x @ self.w + self.b",
            "equivalent",
        ),
        pytest.param(
            "self.b = nn.Parameter(torch.randn(8)); self.w = nn.Parameter(torch.randn(8, 8))",
            "return x.to('cuda') @ self.w.T + self.b",
            "equivalent",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_parameters_are_paired_and_are_inputs(check, init, forward, verdict):
    result = check("return self.fc(x)", forward, (LINEAR, init))
    assert result.verdict == verdict, result
    assert result.names == ["argument 0", "fc.weight", "fc.bias"]
    assert "launches no kernel" in result.notes[-1]


@pytest.mark.slow
def test_a_norm_that_relies_on_its_first_weights_is_different(check):
    assert (
        check(
            "return self.ln(x)", "return nn.functional.layer_norm(x, [8])", ("self.ln = nn.LayerNorm(8)", "")
        ).verdict
        == "different"
    )


@pytest.mark.slow
@pytest.mark.parametrize(("evaluating", "verdict"), [(True, "equivalent"), (False, "different")])
def test_a_model_trains_unless_it_is_told_not_to(check, evaluating, verdict):
    stored = "n = self.bn; return (x - n.running_mean) * (n.running_var + 1e-5).rsqrt() * n.weight + n.bias"
    assert (
        check("return self.bn(x)", stored, ["self.bn = nn.BatchNorm1d(8)"] * 2, eval=evaluating).verdict
        == verdict
    )


@pytest.mark.cuda_toolkit
def test_calls_and_launches_mix_in_order(check):
    mixed = """
        y = x.exp()
        before = y * 3
        ext.add(x, y, a=x.sum().item() / 2)
        y[0] = 1
        parts, letters = ext.joined([y[:1], y[1:]], "four")
        ext.add(before, parts)
        return parts + before * letters
    """
    plain = "y = x.exp() + x * x.sum() / 2; y[0] = 1; return y + 15 * x.exp()"
    assert check(plain, mixed, module=EXTENSION).verdict == "equivalent"


@pytest.mark.slow
@pytest.mark.cuda_toolkit
@pytest.mark.parametrize(
    ("how", "verdict"), [(0, "equivalent"), (1, "unsupported"), (2, "unsupported"), (3, "unsupported")]
)
def test_a_number_from_item_may_be_computed_with_but_not_tested(check, how, verdict):
    assert (
        check(
            "return 2 * x * x.sum() / (1 + x.sum() ** 2).sqrt()",
            f"return ext.scaled(x, {how})",
            module=EXTENSION,
        ).verdict
        == verdict
    )


@pytest.mark.slow
@pytest.mark.cuda_toolkit
def test_a_fallback_does_not_hide_a_kernel_that_cannot_be_built(check):
    fallback = "try:\n    return ext.scaled(x, 0)\nexcept Exception:\n    return x"
    with pytest.raises(UsageError, match=r"(?s)nvcc could not compile.*b\.py\(6\)"):
        check("return x", fallback, module=EXTENSION.replace("y[threadIdx.x] +=", "z +="))


@pytest.mark.parametrize(
    ("grid", "verdict"),
    [
        pytest.param("lambda meta: (32 // meta['BLOCK'],)", "equivalent", marks=pytest.mark.slow),
        ("(1,)", "undefined"),
    ],
)
def test_every_configuration_of_a_triton_kernel_is_checked(check, tmp_path, monkeypatch, grid, verdict):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    forward = f"y = torch.empty_like(x); scale[{grid}](x, y, x.max().item()); return y"
    assert check("return x * x.max()", forward, module=TRITON).verdict == verdict


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        ("return x if x.sum() > 0 else -x", "may depend on data"),
        ("return x if x.sum().item() > 0 else -x", "from .item()"),
        ("return nn.functional.dropout(x)", "--eval"),
        ("with torch.autocast('cuda'):\n    return x @ x.T", "autocast"),
    ],
)
def test_what_cannot_be_recorded_is_named(check, forward, message):
    result = check("return -x", forward)
    assert (result.verdict, message in result.message, "b.py:" in result.message) == (
        "unsupported",
        True,
        True,
    ), result


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        ("return x +", r"b\.py:9: SyntaxError"),
        ("return x @ x", r"b\.py:9: RuntimeError"),
        ("return 3", "must return tensors"),
    ],
)
def test_an_error_in_the_file_names_its_line(check, forward, message):
    with pytest.raises(UsageError, match=message):
        check("return -x", forward)
    assert torch.cuda.is_available.__module__ == "torch.cuda"


@pytest.mark.slow
def test_integers_keep_to_the_range_that_they_are_drawn_from(check):
    result = check("return x.clamp(0, 9) * 2", "return x + x", example="torch.randint(0, 10, (5,))")
    assert (result.verdict, result.notes[0]) == ("equivalent", "input 0 is taken to lie in 0 to 9")
    assert (
        check(
            "return x.clamp(0, 9) * 2",
            "return x + x",
            example="torch.randint(0, 10, (5,))",
            ranges={0: (0, 10)},
        ).verdict
        == "different"
    )
