"""Compiles a workload, with symfuse or with stock IREE, and counts its dispatches."""

import functools
import json
import platform
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from symfuse.bench.cache import cached
from symfuse.driver.compile import compile
from symfuse.toolchain.source import Source
from symfuse.toolchain.stock import compile_stock

STOCK_LEVELS = ("O0", "O3")


@dataclass(frozen=True)
class Build:
    """A `.vmfb`. `dispatches` counts the kernel launches in its code, and `transfers` its copies and fills.

    For CUDA, `hal` is the module's IR just before it became bytecode, from which its launches can be read.
    `report` is the optimizer's, and `tuned` its IR once each kernel has a schedule.
    """

    module: bytes
    dispatches: int
    transfers: int
    hal: str | None
    report: dict[str, Any] | None = None
    tuned: bytes | None = None

    @property
    def kernels(self) -> list[dict[str, Any]]:
        """What the report says of each of our kernels, region by region."""
        regions = self.report["regions"] if self.report else []
        return [kernel for region in regions for family in region["families"] for kernel in family["kernels"]]


def build_ours(source: Source, target: str = "cpu", iree_flags: Sequence[str] = (), **options: Any) -> Build:
    with tempfile.TemporaryDirectory(prefix="symfuse-") as folder:
        path = Path(folder, "report.json")
        tuned = Path(options.get("save_tuned") or Path(folder, "tuned.mlir"))
        options |= {"report": path} | ({} if target == "cpu" else {"save_tuned": tuned})
        build = _build(functools.partial(compile, source, **options), target, iree_flags)
        saved = tuned.read_bytes() if target != "cpu" and tuned.exists() else None
        return replace(build, report=json.loads(path.read_text(encoding="utf-8")), tuned=saved)


def build_stock(
    source: Source, level: str = "O0", target: str = "cpu", iree_flags: Sequence[str] = ()
) -> Build:
    flags = [*iree_flags, f"--iree-opt-level={level}"]
    build = functools.partial(_build, functools.partial(compile_stock, source), target, flags)
    return (
        cached(source, ("stock", target, flags, _processor()), build) if isinstance(source, Path) else build()
    )


def _build(compiler: Callable[..., bytes], target: str, iree_flags: Sequence[str]) -> Build:
    with tempfile.TemporaryDirectory(prefix="symfuse-") as folder:
        path, dump = Path(folder, "statistics.json"), "--iree-scheduling-dump-statistics"
        flags = [*iree_flags, f"{dump}-format=json", f"{dump}-file={path}"]
        if target == "cpu":
            module, hal = compiler(target=target, iree_flags=flags), None
        else:
            hal = compiler(target=target, iree_flags=[*flags, "--compile-to=hal"]).decode()
            module = compile_stock(hal, target=target, iree_flags=[*iree_flags, "--compile-from=hal"])
        counts = json.loads(path.read_text(encoding="utf-8"))["stream-aggregate"]["execution"]
    return Build(module, counts["dispatch-count"], counts["copy-count"] + counts["fill-count"], hal)


def _processor() -> list[str]:
    """A module for the host CPU runs only where its instructions exist, and home folders are shared."""
    text = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    return [platform.machine(), *re.findall(r"^(?:model name|flags|Features)\s*:.*", text, re.MULTILINE)[:2]]
