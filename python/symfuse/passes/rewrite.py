"""sgraph-rewrite."""

from dataclasses import dataclass, replace

from symfuse.algebra import Definition
from symfuse.errors import Unsupported
from symfuse.passes.regional import Note, RegionPass
from symfuse.passes.setting import Setting
from symfuse.search.variants import variants
from symfuse.search.work import Extents
from symfuse.sgraph.ir import Region, Step
from symfuse.sgraph.sizes import size_classes


@dataclass(frozen=True)
class Rewrite(RegionPass):
    """Saturate each definition with the rule table, and keep a few algebraically different variants.

    Before: `sum[k](x * r * w)`.  After: that, and the variant `r * sum[k](x * w)`.
    """

    name = "sgraph-rewrite"

    def transform(self, region: Region, setting: Setting, note: Note) -> Region:
        found: dict[Definition, tuple[Step, ...]] = {}
        for definition in region.program.definitions:
            try:
                classes = size_classes([definition], setting.typical)
                found |= variants(definition, *(Extents(size_class.sizes) for size_class in classes[::-1]))
            except Unsupported as refusal:
                note(f"{definition.tensor.name} was not rewritten: {refusal.message}")
        funnel = {**region.funnel, "variants": len(found)}
        return replace(region, variants=tuple(found), steps=found, funnel=funnel)
