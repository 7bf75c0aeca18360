"""Weights are folded once, on request, and changes to them are still seen."""

import copy
import ctypes
import gc
import weakref

import numpy as np
import pytest
import torch

from symfuse.pytorch.weights import Folding

FOLDING = {"fold_weights": True}
X = torch.linspace(-1, 1, 512).view(8, 64)


def forward(model, x):
    return model(x)


def fresh():
    return torch.nn.Sequential(torch.nn.Linear(64, 1024), torch.nn.Linear(1024, 48))


def through_numpy(model):
    model[0].weight.detach().numpy()[3, 5] += 9


def replaced(model):
    model[1].weight = torch.nn.Parameter(torch.randn(48, 1024))


def swapped(model):
    model[1].weight.data = torch.randn(48, 1024)


CHANGES = [
    lambda model: model[0].weight.mul_(2),
    lambda model: model[1].weight.data[7, 7].add_(50),
    lambda model: torch._foreach_add_([own.data for own in model.parameters()], 0.1),
    lambda model: model.load_state_dict(fresh().state_dict()),
    replaced,
    swapped,
    through_numpy,
]


@pytest.fixture
def versions(monkeypatch):
    """For each call, the identity of the folded state that it used; None if nothing is kept."""
    seen, states, state_for = [], [], Folding.state_for

    def recorded(*arguments):
        states.append(state := state_for(*arguments))
        seen.append(None if state is None else id(state))
        return state

    monkeypatch.setattr(Folding, "state_for", recorded)
    return seen


def test_by_default_one_element_written_through_an_old_address_is_seen():
    model, compiled = fresh(), torch.compile(forward, backend="symfuse")
    elements = (ctypes.c_float * 8).from_address(model[0].weight.data_ptr())
    for _ in range(2):
        torch.testing.assert_close(compiled(model, X), model(X), rtol=1e-4, atol=1e-3)
        elements[5] += 100


def test_folded_weights_follow_every_change(versions):
    compiled = torch.compile(forward, backend="symfuse", options=FOLDING)

    def call(model):
        torch.testing.assert_close(compiled(model, X), model(X), rtol=1e-4, atol=1e-3)
        return versions[-1]

    first, second = fresh(), fresh()
    assert call(first) is not None and call(first) != call(second)
    assert [call(first), call(second)] == versions[1:3]
    for change in CHANGES:
        before = call(model := copy.deepcopy(first))
        change(model)
        assert before is not None and call(model) != before

    for share in (torch.Tensor.numpy, np.from_dlpack, lambda weight: np.from_dlpack(weight.detach())):
        model = fresh().requires_grad_(False)
        alias = share(model[0].weight)
        for _ in range(2):
            assert call(model) is None
            alias *= 2

    model, other = fresh(), torch.randn(1024, 64)
    address = model[0].weight.data_ptr()
    before = call(model)
    ctypes.memmove(address, other.data_ptr(), other.nbytes)
    assert call(model) != before

    for _ in range(5):
        first[0].weight.add_(0.01)
        call(first)
    assert versions[-1] is None and call(first) is not None

    memory = weakref.ref(second[0].weight.untyped_storage())
    del second
    gc.collect()
    assert memory() is None


@pytest.mark.slow
def test_a_change_is_seen_by_every_graph_that_reads_the_weight():
    model, compiled = fresh(), torch.compile(forward, backend="symfuse", dynamic=False, options=FOLDING)
    for _ in range(2):
        for x in (X, X[:3]):
            torch.testing.assert_close(compiled(model, x), model(x), rtol=1e-4, atol=1e-3)
        model[0].weight.data.mul_(3)
