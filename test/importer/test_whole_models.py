"""Small transformers with random weights, exported as the examples export the real ones."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import symfuse

pytestmark = pytest.mark.slow
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_hidden_layers": 3,
    "vocab_size": 100,
}


@pytest.fixture
def examples(monkeypatch):
    for name in ("torch", "transformers", "iree.turbine"):
        pytest.importorskip(name, reason="needs `pip install symfuse[models]`")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    sys.modules["torch"].manual_seed(0)
    return __import__("pretrained"), __import__("stateful")


def compiled(source):
    """The loaded module, and its report. No region may fall back."""
    folder = source.parent
    symfuse.compile(source, folder / "model.vmfb", strict=True, report=folder / "report.json")
    report = json.loads((folder / "report.json").read_text(encoding="utf-8"))
    return symfuse.load(folder / "model.vmfb", folder / "weights.irpa"), report


def test_one_encoder_module_serves_any_batch_and_length(examples, tmp_path):
    pretrained, _ = examples
    torch, transformers = pretrained.torch, pretrained.transformers
    model = pretrained.Embedding(transformers.BertModel(transformers.BertConfig(**SIZES)))
    model.eval().requires_grad_(False)

    def arguments(batch, length):
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[-1, length // 2 + 1 :] = 0
        return torch.randint(100, (batch, length)), mask

    module, report = compiled(pretrained.export(model, arguments(2, 8), tmp_path, dynamic=True))
    assert len(report["regions"]) <= 5, "the layers' regions should be equal"
    for shape in ((2, 2), (3, 37), (2, 130)):
        ids, mask = arguments(*shape)
        np.testing.assert_allclose(module.main(ids.numpy(), mask.numpy()), model(ids, mask), atol=1e-5)


def test_a_quantized_decoder_with_a_cache_follows_pytorch(examples, tmp_path):
    pretrained, stateful = examples
    torch, transformers = pretrained.torch, pretrained.transformers
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, num_key_value_heads=2))
    pretrained.quantize(model.eval().requires_grad_(False))
    ids = torch.randint(100, (1, 12))
    expected = model(ids).logits[0].numpy()
    module, _ = compiled(stateful.export(model, tmp_path))
    np.testing.assert_allclose(module.prefill(ids[:, :9].numpy(), np.array(0)), expected[8], atol=1e-5)
    for position in range(9, 12):
        logits = module.decode(ids[:, position : position + 1].numpy(), np.array(position))
        np.testing.assert_allclose(logits, expected[position], atol=1e-5)
