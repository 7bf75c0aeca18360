"""What compiling a graph gives, as plain data that can be stored, and that runs without the compiler."""

import functools
import math
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph

from symfuse.runtime.tables import Argument, Module


@dataclass(frozen=True)
class Code:
    """The Python code of an FX graph. `held` has the constants and the subgraphs that it names."""

    source: str
    names: Mapping[str, Any]
    held: Mapping[str, Any]

    @staticmethod
    def of(graph: Graph, owner: torch.nn.Module) -> "Code":
        code = graph.python_code("self")
        roots = {node.target.partition(".")[0] for node in graph.find_nodes(op="get_attr")}
        return Code(code.src, code.globals, {name: getattr(owner, name) for name in roots})

    def function(self, **calls: Callable[..., Any]) -> Callable[..., Any]:
        """`calls` stand for the graph's submodules."""
        exec(compile(self.source, "<symfuse graph>", "exec"), scope := dict(self.names))
        return types.MethodType(scope["forward"], types.SimpleNamespace(**self.held, **calls))


Layout = tuple[tuple[int, ...], tuple[int, ...] | None]
"""A shape, and the strides that PyTorch traced if they are known."""


@dataclass(frozen=True)
class Operand:
    """A tensor that a module takes or gives. It is dense with its dimensions in `order`.

    With `needs_copy`, an argument is never as the module wants it: it is on the host, or stands for its
    negative.
    """

    dtype: torch.dtype
    order: tuple[int, ...]
    needs_copy: bool = False


@dataclass(frozen=True)
class Interface:
    """How a piece's module is called. A call gives the piece's `tensors`, and then the graph's sizes.

    The module takes those at the positions `read`; of these, the tensors come first and are `arguments`.
    After the `results` it gives one integer for each of the `errors`, which is 0 if PyTorch would raise that.
    `formulas` is a Python function from the sizes to the layouts of the arguments and of the results.
    """

    tensors: int
    read: Sequence[int]
    arguments: Sequence[Operand]
    results: Sequence[Operand]
    errors: Sequence[str]
    formulas: str
    in_pytorch: Code
    place: str

    def layouts(self, sizes: Sequence[int]) -> tuple[list[Layout], list[Layout]]:
        return _evaluated(self.formulas)(*sizes)

    def module_arguments(self, sizes: Sequence[int]) -> list[Argument]:
        given = zip(self.arguments, self.layouts(sizes)[0])
        shapes = [tuple(shape[dim] for dim in operand.order) for operand, (shape, _) in given]
        return [*shapes, *(sizes[position - self.tensors] for position in self.read[len(shapes) :])]


@functools.lru_cache(256)
def _evaluated(formulas: str) -> Callable[..., Any]:
    return eval(formulas, {"math": math, "torch": torch})


@dataclass(frozen=True)
class CompiledPiece:
    """If `module` keeps what it makes of its weights, `plain` gives one that does not."""

    interface: Interface
    module: Module
    alignment: int
    plain: Callable[[], Module] | None = None


@dataclass(frozen=True)
class CompiledGraph:
    """`code` calls each of the `pieces` by its name. `left` says what runs in PyTorch, and why."""

    code: Code
    pieces: Mapping[str, CompiledPiece]
    device: torch.device
    left: Mapping[str, str]
