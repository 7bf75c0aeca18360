"""`.pt2` files through `symfuse.compile`."""

import importlib.util
import json
import math

import pytest
import torch
import torch.nn.functional as F

import symfuse
from support.eager import differences
from symfuse.errors import CompileError, UsageError
from symfuse.runtime.modules import Function


class Model(torch.nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.function, self.layers = function, torch.nn.ModuleDict(layers)

    def forward(self, *arguments):
        return self.function(*arguments, **self.layers)


@pytest.fixture
def save(tmp_path):
    torch.manual_seed(0)

    def save(model, *arguments, **options):
        torch.export.save(torch.export.export(model, arguments, **options), tmp_path / "model.pt2")
        return tmp_path / "model.pt2"

    return save


def assert_agrees(function, model, *arguments):
    arrays = (tensor.numpy() for tensor in arguments if isinstance(tensor, torch.Tensor))
    results = [torch.from_numpy(array) for array in function(*arrays)]
    with torch.no_grad():
        assert not differences(results, list(model(*arguments)), strides=False)


def test_operators_that_irees_front_end_refuses_or_misreads(save):
    def program(x, labels, image, factor):
        at = torch.arange(8)
        band = (at <= at[:, None]) & ~(at[:, None] - at > 2) | (at == 0)
        return (
            x.logsumexp(0) * factor,
            F.cross_entropy(x, labels, label_smoothing=0.1),
            x.masked_fill(~band, -math.inf).log_softmax(-1).exp_(),
            (image / 255).mean(-1) + torch.tensor([1.0, 2.0]),
        )

    arguments = torch.randn(8, 8), torch.randint(8, (8,)), torch.randint(256, (2, 9), dtype=torch.uint8), 3
    function = Function(symfuse.compile(save(Model(program), *arguments), strict=True))
    assert_agrees(function, Model(program), *arguments)
    with pytest.raises(RuntimeError, match="an index is out of range"):
        function(arguments[0].numpy(), arguments[1].numpy() + 8, arguments[2].numpy())


@pytest.mark.slow
def test_weights_and_run_time_sizes(save, tmp_path):
    def program(ids, table, layer):
        return (layer(table(ids)),)

    layer = torch.nn.TransformerEncoderLayer(32, 4, 48, batch_first=True)
    model = Model(program, table=torch.nn.Embedding(50, 32), layer=layer).eval()
    free = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}
    path = save(model, torch.randint(50, (2, 9)), dynamic_shapes=((free,),))
    function = Function(symfuse.compile(path, strict=True, report=tmp_path / "r.json"))
    for shape in (3, 5), (1, 1), (2, 40):
        assert_agrees(function, model, torch.randint(50, shape))
    totals = json.loads((tmp_path / "r.json").read_text())["totals"]
    assert totals["optimized"] == totals["regions"] > 0


@pytest.mark.slow
def test_an_operator_without_a_rule_goes_to_iree(save):
    model, x = Model(lambda x: (x.sort().values * 2, F.max_pool2d(x[None], 2))), torch.randn(4, 8)
    assert_agrees(Function(symfuse.compile(save(model, x))), model, x)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (lambda x: x.add_(1), "updates '.*' in place"),
        (lambda x: x.nonzero(), "depends on data"),
        (lambda x: x.to(torch.uint8).sort().values, "sort"),
        (lambda x: torch.fft.fft(x).real, "complex"),
    ],
)
def test_a_refusal_names_its_cause(program, cause, save):
    with pytest.raises(CompileError, match=rf"cannot compile .*model\.pt2: .*{cause}"):
        symfuse.compile(save(Model(program), torch.ones(4)))


@pytest.mark.parametrize("contents", [b"", b"not a program"])
def test_a_file_that_is_no_program(contents, tmp_path, capfd):
    (tmp_path / "a.pt2").write_bytes(contents)
    with pytest.raises(UsageError, match=r"cannot read .*a\.pt2 as a saved PyTorch program"):
        symfuse.compile(tmp_path / "a.pt2")
    assert "Traceback" not in capfd.readouterr().err


def test_the_missing_package_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.pt2").touch()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match="pip install torch"):
        symfuse.compile(tmp_path / "a.pt2")
