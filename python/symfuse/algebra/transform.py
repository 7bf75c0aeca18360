"""Substitution and bottom-up rewriting of terms."""

from collections.abc import Callable, Mapping
from itertools import count

from symfuse.algebra.build import index, rebuild, reduce
from symfuse.algebra.terms import Axis, Operand, Term, walk


def rewrite(term: Term, rule: Callable[[Term], Term]) -> Term:
    """Rebuild a term from the leaves up, passing each node through `rule`."""
    done: dict[Term, Term] = {}
    for node in walk(term):
        done[node] = rule(rebuild(node, (done[arg] for arg in node.args)))
    return done[term]


def replace(term: Term, replacements: Mapping[Term, Term]) -> Term:
    """Swap whole subterms, outermost first. A replacement's axes are bound by the reductions above it."""
    done = dict(replacements)
    for node in walk(term):
        if node not in done:
            done[node] = rebuild(node, (done[arg] for arg in node.args))
    return done[term]


def substitute(term: Term, values: Mapping[Axis, Operand]) -> Term:
    """Put indices in place of free axes, renaming any reduction that would capture one."""
    done: dict[tuple[Term, frozenset[tuple[Axis, Term]]], Term] = {}

    def visit(node: Term, active: Mapping[Axis, Term]) -> Term:
        active = {axis: value for axis, value in active.items() if axis in node.free}
        if not active:
            return node
        key = node, frozenset(active.items())
        if key not in done:
            if node.op == "axis":
                done[key] = active[node.attr]
            elif node.is_reduction:
                bound, incoming = node.attr, frozenset().union(*(value.free for value in active.values()))
                if bound in incoming:
                    bound = fresh(bound, incoming | node.free)
                    active[node.attr] = index(bound)
                done[key] = reduce(node.op, bound, visit(node.args[0], active))
            else:
                done[key] = rebuild(node, [visit(arg, active) for arg in node.args])
        return done[key]

    changes = {axis: index(value) for axis, value in values.items() if index(value) is not index(axis)}
    return visit(term, changes)


def fresh(axis: Axis, taken: frozenset[Axis]) -> Axis:
    """An axis of the same extent whose name none of `taken` has."""
    names = {other.name for other in taken}
    name = next(f"{axis.name}_{n}" for n in count(1) if f"{axis.name}_{n}" not in names)
    return Axis(name, axis.extent)
