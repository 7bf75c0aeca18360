"""Which variables may still be read at each point of the program."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from symfuse.algebra import Tensor, tensors_of
from symfuse.lift.statements import Body, Copy, Declare, Fill, If, Statement, Store, Variable, While, terms_of

Live = frozenset[Tensor]


def growing(length: Tensor) -> Tensor:
    """A mark that is live as long as the length may still be stored to."""
    return replace(length, name=f"a change of {length.name}")


class Liveness:
    """To read one of the `arrays` is to need its lengths too, since it may have to be allocated."""

    def __init__(self, arrays: Iterable[Variable] = ()) -> None:
        self.owners: dict[Tensor, Variable] = {}
        self._points: dict[tuple[int, str], tuple[Statement, Live]] = {}
        self.include(arrays)

    def include(self, arrays: Iterable[Variable]) -> None:
        self.owners |= {tensor: array for array in arrays for tensor in (array.data, *array.lengths)}

    def before(self, statement: Statement) -> Live:
        return self._points[id(statement), "before"][1]

    def after(self, statement: Statement) -> Live:
        return self._points[id(statement), "after"][1]

    def at_test(self, loop: While) -> Live:
        """After a loop's head."""
        return self._points[id(loop), "test"][1]

    def at_exit(self, loop: While) -> Live:
        """Before a loop's head runs for the last time."""
        return self._points[id(loop), "exit"][1]

    def analyze(self, body: Body, live: Live, records: bool = True) -> Live:
        """What is live before some statements, given what is after them."""
        for statement in reversed(body):
            points = {"after": live}
            read = self.needed(tensors_of(*terms_of(statement)))
            match statement:
                case Declare(target) | Fill(target):
                    live = live - {target, growing(target)} | read
                case Copy(target, source):
                    live = live - {target, growing(target)} | self.needed([source])
                case Store(target, subscripts):
                    live = (live if subscripts else live - {target}) | read
                    if target in self.owners and target != self.owners[target].data:
                        live |= {growing(target)}
                case If(_, then, otherwise):
                    live = read.union(*(self.analyze(side, live, records) for side in (then, otherwise)))
                case While(head, _, inner):
                    leaving = live | read
                    points["test"] = leaving | self.analyze(inner, frozenset(), False)
                    live = self.analyze(head, points["test"], False)
                    if records:
                        points["exit"] = self.analyze(head, leaving, False)
                        points["test"] = leaving | self.analyze(inner, live)
                        self.analyze(head, points["test"])
                case _:
                    live |= read
            for point, found in {**points, "before": live}.items() if records else ():
                # A statement may stand in several places. It is held so that its id stays its own.
                known = self._points.get((id(statement), point), (statement, found))[1]
                self._points[id(statement), point] = statement, known | found
        return live

    def needed(self, tensors: Iterable[Tensor]) -> Live:
        found = frozenset(tensors)
        return found.union(*(self.owners[tensor].lengths for tensor in found if tensor in self.owners))
