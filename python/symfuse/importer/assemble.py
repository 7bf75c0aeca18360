"""Programs from stored nodes: terms inlined, axes refined, and every name canonical."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from symfuse.algebra import (
    Axis,
    Definition,
    Program,
    Size,
    Tensor,
    Term,
    apply,
    as_size,
    cast,
    index,
    indices,
    load,
    rebuild,
    reduce,
    replace,
    scalar,
    select,
    size,
    walk,
)
from symfuse.algebra.naming import bound_axis
from symfuse.importer.nodes import Node, is_indirect
from symfuse.importer.refine import refine
from symfuse.importer.scalars import as_index_arithmetic, fold_exactly
from symfuse.importer.scope import symbols_of


def inlined(root: Node, by_tensor: Mapping[Tensor, Node], stored: set[Node]) -> Term:
    """The root's term, over loads of stored and opaque nodes only."""
    assert root.term is not None
    done: dict[Term, Term] = {}
    expansions: dict[Term, Term] = {}
    stack = [root.term]
    while stack:
        term = stack[-1]
        source = by_tensor[term.attr] if term.op == "load" else None
        if source is not None and source.term is not None and source not in stored and term not in expansions:
            expansions[term] = _element(source, term.args)
        needed = (expansions[term],) if term in expansions else term.args
        if missing := [operand for operand in needed if operand not in done]:
            stack += missing
            continue
        stack.pop()
        if term in expansions:
            done[term] = done[expansions[term]]
        else:
            value = as_index_arithmetic(rebuild(term, (done[arg] for arg in term.args)))
            done[term] = _widened_last(fold_exactly(value))
    return done[root.term]


def _element(node: Node, subscripts: tuple[Term, ...]) -> Term:
    """An element of a product at an index is picked out of its row, so that it has the very same value."""
    places = [place for place, subscript in enumerate(subscripts) if is_indirect(subscript)]
    if not node.contracts or len(places) != 1:
        return node.at(subscripts)
    (place,), taken = places, frozenset[Axis]().union(*(subscript.free for subscript in subscripts))
    axis = bound_axis(node.tensor.shape[place], taken)
    row = node.at((*subscripts[:place], index(axis), *subscripts[place + 1 :]))
    return reduce("sum", axis, select(apply("eq", axis, subscripts[place]), row, 0))


def _widened_last(term: Term) -> Term:
    """A rewrite rule: padding goes under a conversion, so that a narrow operand of a product shows as one."""
    match term:
        case Term("select", (inside, Term("cast", (element,)), Term("const", attr=0))):
            read = element.args[0] if element.op == "cast" else element
            if read.op == "load" and element.dtype.bits < term.dtype.bits and not indices.in_bounds(read):
                return cast(select(inside, element, 0), term.dtype)
    return term


@dataclass(frozen=True)
class Assembly:
    """A program, and the name that it gives each of the scope's symbols, in the order of its scalars."""

    program: Program
    symbols: Mapping[Term, Term]


def assemble(
    terms: Mapping[Node, Term],
    inputs: Sequence[Node],
    outputs: Sequence[Node],
    arguments: Iterable[Size] = (),
) -> Assembly:
    """The program that defines each node of `terms`. Names follow first use, so that repeats are equal.

    Its scalars start with `arguments`.
    """
    extents = [extent for node in (*inputs, *terms) for extent in node.tensor.shape]
    bound = [node.attr.extent for node in walk(*terms.values()) if node.is_reduction]
    found = dict.fromkeys(symbols_of(*arguments, *extents, *bound, *terms.values()))
    sizes = [symbol for symbol in found if symbol.op == "size"]
    symbols = {symbol: size(f"n{place}") for place, symbol in enumerate(sizes)}
    for place, symbol in enumerate(symbol for symbol in found if symbol.op == "scalar"):
        symbols[symbol] = scalar(f"p{place}", symbol.dtype)

    def extent(old: Size) -> Size:
        return old if isinstance(old, int) else as_size(replace(old, symbols))

    def axis(old: Axis) -> Axis:
        return Axis(old.name, extent(old.extent))

    names = {node: f"x{place}" for place, node in enumerate(inputs)}
    names |= {node: f"t{place}" for place, node in enumerate(term for term in terms if term not in outputs)}
    names |= {node: f"y{place}" for place, node in enumerate(outputs)}
    tensors = {
        node.tensor: Tensor(
            name,
            tuple(map(extent, node.tensor.shape)),
            node.tensor.dtype,
            node.tensor.constant and node not in terms,
        )
        for node, name in names.items()
    }
    done = dict(symbols)
    for term in walk(*terms.values()):
        args = [done[arg] for arg in term.args]
        if term.op == "axis":
            done[term] = index(axis(term.attr))
        elif term.op == "load":
            done[term] = load(tensors[term.attr], args)
        elif term.is_reduction:
            done[term] = reduce(term.op, axis(term.attr), args[0])
        elif term not in symbols:
            done[term] = rebuild(term, args)
    definitions = (
        Definition(tensors[node.tensor], *refine(tuple(map(axis, node.axes)), done[term]))
        for node, term in terms.items()
    )
    program = Program(
        tuple(tensors[node.tensor] for node in inputs),
        tuple(definitions),
        tuple(tensors[node.tensor] for node in outputs),
        tuple(symbols.values()),
    )
    return Assembly(program, symbols)
