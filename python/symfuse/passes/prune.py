"""sgraph-prune."""

from dataclasses import dataclass

from symfuse.passes.base import option
from symfuse.passes.regional import Note, RegionPass
from symfuse.passes.setting import Setting
from symfuse.search.prune import prune
from symfuse.sgraph.ir import Region


@dataclass(frozen=True)
class Prune(RegionPass):
    """Drop the families that no choice of sizes can make legal or fastest.

    Before: a region with every generated family.  After: the survivors, fastest first, and a count for each
    reason.
    """

    name = "sgraph-prune"
    keep: int = option(8, help="most families to keep for a group of results", minimum=1)

    def transform(self, region: Region, setting: Setting, note: Note) -> Region:
        return prune(region, setting.device, setting.typical, setting.tuner.predict, self.keep)
