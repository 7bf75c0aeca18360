"""What a server asks of the back end: caches updated in place, flex attention, and PyTorch's threads."""

import os
import re
from pathlib import Path

import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.profiler import profile

from support.eager import assert_as_eager


def test_rows_are_written_in_place():
    def step(keys, values, states, row, at):
        keys.index_copy_(0, at, row * 2)
        values[3:4] = row + values[2]
        states[5] += row[0]
        return (row @ keys.T).softmax(-1) @ values + states.sum(0)

    arguments = *(torch.randn(500, 16) for _ in range(3)), torch.randn(1, 16), torch.tensor([3])
    assert_as_eager(step, arguments)
    compiled = torch.compile(step, backend="symfuse")
    compiled(*arguments)
    with profile(record_shapes=True) as events:
        compiled(*arguments)
    names = [event.name for event in events.events()]
    written = [event.input_shapes[0] for event in events.events() if event.name == "aten::copy_"]
    assert "aten::clone" not in names and [1, 16] in written and [16] in written


def test_an_old_or_a_returned_value_is_not_updated_in_place():
    def step(first, second, third, row, at):
        before, new = first * 1, second.index_copy(0, at, row)
        first[at] = row
        second.copy_(new)
        third[1:] = third[:-1].clone()
        return before + first, new

    assert_as_eager(step, (*(torch.randn(6, 8) for _ in range(3)), torch.randn(1, 8), torch.tensor([3])))


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention():
    mask = create_block_mask(lambda b, h, i, j: (j <= i) & (i > 2), None, None, 48, 48, device="cpu")

    def attend(q, k, v, slopes):
        def biased(score, b, h, i, j):
            return score + slopes[h] * (j - i)

        return flex_attention(q.transpose(1, 2), k, v, biased, mask, enable_gqa=True)

    assert_as_eager(
        attend, (torch.randn(1, 48, 4, 16), *(torch.randn(1, 2, 48, 16) for _ in "kv"), torch.rand(4))
    )


def test_a_cache_that_the_graph_makes_is_written_in_place_too():
    def first_step(rows, at):
        cache = torch.zeros(64, 16).index_copy_(0, at, rows * 2)
        return cache, (rows @ cache.T).softmax(-1)

    assert_as_eager(first_step, (torch.randn(2, 16), torch.tensor([3, 4])))


def busy_threads(call):
    def nanoseconds():
        tasks = Path("/proc/self/task").iterdir()
        return {task.name: int((task / "schedstat").read_text().split()[0]) for task in tasks}

    before = nanoseconds()
    for _ in range(20):
        call()
    spent = [now - before.get(task, 0) for task, now in nanoseconds().items()]
    return sum(own > max(spent) / 4 for own in spent)


def test_a_call_follows_the_thread_count_and_the_affinity_mask():
    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU())
    x, count, mask = torch.randn(1024, 512), torch.get_num_threads(), os.sched_getaffinity(0)
    compiled = assert_as_eager(model, (x,))
    try:
        torch.set_num_threads(1)
        assert busy_threads(lambda: compiled(x)) == 1
        torch.set_num_threads(3)
        torch.testing.assert_close(compiled(x), model(x))
        os.sched_setaffinity(0, {min(mask)})
        assert busy_threads(lambda: compiled(x)) == 1
    finally:
        torch.set_num_threads(count)
        os.sched_setaffinity(0, mask)


@torch.library.custom_op("symfuse_tests::shorter", mutates_args=())
def shorter(x: torch.Tensor) -> torch.Tensor:
    return x[1:].clone()


@pytest.mark.filterwarnings("ignore:symfuse left")
def test_a_custom_operator_that_misstates_its_result_is_an_error():
    shorter.register_fake(torch.empty_like)
    with pytest.raises(RuntimeError, match=r"traced for torch.float32\[8\], and is given torch.float32\[7\]"):
        torch.compile(lambda x: shorter(x) + 1, backend="symfuse")(torch.ones(8))


def test_warnings_remarks_and_reports_name_the_module_and_the_line(tmp_path, capfd):
    class Sorted(torch.nn.Module):
        def forward(self, x):
            return x.sort().values.double().exp().softmax(-1)

    blocks = torch.nn.ModuleDict({"first": torch.nn.Linear(16, 16), "last": Sorted()})

    def model(blocks, x):
        return blocks["last"](blocks["first"](x).tanh().softmax(-1))

    options = {"report": tmp_path / "r.json", "remarks": True}
    with pytest.warns(UserWarning, match=r"aten.sort.* at .*test_serving.py:\d+ in blocks.last"):
        torch.compile(model, backend="symfuse", options=options)(blocks, torch.randn(4, 16))
    assert re.search(r"test_serving.py:\d+:0: remark: .*\(in blocks.last\)", capfd.readouterr().err)
    assert re.search(r"test_serving.py:\d+:0 in blocks\.", (tmp_path / "r.json").read_text())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:symfuse left")
@pytest.mark.parametrize(
    "norm", [torch.nn.LayerNorm(16), torch.nn.GroupNorm(2, 16), torch.nn.BatchNorm1d(16)]
)
def test_training_under_autocast(norm):
    model, x, gradients = torch.nn.Sequential(torch.nn.Linear(16, 16), norm), torch.randn(8, 16), []
    for call in (model, torch.compile(model, backend="symfuse")):
        with torch.enable_grad():
            with torch.autocast("cpu"):
                y = call(x)
            gradients += torch.autograd.grad((y.float() * x).sum(), model[0].weight)
    torch.testing.assert_close(*gradients, rtol=0.05, atol=0.2)
