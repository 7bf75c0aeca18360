"""Copies of a convolution's operands with their channels last, for a GPU.

Its copies and tensor cores move 16 bytes of the depth at once, and a tap shifts a row by less than that. The
importer lays out the tensors between convolutions so; weights and a function's arguments need a kernel. Each
copy is as large as its tensor, and that of a constant is made once, when the module loads.
"""

from collections.abc import Iterator
from dataclasses import replace

from symfuse.algebra import Axis, Definition, Tensor, Term, canonical, rewrite, walk
from symfuse.search.blocks import Stores
from symfuse.search.work import reductions

_FEWEST_CHANNELS = 8


def forms(stores: Stores) -> Iterator[tuple[list[Definition], Stores]]:
    """Copies to make, and the stores as they read them: of all the operands, and of the weights alone."""
    found = {
        tensor: own for fold in reductions(*(s.term for s in stores)) for tensor, own in _misplaced(fold)
    }
    everything = {tensor: place for tensor, (place, _) in found.items()}
    weights = {tensor: place for tensor, (place, slides) in found.items() if not slides}
    for places in filter(None, [everything, weights][: 1 + (everything != weights)]):
        copies = {tensor: _copy(tensor, place, stores[0].tensor.name) for tensor, place in places.items()}

        def redirect(node: Term, places: dict = places, copies: dict = copies) -> Term:
            if node.op != "load" or node.attr not in places:
                return node
            return copies[node.attr].tensor[_with_last(node.args, places[node.attr])]

        yield [*copies.values()], tuple(replace(s, term=canonical(rewrite(s.term, redirect))) for s in stores)


def _with_last(items: tuple, place: int) -> tuple:
    return (*items[:place], *items[place + 1 :], items[place])


def _copy(tensor: Tensor, place: int, stem: str) -> Definition:
    shape = _with_last(tensor.shape, place)
    *others, channel = axes = tuple(Axis(f"i{at}", extent) for at, extent in enumerate(shape))
    source = tensor[(*others[:place], channel, *others[place:])]
    return Definition(replace(tensor, name=f"{stem}_{tensor.name}", shape=shape), axes, source)


def _misplaced(fold: Term) -> Iterator[tuple[Tensor, tuple[int, bool]]]:
    """If the fold is a convolution: each operand whose channels are not last, their place, and whether the
    window slides over it."""
    depth, body = list[Axis](), fold
    while body.op == "sum":
        depth, body = [*depth, body.attr], body.args[0]
    if body.op != "mul" or len(depth) < 2:
        return
    a, b = body.args
    own, loads = a.free ^ b.free, [node for node in walk(a, b) if node.op == "load"]
    taps = {axis for load in loads for at in load.args if at.free & own for axis in at.free if axis in depth}
    channels = [axis for axis in depth if axis not in taps and axis in a.free & b.free]
    if not taps or not channels:
        return
    channel = max(
        channels, key=lambda axis: axis.extent if isinstance(axis.extent, int) else _FEWEST_CHANNELS
    )
    if isinstance(channel.extent, int) and channel.extent < _FEWEST_CHANNELS:
        return
    for load in (load for load in loads if load.free & taps and load.dtype.bits >= 8):
        places = [place for place, at in enumerate(load.args) if channel in at.free]
        if len(places) == 1 and any(extent != 1 for extent in load.attr.shape[places[0] + 1 :]):
            yield load.attr, (places[0], any(at.free & taps and at.free & own for at in load.args))
