"""Answers the stand-ins for the CUDA runtime, cuBLAS and PyTorch, and records what they are asked to do."""

import struct
from collections import deque
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from symfuse import ptx
from symfuse.check.frontends import blas
from symfuse.check.frontends.formulas import import_torch
from symfuse.check.frontends.launches import launch_of
from symfuse.check.frontends.nvcc import demangled
from symfuse.check.frontends.recording import Recording
from symfuse.check.frontends.scalars import Datum, Markers
from symfuse.errors import Unsupported, UsageError
from symfuse.ptx.memory import global_base
from symfuse.ptx.plan import Buffer, Copy, Fill, Range

if TYPE_CHECKING:
    from symfuse.check.frontends.tensors import Tensors

DONE, WANTS_DATA, DOWNLOADED = range(3)


def text_of(encoded: str) -> str:
    return bytes.fromhex(encoded).decode(errors="replace")


class Requests:
    """A subclass says which function to call, and with what. `arguments` are those that are yet to be
    taken."""

    def __init__(self, kernels: dict[str, ptx.Kernel], recording: Recording) -> None:
        self.kernels, self.recording, self.trace = dict(kernels), recording, recording.trace
        self.markers = Markers(recording.choices)
        self.arguments: deque[Any] = deque()
        self.handles: list[Any] = []
        self.symbols: list[tuple[str, int, Range]] = []
        self.has_returned = False
        self.result: Any = None

    @cached_property
    def tensors(self) -> "Tensors":
        import_torch()
        from symfuse.check.frontends.tensors import Tensors

        return Tensors(self.recording)

    @property
    def is_complete(self) -> bool:
        return self.has_returned

    def next_argument(self, wanted: str, *kinds: type) -> Any:
        if not self.arguments:
            raise UsageError("the host code takes more scalars than were given; pass each with --argument")
        if not isinstance(value := self.arguments.popleft(), kinds):
            shown = "a tensor" if hasattr(value, "shape") else repr(value)
            raise UsageError(f"the host code takes {wanted} where {shown} was given")
        return value

    def on_integer(self) -> list[int]:
        if self.arguments and isinstance(self.arguments[0], Datum):
            raise self.markers.misuse()
        return [int(self.next_argument("an integer", int))]

    def on_float(self, size: int) -> list[int]:
        value = self.next_argument("a number", int, float, Datum)
        if isinstance(value, Datum):
            return self._marked(value.tensor, size)
        return [*struct.unpack("q", struct.pack("d", value)), 0]

    def on_text(self) -> list[int]:
        return list(self.next_argument("a string", str).encode())

    def on_dtype(self) -> list[int]:
        return [self._dtype_number(self.next_argument("a dtype", import_torch().dtype))]

    def on_list(self, of_tensors: bool, length: int) -> list[int]:
        """`length` is that of a tuple, or -1."""
        items = self.next_argument("a list", list, tuple)
        if length not in (-1, len(items)):
            raise UsageError(f"the host code takes {length} values where {len(items)} were given")
        self.arguments.extendleft(reversed(items))
        return [len(items)]

    def on_optional(self, of_tensor: bool) -> list[int]:
        if self.arguments and self.arguments[0] is None:
            self.arguments.popleft()
            return [0]
        return [int(bool(self.arguments))]

    def on_return(self, encoded: Any = None) -> None:
        self.has_returned, self.result = True, self.decode(encoded)

    def on_refuse(self) -> None:
        raise Unsupported("the entry point takes an argument that is no tensor, pointer, number or list")

    def on_unmodelled(self, what: str) -> None:
        raise Unsupported(f"the host code uses something that is not modelled: {what}")

    def on_missing(self, symbol: str) -> None:
        name = demangled([symbol])[0]
        raise Unsupported(f"the host code calls {name}, which is in none of its files and is not modelled")

    def on_invalid(self) -> None:
        raise self.markers.misuse()

    def on_fail(self, message: str) -> None:
        raise UsageError(f"the host code refuses these tensors: {text_of(message)}")

    def range_of(self, address: int, size: int) -> Range | None:
        buffer = (address >> 40) - 1
        if not 0 <= buffer < len(self.trace.buffers) or abs(offset := address - global_base(buffer)) >> 36:
            return None
        if offset < 0 or offset + size > self.trace.buffers[buffer].size:
            raise UsageError(f"the host code reaches past the end of {self.trace.buffers[buffer].name}")
        return Range(buffer, offset, size)

    def on_parameters(self, name: str) -> list[int]:
        return [parameter.size for parameter in self.kernels[name].parameters]

    def on_launch(self, name: str, grid: list[int], block: list[int], shared: int, *encoded: str) -> None:
        values = map(bytes.fromhex, encoded)
        arguments = [found[1] if (found := self.markers.find(data)) else data for data in values]
        launch = launch_of(self.kernels[name], grid, block, arguments, shared)
        filled = tuple(symbol for symbol in self.symbols if symbol[0] in launch.kernel.variables)
        self.recording.append(replace(launch, variables=filled))

    def on_allocate(self, size: int) -> list[int]:
        self.trace.buffers.append(Buffer(f"allocation {len(self.trace.buffers)}", size))
        return [global_base(len(self.trace.buffers) - 1)]

    def on_fill(self, address: int, byte: int, size: int) -> None:
        if target := self.range_of(address, size):
            self.recording.append(Fill(target, bytes([byte])))

    def on_copy(self, to: int, origin: int, size: int) -> list[int]:
        target, source = self.range_of(to, size), self.range_of(origin, size)
        if target and source:
            self.recording.append(Copy(source, target))
        elif not target:
            raise Unsupported("the host code reads device memory, so what it does next may depend on data")
        return [DONE if source else WANTS_DATA]

    def on_upload(self, address: int, text: str) -> None:
        self.markers.refuse(data := bytes.fromhex(text))
        self.trace.buffers.append(Buffer("constants", len(data), data))
        if target := self.range_of(address, len(data)):
            self.recording.append(Copy(Range(len(self.trace.buffers) - 1, 0, len(data)), target))

    def on_symbol_source(self, address: int, size: int, name: str, offset: int) -> list[int]:
        """Data from the device stays there, and each later launch gets it in the variable."""
        if (source := self.range_of(address, size)) is None:
            return [WANTS_DATA]
        self.trace.buffers.append(Buffer(name, size))
        copy = Range(len(self.trace.buffers) - 1, 0, size)
        self.trace.typed += [replace(view, range=copy) for view in self.trace.typed if view.range == source]
        self.recording.append(Copy(source, copy))
        self.symbols.append((name, offset, copy))
        return [DONE]

    def on_symbol(self, name: str, offset: int, text: str) -> None:
        self.markers.refuse(data := bytes.fromhex(text))
        if any(name == other for other, _, _ in self.symbols):
            self.on_unmodelled("cudaMemcpyToSymbol from both the device and the host")
        for key, kernel in self.kernels.items():
            if variable := kernel.variables.get(name):
                before = (variable.initial or b"").ljust(variable.size, b"\0")
                filled = replace(variable, initial=before[:offset] + data + before[offset + len(data) :])
                self.kernels[key] = replace(kernel, variables=kernel.variables | {name: filled})

    def on_product(self, sizes: list[int], matrices: list[Any], scales: list[Any], is_tf32: int) -> None:
        def locate(address: int, size: int) -> Range:
            if (found := self.range_of(address, size)) is None:
                raise UsageError("the host code gives cuBLAS a pointer that is not to device memory")
            return found

        alpha, beta = self.decode(scales)
        if not isinstance(alpha, float) or not isinstance(beta, float):
            raise self.markers.misuse()
        operands = [blas.Matrix(*fields) for fields in matrices]
        batches, m, n, k = sizes
        self.recording.append(blas.product((batches, m, n, k), operands, alpha, beta, bool(is_tf32), locate))

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "float":
            found = self.markers.find(data := bytes.fromhex(content))
            return found[0] if found else struct.unpack("d" if len(data) == 8 else "f", data)[0]
        if kind == "dtype":
            from symfuse.check.frontends.operators import DTYPES

            return getattr(import_torch(), DTYPES[content])
        if kind == "tuple":
            return tuple(self.decode(content))
        return self.handles[content] if kind == "tensor" else text_of(content)

    def _dtype_number(self, dtype: Any) -> int:
        from symfuse.check.frontends.operators import DTYPES

        return DTYPES.index(str(dtype).removeprefix("torch."))

    def describe(self, meta: Any) -> list[int]:
        self.handles.append(meta)
        return [
            len(self.handles) - 1,
            self._dtype_number(meta.dtype),
            meta.dim(),
            *meta.shape,
            *meta.stride(),
        ]

    def on_address(self, handle: int) -> list[int]:
        start = self.tensors.start_of(self.handles[handle])
        return [global_base(start.buffer) + start.offset]

    def on_is_contiguous(self, handle: int) -> list[int]:
        return [int(self.handles[handle].is_contiguous())]

    def on_operator(self, name: str, is_method: bool, *encoded: Any) -> list[int]:
        tensors = self.tensors
        from symfuse.check.frontends import operators

        arguments = [self.decode(item) for item in encoded if item != {}]
        try:
            result = tensors.call(partial(operators.call, name, is_method), arguments, name=name)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            reason = str(error).partition("\n")[0]
            raise UsageError(f"PyTorch refuses the host code's call of {name}: {reason}") from None
        results = result if isinstance(result, tuple | list) else [result]
        return [number for meta in results for number in self.describe(meta)]

    def on_item(self, handle: int, is_float: bool, size: int) -> list[int]:
        meta = self.handles[handle]
        if meta.numel() != 1:
            raise UsageError(f"the host code calls item() on a tensor of {meta.numel()} elements")
        if (known := self.tensors.known(meta)) is not None:
            self.arguments.appendleft(known.item() if is_float else int(known.item()))
            return self.on_float(size) if is_float else self.on_integer()
        if not is_float:
            raise Unsupported(
                "the host code reads an integer with item(), so its launches may depend on data"
            )
        return self._marked(meta, size)

    def on_arithmetic(self, name: str, size: int, *encoded: Any) -> list[int]:
        torch, operands = import_torch(), self.decode(list(encoded))
        if (like := next((item for item in operands if not isinstance(item, float)), None)) is None:
            raise self.markers.misuse()

        def compute(*numbers: Any) -> Any:
            return getattr(torch, name)(*(torch.as_tensor(number, dtype=like.dtype) for number in numbers))

        return self._marked(self.tensors.call(compute, operands, name=name), size)

    def _marked(self, meta: Any, size: int) -> list[int]:
        dtype = import_torch().float32 if size == 4 else import_torch().float64
        copy = self.tensors.call(lambda tensor: tensor.reshape(()).to(dtype).clone(), [meta], name="item")
        return [self.markers.mark(copy, self.tensors.dense_view(copy)), 1]
