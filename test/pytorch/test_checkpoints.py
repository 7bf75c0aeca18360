"""Public checkpoints against eager PyTorch. They are downloaded from Hugging Face, about 650 MB in all.

pip install -e '.[models]' && pytest -m slow -s test/pytorch/test_checkpoints.py
"""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch

import symfuse
from support.eager import left_to_pytorch

pytestmark = pytest.mark.slow

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# Read now, because the tests run with a cache folder of their own.
HUB = os.environ.get("HF_HOME", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface"))


@pytest.fixture
def transformers(monkeypatch):
    monkeypatch.setenv("HF_HOME", str(HUB))
    return pytest.importorskip("transformers", reason="needs `pip install symfuse[models]`")


def picture():
    return {"pixel_values": torch.randn(1, 3, 224, 224)}


def prompt():
    return {"input_ids": torch.randint(1000, 20000, (1, 32))}


def sentences(batch=2, length=64):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, 5:] = 0
    ids = torch.randint(1000, 20000, mask.shape)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": torch.zeros_like(ids)}


def assert_right_and_fused(actual, expected, report, least):
    error = ((torch.as_tensor(actual) - expected).abs().max() / expected.abs().max()).item()
    totals = json.loads(report.read_text())["totals"]
    print(f"\nerror {error:.1e} of the largest output; {totals}")
    assert error < 1e-4
    assert totals["optimized"] == totals["regions"] >= least


@pytest.mark.parametrize(
    ("name", "loader", "inputs", "regions"),
    [
        pytest.param("microsoft/resnet-50", "AutoModelForImageClassification", picture, 1, id="resnet"),
        pytest.param("facebook/dinov2-small", "AutoModel", picture, 24, id="dinov2"),
        pytest.param(MINILM, "AutoModel", sentences, 12, id="minilm"),
        pytest.param("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", prompt, 60, id="smollm"),
    ],
)
def test_torch_compile(name, loader, inputs, regions, transformers, tmp_path):
    model, given = getattr(transformers, loader).from_pretrained(name, dtype=torch.float32), inputs()
    options = {"strict": True, "report": tmp_path / "r.json"}
    with warnings.catch_warnings(record=True, action="always") as caught:
        actual = torch.compile(model, backend="symfuse", fullgraph=True, options=options)(**given)[0]
    assert not left_to_pytorch(caught)
    assert_right_and_fused(actual, model(**given)[0], tmp_path / "r.json", regions)


@pytest.mark.parametrize("kind", ["pt2", "onnx"])
def test_minilm_from_a_file(kind, transformers, tmp_path):
    model = transformers.AutoModel.from_pretrained(MINILM)
    if kind == "onnx":
        from huggingface_hub import hf_hub_download

        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    else:
        free = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)}
        model.config.return_dict = False
        program = torch.export.export(model, tuple(sentences().values()), dynamic_shapes=[free] * 3)
        path = tmp_path / "minilm.pt2"
        torch.export.save(program, path)
    vmfb, report = tmp_path / "minilm.vmfb", tmp_path / "r.json"
    subprocess.run(
        [sys.executable, "-m", "symfuse", "compile", path, "-o", vmfb, "--report", report], check=True
    )
    function = symfuse.load(vmfb)
    for given in sentences(), sentences(3, 11):
        actual = function(**given) if kind == "onnx" else function(**given)[0]
        assert_right_and_fused(actual, model(**given)[0], report, 12)
