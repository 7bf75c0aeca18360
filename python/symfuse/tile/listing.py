"""A tile program at given sizes, as statements in the order in which a block runs them, and as text."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from symfuse.algebra import Term, ordered, rebuild, state
from symfuse.tile import program as tile
from symfuse.tile.program import Contract, Load, Loop, Rank, Reduce, Scan, Sizes, Store, TileProgram, covers


@dataclass(frozen=True)
class Let:
    """Names a load, a reduction, or a map that is hoisted or has several uses."""

    name: Term
    node: Load | Reduce | Term


@dataclass(frozen=True)
class For:
    """A reduction's statement adds to its result in each step of the loops over its chunks."""

    loop: Loop
    body: Sequence[Let | Store | For]


Statement = Let | Store | For


def statements(program: TileProgram, sizes: Sizes) -> list[Statement]:
    """Each stands in the outermost loop that it can, and reads only the names that earlier ones define."""
    uses = Counter(operand for term in program.terms for operand in program.operands(term))
    uses.update(carry.update for loop in program.loops for carry in loop.carries)
    numbers = itertools.count()
    loops: list[Loop] = []
    scopes: list[tuple[list[Statement], dict[Term, Term]]] = [([], {})]

    @contextmanager
    def inside(nest: Sequence[Loop]) -> Iterator[None]:
        loops.extend(nest)
        scopes.extend(([], {}) for _ in nest)
        yield
        for _ in nest:
            body, _ = scopes.pop()
            scopes[-1][0].append(For(loops.pop(), body))

    def let(term: Term, node: Load | Reduce | Term) -> Term:
        name = state(f"%{next(numbers)}", ordered(term.free), term.dtype)
        scopes[-1][0].append(Let(name, node))
        return name

    def opened(term: Term) -> Term:
        return rebuild(term, map(place, term.args))

    def place(term: Term) -> Term:
        depth = tile.home(loops, term)
        if term not in (known := scopes[depth][1]):
            inner = loops[depth:], scopes[depth + 1 :]
            del loops[depth:], scopes[depth + 1 :]
            if node := program.reductions.get(term):
                chunks = tuple(loop for loop in node.chunks if not covers(sizes, loop.axis))
                with inside(chunks):
                    terms = map(opened if isinstance(node, Contract | Scan | Rank) else place, node.terms)
                    known[term] = let(term, replace(node, terms=tuple(terms), chunks=chunks))
            elif term.op == "load":
                known[term] = let(term, Load.of(opened(term)))
            elif term.op != "state" and tile.leaves(term) and (inner[0] or uses[term] > 1):
                known[term] = let(term, opened(term))
            else:
                known[term] = opened(term)
            loops.extend(inner[0])
            scopes.extend(inner[1])
        return known[term]

    def write(stores: Sequence[Store]) -> None:
        for store in stores:
            with inside([loop for loop in store.chunks if not covers(sizes, loop.axis)]):
                term = place(store.term)
                scopes[-1][0].append(replace(store, term=term))

    for loop in program.loops:
        window = loop.window and (opened(loop.window[0]), opened(loop.window[1]))
        carries = [replace(carry, initial=place(carry.initial)) for carry in loop.carries]
        with inside([loop]):
            carries = [replace(carry, update=place(carry.update)) for carry in carries]
            write(loop.stores)
            loops[-1] = replace(loop, carries=tuple(carries), window=window)
    write(program.stores)
    return scopes[0][0]


def show(program: TileProgram, sizes: Sizes) -> str:
    grid = ", ".join(f"{axis} < {axis.extent} by {sizes[axis]}" for axis in program.grid)
    if grouping := program.grouping:
        grid += f", where {grouping.key} is {grouping.number} < {grouping.count}"
    return "\n".join([f"grid {grid or 'of one block'}:", *_lines(statements(program, sizes), sizes, "  ")])


def _lines(body: Sequence[Statement], sizes: Sizes, indent: str) -> Iterator[str]:
    for statement in body:
        match statement:
            case For(loop, steps):
                yield from (f"{indent}{carry.state} = {carry.initial}" for carry in loop.carries)
                split = f", split over {loop.part}" if loop.part else ""
                window = f", within [{loop.window[0]}, {loop.window[1]})" if loop.window else ""
                yield f"{indent}for {loop.axis} < {loop.axis.extent} by {sizes[loop.axis]}{split}{window}:"
                yield from _lines(steps, sizes, indent + "  ")
                yield from (f"{indent}  next {carry.state} = {carry.update}" for carry in loop.carries)
            case Store():
                yield f"{indent}store {statement.tensor}{list(statement.axes)} = {statement.term}"
            case Let(name, Load() as load):
                yield f"{indent}{name} = {'gather' if load.is_indirect else 'load'} {load.term}"
            case Let(name, Reduce() as node):
                kind = f"{type(node).__name__.lower()} {node.reduction.name}{list(node.axes)}"
                sign = "+=" if node.chunks else "="
                yield f"{indent}{name} {sign} {kind} {', '.join(map(str, node.terms))}"
            case Let(name, term):
                yield f"{indent}{name} = map {term}"
