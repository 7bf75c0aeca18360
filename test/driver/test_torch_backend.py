import json

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield torch


def assert_matches(torch, function, *calls, tolerance=1e-4, **options):
    compiled = torch.compile(function, backend="symfuse", options={"strict": True, **options})
    for arguments in calls:
        copies = [each.clone() if isinstance(each, torch.Tensor) else each for each in arguments]
        torch.testing.assert_close(compiled(*arguments), function(*copies), atol=tolerance, rtol=tolerance)
        torch.testing.assert_close(list(arguments), copies)
    return compiled


def test_a_model_is_fused_and_serves_new_lengths(torch, tmp_path):
    model = torch.nn.Sequential(torch.nn.RMSNorm(64), torch.nn.Linear(64, 48), torch.nn.GELU())
    calls = [(torch.randn(2, length, 64),) for length in (4, 5, 19)]
    assert_matches(torch, model, *calls, report=tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["totals"]["optimized"] >= 1


def test_grouped_causal_attention(torch):
    def attend(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    assert_matches(torch, attend, [torch.randn(1, heads, 32, 16) for heads in (4, 2, 2)])


def test_other_element_types(torch):
    arguments = torch.randn(4, 4).bfloat16(), torch.randn(4) > 0, torch.arange(4)
    assert_matches(torch, lambda x, m, i: (x * 2, m & (i > 0), i + 1, x.sum()), arguments, tolerance=2e-2)


def test_an_argument_is_updated_in_place(torch):
    def append(x, cache):
        cache[1:3] = x * 2
        return cache.sum(0)

    assert_matches(torch, append, (torch.randn(2, 3), torch.randn(5, 3)))


def test_views_and_python_numbers(torch):
    calls = (torch.randn(4, 3).t(), 2.0), (torch.randn(4, 3).t(), 3.0), (torch.randn(13)[1:], 4.0)
    assert_matches(torch, lambda x, scale: x * scale, *calls)


def test_results_are_the_callers_own(torch):
    def function(x):
        return x.clone(), x + 1, x + 1, torch.arange(300.0)

    x = torch.randn(3)
    compiled, before = assert_matches(torch, function, (x,)), function(x)
    results = compiled(x)
    for result in results:
        result += 1
    torch.testing.assert_close([result - 1 for result in results], list(before))
    torch.testing.assert_close(compiled(x), before)


def test_no_tensor_is_copied(torch):
    model, x = torch.nn.Linear(256, 256), torch.randn(8, 256)
    compiled = assert_matches(torch, model, (x,))
    with torch.profiler.profile(profile_memory=True) as profile:
        compiled(x)
    assert not [
        event.name for event in profile.events() if event.cpu_memory_usage > 0 or "copy" in event.name
    ]


def test_a_graph_that_iree_rejects_runs_in_pytorch(torch):
    x = torch.randn(4, 4)
    with pytest.warns(UserWarning, match="symfuse left a graph to PyTorch"):
        torch.testing.assert_close(torch.compile(lambda x: x.svd().S, backend="symfuse")(x), x.svd().S)


def test_gradients_still_flow(torch):
    model = torch.nn.Linear(4, 4)
    with torch.enable_grad():
        torch.compile(model, backend="symfuse", options={"strict": True})(torch.randn(2, 4)).sum().backward()
    assert model.bias.grad.tolist() == [2] * 4
