from dataclasses import replace

import pytest

from symfuse.prove import lemmas
from symfuse.prove.rules import (
    PROOF,
    SUMS,
    Count,
    Exp,
    Hot,
    Max,
    Picked,
    Rule,
    Sum,
    a,
    b,
    c,
    d,
    independent,
    k,
    nonzero,
)

NEEDED_GUARDS = [
    (rule, guard) for rule in PROOF + SUMS for guard in rule.when if guard.kind in ("independent", "nonzero")
]


@pytest.mark.parametrize("rule", PROOF + SUMS, ids=lambda rule: rule.name)
def test_z3_proves_each_rule(rule):
    assert lemmas.rule_holds(rule)


@pytest.mark.parametrize(("rule", "guard"), NEEDED_GUARDS, ids=str)
def test_no_rule_is_proved_without_its_guards(rule, guard):
    assert not lemmas.rule_holds(replace(rule, when=tuple(other for other in rule.when if other != guard)))


@pytest.mark.parametrize(
    "rule",
    [
        Rule("swapped-division", Sum(k, a / d), d / Sum(k, a), (independent(d, k), nonzero(d))),
        Rule("factor-of-any-sign", Max(k, a * c), Max(k, a) * c, (independent(c, k),)),
        Rule("count-twice", Sum(k, c), Count(k) * c + c, (independent(c, k),)),
        Rule("one-hot-without-its-factor", Sum(k, Hot(k, a) * b), Picked(k, a)),
        Rule("offset-once", Sum(k, a + c), Sum(k, a) + c, (independent(c, k),)),
        Rule(
            "repair-backwards",
            Sum(k, Exp(a - b)) * Exp(c - b),
            Sum(k, Exp(a - c)),
            (independent(b, k), independent(c, k)),
        ),
    ],
    ids=lambda rule: rule.name,
)
def test_false_rules_are_not_proved(rule):
    assert not lemmas.rule_holds(rule)


def test_tiles_cover_an_axis_of_any_length():
    assert lemmas.tiles_cover()
