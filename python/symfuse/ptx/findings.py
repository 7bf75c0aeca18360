"""What the sanitizer reports."""

from dataclasses import dataclass

from symfuse.errors import SymfuseError


@dataclass(frozen=True)
class Finding:
    """A fault in a kernel.

    `kind` is out-of-bounds, misaligned, race, async-read, missing-fence, divergent-barrier, deadlock,
    undefined or trap. `line` counts in the PTX;
    `location` is the source line where the PTX records one.
    """

    kind: str
    message: str
    location: str
    line: int

    def __str__(self) -> str:
        return f"{self.location}: {self.kind}: {self.message}"


class KernelFault(SymfuseError):
    """A finding, raised."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(f"{finding.kind}: {finding.message}", finding.location)
        self.finding = finding


class Endless(SymfuseError):
    """A kernel that did not finish."""

    exit_status = 3


class OutOfMemory(SymfuseError, MemoryError):
    """A run that needs more memory than the process may have."""

    exit_status = 3
