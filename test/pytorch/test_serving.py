"""What a server asks of the back end: caches updated in place, flex attention, threads and a warm start."""

import os
import subprocess

import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.profiler import profile

from support.eager import assert_as_eager
from symfuse.runtime.modules import Loaded
from symfuse.tune import modules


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

    assert_as_eager(
        step,
        (*(torch.randn(6, 8) for _ in range(3)), torch.randn(1, 8), torch.tensor([3])),
        left=("aten.index_copy.default", "aten.index_put.default"),
    )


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


@pytest.fixture
def small(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.GELU()), torch.randn(256, 64)


def test_a_call_follows_the_thread_count(small, monkeypatch):
    (model, x), before, used, invoke = small, torch.get_num_threads(), [], Loaded.invoke
    monkeypatch.setattr(
        Loaded, "invoke", lambda module, *given: (invoke(module, *given), used.append(module.device))[0]
    )
    # With more processors than these, two threads are not IREE's pinned ones.
    monkeypatch.setattr(os, "cpu_count", lambda: 1024)
    compiled = torch.compile(model, backend="symfuse")
    try:
        for count in (1, 2, 1):
            torch.set_num_threads(count)
            torch.testing.assert_close(compiled(x), model(x))
    finally:
        torch.set_num_threads(before)
    assert used[0] is used[2] and (used[0] is not used[1]) == (len(os.sched_getaffinity(0)) > 1)


def test_a_compiled_module_is_kept_whatever_the_weights_hold(small, monkeypatch):
    (model, x), commands, popen = small, [], subprocess.Popen.__init__
    monkeypatch.setattr(
        subprocess.Popen,
        "__init__",
        lambda own, command, **more: (commands.append(command), popen(own, command, **more))[1],
    )

    def compiles():
        torch.compiler.reset()
        commands.clear()
        model[0].weight.normal_()
        torch.testing.assert_close(torch.compile(model, backend="symfuse")(x), model(x), atol=1e-4, rtol=1e-4)
        return "iree-compile" in str(commands)

    assert compiles() and not compiles()
    (stored,) = modules.folder().iterdir()
    stored.write_bytes(stored.read_bytes()[:-9])
    assert compiles()


def test_the_modules_used_longest_ago_make_room(small, monkeypatch):
    monkeypatch.setattr(modules, "MOST_BYTES", 300)
    for age, name in enumerate("ab"):
        modules.put(name, name.encode() * 100)
        os.utime(modules.folder() / name, (age, age))
    modules.get("a")
    modules.put("c", b"c" * 100)
    assert [modules.get(name) for name in "abc"] == [b"a" * 100, None, b"c" * 100]
