"""PTX text to kernels. Calls are inlined and nested scopes renamed, so that a kernel is one flat list."""

import itertools
import re
from collections import ChainMap
from dataclasses import dataclass, field

from symfuse.errors import Unsupported, UsageError
from symfuse.ptx.syntax import (
    BITS,
    DTYPES,
    MOST_SHARED_BYTES,
    Address,
    Group,
    Instruction,
    Kernel,
    Operand,
    Register,
    Symbol,
    Variable,
    encode,
)
from symfuse.ptx.tokens import Tokens

_Names = ChainMap[str, Register | Symbol]
_LINKAGE = {".visible", ".extern", ".weak", ".common"}
_SPACES = {".global", ".shared", ".const", ".local", ".param"}
_CLOSERS = {"{": "}", "(": ")"}
_DEEPEST_CALL = 16
_MOST_ALIGNMENT = 1 << 16
_MOST_REGISTERS = _MOST_INLINED_TOKENS = 1 << 20
_MOST_BYTES = {
    "global": 1 << 30,
    "shared": MOST_SHARED_BYTES,
    "local": 512 * 1024,
    "const": 64 * 1024,
    "param": 64 * 1024,
    "reg": 32,
}


def parse(text: str, origin: str = "<ptx>") -> dict[str, Kernel]:
    """The kernels of a PTX module by name. `origin` names the text in messages."""
    return _Module(Tokens(text, origin)).kernels()


@dataclass
class _Function:
    name: str
    results: list[Variable]
    parameters: list[Variable]
    is_entry: bool
    body: range = range(0)
    attributes: dict[str, tuple[int, ...]] = field(default_factory=dict)


