"""Pointers that move from one array to another.

Such a pointer points into a row of one imagined array, whose rows are the real ones. Once the function is
translated, each access to that array becomes a choice between them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from symfuse.algebra import Tensor, Term, apply, load, rewrite, select
from symfuse.lift.statements import Body, Expect, Fill, If, Statement, Store, Variable, While, map_bodies


def resolve(body: Body, rows: Mapping[Variable, Sequence[Variable]]) -> Body:
    """The statements with no imagined array. `rows` has the real arrays of each."""
    choices: dict[Tensor, list[Tensor]] = {}
    for imagined, real in rows.items():
        choices[imagined.data] = [array.data for array in real]
        for depth, lengths in enumerate(imagined.lengths[1:]):
            choices[lengths] = [array.lengths[depth] for array in real]

    def chosen(node: Term) -> Term:
        if node.op != "load" or node.attr not in choices:
            return node
        row, *subscripts = node.args
        *others, value = (load(array, subscripts) for array in choices[node.attr])
        for number, other in reversed(list(enumerate(others))):
            value = select(apply("eq", row, number), other, value)
        return value

    def statement(old: Statement) -> Body:
        if isinstance(old, Store):
            old = replace(old, subscripts=tuple(rewrite(subscript, chosen) for subscript in old.subscripts))
        if isinstance(old, Store | Fill):
            old = replace(old, value=rewrite(old.value, chosen))
        if isinstance(old, If | While | Expect):
            old = replace(old, condition=rewrite(old.condition, chosen))
        if not isinstance(old, Store) or old.target not in choices:
            return (map_bodies(old, statements),)
        row, *subscripts = old.subscripts
        chain: Body = ()
        for number, array in enumerate(choices[old.target]):
            store = replace(old, target=array, subscripts=tuple(subscripts))
            chain = (If(apply("eq", row, number), (store,), chain),)
        return chain

    def statements(old: Body) -> Body:
        return tuple(new for each in old for new in statement(each))

    return statements(body) if choices else body
