"""sgraph-rewrite."""

from dataclasses import dataclass, replace

from symfuse.algebra import Definition
from symfuse.errors import Unsupported
from symfuse.passes.regional import Note, RegionPass
from symfuse.passes.setting import Setting
from symfuse.search.variants import variants
from symfuse.search.work import Extents
from symfuse.sgraph.ir import Region
from symfuse.sgraph.sizes import size_classes


@dataclass(frozen=True)
class Rewrite(RegionPass):
    """Saturate each definition with the rule table, and keep a few algebraically different variants.

    Before: `sum[k](x * r * w)`.  After: that, and the variant `r * sum[k](x * w)`.
    """

    name = "sgraph-rewrite"

    def transform(self, region: Region, setting: Setting, note: Note) -> Region:
        found: list[Definition] = []
        for definition in region.program.definitions:
            try:
                found += variants(definition, Extents(size_classes([definition], setting.typical)[-1].sizes))
            except Unsupported as refusal:
                note(f"{definition.tensor.name} was not rewritten: {refusal.message}")
        return replace(region, variants=tuple(found), funnel={**region.funnel, "variants": len(found)})
