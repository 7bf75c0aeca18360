"""The verifier is handed wrong candidates in place of the grammar's, and must reject each with Z3 alone."""

from dataclasses import replace as with_fields
from pathlib import Path

import pytest

from symfuse.algebra import (
    Axis,
    DType,
    Tensor,
    apply,
    as_size,
    const,
    index,
    rebuild,
    reduce,
    rewrite,
    select,
    size,
    substitute,
)
from symfuse.lift.api import analyze
from symfuse.lift.statements import Refusal
from symfuse.lift.synthesis import invariants, verify
from symfuse.lift.synthesis.facts import Facts, Session
from symfuse.lift.synthesis.grammar import Candidate, Recurrence, candidates

LOOPS = Path(__file__).parent / "loops"


def one_longer(node):
    if not node.is_reduction:
        return node
    axis = Axis(node.attr.name, as_size(index(node.attr.extent) + 1))
    return reduce(node.op, axis, substitute(node.args[0], {node.attr: axis}))


def next_element(node):
    return rebuild(node, [*node.args[:-1], node.args[-1] + 1]) if node.op == "load" and node.free else node


def swapped(node):
    return rebuild(node, node.args[::-1]) if node.op in ("sub", "div", "quotient") else node


def flooring(node):
    return apply("floordiv", *node.args) if node.op == "quotient" else node


def unwrapped(node):
    return (
        node.args[0].args[0]
        if node.op == "cast" and node.args[0].dtype is DType.U8 and node.args[0].op == "cast"
        else node
    )


def smallest(node):
    return reduce("min", node.attr, node.args[0]) if node.op == "max" else node


@pytest.fixture(autouse=True)
def no_concrete_tests(monkeypatch):
    monkeypatch.setattr(verify, "_survives_tests", lambda obligation: True)


def function(tmp_path, statement):
    path = tmp_path / "f.c"
    path.write_text(
        f"int f(const int *x, const int *w, int *y, int n) {{ int s = 0; "
        f"for (int i = 0; i < n; i++) {statement}; return s; }}"
    )
    return path


SUM, MAP = "s += (x[i] - w[i]) / 4", "y[i] = (x[i] - w[i]) / 4"


@pytest.mark.parametrize(
    ("statement", "mutation"),
    [(SUM, each) for each in (one_longer, next_element, swapped, flooring)]
    + [("s += (unsigned char)(x[i] + w[i])", unwrapped), ("if (x[i] > s) s = x[i]", smallest)],
)
def test_a_mutated_reduction_is_rejected(tmp_path, monkeypatch, statement, mutation):
    def mutated(recurrence):
        right = next(each for each in candidates(recurrence) if verify.holds_throughout(each, recurrence))
        yield Candidate(lambda count: rewrite(right.value(count), mutation))

    path = function(tmp_path, statement)
    analyze(path)
    monkeypatch.setattr(invariants, "candidates", mutated)
    with pytest.raises(Refusal):
        analyze(path)


def shifted(write):
    return with_fields(write, subscripts=(write.subscripts[0] + 1,))


def shorter(write):
    return write.over([Axis("short", index(write.axes[0].extent) - 1)])


def in_value(mutation):
    return lambda write: with_fields(write, value=rewrite(write.value, mutation))


@pytest.mark.parametrize("mutation", [shifted, shorter, *map(in_value, (next_element, swapped, flooring))])
def test_a_mutated_map_is_rejected(tmp_path, monkeypatch, mutation):
    path, swept = function(tmp_path, MAP), invariants.Iteration._swept
    analyze(path)
    monkeypatch.setattr(invariants.Iteration, "_swept", lambda self, step: mutation(swept(self, step)))
    with pytest.raises(Refusal):
        analyze(path)


def test_a_candidate_that_is_right_only_for_short_loops_is_rejected():
    x, counter = Tensor("x", (size("n"),), DType.F32), Axis("i", size("n"))
    old = Tensor("s", (), DType.F32)[()]
    recurrence = Recurrence(
        counter, old, old + x[counter], const(0, DType.F32), Facts(Session()).within(counter)
    )

    def total(limit):
        def value(count):
            k = Axis("k", count)
            return reduce("sum", k, x[k] if limit is None else select(k < limit, x[k], 0))

        return Candidate(value)

    assert verify.holds_throughout(total(None), recurrence)
    assert not verify.holds_throughout(total(1_000_000), recurrence)


def test_a_wrong_trip_count_is_rejected(monkeypatch):
    from symfuse.lift.synthesis import trips

    count = trips.trip_count
    for error in (1, -1):
        monkeypatch.setattr(trips, "trip_count", lambda *arguments, error=error: count(*arguments) + error)
        with pytest.raises(Refusal, match="cannot be proved"):
            analyze(LOOPS / "dot_walk.c")
