"""Assignment in Python. A name for a number is a variable; one for a list is resolved here."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from symfuse.algebra import Term
from symfuse.lift.frontend.builder import Place, Sequence
from symfuse.lift.frontend.python.expressions import Expressions, has_calls
from symfuse.lift.frontend.python.grid import ONE, Grid
from symfuse.lift.frontend.python.module import assigned_names
from symfuse.lift.frontend.python.values import Indexed, Objects, Stream, Unusable, Value
from symfuse.lift.statements import Variable


class Bindings(Expressions):
    def __init__(self, out: Objects) -> None:
        super().__init__(out)
        # The names as they were at the start of each open loop or branch.
        self.outer: list[dict[str, Value]] = []
        # The variables that hold whichever array a name refers to, in the open loops and branches.
        self.holders: set[tuple[str, Variable]] = set()

    def bind(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.bind_name(target.id, target, value)
        elif isinstance(target, ast.Tuple | ast.List):
            if not isinstance(value, tuple):
                value = tuple(map(self.out.as_sequence(value).at, range(len(target.elts))))
            self.unpack(value, len(target.elts))
            has_lists = any(isinstance(part, Sequence) and not self.is_array(part) for part in value)
            if has_lists and "[" in ast.unparse(target):
                raise self.out.refuse("exchanging rows is not supported")
            for element, item in zip(
                target.elts, self._exchanged(target.elts, list(map(self.frozen, value)))
            ):
                self.bind(element, item)
        elif isinstance(target, ast.Subscript):
            value = self.frozen(value) if has_calls(target) else value
            self.set_element(self._Subscript(target, is_target=True), value)
        else:
            raise self.out.refuse(f"assigning to '{ast.unparse(target)}' is not supported")

    def bind_name(self, name: str, node: ast.AST, value: Value) -> None:
        if isinstance(value, Stream) and not isinstance(value, Indexed):
            raise self.out.refuse("a generator must be used where it is written")
        if (holder := self._holder(name)) is not None:
            self._rebind(name, holder, value)
            return
        if not isinstance(value, Term | Place):
            if isinstance(number := self.names.get(name), Place) and self.outer:
                if self.is_array(value):
                    self.out.deepen(number.value, 0, self.arrays.grid(value).rank)
                raise self.out.refuse(f"'{name}' is both a number and a list")
            self.names[name] = self.frozen(value)
            return
        term, place = self.out.number(value), self.names.get(name)
        if not isinstance(place, Place) or not self.outer:
            place = self.names[name] = self.out.scalar(self.site(node), name, term.dtype)
        self.out.put(place, term)

    def _holder(self, name: str) -> Sequence | None:
        holder = self.outer[-1].get(name) if self.outer else None
        return holder if isinstance(holder, Sequence) and (name, holder.variable) in self.holders else None

    def _names_of(self, variable: Variable) -> list[tuple[dict[str, Value], str]]:
        return [(names, name) for names, name, held in self.out.named_lists() if held.variable == variable]

    def _is_unnamed(self, array: Sequence) -> bool:
        """Whether nothing else can refer to an array."""
        is_own = array.variable in self.out.arrays and not self.out.is_shared(array.variable)
        return is_own and not array.prefix and not self._names_of(array.variable)

    def _twin(self, array: Sequence, is_moved: bool) -> Sequence:
        """A copy. Unless the array `is_moved`, Python has one object for both, so neither may change."""
        grid = self.out.view(array)
        twin = self.out.allocate(grid.shape, array.dtype)
        self.out.put(twin, array)
        self.out.guesses.note_computed(twin.variable)
        if array.variable in self.out.singles:
            self.out.singles.add(twin.variable)
        if not is_moved or self.out.is_shared(array.variable):
            self.out.share(twin, array)
        return twin

    def _exchanged(self, targets: list[ast.expr], values: list[Value]) -> list[Value]:
        """In `a, b = b, a`, the arrays must be taken out of their holders before either is replaced."""
        holders = [
            holder
            for target in targets
            if isinstance(target, ast.Name) and (holder := self._holder(target.id))
        ]

        def taken(value: Value) -> Value:
            if isinstance(value, Grid) and value.base and Sequence(value.base) in holders:
                raise self.out.refuse("this keeps a view of an array whose name is given to another")
            if not isinstance(value, Sequence) or Sequence(value.variable) not in holders:
                return value
            is_moved = values.count(value) == len(self._names_of(value.variable)) == 1 and not value.prefix
            return self._twin(value, is_moved)

        return list(map(taken, values)) if holders else values

    def _rebind(self, name: str, holder: Sequence, value: Value) -> None:
        grid = self.arrays.grid(value)
        if grid.rank > holder.rank:
            self.arrays.grid(holder, grid.rank)
        array = self.out.as_sequence(value) if self.is_array(value) else None
        units = [[length is ONE for length in side.shape] for side in (grid, self.out.view(holder))]
        if array is None or array.dtype is not holder.dtype or units[0] != units[1]:
            raise self.out.refuse(f"'{name}' must stay an array of the same type and dimensions")
        if array == holder:
            return
        for names, other in self._names_of(holder.variable):
            if names is self.names and other == name:
                continue
            is_local = names is self.names and other not in self.outer[-1] and names[other] == holder
            is_alone = len(self._names_of(holder.variable)) == 2
            reason = f"which array '{other}' refers to depends on the path taken"
            names[other] = self._twin(holder, is_alone) if is_local else Unusable(reason)
        if not self._is_unnamed(array) or self.out.births.get(array.variable) is not self.out.statements:
            self.out.share(holder, array, *map(Sequence, filter(None, [grid.base])))
        self.out.put(holder, array)

    @contextmanager
    def holding(self, node: ast.stmt) -> Iterator[None]:
        """Around a loop or a branch. Each name of an array that it binds again gets a variable of its own."""
        held: dict[str, Sequence] = {}
        outer = {name: self._holder(name) for name in self.names}
        for name in sorted(assigned_names(node, augmented=False) & set(self.names)):
            if (
                isinstance(value := self.names[name], Sequence)
                and self.uses_numpy
                and not isinstance(node, ast.If)
            ):
                self.out.use_as_array(value.variable)
            if self.is_array(value) and not (isinstance(value, Grid) and value.mask):
                del self.names[name]
                array = self.out.as_sequence(value)
                is_moved = self._is_unnamed(array) and (
                    outer[name] or not self.outer or name not in self.outer[-1]
                )
                self.names[name] = held[name] = self._twin(array, bool(is_moved))
                if isinstance(value, Grid) and value.base is not None:
                    self.out.share(Sequence(value.base))
        self.holders |= {(name, holder.variable) for name, holder in held.items()}
        yield
        self.holders -= {(name, holder.variable) for name, holder in held.items()}
        for name, holder in held.items():
            if (earlier := outer[name]) is not None:
                self.names[name] = earlier
                self._rebind(name, earlier, holder)

    def set_element(self, element: Value, value: Value) -> None:
        if isinstance(element, Sequence) and self.is_array(value):
            self.out.use_as_array(element.variable)
        if self.is_array(element) or (isinstance(element, Place) and self.is_array(value)):
            self.arrays.assign(self.arrays.grid(element, 1, masked=True), value)
        elif isinstance(element, Place) and element.subscripts:
            self.out.change(Sequence(self.out.owner(element.tensor), element.subscripts[:-1]))
            self.out.put(element, value)
        elif (
            isinstance(element, Sequence)
            and isinstance(value, Sequence)
            and value.variable != element.variable
        ):
            self.out.change(Sequence(element.variable, element.prefix[:-1]))
            for names in self.out.scopes:
                for name, row in names.items():
                    if isinstance(row, Sequence) and row.variable == element.variable and row.prefix:
                        if names is not self.names or any(outer.get(name) is row for outer in self.outer):
                            raise self.out.refuse(f"this may replace the row that '{name}' refers to")
                        names[name] = Unusable(f"the row that '{name}' refers to may have been replaced")
            self.out.put(element, value)
            self.embed(element, value)
        else:
            raise self.out.refuse("this assignment is not supported")

    def embed(self, row: Sequence, value: Sequence) -> None:
        holders = [
            (names, name)
            for names, name, sequence in self.out.named_lists()
            if sequence.variable == value.variable
        ]
        is_new = self.out.births.get(value.variable) is self.out.statements and not value.prefix
        if is_new and all(
            isinstance(names[name], Sequence) and names[name] == value for names, name in holders
        ):
            for names, name in holders:
                names[name] = self.out.pinned(row)
            self.out.inherit_sharing(row, value)
        else:
            self.out.share(row, value)

    def merge(self, holder: Value, value: Value, site: Hashable) -> Value:
        """Copy a value to where the values of several paths meet."""
        value = self.out.as_sequence(value) if isinstance(value, Grid) else value
        if isinstance(value, tuple):
            holders = (None,) * len(value) if holder is None else holder
            if not isinstance(holders, tuple) or len(holders) != len(value):
                raise self.out.refuse("the paths give different numbers of values")
            return tuple(
                self.merge(holder, item, (site, n)) for n, (holder, item) in enumerate(zip(holders, value))
            )
        if holder is None and isinstance(value, Sequence):
            with self.out.nested():
                holder = self.out.new_list(site, "the result")
        elif holder is None:
            holder = self.out.scalar(site, "the result", self.out.number(value).dtype)
        if not isinstance(holder, Place | Sequence):
            raise self.out.refuse("the paths give values of different kinds")
        self.out.put(holder, value)
        if isinstance(holder, Sequence) and isinstance(value, Sequence) and self.calls:
            self.out.share(self.out.derive(holder, value), value)
        return holder

    @contextmanager
    def uncertain(self) -> Iterator[None]:
        """Around statements that may not run: a list that they bind to a name is not known afterwards."""
        self.outer.append(before := dict(self.names))
        yield
        self.outer.pop()
        for name, value in self.names.items():
            if (
                value is not before.get(name)
                and (not isinstance(value, Place) or before.get(name) is not None)
                and (not isinstance(before.get(name), Unusable) or not isinstance(value, Place))
            ):
                self.names[name] = Unusable(f"which list '{name}' refers to depends on the path taken")
