"""The sample pairs and kernels, and the corpus of kernels that each come right and wrong."""

import json

import pytest

import symfuse
from support.kernel_corpus import CASES, FOLDER

PAIRS = json.loads((FOLDER / "cases/pairs/expect.json").read_text())
KERNELS = sorted((FOLDER / "cases/kernels").iterdir())
QUICK = {"gelu", "online_softmax", "tensor_core", "triton_softmax"}


@pytest.mark.parametrize("name", PAIRS)
def test_pair(name):
    result = symfuse.check(*(FOLDER / f"cases/pairs/{name}.{side}.mlir" for side in "ab"))
    assert result.verdict == PAIRS[name]["expect"]


@pytest.mark.cuda_toolkit
@pytest.mark.parametrize("folder", KERNELS, ids=lambda folder: folder.name)
def test_kernel(folder):
    case = json.loads((folder / "case.json").read_text())
    result = symfuse.check(
        folder / "reference.mlir", folder / "kernel.cu", grid=case["grid"], block=case["block"]
    )
    assert result.verdict == case["expect"]
    assert (result.covered == result.locations) == (result.verdict == "equivalent")


def marked(case):
    marks = [pytest.mark.slow] * (case.name not in QUICK) + [pytest.mark.cuda_toolkit] * case.file.endswith(
        ".cu"
    )
    return pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("wrong", [False, True], ids=["right", "wrong"])
@pytest.mark.parametrize("case", list(map(marked, CASES)))
def test_corpus(case, wrong):
    pytest.importorskip("torch")
    result = case.check(wrong, time_limit=1800)
    assert result.verdict == (case.wrong if wrong else "equivalent"), result
    assert (result.witness is not None) == (result.verdict == "different")


def test_the_parameters_of_a_module_are_inputs():
    torch = pytest.importorskip("torch")
    layer, examples = torch.nn.Linear(8, 8), [torch.empty(2, 8)]
    assert symfuse.check(layer, lambda x, w, b: (w @ x.T).T + b, examples=examples).verdict == "equivalent"
    assert symfuse.check(layer, lambda x, w, b: x @ w + b, examples=examples).verdict == "different"
