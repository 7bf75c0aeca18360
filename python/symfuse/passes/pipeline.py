"""sgraph-superoptimize."""

from dataclasses import dataclass, replace

from iree.compiler import ir

from symfuse import report
from symfuse.algebra import Program
from symfuse.errors import Unsupported
from symfuse.files import keep_inputs, replacing
from symfuse.lower import splice
from symfuse.passes import host
from symfuse.passes.base import option, remark, warning
from symfuse.passes.generate import Generate
from symfuse.passes.importing import outline_regions
from symfuse.passes.lower import Lower, mend_the_rest
from symfuse.passes.prune import Prune
from symfuse.passes.regional import Outcome, RegionPass
from symfuse.passes.rewrite import Rewrite
from symfuse.passes.searching import proved_again, search
from symfuse.passes.setting import Setting, TargetedPass
from symfuse.passes.tune import Tune
from symfuse.passes.verify import Verify
from symfuse.search.boundaries import settled
from symfuse.sgraph import dialect
from symfuse.sgraph.dialect.syntax import place_of
from symfuse.sgraph.sizes import size_classes
from symfuse.tune import devices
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
        source = place_of(module.location).rsplit(":", 2)[0]
        keep_inputs([self.report, self.save_tuned], [source, *host.inputs(), *devices.files_of(self.device)])
        try:
            setting = self.setting(module)
        except Unsupported as refusal:
            if self.strict:
                raise
            warning(module.location, f"left to IREE: {refusal.message}")
            if self.report:
                report.write(self.report, [], [(place_of(module.location), refusal.message)], None)
            mend_the_rest(module)
            return
        written, left_alone = outline_regions(module)
        for location, reason in left_alone:
            remark(location, f"left to IREE: {reason}")
        uses = [(op, dialect.read(op)) for op in dialect.find(module)]
        origins = {settled(own).program: (own, settled(own).steps) for own in written}
        outcomes = self._optimize(list(dict.fromkeys(region.program for _, region in uses)), setting, module)
        given_up = {}
        for place, (op, region) in enumerate(uses):
            outcome = outcomes[region.program]
            uses[place] = op, replace(outcome.region, location=region.location)
            if not outcome.region.is_covered:
                given_up[place] = outcome.notes[-1]
            else:
                for note in outcome.notes:
                    remark(op.location, note)
            if self.save_tuned:
                dialect.write(*uses[place])
        if self.save_tuned:
            with replacing(self.save_tuned) as path:
                path.write_text(dialect.with_locations(module), encoding="utf-8")
        reasons = Lower(strict=self.strict).lower(module, uses, given_up)
        mend_the_rest(module)
        if self.report:
            regions = [
                replace(r, families=()) if place in reasons else r for place, (_, r) in enumerate(uses)
            ]
            left = [(place_of(location), reason) for location, reason in left_alone]
            left += [(regions[place].location, reason) for place, reason in sorted(reasons.items())]
            largest = (
                size_classes([definition], setting.typical)[-1]
                for r in regions
                for definition in r.program.definitions
            )
            sizes = {name: value for size_class in largest for name, value in size_class.sizes.items()}
            report.write(self.report, regions, left, setting.device, sizes, origins)

    def _optimize(
        self, programs: list[Program], setting: Setting, module: ir.Operation
    ) -> dict[Program, Outcome]:
        """Each program's record from the cache, or else from a search, which is then recorded."""

        def cache(tune: str) -> Cache:
            options = {"tune": tune, "sizes": setting.typical, "rank": self.rank}
            return Cache(setting.device, options, lambda text: warning(module.location, text))

        own, measured = cache(self.tune), cache("measure")
        records = {program: measured.get(program) for program in programs}
        # A search is soon repeated, but timings may come from a machine that is no longer at hand.
        older = (measured.inherited(program) for program in programs if not records[program])
        for region in proved_again(list(filter(None, older)), setting):
            if splice.can_build(region, setting.device):
                records[region.program] = region
                measured.put(region)
        records = {program: records[program] or own.get(program) for program in programs}
        outcomes = {program: Outcome(region) for program, region in records.items() if region}
        by_model = self.tune == "model"
        stages: list[RegionPass] = [Rewrite(), Generate(), Prune(), Verify(first=by_model and not self.rank)]
        stages += [Tune(rank=self.rank)] if by_model else []
        unknown = [program for program in programs if program not in outcomes]
        for program, outcome in search(stages, unknown, setting, self.budget).items():
            if not by_model and not outcome.notes:
                notes: list[str] = []
                region = Tune(cluster=self.cluster).measured(outcome.region, setting, module, notes.append)
                outcome = Outcome(region, tuple(notes))
            if not outcome.notes:
                own.put(outcome.region)
            outcomes[program] = outcome
        return outcomes
