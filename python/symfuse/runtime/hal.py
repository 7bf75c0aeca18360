"""Turns a module's host program into a `LaunchPlan`, by running its `--compile-to=hal` IR against a recording
device."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from iree.compiler import ir

from symfuse.algebra import DType
from symfuse.errors import CompileError, Unsupported, UsageError
from symfuse.native import new_context
from symfuse.ptx.plan import (
    Buffer,
    Command,
    Copy,
    Dispatch,
    Fill,
    LaunchPlan,
    LoadParameter,
    Range,
    View,
    packed_size,
    run_plan,
)
from symfuse.runtime import PREPARE
from symfuse.runtime.executable import read_executable
from symfuse.runtime.formulas import Formula
from symfuse.runtime.host_arithmetic import arithmetic, width_of, wrapped
from symfuse.runtime.tables import Export

# Nothing runs concurrently here, so these have no effect; their results stand for success.
_IGNORED = re.compile(
    r"hal\.(fence|channel)\..*|hal\.(buffer\.assert|buffer_usage|memory_type|encoding_type|executable\.create)"
    r"|hal\.device\.(allocator|queue\.(dealloca|barrier|flush))|hal\.buffer\.allocation\..*"
    r"|hal\.command_buffer\.(execution_barrier|finalize|.*_debug_group)|util\.(null|assert)"
)
_DEVICE = "device"
_ELF = b"\x7fELF"
Given = np.ndarray | Sequence[int] | int | float


@dataclass
class _Argument:
    """An input, whose type and static sizes the program states when it first checks them."""

    index: int
    shape: Sequence[int] | None
    array: np.ndarray | None = None
    view: View | None = None


def plan_of(hal_ir: str, inputs: Sequence[Given] | None = None, function: str | None = None) -> LaunchPlan:
    """The plan of one call.

    `inputs` has an array, a shape or a scalar for each argument. Shapes are needed only where sizes are
    dynamic, and arrays only where the host program reads data; the plan then holds for those values alone.
    """
    with new_context():
        module = ir.Module.parse(hal_ir)
        return Host(module, hal_ir).record(inputs, function)


def _identifier(symbol: str) -> str:
    return re.sub(r"\W", "_", symbol)


def _segments(op: Any, values: list[Any]) -> list[list[Any]]:
    rest = iter(values)
    return [[next(rest) for _ in range(count)] for count in op.attributes["operandSegmentSizes"]]


def _part(buffer: Range | int, offset: int, size: int) -> Range:
    """A bare number is a slot of a command buffer's binding table, marked by a negative buffer number."""
    if isinstance(buffer, int):
        return Range(-1 - buffer, offset, size)
    return Range(buffer.buffer, buffer.offset + offset, buffer.size - offset if size < 0 else size)


