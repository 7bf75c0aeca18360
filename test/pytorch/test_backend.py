"""What `torch.compile(backend="symfuse")` promises beyond values: layouts, storage, errors and effects."""

import copy
import json
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F

from support.eager import assert_as_eager, differences, left_to_pytorch
from symfuse.frontend import recorder

aten = torch.ops.aten
slow = pytest.mark.slow


def totals(report):
    return json.loads(report.read_text())["totals"]


@slow
def test_a_model_is_fused_and_serves_new_lengths(tmp_path):
    model = torch.nn.Sequential(torch.nn.RMSNorm(64), torch.nn.Linear(64, 48), torch.nn.GELU())
    calls = [(torch.randn(2, length, 64),) for length in (4, 5, 19)]
    assert_as_eager(model, *calls, report=tmp_path / "r.json")
    assert totals(tmp_path / "r.json")["optimized"] == 1


def test_norms_are_fused_in_their_own_type(tmp_path):
    def model(x, w):
        return F.linear(F.layer_norm(x, (64,)) * x.var(-1, keepdim=True), w)

    assert_as_eager(model, (torch.randn(8, 64), torch.randn(16, 64)), report=tmp_path / "r.json")
    assert "f64" not in (tmp_path / "r.json").read_text()
    assert totals(tmp_path / "r.json")["optimized"] >= 1


def test_an_argument_is_updated_in_place():
    def append(x, cache):
        cache[1:3] = x * 2
        return cache.sum(0)

    assert_as_eager(append, (torch.randn(2, 3), torch.randn(5, 3)))


@slow
def test_views_and_python_numbers():
    calls = (torch.randn(4, 3).t(), 2.0), (torch.randn(4, 3).t(), 3.0), (torch.randn(13)[1:], 4.0)
    assert_as_eager(lambda x, scale: x * scale, *calls)


def test_results_have_eagers_strides_and_aliases():
    def program(image, gaps, negated):
        base = image * 2
        return (
            base,
            base[:, 1],
            base.mT + 1,
            gaps.t().relu(),
            image.sum(1, True).expand(2, 5, 4, 6),
            negated + 1,
        )

    image = torch.randn(2, 3, 4, 6).contiguous(memory_format=torch.channels_last)
    arguments = image, torch.randn(8, 9)[::2, 1:], torch._neg_view(torch.randn(4, 8))
    base, part, *_ = assert_as_eager(program, arguments)(*arguments)
    base.zero_()
    assert not part.any()


def test_results_are_the_callers_own():
    def function(x):
        return x.clone(), x[16:].clone(), x + 1, x + 1, torch.arange(300.0)

    x = torch.randn(32)
    compiled, before = assert_as_eager(function, (x,)), function(x)
    results = compiled(x)
    for result in results:
        result += 1
    torch.testing.assert_close([result - 1 for result in results], list(before))
    torch.testing.assert_close(compiled(x), before)


@pytest.mark.parametrize("offset", [pytest.param(0, marks=slow), 3])
def test_parameters_are_read_where_they_lie(offset):
    flat, model = torch.randn(offset + 64 * 65), torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh())
    weights = flat[offset:].view(65, 64)
    model[0].weight, model[0].bias = torch.nn.Parameter(weights[:64]), torch.nn.Parameter(weights[64])
    x = torch.randn(8, 64) / 8
    compiled = assert_as_eager(model, (x,))
    flat.numpy()[:] *= -1  # No version counter sees this.
    with torch.profiler.profile(profile_memory=True) as profile:
        result = compiled(x)
    assert not differences(result, model(x))
    assert model[0].weight.data_ptr() == weights.data_ptr()
    events = profile.events()
    assert not [it.name for it in events if it.cpu_memory_usage > result.nbytes or "copy" in it.name]


@slow
def test_irees_own_kernels_read_parameters_off_a_cache_line():
    model = torch.nn.Sequential(torch.nn.Conv2d(16, 32, 1), torch.nn.BatchNorm2d(32), torch.nn.ReLU()).eval()
    for parameter in model.parameters():
        parameter.data = torch.randn(parameter.numel() + 1)[1:].view_as(parameter)
    assert_as_eager(model, (torch.randn(2, 16, 8, 8).to(memory_format=torch.channels_last),))


def test_random_operators_follow_the_seed():
    def noisy(x):
        return F.dropout(x + torch.randn_like(x), 0.5) * torch.randint(9, x.shape), torch.rand(3)

    compiled, x = assert_as_eager(noisy, (torch.ones(4, 16),)), torch.ones(4, 16)
    assert not torch.equal(compiled(x)[0], compiled(x)[0])


