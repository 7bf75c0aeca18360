"""Compares `torch.compile(backend="symfuse")` with eager PyTorch."""

import re
import warnings

import torch
from torch.utils._pytree import tree_map_only

TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def differences(actual, expected, tolerance=None, strides=True):
    """What differs, by name, between two results, or two sequences or dictionaries of results."""
    if isinstance(expected, list | tuple):
        actual, expected = dict(enumerate(actual)), dict(enumerate(expected))
    elif not isinstance(expected, dict):
        actual, expected = {"result": actual}, {"result": expected}
    found = {}
    for name, wanted in expected.items():
        bound = TOLERANCES.get(getattr(wanted, "dtype", None), 0)
        bound = bound if tolerance is None or not bound else tolerance
        try:
            torch.testing.assert_close(
                actual[name], wanted, rtol=bound, atol=bound, equal_nan=True, check_stride=strides
            )
        except AssertionError as error:
            found[name] = " ".join(str(error).split())
    return found


def left_to_pytorch(caught):
    """The operators that the back end's warnings name."""
    messages = (str(warning.message) for warning in caught if "symfuse left" in str(warning.message))
    return {name for message in messages for name in re.findall(r"^  (\S+):", message, re.MULTILINE)}


def assert_as_eager(function, *calls, left=(), tolerance=None, strides=True, dynamic=None, **options):
    """Results and arguments agree after each call, and only the operators `left` ran in PyTorch."""
    compiled = torch.compile(
        function, backend="symfuse", dynamic=dynamic, options={"strict": True, **options}
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        for arguments in calls:
            copies = tree_map_only(torch.Tensor, _copy, arguments)
            torch.manual_seed(1)
            expected = function(*copies)
            torch.manual_seed(1)
            found = differences(compiled(*arguments), expected, tolerance, strides)
            assert not found, "\n".join(f"{name}: {difference}" for name, difference in found.items())
            assert not differences(arguments, copies, tolerance, strides=False)
    assert left_to_pytorch(caught) == set(left), [str(warning.message) for warning in caught]
    return compiled


def _copy(tensor):
    """A copy with the same strides, which `clone` keeps only for a tensor without gaps."""
    if tensor.layout != torch.strided or tensor.is_neg() or tensor.is_conj():
        return tensor.clone()
    return tensor.new_empty(0).set_(
        tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )
