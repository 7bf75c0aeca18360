"""PTX text to kernels. Calls are inlined and nested scopes renamed, so that a kernel is one flat list."""

import re
from collections import ChainMap
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from symfuse.errors import Unsupported, UsageError
from symfuse.ptx.syntax import (
    BITS,
    DTYPES,
    RAW,
    Address,
    Group,
    Immediate,
    Instruction,
    Kernel,
    Operand,
    Register,
    Symbol,
    Variable,
)
from symfuse.ptx.tokens import Tokens

_LINKAGE = {".visible", ".extern", ".weak", ".common"}
_SPACES = {".global", ".shared", ".const", ".local", ".param"}
_CLOSERS = {"{": "}", "(": ")"}
_DEEPEST_CALL = 16


def parse(text: str, origin: str = "<ptx>") -> dict[str, Kernel]:
    """The kernels of a PTX module by name. `origin` names the text in messages."""
    return _Module(Tokens(text, origin)).kernels()


@dataclass
class _Function:
    name: str
    results: list[Variable]
    parameters: list[Variable]
    is_entry: bool
    body: int = 0
    attributes: dict[str, tuple[int, ...]] = field(default_factory=dict)


def _variable(tokens: Tokens) -> Variable:
    """`.shared .align 4 .b8 name[16] = {...}`, with no closing punctuation."""
    words = []
    while tokens.peek().startswith("."):
        words += tokens.next()[1:].split(".")
        if words[-1] == "align":
            tokens.integer()
    types = [word for word in words if word in DTYPES]
    if not types:
        raise tokens.error("a declaration has no type that symfuse knows")
    name, length = tokens.name(), 4 if "v4" in words else 2 if "v2" in words else 1
    while tokens.accept("["):
        length *= 0 if tokens.peek() == "]" else tokens.integer()
        tokens.expect("]")
    initial = None
    if tokens.accept("="):
        literals = []
        while tokens.peek() != ";":
            if (token := tokens.next()) not in "{},":
                literals.append(tokens.literal(token))
        if all(literals):  # A table of addresses has no initial value here, so reading it is reported.
            initial = b"".join(encode(item, types[0]).tobytes() for item in literals if item)
            length = length or len(literals)
    elif words[0] == "global":
        initial = b""
    return Variable(name, words[0], types[0], length or None, initial)


def encode(literal: Immediate, type: str) -> np.ndarray:
    """The bits of a literal that is used as `type`, as an array of one element."""
    bits, value = BITS[type], literal.value
    if bits == 1:
        return np.array([bool(value)])
    if literal.pattern and literal.pattern != bits and type[0] == "f":
        value = np.array(value, RAW[literal.pattern]).view(DTYPES[f"f{literal.pattern}"]).item()
    elif not literal.pattern and type in ("f32", "f64"):
        value = float(value)
    if isinstance(value, float):
        return np.array([value], DTYPES[type if type in ("f16", "bf16") else f"f{bits}"]).view(RAW[bits])
    return np.array([value % (1 << bits)], RAW[bits])


class _Module:
    """The top level of a module: variables, file names and function headers."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.files: dict[int, str] = {}
        self.variables: dict[str, Variable] = {}
        self.functions: dict[str, _Function] = {}
        while not tokens.at_end():
            self._declaration()

    def kernels(self) -> dict[str, Kernel]:
        entries = [function for function in self.functions.values() if function.is_entry]
        return {entry.name: _Body(self, entry).kernel for entry in entries}

    def _declaration(self) -> None:
        tokens = self.tokens
        if tokens.peek() in _SPACES:
            variable = _variable(tokens)
            self.variables[variable.name] = variable
            tokens.expect(";")
            return
        token = tokens.next()
        if token in (".entry", ".func"):
            self._function(is_entry=token == ".entry")
        elif token == ".file":
            number = tokens.integer()
            self.files[number] = tokens.peek().strip('"')
            tokens.rest_of_line()
        elif token in (".version", ".target", ".address_size", ".pragma"):
            tokens.rest_of_line()
        elif token == ".section":
            tokens.next()
            tokens.skip_braces()
        elif token not in _LINKAGE:
            raise tokens.error(f"expected a directive, found {token!r}")

    def _parameters(self) -> list[Variable]:
        parameters = []
        if self.tokens.accept("("):
            while not self.tokens.accept(")"):
                parameters.append(_variable(self.tokens))
                self.tokens.accept(",")
        return parameters

    def _function(self, is_entry: bool) -> None:
        tokens = self.tokens
        results = self._parameters()
        function = _Function(tokens.name(), results, self._parameters(), is_entry)
        while tokens.peek().startswith("."):
            attribute, numbers = tokens.next(), []
            while tokens.peek()[0].isdigit():
                numbers.append(tokens.integer())
                tokens.accept(",")
            function.attributes[attribute] = tuple(numbers)
        if not tokens.accept(";"):
            function.body = tokens.position
            tokens.skip_braces()
            self.functions[function.name] = function


class _Body:
    """The statements of one kernel. A scope maps the names that it declares to unique ones."""

    def __init__(self, module: _Module, entry: _Function) -> None:
        self.module, self.tokens = module, module.tokens
        self.kernel = Kernel(entry.name, entry.parameters, self.tokens.origin)
        self.kernel.block = entry.attributes.get(".reqntid") or entry.attributes.get(".maxntid")
        self.kernel.block_is_required = ".reqntid" in entry.attributes
        self.scopes = count()
        self.source: str | None = None
        self.returns: list[str] = []
        self.tokens.position = entry.body
        self._scope(ChainMap({item.name: Symbol(item.name) for item in entry.parameters}))
        self._emit("exit", ())

    def _emit(self, name: str, operands: tuple[Operand, ...], guard: Register | None = None) -> None:
        opcode, *modifiers = name.split(".")
        instruction = Instruction(opcode, tuple(modifiers), operands, guard, self.tokens.line, self.source)
        self.kernel.instructions.append(instruction)

    def _scope(self, outer: ChainMap[str, Register | Symbol]) -> None:
        tokens, number = self.tokens, next(self.scopes)
        suffix = f"#{number}" if number else ""
        names = outer.new_child({label: Symbol(label + suffix) for label in tokens.labels_ahead()})
        tokens.expect("{")
        while not tokens.accept("}"):
            token = tokens.peek()
            if token == "{":
                self._scope(names)
            elif token == ".reg" or token.startswith(".reg."):
                self._registers(names, suffix)
            elif token in _SPACES or token in _LINKAGE:
                tokens.accept(".extern")
                variable = _variable(tokens)
                unique = variable.name + ("" if variable.space == "shared" else suffix)
                names[variable.name] = Symbol(unique)
                self.kernel.variables[unique] = variable
                tokens.expect(";")
            elif token == ".loc":
                self._location()
            elif token == ".pragma":
                while tokens.next() != ";":
                    pass
            elif tokens.peek(1) == ":":
                self.kernel.labels[tokens.name() + suffix] = len(self.kernel.instructions)
                tokens.next()
            elif not tokens.accept(";"):
                self._instruction(names)

    def _location(self) -> None:
        self.tokens.next()
        words = self.tokens.rest_of_line()
        if "inlined_at" in words:  # The user's own line says more than a line of a toolkit header.
            return
        if len(words) >= 2 and words[0].isdigit() and words[1] != "0":
            file = self.module.files.get(int(words[0]))
            self.source = f"{file}:{words[1]}" if file else None

    def _registers(self, names: ChainMap[str, Register | Symbol], suffix: str) -> None:
        tokens, words = self.tokens, []
        while tokens.peek().startswith("."):
            words += tokens.next()[1:].split(".")
        if len(words) != 2 or words[1] not in BITS:
            raise Unsupported(f"registers of type .{'.'.join(words[1:])}", tokens.location)
        while not tokens.accept(";"):
            declared = [tokens.name()]
            if tokens.accept("<"):
                declared = [f"{declared[0]}{index}" for index in range(tokens.integer())]
                tokens.expect(">")
            names.update({name: Register(name + suffix, BITS[words[1]]) for name in declared})
            tokens.accept(",")

    def _instruction(self, names: ChainMap[str, Register | Symbol]) -> None:
        tokens, guard = self.tokens, None
        if tokens.accept("@"):
            predicate = self._operand(names)
            if not isinstance(predicate, Register) or predicate.bits != 1:
                raise tokens.error("an instruction's guard must be a predicate register")
            guard = predicate
        name = tokens.name()
        while tokens.peek().startswith("."):
            name += tokens.next()
        operands: list[Operand] = []
        while not tokens.accept(";"):
            if operands:
                tokens.expect(",", "',' or ';'")
            operand = self._operand(names)
            operands.append(Group((operand, self._operand(names))) if tokens.accept("|") else operand)
        opcode = name.partition(".")[0]
        if opcode == "ret" and self.returns:
            self._emit("bra", (Symbol(self.returns[-1]),), guard)
        elif opcode != "call" or guard or not self._inline(operands):
            self._emit(name, tuple(operands), guard)

    def _inline(self, operands: list[Operand]) -> bool:
        target = next((operand for operand in operands if isinstance(operand, Symbol)), None)
        function = self.module.functions.get(target.name) if target else None
        if (
            function is None
            or len(self.returns) >= _DEEPEST_CALL
            or function.name in map(_callee, self.returns)
        ):
            return False
        actual = [item for operand in operands if isinstance(operand, Group) for item in operand.items]
        formal = function.results + function.parameters
        symbols = [item for item in actual if isinstance(item, Symbol)]
        if not len(formal) == len(actual) == len(symbols):
            return False
        resume, self.tokens.position = self.tokens.position, function.body
        self.returns.append(f"{function.name}#{next(self.scopes)}")
        self._scope(ChainMap({item.name: symbol for item, symbol in zip(formal, symbols, strict=True)}))
        self.kernel.labels[self.returns.pop()] = len(self.kernel.instructions)
        self.tokens.position = resume
        return True

    def _operand(self, names: ChainMap[str, Register | Symbol]) -> Operand:
        tokens = self.tokens
        token = tokens.next()
        if token in _CLOSERS:
            items = []
            while not tokens.accept(_CLOSERS[token]):
                items.append(self._operand(names))
                tokens.accept(",")
            return items[0] if token == "{" and len(items) == 1 else Group(tuple(items))
        if token == "[":
            base, offset = self._operand(names), self._offset()
            if tokens.peek() == ",":
                raise Unsupported("texture and tensor-map operands", tokens.location)
            tokens.expect("]")
            if isinstance(base, Address | Group):
                raise tokens.error("malformed address")
            return Address(base, offset)
        if token == "!" and isinstance(predicate := self._operand(names), Register):
            return Register(predicate.name, predicate.bits, negated=True)
        if literal := tokens.literal(token):
            return literal
        if isinstance(known := names.get(token), Register):
            return known
        if token in self.module.variables and known is None:
            self.kernel.variables[token] = self.module.variables[token]
        elif known is None and not re.fullmatch(r"[A-Za-z_$][\w$]*|%[a-z_]{3,}\w*(\.[xyz])?", token):
            raise tokens.error(f"{token!r} is not a declared register or an operand")
        return Symbol(known.name if known else token, self._offset())

    def _offset(self) -> int:
        if self.tokens.accept("+") or self.tokens.peek().startswith("-"):
            return self.tokens.integer()
        return 0


def _callee(return_label: str) -> str:
    return return_label.partition("#")[0]


def only_kernel(kernels: dict[str, Kernel], name: str | None = None) -> Kernel:
    """The kernel called `name`, in full or as the function name inside a mangled one; or the only one."""
    if name in kernels:
        return kernels[name]
    found = [kernel for key, kernel in kernels.items() if name is None or f"{len(name)}{name}" in key]
    if len(found) == 1:
        return found[0]
    if not kernels:
        raise UsageError("the PTX holds no kernel (.entry)")
    wanted = f"no single kernel is called {name!r}" if name else "there are several kernels"
    raise UsageError(f"{wanted}; name one of {', '.join(kernels)}")
