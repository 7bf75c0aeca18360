"""The outcome of a check."""

import math
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symfuse.files import replacing
from symfuse.prove.context import APPROXIMATIONS

FORMAT_VERSION = 1
FINDINGS = ("out-of-bounds", "race", "undefined", "different")
"""Where several apply, the earliest is the verdict."""


@dataclass(frozen=True, eq=False)
class Witness:
    """Inputs on which the programs were run, and what each gave at `index` of output number `output`."""

    inputs: tuple[np.ndarray, ...]
    output: int
    index: tuple[int, ...]
    reference: float
    candidate: float

    def __str__(self) -> str:
        where = f"output {self.output} at [{', '.join(map(str, self.index))}]"
        return f"{where}: the reference gives {self.reference:.9g} and the candidate {self.candidate:.9g}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz`. It has no bf16, so such inputs are widened, exactly, to f32."""
        arrays: dict[str, Any] = {
            f"input{number}": array.astype(np.float32) if array.dtype.name == "bfloat16" else array
            for number, array in enumerate(self.inputs)
        }
        facts = {name: getattr(self, name) for name in ("output", "index", "reference", "candidate")}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays, **facts, version=FORMAT_VERSION)


@dataclass
class Result:
    """`covered` of the `locations` output elements are proved equal, under `approximations`.

    `notes` say what the verdict rests on, or what might explain it. `names` are those of the inputs.
    """

    verdict: str
    message: str
    covered: int = 0
    locations: int = 0
    approximations: list[str] = field(default_factory=list)
    witness: Witness | None = None
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        return 0 if self.verdict == "equivalent" else 1 if self.verdict in FINDINGS else 3

    def __str__(self) -> str:
        lines = [f"{self.verdict}: {self.message}"]
        if self.verdict == "unknown" and self.locations:
            share = math.floor(1000 * self.covered / self.locations) / 10
            lines.append(f"  proved: {self.covered:,} of {self.locations:,} output locations ({share}%)")
        lines += [f"  assuming {name}: {APPROXIMATIONS[name]}" for name in self.approximations]
        lines += [f"  note: {note}" for note in self.notes]
        if self.witness and self.names:
            lines.append(f"  inputs: {', '.join(self.names)}")
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        names = ("verdict", "message", "covered", "locations", "approximations", "seconds", "notes")
        found = {"version": FORMAT_VERSION, **{name: getattr(self, name) for name in names}}
        if witness := self.witness:
            # JSON has no spelling for NaN or the infinities.
            values = [
                value if math.isfinite(value) else str(value)
                for value in (witness.reference, witness.candidate)
            ]
            found["witness"] = {
                "output": witness.output,
                "index": list(witness.index),
                "reference": values[0],
                "candidate": values[1],
                **({"inputs": self.names} if self.names else {}),
            }
        return found
