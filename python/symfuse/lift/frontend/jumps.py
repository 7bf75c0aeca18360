"""Turn `break`, `continue` and `return` into plain conditionals."""

from symfuse.algebra import DType, Tensor, Term, const
from symfuse.lift import limits
from symfuse.lift.frontend.builder import Builder
from symfuse.lift.statements import (
    Body,
    If,
    Jump,
    Label,
    Labelled,
    Refusal,
    Store,
    While,
    flatten,
    map_bodies,
)


def structure(body: Body, builder: Builder) -> Body:
    """The same statements with no Labelled and no Jump."""
    result: Body = ()
    for statement in body:
        statement = map_bodies(statement, lambda inner: structure(inner, builder))
        result += (
            _absorb(statement.body, statement.label, builder)
            if isinstance(statement, Labelled)
            else (statement,)
        )
    return result


def _jumps(body: Body, label: Label) -> list[Jump]:
    return [
        statement for statement in flatten(body) if isinstance(statement, Jump) and statement.label is label
    ]


def _absorb(body: Body, label: Label, builder: Builder) -> Body:
    """Move what follows a jump into the branches that do not take it."""
    for place, statement in enumerate(body):
        if not (jumps := _jumps((statement,), label)):
            continue
        before, after = body[:place], body[place + 1 :]
        if isinstance(statement, Jump):
            return before
        if isinstance(statement, If):
            then, otherwise = (
                _absorb(branch + after, label, builder) for branch in (statement.then, statement.otherwise)
            )
            if sum(1 for _ in flatten(then + otherwise)) > limits.STATEMENTS:
                raise Refusal(f"there are too many paths to a '{label.word}'", jumps[0].location)
            return (*before, If(statement.condition, then, otherwise))
        assert isinstance(statement, While)
        loop, has_left = _exit_as_test(statement, label, builder)
        rest = _absorb(after, label, builder)
        return (*before, loop, *[If(~has_left, rest)] * bool(rest))
    return body


def _exit_as_test(loop: While, label: Label, builder: Builder) -> tuple[While, Term]:
    """`while (a) { x; if (b) break; y; }` is a loop whose head runs x, and whose condition is a && !b.

    The term tells afterwards whether the loop was left by the jump.
    """
    going, left = (builder.variable(name, DType.BOOL).data for name in ("the loop's condition", "the exit"))
    end_of_head = Label(label.word)

    def flag(variable: Tensor, value: bool) -> Store:
        return Store(variable, (), const(value, DType.BOOL), loop.location)

    def redirected(body: Body) -> Body:
        result: Body = ()
        for statement in body:
            if isinstance(statement, Jump) and statement.label is label:
                result += flag(left, True), Jump(end_of_head, statement.location)
            else:
                result += (map_bodies(statement, redirected),)
        return result

    last = max((n + 1 for n, statement in enumerate(loop.body) if _jumps((statement,), label)), default=0)
    proceed = If(loop.condition, (*loop.body[:last], flag(going, True)))
    head = redirected((flag(going, False), flag(left, False), *loop.head, proceed))
    return While(_absorb(head, end_of_head, builder), going[()], loop.body[last:], loop.location), left[()]
