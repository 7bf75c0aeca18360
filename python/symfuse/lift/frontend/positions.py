"""Give counters, sizes and offsets the exact type `index`, so that subscripts become polynomials.

Signed arithmetic is exact because the source does not overflow. An unsigned or narrow variable holds a number
that is only congruent to its value, and is wrapped wherever the difference shows: `index(ui32(x))`. The
simplifier removes each wrap that it proves idle, or that the lifted function can check to be.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

from symfuse.algebra import OPERATORS, DType, Tensor, Term, apply, cast, index, load, rebuild, select, walk
from symfuse.lift import limits
from symfuse.lift.statements import (
    Body,
    Declare,
    Expect,
    Fill,
    Function,
    If,
    Statement,
    Store,
    Variable,
    While,
    flatten,
    map_bodies,
    terms_of,
)

_RING = "add", "sub", "mul", "neg"
_ORDERED = "quotient", "remainder", "floordiv", "mod", "maximum", "minimum", "abs"
# An unsigned product with so large a constant is a hash, which is meant to wrap.
_LARGE = 1 << 16


def _is_exact(dtype: DType) -> bool:
    return dtype.kind == "signed" and dtype.bits >= 32


def _multiplies(term: Term) -> bool:
    """Whether integer arithmetic can leave its type while its variables are small."""
    if term.op == "const":
        return abs(term.attr) >= _LARGE
    return term.op in ("mul", "shl")


def _may_wrap(term: Term) -> bool:
    """Whether an operation cuts a product to 32 bits, which C defines and a hash relies on."""
    if term.op == "cast" and term.dtype.bits == 32 and term.args[0].dtype.bits == 64:
        return any(map(_multiplies, _arithmetic(term.args, lambda node: node.dtype is not DType.INDEX)))
    return term.dtype is DType.U32 and _multiplies(term)


def _arithmetic(terms: Iterable[Term], enters: Callable[[Term], bool]) -> set[Term]:
    """The integer and logical subterms, down to the loads and to those that the search never `enters`."""
    found: set[Term] = set()
    pending = list(terms)
    while pending:
        if (term := pending.pop()) not in found and not term.dtype.is_float and enters(term):
            found.add(term)
            pending += term.args if term.op != "load" else ()
    return found


def _feeding(*terms: Term) -> set[Tensor]:
    """The scalars that terms are integer arithmetic, or logic, on."""
    return {node.attr for node in _arithmetic(terms, lambda _: True) if node.op == "load" and not node.args}


def _countable(among: set[Tensor], sizes: set[Term]) -> Callable[[Term], bool]:
    """A test for integer arithmetic on constants, lengths and given variables. Only `sizes` surely fit."""

    @cache
    def is_countable(term: Term) -> bool:
        if term.dtype is DType.INDEX or term.op == "const":
            return term.dtype.is_integer and (_is_exact(term.dtype) or term.attr < _LARGE)
        if not term.dtype.is_integer or (term not in sizes and _may_wrap(term)):
            return False
        if term.op == "load":
            return term.attr in among
        if term.op in ("shl", "shr"):
            return term.args[1].op == "const" and 0 <= term.args[1].attr < 16 and is_countable(term.args[0])
        operands = term.args[1:] if term.op == "select" else term.args
        return term.op in (*_RING, *_ORDERED, "cast", "select") and all(map(is_countable, operands))

    return is_countable


def _choose(function: Function) -> tuple[set[Tensor], set[Term]]:
    """The variables that become indices, and the terms that make up subscripts and loop bounds."""
    statements = list(flatten(function.body))
    values: dict[Tensor, list[Term]] = {parameter.variable.data: [] for parameter in function.parameters}
    for statement in statements:
        if isinstance(statement, Store):
            values.setdefault(statement.target, []).append(statement.value)
    integers = {variable for variable in values if not variable.shape and variable.dtype.is_integer}
    everything = list(walk(*(term for statement in statements for term in terms_of(statement))))
    comparisons = [node for node in everything if node.op in OPERATORS and OPERATORS[node.op].compares]
    uses = [node for node in everything if node.dtype is DType.INDEX and node.op == "cast"]
    uses += [statement.condition for statement in statements if isinstance(statement, While)]
    sizes: set[Term] = set()
    roots = uses
    while fresh := _arithmetic(roots, lambda node: node.op != "remainder") - sizes:
        sizes |= fresh
        roots = [
            value
            for node in fresh
            if node.op == "load" and not node.args
            for value in values.get(node.attr, ())
        ]
    counting: set[Tensor] = set()
    while found := _feeding(*uses) - counting:
        counting |= found
        uses = [value for variable in found for value in values.get(variable, ())]
        uses += [comparison for comparison in comparisons if _feeding(comparison) & found]
    chosen = {variable for variable in integers if variable in counting or variable.dtype is function.integer}
    while True:
        is_countable = _countable(chosen, sizes)
        kept = {
            variable
            for variable in chosen
            if (variable in counting and _is_exact(variable.dtype))
            or all(map(is_countable, values[variable]))
        }
        if kept == chosen:
            return chosen, sizes
        chosen = kept


def retype(function: Function) -> Function:
    chosen, sizes = _choose(function)
    is_countable = _countable(chosen, sizes)
    twins = {variable: replace(variable, dtype=DType.INDEX) for variable in chosen}

    @cache
    def congruent(term: Term) -> Term:
        """An index equal to an integer term modulo its width, and simply equal where its type is exact."""
        if term.op == "load" and term.attr in twins:
            return load(twins[term.attr], ())
        if term.op == "const" or term.dtype is DType.INDEX:
            return index(convert(term))
        if not _is_exact(term.dtype) and not is_countable(term):
            return index(piecewise(term))
        if term.op in _RING:
            return limits.modest(apply(term.op, *map(congruent, term.args)))
        if term.op in _ORDERED:
            return apply(term.op, *map(exact, term.args))
        if term.op == "select":
            return select(convert(term.args[0]), *map(congruent, term.args[1:]))
        if term.op in ("shl", "shr") and term.args[1].op == "const" and 0 <= term.args[1].attr < 32:
            scale = 1 << term.args[1].attr
            return congruent(term.args[0]) * scale if term.op == "shl" else exact(term.args[0]) // scale
        if term.op == "cast" and (source := term.args[0]).dtype.is_integer:
            if source.dtype.bits < term.dtype.bits:
                return exact(source)
            if is_countable(term):
                is_cut = _is_exact(term.dtype) and source.dtype is not DType.INDEX
                return index(cast(congruent(source), term.dtype)) if is_cut else congruent(source)
        return index(piecewise(term))

    def exact(term: Term) -> Term:
        return congruent(term) if _is_exact(term.dtype) else index(cast(congruent(term), term.dtype))

    def piecewise(term: Term) -> Term:
        return rebuild(term, map(convert, term.args))

    @cache
    def convert(term: Term) -> Term:
        """The same value, of the same type, in terms of the retyped variables."""
        compares = term.op in OPERATORS and OPERATORS[term.op].compares
        if (
            compares
            and all(is_countable(arg) or arg.op == "const" for arg in term.args)
            and term.args[0].dtype.is_integer
        ):
            return apply(term.op, *map(exact, term.args))
        if (
            term.op == "cast"
            and term.args[0].dtype.is_integer
            and term.args[0].dtype is not DType.INDEX
            and (term.dtype is DType.INDEX or (term.dtype.is_float and is_countable(term.args[0])))
        ):
            return cast(exact(term.args[0]), term.dtype)
        if term.dtype is not DType.INDEX and term.op != "const" and is_countable(term):
            return cast(congruent(term), term.dtype)
        return piecewise(term)

    def limit(test: Term) -> Term:
        """A loop's condition. A counter is compared as an index, even with a limit from the data."""
        if test.op in ("lt", "le") and _is_exact(test.args[0].dtype) and _feeding(test) & chosen:
            return apply(test.op, *map(exact, test.args))
        return convert(test)

    def statement(old: Statement) -> Statement:
        if isinstance(old, Store) and old.target in twins:
            return replace(old, target=twins[old.target], value=congruent(old.value))
        if isinstance(old, Store):
            return replace(old, subscripts=tuple(map(convert, old.subscripts)), value=convert(old.value))
        if isinstance(old, Fill):
            return replace(old, value=convert(old.value))
        if isinstance(old, Declare):
            return Declare(twins.get(old.target, old.target))
        if isinstance(old, While):
            old = replace(old, condition=limit(old.condition))
        elif isinstance(old, If | Expect):
            old = replace(old, condition=convert(old.condition))
        return map_bodies(old, body)

    def body(statements: Body) -> Body:
        return tuple(map(statement, statements))

    def variable(old: Variable) -> Variable:
        return replace(old, data=twins.get(old.data, old.data))

    # A result keeps the source's type, in a variable of its own.
    results = {
        result: Variable(replace(result.data, name=f"{result.data.name}'")) for result in function.results
    }
    results = {old: new for old, new in results.items() if old.data in twins}
    copies = tuple(Store(new.data, (), old.data[()], function.location) for old, new in results.items())
    return replace(
        function,
        parameters=tuple(
            replace(parameter, variable=variable(parameter.variable)) for parameter in function.parameters
        ),
        body=body(function.body + copies),
        declared={
            name: tuple(length if length is None else convert(length) for length in shape)
            for name, shape in function.declared.items()
        },
        results=tuple(results.get(result, result) for result in function.results),
    )
