"""A graph that has been compiled once, by any process, is neither traced nor compiled again."""

import os
import subprocess
import sys

import pytest
import torch

from support.eager import assert_as_eager, differences
from symfuse.driver.compile import Build
from symfuse.pytorch.compiler import Compiler
from symfuse.tune import modules


@pytest.fixture
def work(monkeypatch, tmp_path):
    """Forgets what Dynamo knows, as a new process would, and gives a list of the steps that are then
    taken."""
    monkeypatch.setattr(modules, "folder", lambda: tmp_path / "modules")
    steps = []

    def note(owner, name, step):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: (steps.append(step), original(*given))[1])

    note(Compiler, "compile", "traced")
    note(Build, "run", "compiled")

    def afresh():
        torch.compiler.reset()
        steps.clear()
        return steps

    return afresh


def test_a_graph_is_kept_whatever_the_weights_hold(work):
    model, x = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.GELU()), torch.randn(256, 64)

    def steps():
        taken = work()
        model[0].weight.normal_()
        assert_as_eager(model, (x,), tolerance=1e-4)
        return taken

    assert steps() == ["traced", "compiled"]
    assert steps() == []
    with torch.compiler.config.patch(cache_key_tag="other"):
        assert steps() == ["traced"]
    for stored in modules.folder().iterdir():
        stored.write_bytes(stored.read_bytes()[:-9])
    assert steps() == ["traced", "compiled"]


def test_updates_aliases_constants_and_warnings_are_kept(work):
    def step(cache, row, count):
        cache[1:2] = row * torch.tensor([1.0, 2, 3, 4])
        count += 1
        return cache[0], row.sort().values

    for expected in ("traced", None):
        taken, cache = work(), torch.randn(5, 4)
        arguments = cache, torch.randn(1, 4), torch.tensor(7)
        compiled = assert_as_eager(step, arguments, left=["aten.sort.default"])
        assert compiled(*arguments)[0].data_ptr() == cache.data_ptr()
        assert next(iter(taken), None) == expected


@pytest.mark.filterwarnings("ignore:symfuse left")
def test_arguments_that_share_memory_are_not_taken_for_separate_ones(work):
    def step(first, second):
        first += 1
        return second * 2

    assert_as_eager(step, (torch.zeros(4), torch.zeros(4)))
    work()
    shared = torch.zeros(4)
    assert torch.compile(step, backend="symfuse")(shared[:], shared[:]).tolist() == [2] * 4


@pytest.mark.slow
def test_what_tracing_assumed_of_sizes_is_still_checked(work):
    def program(x):
        return x[:6].softmax(-1)

    for expected in (["traced", "compiled"], []):
        taken = work()
        compiled = assert_as_eager(program, (torch.randn(9, 3),), (torch.randn(70, 40),), dynamic=True)
        assert taken == expected
    assert not differences(compiled(x := torch.randn(4, 5)), program(x))


def test_a_function_that_dynamo_does_not_look_into_is_traced_each_time(work):
    for factor in (2, 3):

        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(_, x, factor=factor):
                return x * factor

        def scale(x, factor=factor):
            return x * factor

        for opaque in torch.compiler.allow_in_graph(Scale).apply, torch.compiler.allow_in_graph(scale):
            work()
            assert torch.compile(lambda x, f=opaque: f(x), backend="symfuse")(torch.ones(1)) == factor


@pytest.mark.slow
def test_repeated_layers_are_compiled_once(work):
    layers, taken = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(3)), work()

    def model(x):
        for layer in layers:
            x = torch.linalg.inv(layer(x) + 9 * torch.eye(8))
        return x

    with pytest.warns(UserWarning, match="symfuse left"):
        actual = torch.compile(model, backend="symfuse")(x := torch.randn(8, 8))
    assert not differences(actual, model(x), strides=False)
    assert taken.count("compiled") <= 2


def test_the_modules_used_longest_ago_make_room(work, monkeypatch):
    monkeypatch.setattr(modules, "MOST_BYTES", 300)
    for age, name in enumerate("ab"):
        modules.put(name, name.encode() * 100)
        os.utime(modules.folder() / name, (age, age))
    modules.get("a")
    modules.put("c", b"c" * 100)
    assert [modules.get(name) for name in "abc"] == [b"a" * 100, None, b"c" * 100]


@pytest.mark.slow
def test_a_second_process_does_not_load_the_compiler():
    program = """if True:
        import symfuse.pytorch.backend, sys, torch
        torch.set_grad_enabled(False)
        model, x = torch.nn.Sequential(torch.nn.RMSNorm(32), torch.nn.Linear(32, 8)), torch.randn(4, 32)
        torch.testing.assert_close(torch.compile(model, backend="symfuse")(x), model(x))
        print("iree.compiler" in sys.modules)"""
    printed = [subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2)]
    assert printed == ["True\n", "False\n"]
