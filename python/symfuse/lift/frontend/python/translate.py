"""Python statements and functions."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from symfuse.algebra import DType, Tensor, Term, apply
from symfuse.errors import UsageError
from symfuse.lift import limits
from symfuse.lift.frontend import jumps
from symfuse.lift.frontend.builder import Place, Sequence
from symfuse.lift.frontend.python.bindings import Bindings
from symfuse.lift.frontend.python.expressions import has_calls
from symfuse.lift.frontend.python.grid import Grid
from symfuse.lift.frontend.python.module import Module, annotated, assigned_names
from symfuse.lift.frontend.python.values import (
    Inference,
    Objects,
    Revised,
    Routine,
    Unusable,
    Value,
)
from symfuse.lift.frontend.selection import choose
from symfuse.lift.statements import (
    Abort,
    Function,
    If,
    Jump,
    Label,
    Labelled,
    Parameter,
    Refusal,
    Variable,
    While,
)

_ASSUMPTIONS = (
    "Sums and products of floats may be reordered, so rounding may differ.",
    "The source raises no exception.",
)


@dataclass
class _Frame:
    """A call that is being inlined."""

    node: ast.FunctionDef
    label: Label
    result: Value = None
    returns_none: bool = False


def translate(
    content: str, path: Path, name: str | None, shapes: Mapping[str, tuple[int | None, ...]]
) -> Function:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = Module(ast.parse(content))
    except MemoryError:
        raise Refusal("the code is nested too deeply") from None
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise UsageError(f"this is not Python: {error.args[0]}", f"{path}:{line}") from None
    node = module.functions[choose(module.mentions(), name, path)]
    inference, expressions = Inference(shapes=shapes), 0
    for _ in range(limits.STATEMENTS):
        translator = _Translator(Objects(f"{path}:{node.lineno}", inference), module, path)
        translator.out.expressions = expressions
        try:
            return translator.function(node)
        except Revised:
            expressions = translator.out.expressions
        except Refusal as refusal:
            raise refusal.placed(translator.out.location) from None
    raise Refusal("the types of the variables cannot be inferred", f"{path}:{node.lineno}")


def _described(rank: int, dtype: DType, is_array: bool) -> str:
    element = "float" if dtype.is_float else "int"
    if rank and is_array:
        return f"an array of {element} in {rank} dimension{'s' * (rank > 1)}"
    return f"a{'n' * (not rank and not dtype.is_float)} {'list[' * rank}{element}{']' * rank}"


class _Translator(Bindings):
    def __init__(self, out: Objects, module: Module, path: Path) -> None:
        super().__init__(out)
        self.module, self.path, self.uses_numpy = module, path, module.imports_numpy
        self.frames: list[_Frame] = []

    def function(self, node: ast.FunctionDef) -> Function:
        location, parameters = self.out.location, []
        with self.scope({}):
            for argument, default in self._signature(node):
                parameters.append(parameter := self._input(argument, default))
                variable = parameter.variable
                self.names[argument.arg] = Sequence(variable) if variable.rank else Place(variable.data)
            value = self._run(node)
        results = tuple(
            map(self._result, value if isinstance(value, tuple) else [value] * (value is not None))
        )
        guesses = [
            f"{name} is {_described(rank, dtype, self.out.inference.takes_arrays)}."
            for name, (rank, dtype) in self.out.inference.parameters.items()
        ]
        parameters = list(map(self.out.guesses.restricted, parameters))
        body, names = jumps.structure(tuple(self.out.statements), self.out), tuple(p.name for p in parameters)
        whole = {key: behind for key, behind in self.out.guesses.whole.items() if isinstance(key, Tensor)}
        described = (
            node.name,
            location,
            tuple(parameters),
            body,
            results,
            (*_ASSUMPTIONS, *self.out.assumptions, *guesses),
            names,
        )
        return Function(*described, DType.I64, self.out.arrays_made(), whole)

    def _signature(self, node: ast.FunctionDef | ast.Lambda) -> list[tuple[ast.arg, ast.expr | None]]:
        listed = node.args
        if listed.vararg or listed.kwarg:
            raise self.out.refuse("*args and **kwargs are not supported")
        if isinstance(node, ast.FunctionDef) and any(
            "jit" not in ast.unparse(decorator) for decorator in node.decorator_list
        ):
            raise self.out.refuse(f"a decorator may change what '{node.name}' does")
        positional = [*listed.posonlyargs, *listed.args]
        defaults = [*[None] * (len(positional) - len(listed.defaults)), *listed.defaults, *listed.kw_defaults]
        return list(zip([*positional, *listed.kwonlyargs], defaults, strict=True))

    def _input(self, argument: ast.arg, default: ast.expr | None) -> Parameter:
        name, optional = argument.arg, isinstance(default, ast.Constant) and default.value is None
        given = None if default is None or optional else self.out.number(self.expression(default))
        if given is not None and given.op != "const":
            raise self.out.refuse(f"the default of '{name}' is not a plain number")
        rank, dtype, is_list = annotated(argument.annotation, self.module)
        is_ndarray = not is_list and rank > 0
        is_guess = dtype is None or is_ndarray
        inference = self.out.inference
        shape = inference.shapes.get(name)
        if dtype is None or is_guess:
            first = rank if shape is None else len(shape), dtype or DType.F64
            rank, dtype = inference.parameters.setdefault(name, first)
        variable = self.out.variable(name, dtype, rank)
        if rank and not is_list and not is_ndarray and inference.takes_arrays:
            is_ndarray = True
            self.out.guesses.note_array(variable)
        elif rank and not is_list and not is_ndarray:
            self.out.undecided.add(variable)
        if is_ndarray:
            self.out.units[variable] = frozenset(
                place for place, length in enumerate(shape or ()) if length == 1
            )
            for place in sorted(self.out.units[variable]):
                self.out.require(
                    apply("eq", variable.lengths[place][(0,) * place], 1), f"'{name}' has another shape"
                )
        self.out.origins[variable.data] = frozenset([name] * is_guess)
        self.out.guesses.note_parameter(name, variable, is_guess, is_list or is_ndarray)
        if is_list:
            self.out.lists.add(variable)
        elif is_ndarray:
            self.out.ndarrays.add(variable)
        number = None if given is None else given.attr
        parameter = Parameter(name, variable, dtype, rank > 0, number, optional)
        if optional:
            self.out.as_sequence(Sequence(variable) if rank else variable.data[()])
            self.out.optional.add(variable)
        self.out.given[variable] = parameter.given
        return parameter

    def _result(self, value: Value) -> Variable:
        value = self.out.as_sequence(value) if isinstance(value, Grid) else value
        if isinstance(value, Sequence):
            return self.out.copy(value, "the result").variable if value.prefix else value.variable
        number = self.out.number(value)
        self.out.store(result := self.out.local("the result", number.dtype), number)
        return Variable(result.tensor)

    def lookup(self, name: str) -> Value:
        if name in self.names:
            return self.names[name]
        found = self.module.lookup(name)
        if not isinstance(found, ast.expr):
            return found
        with self.scope({}):
            value = self.expression(found)
            value = self.out.as_sequence(value) if isinstance(value, Grid) else value
        if isinstance(value, Sequence):
            self.out.share(value)
        return value

    def call(self, site: ast.AST, routine: Routine, arguments: list[Value], named: dict[str, Value]) -> Value:
        if len(self.calls) > limits.CALL_DEPTH or site in self.calls:
            raise self.out.refuse("recursion is not supported")
        node, signature = routine.node, self._signature(routine.node)
        names = [argument.arg for argument, _ in signature]
        given = dict(zip(names, arguments)) | named
        needed = {argument.arg for argument, default in signature if default is None}
        if len(given) != len(arguments) + len(named) or not needed <= set(given) <= set(names):
            raise self.out.refuse("the call's arguments do not match the function's parameters")
        saved = self.calls, self.outer, self.out.location
        self.calls, self.outer = (*self.calls, site), []
        own = {*names, *assigned_names(node)}
        with self.scope({name: value for name, value in routine.names.items() if name not in own}):
            for argument, default in signature:
                if default is not None and argument.arg not in given:
                    with self.scope({}):
                        given[argument.arg] = (
                            routine.defaults[default] if routine.defaults else self.default(default)
                        )
                self.bind_name(argument.arg, argument, given[argument.arg])
            result = self.expression(node.body) if isinstance(node, ast.Lambda) else self._run(node)
        self.calls, self.outer, self.out.location = saved
        return self.frozen(result)

    def _run(self, node: ast.FunctionDef) -> Value:
        self.frames.append(frame := _Frame(node, Label("return")))
        start = len(self.out.statements)
        self._block(node.body)
        if not isinstance(node.body[-1], ast.Return | ast.Raise):
            self._return_none()
        if frame.returns_none and frame.result is not None and node not in self.out.inference.partial:
            self.out.inference.partial.add(node)
            raise Revised
        self.out.statements[start:] = [Labelled(frame.label, tuple(self.out.statements[start:]))]
        return self.frames.pop().result

    def _return_none(self) -> None:
        frame = self.frames[-1]
        frame.returns_none = True
        if frame.node in self.out.inference.partial:
            reason = f"'{frame.node.name}' may return None here, and a value elsewhere"
            self.out.emit(Abort(self.out.location, reason=reason))

    def _block(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            self.out.location = f"{self.path}:{node.lineno}"
            handler: Callable[[ast.stmt], None] | None = getattr(self, f"_on_{type(node).__name__}", None)
            if handler is None:
                raise self.out.refuse(f"the statement '{ast.unparse(node).splitlines()[0]}' is not supported")
            handler(node)

    def _on_Pass(self, node: ast.Pass) -> None:
        pass

    def _on_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.names.update(self.module.imports(node))

    _on_ImportFrom = _on_Import

    def _on_FunctionDef(self, node: ast.FunctionDef) -> None:
        self.names[node.name] = self.routine(node)

    def _on_Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Call) and ast.unparse(node.value.func) == "print":
            self.out.emit(Abort(self.out.location, prints=True))
        elif not isinstance(node.value, ast.Constant):
            self.expression(node.value)

    def _on_Assign(self, node: ast.Assign) -> None:
        value = self.expression(node.value)
        value = self.frozen(value) if node.targets[1:] else value
        for target in node.targets:
            self.bind(target, value)

    def _on_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.bind(node.target, self.expression(node.value))

    def _on_AugAssign(self, node: ast.AugAssign) -> None:
        element: Value = None
        if isinstance(node.target, ast.Subscript):
            # The subscripts are evaluated once, and the element is read, before the right side runs.
            element = self._Subscript(node.target, is_target=True)
        if isinstance(element, Place) and has_calls(node):
            element = self.out.pinned(element)
            old, change = self.frozen(element), self.expression(node.value)
        elif element is not None:
            old, change = element, self.expression(node.value)
        else:
            old, change = self.in_order([node.target, node.value])
        if isinstance(old, Sequence) and (self.uses_numpy or old.variable not in self.out.lists):
            self.out.use_as_array(old.variable)
        if self.is_array(change) and isinstance(old, Term | Place):
            # A parameter that gains a whole array is more likely one itself, and is changed in place.
            own = element if isinstance(element, Place) else self.lookup(getattr(node.target, "id", ""))
            if isinstance(own, Place) and self.out.owner(own.tensor) in self.out.given:
                self.arrays.grid(own, self.arrays.grid(change, masked=True).rank)
        if self.is_array(old):
            self.arrays.assign(self.arrays.grid(old, masked=True), self.operate(node, node.op, old, change))
        elif isinstance(old, Sequence) and old.variable in self.out.lists and isinstance(node.op, ast.Add):
            self.out.change(old, resizes=True)
            self.extend(old, change)
        elif element is not None:
            self.set_element(element, self.out.number(self.operate(node, node.op, old, change)))
        else:
            result = self.operate(node, node.op, old, change)
            self.bind(node.target, result if self.is_array(result) else self.out.number(result))

    def _on_Raise(self, node: ast.Raise) -> None:
        self.out.emit(Abort(self.out.location))

    def _on_Assert(self, node: ast.Assert) -> None:
        self.out.check(lambda: self.condition(node.test))

    def _on_Return(self, node: ast.Return) -> None:
        frame, value = self.frames[-1], self.expression(node.value) if node.value else None
        if value is None:
            self._return_none()
        if node is frame.node.body[-1] and frame.result is None:
            frame.result = value
            return
        if value is not None:
            frame.result = self.merge(frame.result, value, self.site(frame.node))
        self.out.emit(Jump(frame.label, self.out.location))

    def _on_If(self, node: ast.If) -> None:
        with self.holding(node):
            self._branches(node)

    def _branches(self, node: ast.If) -> None:
        condition, bodies = self.condition(node.test), []
        lists = {name: value for name, value in self.names.items() if not isinstance(value, Place)}
        unknown: dict[str, Value] = {}
        for branch in (node.body, node.orelse):
            self.names.update(lists)
            with self.uncertain(), self.out.nested() as body:
                self._block(branch)
            if not branch or not isinstance(branch[-1], ast.Return | ast.Raise):
                unknown |= {name: value for name, value in self.names.items() if isinstance(value, Unusable)}
            bodies.append(tuple(body))
        self.names.update(lists | unknown)
        self.out.emit(If(condition, *bodies))

    @contextmanager
    def _loop(self, node: ast.For | ast.While) -> Iterator[None]:
        if node.orelse:
            raise self.out.refuse("a loop with an 'else' is not supported")
        with self.holding(node):
            for name in assigned_names(node, augmented=False) & set(self.names):
                if not isinstance(self.names[name], Place) and not self.is_array(self.names[name]):
                    self.names[name] = Unusable(f"'{name}' is a list that one iteration hands to the next")
            with self.uncertain(), self.out.jump_target("break"):
                yield

    def _on_For(self, node: ast.For) -> None:
        iterable = self.expression(node.iter)
        stream = self.out.stream(
            self.collect(iterable, self.site(node)) if isinstance(iterable, tuple) else iterable
        )

        def iteration(item: Value) -> None:
            self.bind(node.target, item)
            with self.out.jump_target("continue"):
                self._block(node.body)

        with self._loop(node):
            self.out.consume(stream, iteration)

    def _on_While(self, node: ast.While) -> None:
        location = self.out.location
        with self._loop(node), self.out.watched():
            with self.out.nested() as head:
                condition = self.condition(node.test)
            with self.out.nested() as body, self.out.jump_target("continue"):
                self._block(node.body)
            self.out.emit(While(tuple(head), condition, tuple(body), location))

    def _on_Break(self, node: ast.Break | ast.Continue) -> None:
        self.out.jump(type(node).__name__.lower())

    _on_Continue = _on_Break
