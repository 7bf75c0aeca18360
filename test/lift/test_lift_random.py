"""A random loop nest is refused, or is lifted to what it computes."""

import contextlib

import pytest

from support.loops import cases_in, compare, summary_of
from support.random_loops import random_source
from symfuse.lift.statements import Refusal


@pytest.mark.parametrize("suffix", [".c", ".py"])
@pytest.mark.parametrize(
    "seeds", [range(4, 7), pytest.param(range(7, 300), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_random_loops(tmp_path, suffix, seeds):
    path = tmp_path / f"random{suffix}"
    path.write_text(random_source(seeds, suffix))
    compared = 0
    for case in cases_in(path):
        with contextlib.suppress(Refusal):
            # Python's products of extreme integers would not fit 64 bits.
            compared += bool(compare(case, "numpy", rounds=3, extremes=suffix == ".c", may_decline=True))
        # Each summary holds a solver, and hundreds of them would take gigabytes.
        summary_of.cache_clear()
    assert compared > len(seeds) // 8