def test_what_pytorch_refuses_raises_its_error():
    def program(table, rows, columns, labels, divisor):
        picked = F.embedding(rows, table)[:, columns]
        return picked, F.cross_entropy(table[:2], labels), rows // divisor

    good = (
        torch.randn(10, 8),
        torch.tensor([2, 9]),
        torch.tensor([-8, 7]),
        torch.tensor([7, -100]),
        torch.tensor(2),
    )
    compiled = assert_as_eager(program, good)
    for position, bad in [(1, [2, 10]), (1, [-1, 0]), (1, [1 << 40, 0]), (2, [-9, 0]), (3, [8, 0]), (4, 0)]:
        arguments = [*good[:position], torch.tensor(bad), *good[position + 1 :]]
        with pytest.raises((IndexError, RuntimeError)) as eager:
            program(*arguments)
        with pytest.raises(eager.type) as ours:
            compiled(*arguments)
        assert str(ours.value) == str(eager.value)
    assert not differences(compiled(*good), program(*good))


def test_one_operator_runs_in_pytorch_and_the_rest_is_compiled(tmp_path):
    def program(x):
        return (x @ x.T).softmax(-1).sort().values.square().sum(-1)

    assert_as_eager(program, (torch.randn(16, 8),), left=["aten.sort.default"], report=tmp_path / "r.json")
    assert totals(tmp_path / "r.json")["optimized"] == 1


@slow
def test_complex_numbers_and_sizes_that_depend_on_data():
    def program(x):
        return torch.fft.rfft(x * 2).imag + 1, x[x > 0].sum() * 2

    compiled, x = torch.compile(program, backend="symfuse", fullgraph=True), torch.randn(4, 8)
    with pytest.warns(UserWarning, match="_fft_r2c"):
        assert not differences(compiled(x), program(x))
    assert not differences(compiled(-x.abs()), program(-x.abs()))


@torch.library.custom_op("symfuse_tests::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


@slow
@pytest.mark.filterwarnings("ignore:symfuse left")
def test_branches_numbers_and_custom_operators():
    def program(x):
        y = x + 1
        double_(y)
        z = torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,))
        return z * y.argmax().item(), x.shape[0] + 1, x

    compiled = torch.compile(program, backend="symfuse", fullgraph=True, dynamic=True)
    for x in torch.rand(4, 8), torch.rand(5, 3) - 9:
        assert not differences(compiled(x), program(x))


@slow
def test_autocast_in_inference_mode():
    model = torch.nn.Sequential(torch.nn.Linear(16, 8), torch.nn.LayerNorm(8), torch.nn.Softmax(-1))
    with torch.inference_mode(), torch.autocast("cpu"):
        assert_as_eager(model, (torch.randn(16, 4).t(),))


@slow
def test_an_operator_that_iree_rejects_is_found(monkeypatch):
    op = aten.special_bessel_j0.default
    monkeypatch.setitem(recorder.RULES, op, lambda tensor: recorder.emit(op, tensor))

    def program(x):
        return torch.special.bessel_j0(x.exp() + 1).sum(-1) * 2

    x = torch.randn(4, 8)
    with pytest.warns(UserWarning, match="the compile failed") as caught:
        assert not differences(torch.compile(program, backend="symfuse")(x), program(x))
    assert left_to_pytorch(caught) == {str(op)}
    torch.compiler.reset()
    with pytest.raises(Exception, match="bessel_j0"):
        torch.compile(program, backend="symfuse", options={"strict": True})(x)


@slow
@pytest.mark.filterwarnings("ignore:symfuse left")
def test_a_training_step():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.ReLU())
    twin, x = copy.deepcopy(model), torch.randn(6, 4)
    with torch.enable_grad():
        torch.compile(model, backend="symfuse", options={"strict": True})(x).square().sum().backward()
        twin(x).square().sum().backward()
    assert not differences(model.state_dict(), twin.state_dict())
    assert not differences(model[0].weight.grad, twin[0].weight.grad, 1e-3)


def test_threads_and_forked_children_call_a_compiled_model():
    x = torch.randn(256, 64)
    compiled, expected = assert_as_eager(lambda x: x.softmax(-1), (x,)), x.softmax(-1).numpy()

    @torch.no_grad()
    def agrees(_=None):
        return abs(compiled(x).numpy() - expected).max() < 1e-6

    def in_a_child(depth):
        def child():
            sys.exit(0 if agrees() and (not depth or in_a_child(depth - 1) == 0) else 1)

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(30)
        process.kill()
        return process.exitcode

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(agrees, range(8)))
    assert in_a_child(1) == 0
    assert agrees()
