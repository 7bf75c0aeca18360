"""What every pass shares: options, the marker attribute, and the ways to run it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from iree.compiler import ir

from symfuse.errors import UsageError
from symfuse.passes.diagnostics import failure_diagnostics, remark, warning
from symfuse.passes.options import format_options, option, options_of, parse_options
from symfuse.sgraph import dialect

__all__ = ["Pass", "marked_passes", "option", "remark", "warning"]

# iree-compile exits with 0 when it cannot parse its pipeline, so builds need evidence that a pass ran.
MARKER = "sgraph.passes"


def marked_passes(module: ir.Operation) -> list[str]:
    """The names of the passes that have run on `module`, in order."""
    return [name.value for name in module.attributes[MARKER]] if MARKER in module.attributes else []


@dataclass(frozen=True)
class Pass(ABC):
    """A pass over a whole module. A subclass is a frozen dataclass whose fields come from `option`."""

    name: ClassVar[str]
    leaves_marker: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for known in options_of(type(self)):
            known.check(getattr(self, known.field))

    @classmethod
    def parse(cls, options: str) -> Self:
        """Build the pass from the text between its braces in a pipeline."""
        return cls(**parse_options(options_of(cls), options))

    def __str__(self) -> str:
        """The pass as an element of a textual pipeline."""
        options = format_options(options_of(type(self)), vars(self))
        return f"{self.name}{{{options}}}" if options else self.name

    @property
    def __name__(self) -> str:
        """What `PassManager.add` calls the pass."""
        return self.name

    @abstractmethod
    def apply(self, module: ir.Operation) -> None:
        """Change `module` in place. Its context and location are the current ones."""

    def run(self, module: ir.Operation | ir.OpView | ir.Module) -> None:
        """Apply the pass and leave the marker. A failure is a `SymfuseError`."""
        operation = module.operation
        if operation.name != "builtin.module":
            raise UsageError(f"must run on builtin.module, not on {operation.name}")
        with operation.context, operation.location:
            # The IR may have been edited by hand since the last pass.
            dialect.verify(operation)
            self.apply(operation)
            if self.leaves_marker:
                names = [*marked_passes(operation), self.name]
                operation.attributes[MARKER] = ir.ArrayAttr.get([ir.StringAttr.get(name) for name in names])

    def __call__(self, module: ir.Operation, external_pass: Any) -> None:
        """The callback of `PassManager.add`, which no exception may leave."""
        try:
            self.run(module)
        except BaseException as failure:
            for location, message in failure_diagnostics(self.name, failure, module.location):
                location.emit_error(message)
            external_pass.signal_pass_failure()
