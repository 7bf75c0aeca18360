"""Python expressions."""

from __future__ import annotations

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

from symfuse.algebra import DType, Term, apply, const, index, select
from symfuse.lift.frontend.builder import Place, Sequence
from symfuse.lift.frontend.python import arithmetic, library
from symfuse.lift.frontend.python.arrays import Arrays, Cut, Subscript
from symfuse.lift.frontend.python.grid import Grid
from symfuse.lift.frontend.python.numpy_library.calls import METHODS, NumPy
from symfuse.lift.frontend.python.values import Imported, Objects, Routine, Stream, Text, Unusable, Value
from symfuse.lift.statements import Abort, Expect, If

Comprehension = ast.ListComp | ast.GeneratorExp


def has_calls(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Call) for part in ast.walk(node))


class Expressions(ABC):
    """Translates an expression to a value, and emits its side effects. `_<node class>` handles each kind."""

    def __init__(self, out: Objects) -> None:
        self.out, self.arrays = out, Arrays(out)
        self.uses_numpy = False
        self.names: dict[str, Value] = {}
        self.calls: tuple[ast.AST, ...] = ()

    @abstractmethod
    def call(
        self, site: ast.AST, routine: Routine, arguments: list[Value], named: dict[str, Value]
    ) -> Value: ...

    @abstractmethod
    def lookup(self, name: str) -> Value: ...

    @abstractmethod
    def bind(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def embed(self, row: Sequence, value: Sequence) -> None:
        """Note that `row` is a copy of a list that Python would have shared."""

    def site(self, node: ast.AST) -> Hashable:
        """What identifies a variable from one attempt at the translation to the next."""
        return self.calls, node

    def expression(self, node: ast.expr) -> Value:
        self.out.count_expression()
        handler: Callable[[ast.expr], Value] | None = getattr(self, f"_{type(node).__name__}", None)
        if handler is None:
            raise self.out.refuse(f"the expression '{ast.unparse(node)}' is not supported")
        value = handler(node)
        return value.value if isinstance(value, Place) else value

    def in_order(self, nodes: list[ast.expr]) -> list[Value]:
        """Values from left to right: a call on the right cannot change what was read on its left."""
        last = max((place for place, node in enumerate(nodes) if place and has_calls(node)), default=0)
        early = [self.frozen(self.expression(node)) for node in nodes[:last]]
        return [*early, *map(self.expression, nodes[last:])]

    def frozen(self, value: Value) -> Value:
        if isinstance(value, tuple):
            return tuple(map(self.frozen, value))
        if isinstance(value, Term | Place):
            return self.out.snapshot(self.out.number(value))
        if isinstance(value, Grid):
            return self.out.kept(value)
        return self.out.pinned(value) if isinstance(value, Sequence) else value

    def condition(self, node: ast.expr) -> Term:
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node.op, node.values, self.condition)
        value = self.expression(node)
        if not isinstance(value, Sequence) or self.is_array(value):
            return arithmetic.truth(self.out.number(value))
        has_elements = value.length.value > 0
        return (
            self.out.is_given(value) & has_elements if value.variable in self.out.optional else has_elements
        )

    def _Constant(self, node: ast.Constant) -> Value:
        if isinstance(node.value, str):
            return Text(node.value)
        return None if node.value is None else arithmetic.literal(node.value)

    def is_array(self, value: Value) -> bool:
        """Whether a value is known to be a NumPy array."""
        return isinstance(value, Grid) or (
            isinstance(value, Sequence) and value.variable in self.out.ndarrays
        )

    def numpy(self, node: ast.AST) -> NumPy:
        return NumPy(self.out, library.Library(self.out, self.site(node), self.collect), self._on_elements)

    def _Name(self, node: ast.Name) -> Value:
        if isinstance(value := self.lookup(node.id), Unusable):
            raise self.out.refuse(value.reason)
        return library.CONSTANTS.get(value.path, value) if isinstance(value, Imported) else value

    def _Attribute(self, node: ast.Attribute) -> Value:
        owner = self.expression(node.value)
        if isinstance(owner, Imported):
            path = f"{owner.path}.{node.attr}"
            return None if path == "numpy.newaxis" else library.CONSTANTS.get(path, Imported(path))
        if node.attr == "T":
            return self.numpy(node).numpy_transpose(owner)
        if node.attr == "dtype":
            return self.numpy(node).scalars.type_of(owner)
        if node.attr not in ("shape", "size"):
            raise self.out.refuse(f"the attribute '{node.attr}' is not supported")
        array = owner if isinstance(owner, Grid) else self.out.as_sequence(owner)
        self.out.shapes[shape := library.shape_of(array)] = array
        return shape if node.attr == "shape" else reduce(lambda a, b: a * b, shape)

    def unpack(self, value: tuple[Value, ...], count: int) -> None:
        """A shape with too few lengths says that its array has more dimensions than was guessed."""
        if len(value) < count and (array := self.out.shapes.get(value)):
            if isinstance(array, Sequence) and array.variable not in self.out.arrays:
                self.out.as_sequence(array.variable.data[(0,) * array.variable.rank])
            self.arrays.grid(array, count)
        if len(value) < count:
            raise self.out.refuse("there are too few values")

    def _Tuple(self, node: ast.Tuple) -> Value:
        return tuple(self.in_order(node.elts))

    def _List(self, node: ast.List) -> Value:
        return self.collect(tuple(self.in_order(node.elts)), self.site(node))

    def _Lambda(self, node: ast.Lambda) -> Value:
        return self.routine(node)

    def routine(self, node: ast.FunctionDef | ast.Lambda) -> Routine:
        defaults = filter(None, (*node.args.defaults, *node.args.kw_defaults))
        return Routine(node, self.names, {default: self.default(default) for default in defaults})

    def default(self, node: ast.expr) -> Value:
        """Every call gets the same object, so a list that is a default must not change."""
        if isinstance(value := self.frozen(self.expression(node)), Sequence):
            self.out.share(value)
        return value

    def collect(self, iterable: Value, site: Hashable) -> Sequence:
        """A new list."""
        result = self.out.new_list(site)
        self.extend(result, iterable)
        return result

    def append(self, target: Sequence, item: Value) -> None:
        item = self.out.as_sequence(item) if isinstance(item, Grid) else item
        item = (
            self.collect(item, (self.calls, target.variable.data.name)) if isinstance(item, tuple) else item
        )
        self.out.push(target, item)
        if isinstance(item, Sequence) and isinstance(row := target.at(target.length.value - 1), Sequence):
            self.embed(row, item)

    def extend(self, target: Sequence, iterable: Value) -> None:
        if isinstance(iterable, tuple):
            for item in iterable:
                self.append(target, item)
        else:
            self.out.consume(self.out.stream(iterable), lambda item: self.append(target, item))

    def _ListComp(self, node: ast.ListComp) -> Value:
        return self.collect(self._generator(node, node.generators), self.site(node))

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Value:
        return self._generator(node, node.generators)

    def _generator(self, node: Comprehension, clauses: list[ast.comprehension]) -> Stream:
        clause, names = clauses[0], self.names
        source = self.out.stream(self.expression(clause.iter))

        def produce(item: Value, tests: list[ast.expr], consume: Callable[[Value], None]) -> None:
            if tests:
                condition = self.condition(tests[0])
                with self.out.nested() as kept:
                    produce(item, tests[1:], consume)
                self.out.emit(If(condition, tuple(kept)))
            elif clauses[1:]:
                self.out.consume(self._generator(node, clauses[1:]), consume)
            else:
                consume(self.expression(node.elt))

        def each(position: Term, consume: Callable[[Value], None]) -> None:
            def visit(item: Value) -> None:
                own = {node.id for node in ast.walk(clause.target) if isinstance(node, ast.Name)}
                with self.scope({name: value for name, value in names.items() if name not in own}):
                    self.bind(clause.target, item)
                    produce(item, clause.ifs, consume)

            source.each(position, visit)

        return Stream(source.length, each)

    @contextmanager
    def scope(self, names: dict[str, Value]) -> Iterator[None]:
        saved, self.names = self.names, names
        self.out.scopes.append(names)
        try:
            yield
        finally:
            self.out.scopes.pop()
            self.names = saved

    def _Subscript(self, node: ast.Subscript, is_target: bool = False) -> Value:
        owner = self.expression(node.value)
        if (
            isinstance(owner, tuple)
            and (place := self.out.position(self.expression(node.slice))).op == "const"
        ):
            self.unpack(owner, place.attr + 1 if place.attr >= 0 else -place.attr)
            return owner[place.attr]
        if isinstance(owner, tuple):
            owner = self.collect(owner, self.site(node))
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if isinstance(node.slice, ast.Slice) and not is_target and not self.is_array(owner):
            whole = self.out.as_sequence(owner)
            part = self.collect(self.sliced(whole, node.slice), self.site(node))
            if whole.variable not in self.out.lists:
                # A slice of a NumPy array is a view.
                self.out.share(part)
            return self.out.derive(part, whole, is_slice=True)
        subscripts = list(map(self._subscript, items))
        numbers = [subscript for subscript in subscripts if isinstance(subscript, Term)]
        if not isinstance(owner, Grid) and len(numbers) == len(subscripts):
            for number in numbers:
                owner = self.out.element(self.out.as_sequence(owner), self.out.position(number))
            return owner
        if isinstance(owner, Sequence) and not self.is_array(owner):
            self.out.use_as_array(owner.variable)
            raise self.out.refuse(f"'{ast.unparse(node)}' is supported only for a NumPy array")
        grid = self.arrays.subscripted(owner, subscripts)
        if not is_target and (grid.base is None or grid.mask is not None):
            # NumPy makes a copy here.
            grid = Grid(grid.shape, grid.value, mask=grid.mask)
        return grid if grid.rank else grid.at(())

    def _subscript(self, node: ast.expr) -> Subscript:
        if isinstance(node, ast.Constant) and node.value is ...:
            return ...
        if not isinstance(node, ast.Slice):
            return self.expression(node)
        start, stop = (
            self.out.position(self.expression(end)) if end else None for end in (node.lower, node.upper)
        )
        step = self.out.position(self.expression(node.step)) if node.step else index(1)
        return Cut(start, stop, self.out.snapshot(step))

    def sliced(self, sequence: Sequence, node: ast.Slice) -> Stream:
        length = sequence.length.value
        step = self.out.snapshot(self.out.position(self.expression(node.step))) if node.step else index(1)
        backward = step.op == "const" and step.attr < 0
        low, high = (index(-1), length - 1) if backward else (index(0), length)

        def end(given: ast.expr | None, default: Term) -> Term:
            if given is None:
                return self.out.snapshot(default)
            position = self.out.position(self.expression(given))
            self.out.emit(Expect(position >= 0))
            from_end = apply("maximum", position + length, low)
            return self.out.snapshot(select(position < 0, from_end, apply("minimum", position, high)))

        start, stop = end(node.lower, high if backward else low), end(node.upper, low if backward else high)
        return Stream.of(library.span(self.out, start, stop, step), lambda at: sequence.at(start + at * step))

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return ~self.condition(node.operand)
        operand = self.expression(node.operand)
        if not isinstance(operand, Grid | Sequence):
            return self._unary(node.op, operand)
        is_logic = self.out.sample(self.arrays.grid(operand, masked=True)).dtype is DType.BOOL
        return self.arrays.elementwise(lambda x: ~x if is_logic else self._unary(node.op, x), operand)

    def _unary(self, operator: ast.unaryop, operand: Value) -> Term:
        read = self.out.integer if isinstance(operator, ast.Invert) else self.out.number
        (value,) = arithmetic.common(read(operand))
        if isinstance(operator, ast.USub):
            return (
                const(-value.attr, value.dtype)
                if value.op == "const"
                else self.out.guesses.note_arithmetic(-value, value)
            )
        return ~value if isinstance(operator, ast.Invert) else value

    def _BinOp(self, node: ast.BinOp) -> Value:
        return self.operate(node, node.op, *self.in_order([node.left, node.right]))

    def _on_numbers(self, operator: ast.operator, left: Value, right: Value) -> Term:
        read = self.out.integer if type(operator) in arithmetic.BITWISE else self.out.number
        a, b = read(left), read(right)
        if isinstance(operator, ast.Pow) and arithmetic.needs_natural_exponent(a, b):
            self.out.emit(If(b < 0, (Abort(self.out.location),)))
        result = arithmetic.binary(operator, a, b)
        return result if isinstance(operator, ast.Div) else self.out.guesses.note_arithmetic(result, a, b)

    def _on_elements(self, operator: ast.operator, left: Term, right: Term) -> Term:
        """NumPy adds and multiplies truth values as logic does."""
        if left.dtype is right.dtype is DType.BOOL and isinstance(operator, ast.Add | ast.Mult):
            return left | right if isinstance(operator, ast.Add) else left & right
        return self._on_numbers(operator, left, right)

    def operate(self, node: ast.AST, operator: ast.operator, left: Value, right: Value) -> Value:
        if isinstance(operator, ast.MatMult):
            return self.numpy(node).numpy_matmul(left, right)
        lists = [side for side in (left, right) if isinstance(side, Sequence)]
        if self.is_array(left) or self.is_array(right):
            return self.arrays.elementwise(partial(self._on_elements, operator), left, right)
        if not lists:
            return self._on_numbers(operator, left, right)
        for side in lists:
            if (
                self.uses_numpy
                or side.variable not in self.out.lists
                or not isinstance(operator, ast.Add | ast.Mult)
            ):
                self.out.use_as_array(side.variable)
            self.out.guesses.note_joined(side.variable)
        is_list = [sequence.variable in self.out.lists for sequence in lists]
        if isinstance(operator, ast.Add) and is_list == [True, True]:
            joined = self.collect(left, self.site(node))
            self.extend(joined, right)
            return joined
        if isinstance(operator, ast.Mult) and is_list == [True]:
            (items,), times = lists, self.out.position(right if isinstance(left, Sequence) else left)
            repeated = self.out.new_list(self.site(node))
            self.out.consume(Stream.of(times, lambda _: None), lambda _: self.extend(repeated, items))
            return repeated
        raise self.out.refuse("arithmetic on whole lists is not supported")

    def _Compare(self, node: ast.Compare) -> Value:
        if isinstance(node.ops[0], ast.Is | ast.IsNot):
            if ast.unparse(node.comparators[-1]) != "None" or node.ops[1:]:
                raise self.out.refuse("'is' is supported only with None")
            given = self.out.is_given(self.expression(node.left))
            return ~given if isinstance(node.ops[0], ast.Is) else given
        sides = self.in_order([node.left, node.comparators[0]])
        if any(isinstance(side, Grid | Sequence) for side in sides) and not node.ops[1:]:
            compared = self.arrays.elementwise(partial(arithmetic.compare, node.ops[0]), *sides)
            if not any(map(self.is_array, sides)):
                raise self.out.refuse("lists cannot be compared")
            return compared
        left, right = map(self.out.number, sides)
        return self._chain(left, right, node.ops, node.comparators[1:])

    def _chain(self, left: Term, right: Term, operators: list[ast.cmpop], rest: list[ast.expr]) -> Term:
        """`a < b < c` evaluates b once, and c only if a < b."""
        if not rest:
            return arithmetic.compare(operators[0], left, right)
        right = self.out.snapshot(right) if has_calls(rest[0]) else right
        with self.out.nested() as effects:
            later = self._chain(right, self.out.number(self.expression(rest[0])), operators[1:], rest[1:])
        first = arithmetic.compare(operators[0], left, right)
        if all(isinstance(effect, Expect) for effect in effects):
            self.out.emit(*effects)
            return first & later
        return self.out.choose(first, (later, effects), (const(False, DType.BOOL), []))

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        return self._short_circuit(
            node.op, node.values, lambda operand: self.out.number(self.expression(operand))
        )

    def _short_circuit(
        self, operator: ast.boolop, nodes: list[ast.expr], read: Callable[[ast.expr], Term]
    ) -> Term:
        first = read(nodes[0])
        if not nodes[1:]:
            return first
        with self.out.nested() as effects:
            rest = self._short_circuit(operator, nodes[1:], read)
        truth, is_and = arithmetic.truth(first), isinstance(operator, ast.And)
        first = const(not is_and, DType.BOOL) if first.dtype is DType.BOOL else first
        first, rest = arithmetic.common(first, rest, at_least=DType.BOOL)
        return self.out.choose(truth if is_and else ~truth, (rest, effects), (first, []))

    def _IfExp(self, node: ast.IfExp) -> Value:
        condition = self.condition(node.test)
        with self.out.nested() as first_effects:
            first = self.out.number(self.expression(node.body))
        with self.out.nested() as second_effects:
            second = self.out.number(self.expression(node.orelse))
        first, second = arithmetic.common(first, second, at_least=DType.BOOL)
        return self.out.choose(condition, (first, first_effects), (second, second_effects))

    def _Call(self, node: ast.Call) -> Value:
        owners: list[Value] = []
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("append", "extend", "copy", *METHODS):
            owner = self.expression(node.func.value)
            if isinstance(owner, Imported):
                callee: Value = Imported(f"{owner.path}.{node.func.attr}")
            elif node.func.attr in METHODS or (node.func.attr == "copy" and self.is_array(owner)):
                callee = Imported(f"numpy.{node.func.attr}")
                owners = [self.frozen(owner) if any(map(has_calls, node.args)) else owner]
            else:
                return self._method(node, self.out.as_sequence(owner), node.func.attr)
        else:
            callee = self.expression(node.func)
        if (
            callee == Imported("float")
            and node.args
            and isinstance(word := node.args[0], ast.Constant)
            and re.fullmatch(r"[+-]?(inf|infinity|nan)", str(word.value).lower())
        ):
            return const(float(str(word.value)), DType.F64)
        is_numpy = isinstance(callee, Imported) and callee.path.startswith("numpy.")
        listed = [*node.args, *(keyword.value for keyword in node.keywords)]
        # NumPy only reads a list that is written out as an argument.
        values = self.in_order(
            [ast.Tuple(n.elts) if is_numpy and isinstance(n, ast.List) else n for n in listed]
        )
        arguments = [*owners, *values[: len(node.args)]]
        named = {
            keyword.arg or "**": value for keyword, value in zip(node.keywords, values[len(node.args) :])
        }
        if isinstance(callee, Routine):
            return self.call(node, callee, arguments, named)
        if not isinstance(callee, Imported):
            raise self.out.refuse(f"'{ast.unparse(node.func)}' is not a function defined in this file")
        if is_numpy or (
            callee.path == "abs" and any(isinstance(given, Grid | Sequence) for given in arguments)
        ):
            return self.numpy(node).function(callee.path.removeprefix("numpy."), arguments, named)
        return self.numpy(node).scalars.function(callee.path, arguments, named)

    def _method(self, node: ast.Call, owner: Sequence, name: str) -> Value:
        if len(node.args) != (name != "copy") or node.keywords:
            raise self.out.refuse(f"'{name}' has the wrong number of arguments")
        if name == "copy":
            return self.out.derive(self.collect(owner, self.site(node)), owner)
        value = self.expression(node.args[0])
        self.out.change(owner, resizes=True)
        (self.append if name == "append" else self.extend)(owner, value)
        return None
