"""What an instruction can act on, besides its threads' registers."""

from symfuse.ptx.addresses import Region
from symfuse.ptx.batch import Batch
from symfuse.ptx.memory import Memory
from symfuse.ptx.signals import Signals


class Machine(Batch):
    """A batch with its memory. `addressed` are the variables whose address the kernel takes, and `products`
    the numbers of its `wgmma` instructions."""

    memory: Memory
    signals: Signals
    products: list[int]
    addressed: list[Region]
