"""What a compiled function takes and gives. It travels in the function's reflection, as JSON."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass

KEY, DRIVER_KEY = "symfuse.signature", "symfuse.driver"
FORMAT = 1


@dataclass(frozen=True)
class Port:
    """An argument or a result. `dtype` is NumPy's name, or None if the module does not say.

    A scalar has no `shape`. A run-time size is its name, or `?`. `is_updated` marks a tensor that is changed
    in place. `is_signless` marks an integer of MLIR's, which may stand for an unsigned one.
    """

    name: str
    dtype: str | None = None
    shape: Sequence[int | str] | None = None
    is_updated: bool = False
    is_signless: bool = False

    @property
    def type(self) -> str:
        return (self.dtype or "any") + ("" if self.shape is None else f"[{', '.join(map(str, self.shape))}]")

    def __str__(self) -> str:
        return f"{self.name}: {self.type}" if self.name else self.type


@dataclass(frozen=True)
class Signature:
    function: str
    arguments: Sequence[Port]
    results: Sequence[Port]

    def __str__(self) -> str:
        arguments, results = (", ".join(map(str, ports)) for ports in (self.arguments, self.results))
        is_bare = len(self.results) == 1 and not self.results[0].name
        return f"{self.function}({arguments}) -> {results if is_bare else f'({results})'}"

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, **dataclasses.asdict(self)})

    @staticmethod
    def from_json(text: str | None) -> "Signature | None":
        """None if there is none, or a later symfuse wrote it: the function can still be called."""
        if (fields := json.loads(text or "{}")).get("format") != FORMAT:
            return None
        return Signature(
            fields["function"], *([Port(**it) for it in fields[key]] for key in ("arguments", "results"))
        )
