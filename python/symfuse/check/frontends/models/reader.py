"""Reads a file with a `Model` or a `ModelNew`, by running it."""

import contextlib
import importlib.machinery
import importlib.util
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from symfuse.check.frontends.contents import stored_in
from symfuse.check.frontends.models.examples import Examples, Making
from symfuse.check.frontends.models.extensions import Builder
from symfuse.check.frontends.models.pretence import Pretence, pretending
from symfuse.check.frontends.models.session import Session
from symfuse.check.frontends.models.weights import History, Weights, inputs_of
from symfuse.check.frontends.nvcc import read_text
from symfuse.check.frontends.recording import Choices, Recording, formula_of
from symfuse.check.frontends.scalars import Datum
from symfuse.check.frontends.tensors import dense_order, element_type, tensors_in
from symfuse.check.sides import Side, Trace
from symfuse.errors import SymfuseError, UsageError

_SEED = 42
_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+(?:[\w, .]*,[ \t]*(?=triton))?(\w+)", re.M)
_NUMBERS = count()


@dataclass(frozen=True)
class Problem:
    """What both models are given. The tensors among `arguments` are the first inputs, and `weights` the
    rest."""

    options: Any
    arguments: Sequence[Any]
    makings: Sequence[Making]
    weights: dict[str, Any]
    history: History

    @property
    def names(self) -> list[str]:
        return [f"argument {number}" for number in range(len(self.makings))] + list(self.weights)