def _variable(tokens: Tokens) -> Variable:
    """`.shared .align 4 .b8 name[16] = {...}`, with no closing punctuation."""
    words, is_external, alignment = [], tokens.accept(".extern"), None
    while tokens.peek().startswith("."):
        words += tokens.next()[1:].split(".")
        if words[-1] == "align":
            declared = tokens.integer()
            if declared < 1 or declared & declared - 1:
                raise tokens.error(f"an alignment must be a power of two, not {declared}")
            # After `.ptr`, it is the alignment of what the parameter points to.
            alignment = alignment if "ptr" in words else declared
    types = [word for word in words if word in DTYPES]
    if not types or words[0] not in _MOST_BYTES or (types[0] == "pred" and words[0] != "reg"):
        raise tokens.error("a declaration has no space and type that symfuse knows")
    space, type = words[0], types[0]
    name, length = tokens.name(), 4 if "v4" in words else 2 if "v2" in words else 1
    alignment = min(alignment or max(length * BITS[type] // 8, 1), _MOST_ALIGNMENT)
    while tokens.accept("["):
        length = min(length * (0 if tokens.peek() == "]" else tokens.count()), 1 << 62)
        tokens.expect("]")
    initial = b"" if space == "global" and not is_external else None
    if tokens.accept("="):
        initial, given = _initializer(tokens, type, length)
        length = length or given
    variable = Variable(name, space, type, length or None, initial, alignment)
    if variable.size > _MOST_BYTES[space]:
        raise UsageError(
            f"{name} is over the {_MOST_BYTES[space]:,} bytes of a .{space} variable", tokens.location
        )
    return variable


def _initializer(tokens: Tokens, type: str, length: int) -> tuple[bytes | None, int]:
    """The bytes and the number of the values. Addresses and ragged rows give None, so a read is reported."""
    literals, braces = [], 0
    while tokens.peek() != ";":
        token = tokens.next()
        braces += token == "{"
        if token not in ("{", "}", ","):
            literals.append(tokens.literal(token))
    numbers = [item for item in literals if item and item.fits(type)]
    if len(numbers) < len(literals) or (braces > 1 and len(numbers) != length):
        return None, 0
    if length and len(numbers) > length:
        raise tokens.error("a variable has more initial values than elements")
    return b"".join(encode(item, type).tobytes() for item in numbers), len(numbers)


class _Module:
    """The top level of a module: variables, file names and function headers."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.files: dict[str, str] = {}
        self.variables: dict[str, Variable] = {}
        self.functions: dict[str, _Function] = {}
        while not tokens.at_end():
            self._declaration()

    def kernels(self) -> dict[str, Kernel]:
        entries = [function for function in self.functions.values() if function.is_entry]
        return {entry.name: _Body(self, entry).kernel for entry in entries}

    def _declaration(self) -> None:
        tokens = self.tokens
        if tokens.peek(tokens.peek() == ".extern") in _SPACES:
            variable = _variable(tokens)
            self.variables[variable.name] = variable
            tokens.expect(";")
            return
        token = tokens.next()
        if token in (".entry", ".func"):
            self._function(is_entry=token == ".entry")
        elif token == ".file":
            number = tokens.integer()
            self.files[str(number)] = tokens.peek().strip('"')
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
            start = tokens.position
            tokens.skip_braces()
            function.body = range(start, tokens.position)
            self.functions[function.name] = function


class _Body:
    """The statements of one kernel. A scope maps the names that it declares to unique ones."""

    def __init__(self, module: _Module, entry: _Function) -> None:
        self.module, self.tokens = module, module.tokens
        self.tokens.position = entry.body.start
        if len({item.name for item in entry.parameters}) < len(entry.parameters):
            raise self.tokens.error(f"two parameters of {entry.name} have one name")
        self.kernel = Kernel(entry.name, entry.parameters, self.tokens.origin)
        self.kernel.block = entry.attributes.get(".reqntid") or entry.attributes.get(".maxntid")
        self.kernel.block_is_required = ".reqntid" in entry.attributes
        self.kernel.cluster = entry.attributes.get(".reqnctapercluster") or (1,)
        self.kernel.most_registers = (entry.attributes.get(".maxnreg") or (255,))[0]
        self.kernel.resident_blocks = max((1, *entry.attributes.get(".minnctapersm", ())))
        self.scopes = itertools.count()
        self.registers = self.inlined_tokens = 0
        self.source: str | None = None
        self.returns: list[str] = []
        self._scope(ChainMap({item.name: Symbol(item.name) for item in entry.parameters}))
        self._emit("exit", ())

    def _emit(self, name: str, operands: tuple[Operand, ...], guard: Register | None = None) -> None:
        opcode, *modifiers = name.split(".")
        instruction = Instruction(opcode, tuple(modifiers), operands, guard, self.tokens.line, self.source)
        self.kernel.instructions.append(instruction)

    def _scope(self, outer: _Names) -> None:
        tokens, number = self.tokens, next(self.scopes)
        suffix = f"#{number}" if number else ""
        names = outer.new_child({label: Symbol(label + suffix) for label in tokens.labels_ahead()})
        tokens.expect("{")
        while not tokens.accept("}"):
            token = tokens.peek()
            if token == "{":
                with tokens.nested():
                    self._scope(names)
            elif token == ".reg" or token.startswith(".reg."):
                self._registers(names, suffix)
            elif token in _SPACES or token in _LINKAGE:
                variable = _variable(tokens)
                # Every inlined copy of a function has the same shared variables.
                is_static = variable.space == "shared" and number > 0
                unique = variable.name + (f"#at{tokens.position}" if is_static else suffix)
                names[variable.name] = Symbol(unique)
                self.kernel.variables[unique] = variable
                tokens.expect(";")
            elif token == ".loc":
                self._location()
            elif token == ".pragma":
                while tokens.next() != ";":
                    pass
            elif tokens.peek(1) == ":":
                if (label := tokens.name()) + suffix in self.kernel.labels:
                    raise tokens.error(f"the label {label} is defined twice")
                self.kernel.labels[label + suffix] = len(self.kernel.instructions)
                tokens.next()
            elif not tokens.accept(";"):
                self._instruction(names)

    def _location(self) -> None:
        self.tokens.next()
        words = self.tokens.rest_of_line()
        if "inlined_at" in words:  # The user's own line says more than a line of a toolkit header.
            return
        if len(words) >= 2 and words[1] != "0":
            file = self.module.files.get(words[0])
            self.source = f"{file}:{words[1]}" if file else None

    def _registers(self, names: _Names, suffix: str) -> None:
        tokens, words = self.tokens, []
        while tokens.peek().startswith("."):
            words += tokens.next()[1:].split(".")
        if len(words) != 2 or words[1] not in BITS:
            raise Unsupported(f"registers of type .{'.'.join(words[1:])}", tokens.location)
        while not tokens.accept(";"):
            declared = [tokens.name()]
            if tokens.accept("<"):
                self.registers += (count := tokens.count())
                if self.registers > _MOST_REGISTERS:
                    raise UsageError(f"a kernel declares over {_MOST_REGISTERS:,} registers", tokens.location)
                declared = [f"{declared[0]}{index}" for index in range(count)]
                tokens.expect(">")
            names.update({name: Register(name + suffix, BITS[words[1]]) for name in declared})
            tokens.accept(",")

    def _instruction(self, names: _Names) -> None:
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
        self.inlined_tokens += len(function.body)
        if self.inlined_tokens > _MOST_INLINED_TOKENS:
            message = f"the functions that a kernel calls come to over {_MOST_INLINED_TOKENS:,} tokens"
            raise UsageError(message, self.tokens.location)
        resume, self.tokens.position = self.tokens.position, function.body.start
        self.returns.append(f"{function.name}#{next(self.scopes)}")
        with self.tokens.nested():
            self._scope(ChainMap({item.name: symbol for item, symbol in zip(formal, symbols, strict=True)}))
        self.kernel.labels[self.returns.pop()] = len(self.kernel.instructions)
        self.tokens.position = resume
        return True

    def _operand(self, names: _Names) -> Operand:
        tokens = self.tokens
        token = tokens.next()
        if token in _CLOSERS:
            items = []
            while not tokens.accept(_CLOSERS[token]):
                items.append(self._inner_operand(names))
                tokens.accept(",")
            return items[0] if token == "{" and len(items) == 1 else Group(tuple(items))
        if token == "[":
            base, offset = self._inner_operand(names), self._offset()
            coordinates: tuple[Operand, ...] = ()
            while tokens.accept(","):
                inner = self._inner_operand(names)
                coordinates += inner.items if isinstance(inner, Group) else (inner,)
            tokens.expect("]")
            if isinstance(base, Address | Group):
                raise tokens.error("malformed address")
            return Address(base, offset, coordinates)
        if token == "!" and isinstance(predicate := self._inner_operand(names), Register):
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

    def _inner_operand(self, names: _Names) -> Operand:
        with self.tokens.nested():
            return self._operand(names)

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
