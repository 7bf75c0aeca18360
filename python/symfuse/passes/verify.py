"""sgraph-verify."""

from collections import Counter
from dataclasses import dataclass, replace

from symfuse.algebra import Program
from symfuse.passes.base import option
from symfuse.passes.regional import Note, RegionPass
from symfuse.passes.setting import Setting
from symfuse.sgraph.ir import Family, Region
from symfuse.sgraph.sizes import size_classes


@dataclass(frozen=True)
class Verify(RegionPass):
    """Prove each family equal to the source for all sizes, then put it through the numerical gate.

    Before: families.  After: those that passed, each with its proof, and a remark for each of the others.
    """

    name = "sgraph-verify"
    solvers = ("symfuse.prove.verify",)
    first: bool = option(False, help="keep only the fastest family that passes, for each class of sizes")

    def transform(self, region: Region, setting: Setting, note: Note) -> Region:
        funnel = Counter(region.funnel)
        kept = [
            family
            for families in region.groups.values()
            for family in self._passing(region.program, families, setting, note, funnel)
        ]
        return replace(region, families=tuple(kept), funnel={**funnel, "proved": len(kept)})

    def _passing(
        self, program: Program, families: list[Family], setting: Setting, note: Note, funnel: Counter[str]
    ) -> list[Family]:
        from symfuse.prove.verify import NotProved, verify

        classes = size_classes(
            [program.definition(tensor) for tensor in families[0].results], setting.typical
        )
        verdicts: dict[int, Family | None] = {}
        for size_class in classes:
            places = list(range(len(families)))
            if self.first:
                times = [setting.tuner.predict(family, size_class.sizes) for family in families]
                places.sort(key=times.__getitem__)
            for place in places:
                try:
                    if place not in verdicts:
                        verdicts[place] = verify(program, families[place], classes[-1].sizes)
                except NotProved as failure:
                    verdicts[place] = None
                    funnel[f"dropped by {failure.stage}"] += 1
                    note(f"removed a family: {failure}")
                if self.first and verdicts[place]:
                    break
        return [family for _, family in sorted(verdicts.items()) if family]
