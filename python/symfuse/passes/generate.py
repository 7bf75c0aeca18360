"""sgraph-generate."""

from dataclasses import dataclass

from symfuse.passes.base import option
from symfuse.passes.regional import Note, RegionPass
from symfuse.passes.setting import Setting
from symfuse.search.generate import generate
from symfuse.sgraph.ir import Region


@dataclass(frozen=True)
class Generate(RegionPass):
    """Cut the source and its variants into kernels, and map their axes to grids and loops.

    Before: a region's term and variants.  After: also its families, in which every size is a symbol.
    """

    name = "sgraph-generate"
    exhaustive: bool = option(False, help="keep every set of cuts and every mapping; for small regions")

    def transform(self, region: Region, setting: Setting, note: Note) -> Region:
        return generate(region, setting.device, setting.typical, self.exhaustive)
