"""A Z3 context holds 17 MB that Python cannot see, so it must not wait for the cycle collector."""

import gc
import weakref

import pytest

from symfuse.algebra import Axis, DType, Tensor, reduce
from symfuse.prove.smt import Theory


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_theory_frees_its_context_at_once(no_collector):
    axis, theory = Axis("i", 1), Theory()
    x = Tensor("x", (1,), DType.F32)
    assert theory.proves(theory(reduce("sum", axis, x[axis])) == theory(x[0]))
    context = weakref.ref(theory.context)
    del theory
    assert context() is None
