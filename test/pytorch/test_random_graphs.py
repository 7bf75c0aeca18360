"""Random programs through `torch.compile`, against eager PyTorch.

pytest -m slow test/pytorch/test_random_graphs.py                      # the long set
SEEDS=1000:1200 pytest -m slow test/pytorch/test_random_graphs.py      # other seeds
"""

import os

import pytest

from support.eager import assert_as_eager
from support.torch_programs import random_program

QUICK = range(5)
LONG = range(*map(int, os.environ.get("SEEDS", "5:200").split(":")))


def check(seed):
    program = random_program(seed)
    print(program)
    assert_as_eager(program.function(), program.inputs, tolerance=1e-3, dynamic=seed % 4 == 3)


@pytest.mark.parametrize("seed", QUICK)
def test_a_random_program(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", LONG)
def test_many_random_programs(seed):
    check(seed)