class Host:
    """With `takes_libraries`, the module may be one for the CPU. Its kernels are then in `libraries`."""

    def __init__(self, module: ir.Module, text: str, takes_libraries: bool = False) -> None:
        self.plan, self.text, self.takes_libraries = LaunchPlan(), text, takes_libraries
        self.module = module  # It owns the ops.
        self.libraries: list[bytes] = []
        self.weights: list[int] = []
        self.lasting = 0
        self.queue = self.plan.setup
        self.globals: dict[str, Any] = {}
        self.functions: dict[str, Any] = {}
        self.exports: dict[str, Export] = {}
        self.tensors: list[_Argument] = []
        self.initializers = []
        for op in (view.operation for view in module.body.operations):
            if op.name == "hal.executable":
                for binary in op.regions[0].blocks[0].operations:
                    if binary.operation.name == "hal.executable.binary":
                        self._load(self._serialize(binary.attributes["data"]))
            elif op.name == "util.func":
                self.functions[op.attributes["sym_name"].value] = op
            elif op.name == "util.initializer":
                self.initializers.append(op)
            elif op.name == "util.global" and "initial_value" in op.attributes:
                self.globals[op.attributes["sym_name"].value] = getattr(
                    op.attributes["initial_value"], "value", 0
                )

    def _load(self, binary: bytes) -> None:
        if self.takes_libraries and binary.startswith(_ELF):
            self.libraries.append(binary)
            names = re.findall(r'lookup\.function .*::@"?([^\s")]+)"?\)', self.text)
            exports = [Export(_identifier(name)) for name in names]
        else:
            texts, exports = read_executable(binary)
            self.plan.ptx += texts
        self.exports |= {export.name: export for export in exports}

    def record(self, inputs: Sequence[Given] | None, name: str | None) -> LaunchPlan:
        """The setup has the module's initializers, and the preparation of the arguments at `weights`. It
        makes the first `lasting` buffers."""
        public = [
            key
            for key, op in self.functions.items()
            if "$" not in key
            and ("sym_visibility" not in op.attributes or "public" in str(op.attributes["sym_visibility"]))
        ]
        name = name or ("main" if "main" in public or len(public) != 1 else public[0])
        if name not in public:
            raise UsageError(f"the module has no function {name!r}; it has {', '.join(public)}")
        for initializer in self.initializers:
            self._call(initializer, [])
        parameters = self.functions[name].regions[0].blocks[0].arguments
        if inputs is not None and len(inputs) != len(parameters):
            raise UsageError(f"{name} takes {len(parameters)} arguments, not {len(inputs)}")
        arguments = [
            self._argument(item.type, inputs[i] if inputs else None) for i, item in enumerate(parameters)
        ]
        if name != PREPARE and (prepare := self.functions.get(PREPARE)):
            self.weights = list(map(int, prepare.attributes["iree.reflection"]["weights"].value.split()))
            self._call(prepare, [arguments[position] for position in self.weights])
        self.queue, self.lasting = self.plan.commands, len(self.plan.buffers)
        results = self._call(self.functions[name], arguments)
        for argument in self.tensors:
            self._declare(argument, *self.assumed(argument.index, argument.shape, argument.array))
        self.plan.inputs = [self._view(argument) for argument in self.tensors]
        self.plan.outputs = [self._view(result) for result in results]
        return self.plan

    def assumed(self, index: int, shape: Any, array: np.ndarray | None) -> tuple[np.dtype, tuple[int, ...]]:
        """The type and the shape of a tensor that the program does not look at, though it may return it."""
        return (np.dtype(np.uint8), (0,)) if array is None else (array.dtype, array.shape)

    def _argument(self, type: ir.Type, given: Any) -> Any:
        if str(type) != "!hal.buffer_view":
            if given is None:
                raise UsageError(f"the function takes a scalar ({type}): give the values of its arguments")
            if isinstance(given, Formula):
                return wrapped(given, type)
            return float(given) if isinstance(type, ir.FloatType) else wrapped(int(given), type)
        array = np.asarray(given) if isinstance(given, np.ndarray | np.generic) else None
        self.tensors.append(_Argument(len(self.tensors), given if array is None else array.shape, array))
        return self.tensors[-1]

    def read(self, where: Range) -> bytes:
        """What the host finds in a buffer. Copies are followed back; anything else has to be run."""
        for command in reversed(self.plan.setup + self.plan.commands):
            targets = command.bindings if isinstance(command, Dispatch) else (command.target,)
            if all(target.buffer != where.buffer for target in targets):
                continue
            if not isinstance(command, Copy):
                break
            start = where.offset - command.target.offset
            if 0 <= start <= command.target.size - where.size:
                where = _part(command.source, start, where.size)
            elif -where.size < start < command.target.size:
                break
        else:
            source = next(
                (item for item in self.tensors if item.view and item.view.range.buffer == where.buffer), None
            )
            data = (
                self.plan.buffers[where.buffer].data
                if source is None or source.array is None
                else source.array.tobytes()
            )
            if data is not None:
                return data[where.offset : where.offset + where.size]
        known = [(item.view, item.array) for item in self.tensors if item.view and item.array is not None]
        if len(known) < sum(item.view is not None for item in self.tensors):
            raise UsageError("the module's host program reads its data: give the arrays of its inputs")
        partial = replace(
            self.plan, inputs=[view for view, _ in known], outputs=[View(where, (where.size,), "uint8")]
        )
        return run_plan(partial, [array for _, array in known], sanitize=False).outputs[0].tobytes()

    def _view(self, value: _Argument | View) -> View:
        view = value.view if isinstance(value, _Argument) else value
        if not isinstance(view, View):
            raise Unsupported("the module has an argument or result whose tensor type it never states")
        return view

    def _call(self, function: Any, arguments: Sequence[Any]) -> list[Any]:
        values: dict[ir.Value, Any] = {}
        block = function.regions[0].blocks[0]
        while True:
            values.update(zip(block.arguments, arguments, strict=True))
            for op in (view.operation for view in block.operations):
                operands = [values[operand] for operand in op.operands]
                if op.name == "util.return":
                    return operands
                if op.name == "cf.br":
                    block, arguments = op.successors[0], operands
                elif op.name == "cf.cond_br":
                    which = 0 if operands[0] else 1
                    block, arguments = op.successors[which], _segments(op, operands)[1 + which]
                else:
                    result = self._execute(op, operands)
                    results = result if isinstance(result, tuple) else [result] * len(op.results)
                    values.update(zip(op.results, results, strict=True))

    def _allocate(self, name: str, size: int, data: bytes | None = None) -> Range:
        self.plan.buffers.append(Buffer(name, size, data))
        return Range(len(self.plan.buffers) - 1, 0, size)

    def _serialize(self, attribute: Any) -> bytes:
        if isinstance(attribute, ir.StringAttr):
            return bytes(attribute.value_bytes)
        if isinstance(attribute, ir.DenseElementsAttr):
            element = attribute.type.element_type
            if attribute.is_splat:
                value = np.array(attribute.get_splat_value().value).astype(DType.parse(str(element)).numpy)
                return value.tobytes() * math.prod(attribute.type.shape)
            if str(element) != "bf16":
                return bytes(np.array(attribute).astype(DType.parse(str(element)).numpy).tobytes())
            # The bindings expose no buffer of bf16, but they print its bits or its exact values.
            if digits := re.match(r'dense<"0x(\w*)"', str(attribute)):
                return bytes.fromhex(digits[1])
            return b"".join(map(_bfloat_bytes, re.findall(r"[-+.\w]+", str(attribute).partition(">")[0])[1:]))
        text = str(attribute)
        if text.startswith("#util.composite"):
            parts = [line.strip().rstrip(",") for line in text.splitlines()[1:-1]]
            return b"".join(
                self._resource(part) or self._serialize(ir.Attribute.parse(part)) for part in parts
            )
        if data := self._resource(text):
            return data
        raise Unsupported(f"a constant stored as {text[:40]}")

    def _resource(self, text: str) -> bytes | None:
        name = re.match(r"dense_resource<(.*?)>", text)
        blob = name and re.search(rf'\n\s*{re.escape(name[1])}: "0x\w{{8}}(\w*)"', self.text)
        return bytes.fromhex(blob[1]) if blob else None

    def _execute(self, op: Any, operands: list[Any]) -> Any:
        name = op.name
        if _IGNORED.fullmatch(name):
            return 0
        if name.startswith("arith."):
            return arithmetic(op, operands)
        if name.startswith(("hal.command_buffer.", "hal.device.queue.", "io_parameters.")):
            return self._command(op, name.rpartition(".")[2], operands)
        match name:
            case "util.global.load":
                return self.globals.get(op.attributes["global"].value, 0)
            case "util.global.store":
                self.globals[op.attributes["global"].value] = operands[0]
            case "util.call":
                return tuple(self._call(self.functions[op.attributes["callee"].value], operands))
            case "util.cmp.eq" | "util.cmp.ne":
                return -((operands[0] == operands[1]) == name.endswith("eq"))
            case "util.align":
                return -(-operands[0] // operands[1]) * operands[1]
            case "util.optimization_barrier" | "util.assume.int":
                return tuple(operands)
            case "util.status.check_ok":
                if operands[0]:
                    raise CompileError(f"the module fails: {op.attributes['message'].value[:200]}")
            case "cf.assert":
                if not operands[0]:
                    raise CompileError(f"the module fails: {op.attributes['msg'].value[:200]}")
            case "util.buffer.constant":
                return self._serialize(op.attributes["value"])
            case "hal.devices.count":
                return 1
            case "hal.devices.get":
                return _DEVICE
            case "hal.device.query":
                if self.takes_libraries:  # The module has one target, which the caller has chosen.
                    is_known = op.attributes["category"].value in ("hal.device.id", "hal.executable.format")
                    return (-1, -1) if is_known else (0, 0)
                return -1, -("cuda" in op.attributes["key"].value)
            case "hal.executable.lookup.function":
                return _identifier(op.attributes["entry_point"].value[-1])
            case "hal.element_type":
                return DType.parse(str(op.attributes["type"].value).removeprefix("s")).numpy
            case "hal.allocator.import":
                data, offset, size = operands[-3:]
                return -1, self._allocate("constants", size, data[offset : offset + size])
            case "hal.allocator.allocate":
                return self._allocate(f"allocation {len(self.plan.buffers)}", operands[-1])
            case "hal.ex.file.from_memory":
                return self._allocate("constants", operands[4], operands[2][operands[3] :][: operands[4]])
            case "hal.buffer.subspan":
                return _part(*operands)
            case "hal.buffer.load":
                type = op.results[0].type
                data = self.read(_part(operands[0], operands[1], -(-width_of(type) // 8)))
                if isinstance(type, ir.FloatType):
                    return float(np.frombuffer(data, DType.parse(str(type)).numpy)[0])
                return wrapped(int.from_bytes(data, "little"), type)
            case "hal.buffer.length":
                return operands[0].size
            case "hal.buffer_view.buffer":
                return self._view(operands[0]).range
            case "hal.buffer_view.create":
                return View(_part(*operands[:3]), tuple(operands[5:]), operands[3].name)
            case "hal.buffer_view.dim":
                if operands[0].shape is None:
                    raise UsageError("the module has dynamic sizes: give the shapes of its inputs")
                return operands[0].shape[op.attributes["index"].value]
            case "hal.buffer_view.assert":
                self._declare(operands[0], operands[1], tuple(operands[3:]))
            case _:
                raise Unsupported(f"the module's host program uses {name}, which is not modelled")
        return None

    def _declare(self, argument: _Argument | View, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        if isinstance(argument, _Argument) and argument.view is None:
            where = self._allocate(f"input {argument.index}", packed_size(shape, dtype.name))
            argument.view = View(where, shape, dtype.name)

    def _command(self, op: Any, name: str, operands: list[Any]) -> Any:
        on_queue = not op.name.startswith("hal.command_buffer.")
        commands, rest = (self.queue, operands[4:]) if on_queue else (operands[0], operands[1:])
        match name:
            case "create":
                return []
            case "alloca":
                return self._allocate(f"allocation {len(self.plan.buffers)}", operands[-1])
            case "dispatch":
                _, _, (kernel,), (x,), (y,), (z,), constants, *bindings = _segments(op, operands)
                export, words = self.exports[kernel], tuple(value % 2**32 for value in constants)
                ranges = tuple(map(_part, *bindings))
                if x * y * z:
                    commands.append(
                        Dispatch(kernel, (x, y, z), export.block, export.shared_bytes, ranges, words)
                    )
            case "fill_buffer" | "fill":
                size = -(-width_of(op.operands[len(operands) - len(rest) + 3].type) // 8)
                commands.append(Fill(_part(*rest[:3]), (rest[3] % 256**size).to_bytes(size, "little")))
            case "copy_buffer" | "copy" | "read":
                commands.append(Copy(_part(rest[0], rest[1], rest[4]), _part(*rest[2:5])))
            case "update_buffer" | "update":
                offset, *target = rest[1:5] if on_queue else rest[2:6]
                source = self._allocate("constants", target[2], rest[0][offset:][: target[2]])
                commands.append(Copy(source, _part(*target)))
            case "execute":
                self.queue += [command for recorded in rest for command in recorded]
            case "indirect":
                count = (len(rest) - 1) // 3
                table = list(map(_part, *(rest[1 + count * i :][:count] for i in range(3))))
                self.queue += [_bound(command, table) for command in rest[0]]
            case "load":
                *_, scope, keys, offsets, _, _, sizes = _segments(op, operands)
                targets = tuple(
                    self._allocate(key.decode(), size) for key, size in zip(keys, sizes, strict=True)
                )
                self._load_parameters(scope, keys, offsets, targets)
                return targets
            case "gather":
                *_, scope, keys, offsets, (target,), starts, sizes = _segments(op, operands)
                self._load_parameters(
                    scope, keys, offsets, list(map(_part, [target] * len(keys), starts, sizes))
                )
            case _:
                raise Unsupported(f"the module's host program uses {op.name}, which is not modelled")
        return None

    def _load_parameters(
        self, scope: list[bytes], keys: list[bytes], offsets: list[int], targets: Sequence[Range]
    ) -> None:
        for key, offset, target in zip(keys, offsets, targets, strict=True):
            self.queue.append(LoadParameter(b"".join(scope).decode(), key.decode(), offset, target))


def _bound(command: Command, table: list[Range]) -> Command:
    """A recorded command, with the slots of its binding table filled in."""

    def bind(where: Range) -> Range:
        return where if where.buffer >= 0 else _part(table[-1 - where.buffer], where.offset, where.size)

    if isinstance(command, Dispatch):
        return replace(command, bindings=tuple(map(bind, command.bindings)))
    if isinstance(command, Copy):
        return Copy(bind(command.source), bind(command.target))
    return replace(command, target=bind(command.target))


def _bfloat_bytes(printed: str) -> bytes:
    """MLIR prints a number that is not finite as its bits."""
    if printed.startswith("0x"):
        return int(printed, 16).to_bytes(2, "little")
    return np.array(float(printed), DType.BF16.numpy).tobytes()
