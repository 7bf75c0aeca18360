"""A quick slice of the random programs. `python -m fuzz` runs thousands."""

import pkgutil
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from iree.compiler import ir

from fuzz import algebraic, indexed
from fuzz.programs import generate, programs
from fuzz.reference import disagreement
from fuzz.trial import attempt

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


@settings(SEEDED, max_examples=30)
@given(programs)
def test_a_random_program_is_valid_linalg(program):
    assert ir.Module.parse(repr(program), ir.Context()).operation.verify()


def test_the_reference_is_tight_enough_to_catch_a_wrong_value():
    expected = [generate(random.Random(seed)).outputs[0].numbers for seed in range(40)]
    assert not any(disagreement(each.value, each) for each in expected if np.isfinite(each.value).all())
    assert sum(bool(disagreement(each.value * 1.05, each)) for each in expected) >= 25


@pytest.mark.parametrize("target, seeds", [("cpu", range(25, 65)), ("sm_80", range(80, 92))])
def test_some_programs_are_right_and_fused(target, seeds):
    outcomes = attempt([generate(random.Random(seed)) for seed in seeds], target, staged=True)
    assert [outcome.fault for outcome in outcomes] == [None] * len(seeds)
    assert sum(outcome.fused for outcome in outcomes) > len(seeds) / 2


@pytest.mark.parametrize("target", ["cpu", pytest.param("sm_90", marks=pytest.mark.slow)])
def test_some_algebraic_programs_are_right(target):
    outcomes = attempt([algebraic.generate(random.Random(seed)) for seed in range(6)], target, staged=True)
    assert [outcome.fault for outcome in outcomes] == [None] * 6


@pytest.mark.parametrize("target", ["cpu", pytest.param("sm_90", marks=pytest.mark.slow)])
def test_some_indexed_programs_are_right(target):
    outcomes = attempt([indexed.generate(random.Random(seed)) for seed in range(18, 26)], target, staged=True)
    assert [outcome.fault for outcome in outcomes] == [None] * 8
    assert not any("failed" in reason for outcome in outcomes for reason in outcome.reasons)


@pytest.mark.parametrize(
    ("broken", "stage"),
    [
        pytest.param("fuzz.stages.evaluate", "the term", marks=pytest.mark.slow),
        ("fuzz.stages.evaluate_tiles", "the tile program"),
        pytest.param("fuzz.trial.call", "the CPU code", marks=pytest.mark.slow),
    ],
)
def test_a_failure_names_the_first_stage_that_differs(monkeypatch, broken, stage):
    right = pkgutil.resolve_name(broken)

    def off_by_one(*arguments, **options):
        found = right(*arguments, **options)
        return {key: x + 1 for key, x in found.items()} if isinstance(found, dict) else [x + 1 for x in found]

    monkeypatch.setattr(broken, off_by_one)
    (outcome,) = attempt([generate(random.Random(27))], "cpu", staged=True)
    assert outcome.stage == stage and outcome.fault.endswith(f"first in {stage}")


def test_programs_that_iree_rounds_badly_are_right():
    """One has an arc tangent. The other is so ill-conditioned that no order of its sums is accurate."""
    outcomes = attempt([generate(random.Random(seed)) for seed in (4213, 4872)], "cpu")
    assert [(outcome.fault, outcome.fused) for outcome in outcomes] == [(None, True)] * 2


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cpu", "sm_80"])
@settings(SEEDED, max_examples=25)
@given(program=programs)
def test_no_program_fails_where_stock_iree_succeeds(target, program):
    (outcome,) = attempt([program], target, staged=True)
    assert outcome.fault is None or attempt([program], target, stock=True)[0].fault
