"""Which tensors of two models are the same input.

As in KernelBench, both are built from one seed, so a random tensor is known by its values. Others are paired
by name, and then in order. A tensor that a constructor computes from an input is that computation.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from symfuse.check.frontends.tensors import memory_of, place_of, tensors_in, written_by

_STATISTICS = ("running_mean", "running_var")


@dataclass(frozen=True)
class Origin:
    """A tensor is result `number` of a call."""

    function: Callable[..., Any]
    args: Any
    kwargs: Any
    number: int = 0

    @property
    def operands(self) -> list[Any]:
        return tensors_in((self.args, self.kwargs))

    def again(self, call: Callable[..., Any], tensor_of: Callable[[Any], Any]) -> Any:
        args, kwargs = tree_map_only(torch.Tensor, tensor_of, (self.args, self.kwargs))
        return tensors_in(call(self.function, args, kwargs))[self.number]


class History(TorchDispatchMode):
    """Sees how real tensors are made."""

    def __init__(self) -> None:
        super().__init__()
        self._origins: dict[Hashable, tuple[Origin, Any]] = {}
        self._random: dict[int, Any] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs := kwargs or {}))
        written, operands = written_by(op, args, kwargs), tensors_in((args, kwargs))
        draws = torch.Tag.nondeterministic_seeded in op.tags
        if draws or any(map(self.is_random, operands)):
            self._random |= {memory_of(tensor): tensor for tensor in (*written, *tensors_in(result))}
        if op is torch.ops.aten.copy_.default:
            shape, dtype = result.shape, result.dtype
            origin = Origin(lambda source: source.to(dtype).expand(shape).clone(), args[1:2], {})
            self._origins[place_of(result)] = origin, result
        elif not written and not draws:
            for number, tensor in enumerate(tensors_in(result)):
                if place_of(tensor) not in map(place_of, operands):
                    self._origins.setdefault(place_of(tensor), (Origin(op, args, kwargs, number), tensor))
        return result

    def inherit(self, other: "History") -> None:
        """Both models may be given the same tensors to build from."""
        self._origins, self._random = other._origins | self._origins, other._random | self._random

    def is_random(self, tensor: Any) -> bool:
        return memory_of(tensor) in self._random

    def origin_of(self, tensor: Any) -> Origin | None:
        """The call that made a tensor, unless something has changed since."""
        if (
            place_of(tensor) not in self._origins
            or not (origin := self._origins[place_of(tensor)][0]).operands
        ):
            return None
        again = origin.again(lambda function, args, kwargs: function(*args, **kwargs), lambda real: real)
        return origin if _equal(again, tensor) else None


def _equal(a: Any, b: Any) -> bool:
    return bool(_alike(a, b) and torch.equal(a, b))


def _alike(a: Any, b: Any) -> bool:
    return bool(a.shape == b.shape and a.dtype == b.dtype)


def _held(model: Any) -> Iterator[tuple[str, Any]]:
    """The parameters and buffers in `state_dict` order, and each module's other tensors after its own."""
    seen = set()
    for prefix, module in model.named_modules():
        for name, tensor in (module._parameters | module._buffers | vars(module)).items():
            if isinstance(tensor, torch.Tensor) and place_of(tensor) not in seen:
                seen.add(place_of(tensor))
                yield f"{prefix}.{name}".lstrip("."), tensor


def inputs_of(model: Any, history: History) -> dict[str, Any]:
    """Parameters, running statistics and whatever else was drawn at random. Any other tensor is a
    constant."""
    found: dict[str, Any] = {}
    for name, tensor in _held(model):
        is_learnt = isinstance(tensor, torch.nn.Parameter) or name.endswith(_STATISTICS)
        if is_learnt or (history.is_random(tensor) and not Weights(found, history).sources(tensor)):
            found[name] = tensor
    return found


class Weights:
    """`guesses` describe the pairs that neither values nor names decided."""

    def __init__(self, inputs: dict[str, Any], history: History) -> None:
        self.inputs, self.history = inputs, history
        self.guesses: list[str] = []
        self._paired = {place_of(tensor): name for name, tensor in inputs.items()}

    def name_of(self, tensor: Any) -> str | None:
        """The input that a tensor is."""
        if place_of(tensor) not in self._paired and self.history.is_random(tensor):
            return next((name for name, known in self.inputs.items() if _equal(known, tensor)), None)
        return self._paired.get(place_of(tensor))

    def sources(self, tensor: Any) -> set[str]:
        """The inputs that a tensor is, or is computed from."""
        if name := self.name_of(tensor):
            return {name}
        origin = self.history.origin_of(tensor)
        return set().union(*map(self.sources, origin.operands)) if origin else set()

    def pair(self, model: Any) -> None:
        def kind(tensor: Any) -> tuple[bool, bool]:
            return isinstance(tensor, torch.nn.Parameter), self.history.is_random(tensor)

        held = dict(_held(model))
        tests: list[Callable[[str, str], bool]] = [
            lambda ours, theirs: ours == theirs,
            lambda ours, theirs: (
                kind(held[ours])[0] == kind(self.inputs[theirs])[0]
                and _equal(held[ours], self.inputs[theirs])
            ),
            lambda ours, theirs: kind(held[ours]) == kind(self.inputs[theirs]) == (True, True),
        ]
        for test in tests:
            found = {name: self.sources(tensor) for name, tensor in held.items()}
            free = [name for name in self.inputs if not any(name in names for names in found.values())]
            for ours in (name for name, names in found.items() if not names):
                fitting = (
                    name for name in free if _alike(held[ours], self.inputs[name]) and test(ours, name)
                )
                if theirs := next(fitting, None):
                    free.remove(theirs)
                    self._paired[place_of(held[ours])] = theirs
                    self.guesses += [f"the candidate's {ours} is taken for {theirs}"] * (ours != theirs)
