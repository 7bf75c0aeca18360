"""One call of a model's `forward`, recorded."""

import contextlib
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

import torch
from torch._library.custom_ops import OPDEFS
from torch.utils._pytree import tree_map_only

from symfuse.check.frontends.models.pretence import Pretence
from symfuse.check.frontends.models.weights import Weights
from symfuse.check.frontends.recording import Recording
from symfuse.check.frontends.scalars import Datum
from symfuse.check.frontends.tensors import Tensors, memory_of, place_of
from symfuse.errors import SymfuseError, Unsupported, UsageError
from symfuse.ptx.memory import global_base

_CURRENT: ContextVar["Session | None"] = ContextVar("session", default=None)
_FACTS = {"__get__", "size", "stride", "dim", "numel", "is_contiguous", "element_size", "__repr__", "__len__"}
_VIEWS = {"T", "mT", "H", "mH", "data", "real"}


class Session(Pretence):
    """`weights` says what the model's real tensors stand for, and `named` has the inputs that they may be.

    The user's code may catch an error and go another way, so the first `failure` is kept.
    """

    def __init__(self, recording: Recording, weights: Weights) -> None:
        super().__init__()
        self.recording, self.tensors, self.weights = recording, Tensors(recording), weights
        self.named: dict[str, Any] = {}
        self.failure: SymfuseError | None = None
        self.resources = contextlib.ExitStack()
        self.conversations: dict[object, Any] = {}
        self._adopted: dict[Hashable, tuple[Any, Any]] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            with self.resources, torch.no_grad(), self:
                yield
        finally:
            _CURRENT.reset(token)
            if self.failure:
                raise self.failure

    @staticmethod
    @contextlib.contextmanager
    def entered(what: str) -> Iterator["Session"]:
        """For a launch, which comes from the user's code and not through PyTorch."""
        if (session := _CURRENT.get()) is None:
            raise Unsupported(f"{what} is called outside forward, where it cannot be recorded")
        with session.paused(), session._keeping_failure():
            yield session

    @contextlib.contextmanager
    def _keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except SymfuseError as error:
            self.refuse(error)

    def refuse(self, error: SymfuseError) -> NoReturn:
        self.failure = self.failure or error
        raise error

    def adopted(self, values: Any) -> Any:
        """Values with a recorded tensor for each real one."""
        return tree_map_only(torch.Tensor, self._adopt, values)

    def _adopt(self, tensor: Any) -> Any:
        if tensor.is_meta:
            return tensor
        if place_of(tensor) not in self._adopted:
            self._adopted[place_of(tensor)] = self._meaning(tensor), tensor
        return self._adopted[place_of(tensor)][0]

    def _meaning(self, tensor: Any) -> Any:
        weights = self.weights
        if name := weights.name_of(tensor):
            meta = self.named[name]
            is_laid_alike = tensor.is_contiguous() or meta.stride() == tensor.stride()
            return meta if is_laid_alike else self.tensors.laid_out_as(meta, tensor)
        origin = weights.history.origin_of(tensor)
        is_view = origin and any(memory_of(operand) == memory_of(tensor) for operand in origin.operands)
        if origin and (is_view or weights.sources(tensor)):
            return origin.again(self.tensors.call, self._adopt)
        if weights.history.is_random(tensor):
            raise UsageError(
                f"a random tensor of shape {list(tensor.shape)} is none of the reference's; give it "
                "the name and the shape that it has there, or draw both in the same order"
            )
        return self.tensors.constant(tensor)

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        if name in _FACTS and getattr(getattr(function, "__self__", None), "__name__", "") not in _VIEWS:
            return function(*args, **kwargs)
        if custom := OPDEFS.get(
            getattr(function, "_name", None) or getattr(function, "_qualified_op_name", "")
        ):
            with self:
                return custom._backend_fns.get("cuda", custom._init_fn)(*args, **kwargs)
        with self._keeping_failure():
            if torch.is_autocast_enabled("cuda"):
                raise Unsupported("autocast is not modelled; convert the tensors with .to()")
            if name == "__set__" and function.__self__.__name__ == "data":
                return self._repoint(*args)
            args, kwargs = self.adopted(tree_map_only(Datum, lambda datum: datum.tensor, (args, kwargs)))
            if name == "data_ptr":
                start = self.tensors.start_of(args[0])
                return global_base(start.buffer) + start.offset
            if name == "item" and args[0].numel() == 1 and self.tensors.known(args[0]) is None:
                wide = torch.float64 if args[0].is_floating_point() else torch.int64
                return Datum(
                    self.tensors.call(lambda x: x.reshape(()).to(wide, copy=True), args), self.refuse
                )
            if name == "tensor" and isinstance(args[0], torch.Tensor):
                dtype = kwargs.get("dtype") or (
                    torch.float32 if args[0].dtype == torch.float64 else args[0].dtype
                )
                return self.tensors.call(lambda x: x.to(dtype, copy=True), args[:1])
            return self.tensors.call(function, args, kwargs)

    def _repoint(self, tensor: Any, other: Any) -> None:
        """`tensor.data = other`, as `Module.to` does it."""
        if place_of(self._adopt(tensor)) != place_of(self._adopt(other)):
            raise Unsupported("forward assigns to a tensor's .data, as Module.to does; convert in __init__")
