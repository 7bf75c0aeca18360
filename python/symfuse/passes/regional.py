"""Passes that work on one region at a time, each distinct region once, in a process that can be killed."""

import importlib
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar

from iree.compiler import ir

from symfuse.errors import SymfuseError, Unsupported
from symfuse.executor import Limits, open_executor
from symfuse.passes.base import remark
from symfuse.passes.diagnostics import describe
from symfuse.passes.progress import track
from symfuse.passes.setting import Setting, TargetedPass
from symfuse.prove.egraph import BINDINGS
from symfuse.sgraph import dialect
from symfuse.sgraph.ir import Region

LIMITS = Limits(seconds=300, bytes=4 << 30)
"""Far above what any region takes: counts bound the search, and this only stops a solver that hangs."""

Note = Callable[[str], None]


@dataclass(frozen=True)
class Outcome:
    """A region after some passes, with their remarks."""

    region: Region
    notes: tuple[str, ...] = ()


def run_stages(stages: "list[RegionPass]", region: Region, setting: Setting) -> Outcome:
    notes: list[str] = []
    for stage in stages:
        region = stage.transform(region, setting, notes.append)
    return Outcome(region, tuple(notes))


def reason_for(failure: Exception) -> str:
    """Why a region's job failed, for a remark that has the region's location already."""
    return failure.message if isinstance(failure, SymfuseError) else describe(failure)


@contextmanager
def jobs(*modules: str) -> Iterator[Executor]:
    """Where regions are searched. `modules` are imported once, here, and not again by every job."""
    for name in modules:
        importlib.import_module(name)
    if BINDINGS not in sys.modules:
        with open_executor(limits=LIMITS) as executor:
            yield executor
        return
    # A Python program that uses egglog itself cannot fork our jobs, so they run where they cannot be killed.
    thread = ThreadPoolExecutor(1)
    try:
        yield thread
    finally:
        thread.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class RegionPass(TargetedPass):
    solvers: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def transform(self, region: Region, setting: Setting, note: Note) -> Region:
        """The region after this pass. `note` makes a remark at the region's location."""

    def apply(self, module: ir.Operation) -> None:
        try:
            setting = self.setting(module)
        except Unsupported:
            # sgraph-lower gives the reason, when it puts the source back.
            return
        uses = [(op, dialect.read(op)) for op in dialect.find(module)]
        distinct: list[Region] = []
        distinct += (region for _, region in uses if region not in distinct)
        with jobs(*self.solvers) as executor:
            futures = [executor.submit(run_stages, [self], region, setting) for region in distinct]
            for op, region in track(uses, self.name, len(uses)):
                try:
                    outcome = futures[distinct.index(region)].result()
                except Exception as failure:
                    # Without families the region falls back, and the rest of the module goes on.
                    outcome = Outcome(
                        replace(region, families=()), (f"{self.name} gave up: {reason_for(failure)}",)
                    )
                for note in outcome.notes:
                    remark(op.location, note)
                dialect.write(op, outcome.region)