class ModelFile:
    """`resources` keeps the file's extensions. With `evaluating`, its model is put in evaluation mode."""

    def __init__(
        self, path: Path, flags: Sequence[str], evaluating: bool, resources: contextlib.ExitStack
    ) -> None:
        self.path, self.evaluating, self.history = path, evaluating, History()
        self._uses_triton = "triton" in _imported(path)
        if self._uses_triton and importlib.util.find_spec("triton") is None:
            raise UsageError(f"{path} needs Triton: pip install 'symfuse[triton]'")
        self._builder = Builder(path, flags, resources)
        name = f"symfuse_model_{next(_NUMBERS)}"
        loader = importlib.machinery.SourceFileLoader(name, str(path.absolute()))
        specification = importlib.util.spec_from_loader(name, loader)
        assert specification is not None
        self.module = sys.modules[name] = importlib.util.module_from_spec(specification)
        resources.callback(self._forget, name, set(sys.modules))
        with self._running(), Pretence(), self.history:
            loader.exec_module(self.module)

    def _forget(self, name: str, before: set[str]) -> None:
        """Modules beside the file hold its extensions, and another folder may have others of their names."""
        folder = self.path.absolute().parent
        for other in {name} | sys.modules.keys() - before:
            file = vars(sys.modules[other]).get("__file__") if other in sys.modules else None
            if file and (folder / other.partition(".")[0]) in (
                Path(file).with_suffix(""),
                *Path(file).parents,
            ):
                del sys.modules[other]
        sys.modules.pop(name, None)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._uses_triton:
                from symfuse.check.frontends.models import triton_kernels

                stack.enter_context(triton_kernels.installed())
            stack.enter_context(torch.random.fork_rng([]))
            torch.default_generator.manual_seed(_SEED)
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            stack.enter_context(mock.patch.object(sys, "path", [str(self.path.absolute().parent), *sys.path]))
            stack.enter_context(mock.patch.object(sys, "dont_write_bytecode", True))
            for manager in (pretending(), self._builder.installed(), contextlib.redirect_stdout(sys.stderr)):
                stack.enter_context(manager)
            try:
                yield
            except SymfuseError as error:
                raise type(error)(error.message, error.location or self._place(error)) from None
            except (Exception, SystemExit) as error:  # The user's code may raise anything.
                reason = (
                    error.msg if isinstance(error, SyntaxError) else str(error).strip().partition("\n")[0]
                )
                raise UsageError(f"{type(error).__name__}: {reason}", self._place(error)) from error

    def _place(self, error: BaseException) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self.path.absolute())]
        lines = lines or [getattr(error, "lineno", None)]
        return f"{self.path}:{lines[-1]}" if lines[-1] else str(self.path)

    def _named(self, *names: str) -> Any:
        for name in names:
            if hasattr(self.module, name):
                return getattr(self.module, name)
        raise UsageError(f"{self.path} defines no {' or '.join(names)}")

    def problem(self, *names: str) -> tuple[Problem, Any]:
        """What this file gives a model, and its first class of these names, built."""
        get_inputs, examples = self._named("get_inputs"), Examples()
        with self._running(), Pretence(), self.history:
            options: Any = getattr(self.module, "get_init_inputs", list)()
        with self._running(), examples:
            arguments = get_inputs()
        if not isinstance(arguments, list | tuple) or not isinstance(options, list | tuple):
            raise UsageError(f"get_inputs and get_init_inputs of {self.path} must each return a list")
        model = self.build(options, *names)
        makings = list(map(examples.making_of, tensors_in(arguments)))
        return Problem(options, arguments, makings, inputs_of(model, self.history), self.history), model

    def build(self, options: Any, *names: str) -> Any:
        kind = self._named(*names)
        with self._running(), Pretence(), self.history:
            model = kind(*options)
            if not isinstance(model, torch.nn.Module):
                raise UsageError(f"{kind.__name__} must be a torch.nn.Module")
            return model.eval() if self.evaluating else model

    def record(self, model: Any, problem: Problem, weights: Weights, choices: Choices) -> Side:
        recording = Recording(trace := Trace(), choices)
        session, given = Session(recording, weights), []
        tensors = session.tensors
        for number, example in enumerate([*tensors_in(problem.arguments), *problem.weights.values()]):
            trace.input_views.append(trace.allocate(f"input{number}", example.shape, element_type(example)))
            given.append(tensors.of_view(trace.input_views[-1]))
        inputs = [stored_in([tensors.content(meta)])[0] for meta in given]
        remaining = iter(given)

        def argument(example: Any) -> Any:
            is_dense = dense_order(example) == list(range(example.dim()))
            return next(remaining) if is_dense else tensors.laid_out_as(next(remaining), example)

        arguments = tree_map_only(torch.Tensor, argument, problem.arguments)
        session.named = dict(zip(problem.weights, remaining, strict=True))
        with self._running(), _restored(model), session.running():
            returned = [item for item in tree_leaves(model(*arguments)) if item is not None]
            returned = [item.tensor if isinstance(item, Datum) else item for item in returned]
            if not returned or len(tensors_in(returned)) < len(returned):
                raise UsageError("forward must return tensors")
            with session.paused():
                results = session.adopted(returned)
        contents = list(map(tensors.content, results))
        if recording.is_empty and set(stored_in(contents)) <= set(inputs):
            return formula_of(contents, inputs)
        trace.output_views = list(map(tensors.dense_view, results))
        return recording.finish()


@contextlib.contextmanager
def _restored(model: Any) -> Iterator[None]:
    """What `forward` keeps in its modules belongs to one recording."""
    tables = [
        table for module in model.modules() for table in (vars(module), module._buffers, module._parameters)
    ]
    copies = [dict(table) for table in tables]
    try:
        yield
    finally:
        for table, copy in zip(tables, copies, strict=True):
            table.clear()
            table.update(copy)


def _imported(path: Path) -> list[str]:
    """The packages that a file imports, itself or through the modules beside it."""
    found = list(dict.fromkeys(_IMPORT.findall(read_text(path))))
    for name in found:
        for module in (path.with_name(f"{name}.py"), *(path.parent / name).glob("*.py")):
            names = _IMPORT.findall(read_text(module)) if module.is_file() else []
            found += [other for other in dict.fromkeys(names) if other not in found]
    return found
