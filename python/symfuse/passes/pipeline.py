"""sgraph-superoptimize."""

import time
from concurrent.futures import wait
from dataclasses import dataclass, replace

from iree.compiler import ir

from symfuse import report
from symfuse.algebra import Program
from symfuse.errors import SymfuseError, Unsupported
from symfuse.files import replacing
from symfuse.passes.base import option, remark, warning
from symfuse.passes.diagnostics import describe
from symfuse.passes.generate import Generate
from symfuse.passes.importing import outline_regions
from symfuse.passes.lower import Lower
from symfuse.passes.progress import track
from symfuse.passes.prune import Prune
from symfuse.passes.regional import Outcome, RegionPass, jobs, run_stages
from symfuse.passes.rewrite import Rewrite
from symfuse.passes.setting import Setting, TargetedPass
from symfuse.passes.tune import Tune
from symfuse.passes.verify import Verify
from symfuse.sgraph import dialect
from symfuse.sgraph.dialect.syntax import place_of
from symfuse.sgraph.ir import Region
from symfuse.tune.cache import Cache


@dataclass(frozen=True)
class Superoptimize(TargetedPass):
    """Run the seven passes in one process, searching each distinct region once and the regions in parallel.

    Before: linalg.  After: dispatches of proved, tuned kernels, beside whatever was left to IREE.
    """

    name = "sgraph-superoptimize"
    budget: float | None = option(
        None, help="seconds after which the search stops", minimum=0, metavar="SECONDS"
    )
    tune: str = option(
        "model", help="rank by the model, or also time the best few", choices=("model", "measure")
    )
    cluster: str | None = option(None, help="a Dask scheduler whose workers do the timing", metavar="ADDRESS")
    rank: int = option(0, help="take each group's n-th best candidate, to calibrate the model", minimum=0)
    strict: bool = option(False, help="make it an error when a region falls back to IREE")
    report: str | None = option(None, help="write a report: FILE.json or FILE.html", metavar="FILE")
    save_tuned: str | None = option(
        None, help="write the IR after sgraph-tune, to edit and lower", metavar="FILE"
    )

    def apply(self, module: ir.Operation) -> None:
        if self.report:
            report.check_path(self.report)
        try:
            setting = self.setting(module)
        except Unsupported as refusal:
            if self.strict:
                raise
            warning(module.location, f"left to IREE: {refusal.message}")
            if self.report:
                report.write(self.report, [], [(place_of(module.location), refusal.message)], None)
            return
        left_alone = outline_regions(module)
        for location, reason in left_alone:
            remark(location, f"left to IREE: {reason}")
        uses = [(op, dialect.read(op)) for op in dialect.find(module)]
        outcomes = self._search(list(dict.fromkeys(region.program for _, region in uses)), setting, module)
        given_up = {}
        for place, (op, region) in enumerate(uses):
            outcome = outcomes[region.program]
            uses[place] = op, replace(outcome.region, location=region.location)
            if not _is_complete(outcome.region):
                given_up[place] = (
                    outcome.notes[-1] if outcome.notes else "the back end can schedule no family"
                )
            else:
                for note in outcome.notes:
                    remark(op.location, note)
            if self.save_tuned:
                dialect.write(*uses[place])
        if self.save_tuned:
            with replacing(self.save_tuned) as path:
                path.write_text(module.get_asm(enable_debug_info=True), encoding="utf-8")
        reasons = Lower(strict=self.strict).lower(module, uses, given_up)
        if self.report:
            regions = [
                replace(r, families=()) if place in reasons else r for place, (_, r) in enumerate(uses)
            ]
            left = [(place_of(location), reason) for location, reason in left_alone]
            left += [(regions[place].location, reason) for place, reason in sorted(reasons.items())]
            report.write(self.report, regions, left, setting.device)

    def _search(
        self, programs: list[Program], setting: Setting, module: ir.Operation
    ) -> dict[Program, Outcome]:
        """A record from the cache, the full search or, where that is cut short, the search without variants."""

        def cache(tune: str) -> Cache:
            options = {"tune": tune, "sizes": setting.typical, "rank": self.rank}
            return Cache(setting.device, options, lambda text: warning(module.location, text))

        own, measured = cache(self.tune), cache("measure")
        cached = {program: measured.get(program) or own.get(program) for program in programs}
        outcomes = {program: Outcome(region) for program, region in cached.items() if region}
        fresh = [program for program in programs if program not in outcomes]
        if not fresh:
            return outcomes
        deadline = None if self.budget is None else time.monotonic() + self.budget
        by_model = self.tune == "model"
        plain: list[RegionPass] = [Generate(), Prune(), Verify(first=True), Tune()]
        full: list[RegionPass] = [
            Rewrite(),
            Generate(),
            Prune(),
            Verify(first=by_model and not self.rank),
            *[Tune(rank=self.rank)] * by_model,
        ]
        # Under a budget, something is proved first; otherwise the plain search only stands in for a failure.
        fallbacks = {} if deadline is None else _run(plain, fresh, setting, deadline)
        found = _run(full, fresh, setting, deadline)
        failed = [program for program in fresh if not _is_complete(found[program].region)]
        if deadline is None:
            fallbacks = _run(plain, failed, setting, None)
        for program in fresh:
            if program in failed:
                notes = found[program].notes[-1:] + fallbacks[program].notes[-1:] * (not found[program].notes)
                outcomes[program] = Outcome(fallbacks[program].region, notes)
                continue
            region, notes = found[program].region, ()
            if not by_model:
                told: list[str] = []
                region = Tune(cluster=self.cluster).measured(region, setting, module, told.append)
                notes = tuple(told)
            outcomes[program] = Outcome(region, notes)
            if not notes:
                own.put(region)
        return outcomes


def _run(
    stages: list[RegionPass], programs: list[Program], setting: Setting, deadline: float | None
) -> dict[Program, Outcome]:
    outcomes = {}
    with jobs(*Verify.solvers, f"symfuse.tune.{setting.device.kind}") as executor:
        futures = {
            program: executor.submit(run_stages, stages, Region(program), setting) for program in programs
        }
        for program, job in track(futures.items(), "searching", len(futures)) if futures else ():
            if not wait([job], None if deadline is None else max(0, deadline - time.monotonic())).done:
                outcomes[program] = Outcome(Region(program), ("the search ran out of its budget",))
                continue
            try:
                outcomes[program] = job.result()
            except Exception as failure:
                cause = failure.message if isinstance(failure, SymfuseError) else describe(failure)
                outcomes[program] = Outcome(Region(program), (f"the search failed: {cause}",))
    return outcomes


def _is_complete(region: Region) -> bool:
    computed = {tensor for family in region.families for tensor in family.results}
    return all(definition.tensor in computed for definition in region.program.definitions)
