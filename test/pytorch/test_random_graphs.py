"""Random programs through `torch.compile`, against eager PyTorch.

pytest -m slow test/pytorch/test_random_graphs.py                      # the long set
SEEDS=1000:1200 pytest -m slow test/pytorch/test_random_graphs.py      # other seeds
"""

import os

import pytest
from torch._subclasses import FakeTensorMode

from support.eager import assert_as_eager
from support.torch_programs import random_program

# In 51, the kernels for different sizes write two results in different orders.
QUICK = [*range(5), 51]
LONG = range(*map(int, os.environ.get("SEEDS", "5:200").split(":")))


def check(seed):
    program = random_program(seed)
    print(program)
    function = program.function()
    # A back end sees the strides that PyTorch traces, which for rare mixes of layouts are not its kernels'.
    with FakeTensorMode() as mode:
        traced = function(*map(mode.from_tensor, program.inputs))
    strides = all(traced[at].stride() == result.stride() for at, result in function(*program.inputs).items())
    assert_as_eager(
        function, program.inputs, tolerance=1e-3, strides=strides, dynamic=seed % 4 == 3, strict=False
    )


@pytest.mark.parametrize("seed", QUICK)
def test_a_random_program(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", LONG)
def test_many_random_programs(seed):
    check(seed)
