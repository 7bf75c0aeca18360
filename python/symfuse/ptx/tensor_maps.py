"""Tensor maps, as a kernel builds them with `tensormap.replace`.

Their 128 bytes are opaque in PTX, so the fields lie here in an order of the interpreter's own. A map that the
driver has encoded cannot be read.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symfuse.errors import Unsupported
from symfuse.ptx.causality import Completion, parties
from symfuse.ptx.collectives import has_whole_warps
from symfuse.ptx.domain import Value, spread
from symfuse.ptx.machine import Machine
from symfuse.ptx.operands import Malformed, NotModelled, Step, address_reader, choice, moved, operands, reader
from symfuse.ptx.syntax import WARP, Immediate, Instruction
from symfuse.ptx.threads import Threads
from symfuse.ptx.transfers import place_of

_BYTES, _MOST_RANK, _MOST_BOX = 128, 5, 256
# Each field's first word, its width in bits, and how many it has.
_FIELDS = {
    "global_address": (0, 64, 1),
    "global_stride": (2, 64, _MOST_RANK - 1),
    "global_dim": (10, 32, _MOST_RANK),
    "box_dim": (15, 32, _MOST_RANK),
    "element_stride": (20, 32, _MOST_RANK),
    "rank": (25, 32, 1),
    "elemtype": (26, 32, 1),
    "interleave_layout": (27, 32, 1),
    "swizzle_mode": (28, 32, 1),
    "fill_mode": (29, 32, 1),
}
_SEAL_WORD, _SEAL = 31, 0x7E450A9
# By `elemtype`. The types that a copy rounds or flushes are left out.
_ELEMENT_BYTES = {0: 1, 1: 2, 2: 4, 3: 4, 4: 8, 5: 8, 6: 2, 7: 4, 9: 8, 10: 2}
_SWIZZLES = (0, 32, 64, 128)


def swizzled(addresses: np.ndarray, width: int) -> np.ndarray:
    """In rows of `width` bytes, the bits of an address from 7 up flip those that count 16-byte pieces."""
    return addresses ^ (addresses >> 3 & max(width - 16, 0))


@dataclass(frozen=True)
class TensorMap:
    """Dimensions are innermost first, and `strides` are in bytes, from the element's own on."""

    address: int
    sizes: list[int]
    strides: list[int]
    box: list[int]
    swizzle: int

    def flaw(self) -> str | None:
        row = self.box[0] * self.strides[0]
        rules = {
            "an address and strides that are multiples of 16": all(
                number % 16 == 0 for number in (self.address, *self.strides[1:])
            ),
            "sizes of 1 or more": min(self.sizes) > 0,
            f"a box of 1 to {_MOST_BOX} elements a side": min(self.box) > 0 and max(self.box) <= _MOST_BOX,
            "a box whose rows are a multiple of 16 bytes": row % 16 == 0,
            "a box whose rows are no wider than its swizzle": row <= (self.swizzle or row),
        }
        return next((rule for rule, holds in rules.items() if not holds), None)


def read_map(machine: Machine, lane: np.ndarray, address: Value, rank: int) -> TensorMap | None:
    """The map at a generic address, for one thread. A fault is reported, and gives None."""
    domain, memory = machine.domain, machine.memory
    acquired = machine.signals.acquired.get(
        (int(lane[0]) // machine.stride, int(memory.addresses(address)[0]))
    )
    if acquired is None or not acquired.is_known(lane)[0]:
        if not any(item.opcode == "tensormap" for item in machine.kernel.instructions):
            raise Unsupported("a tensor map that the kernel does not build is not modelled", machine.location)
        machine.report(
            "missing-fence", lane[0], "uses a tensor map before a fence.proxy.tensormap acquires it"
        )
        return None
    places = moved(domain, address, 16 * np.arange(_BYTES // 16))
    columns = memory.load(lane.repeat(_BYTES // 16), places, "generic", 32, 4)
    words = np.stack(
        [spread(domain.resolve(part, "a tensor map"), _BYTES // 16) for part in columns], 1
    ).ravel()
    if words[_SEAL_WORD] != _SEAL:
        machine.report(
            "undefined", lane[0], "uses a tensor map that no tensormap.cp_fenceproxy has published"
        )
        return None
    fields = {
        name: words[first:][: count * bits // 32].view(f"u{bits // 8}").tolist()
        for name, (first, bits, count) in _FIELDS.items()
    }
    (kind,), (mode,) = fields["elemtype"], fields["swizzle_mode"]
    if fields["rank"] != [rank - 1]:
        machine.report(
            "undefined", lane[0], f"gives {rank} coordinates to a map of rank {fields['rank'][0] + 1}"
        )
        return None
    is_plain = fields["interleave_layout"] == fields["fill_mode"] == [0] and kind in _ELEMENT_BYTES
    if not is_plain or mode >= len(_SWIZZLES) or set(fields["element_stride"][:rank]) != {1}:
        what = "interleaving, element strides, a fill of NaN, or a type that is rounded or packed"
        raise Unsupported(f"a tensor map with {what} is not modelled", machine.location)
    strides = [_ELEMENT_BYTES[kind], *fields["global_stride"][: rank - 1]]
    sizes, box = fields["global_dim"][:rank], fields["box_dim"][:rank]
    found = TensorMap(fields["global_address"][0], sizes, strides, box, _SWIZZLES[mode])
    if flaw := found.flaw():
        machine.report("undefined", lane[0], f"uses a tensor map that needs {flaw}")
        return None
    if found.swizzle and box[0] * strides[0] < found.swizzle:
        raise Unsupported("a box that is narrower than its swizzle is not modelled", machine.location)
    return found


def _replace(instruction: Instruction) -> Step:
    first, bits, count = _FIELDS[choice(instruction, _FIELDS)]
    place, *ordinal, source = operands(instruction, 3 if count > 1 else 2)
    number = ordinal[0] if ordinal else Immediate(0)
    if not isinstance(number, Immediate) or number.value not in range(_MOST_RANK):
        raise Malformed(f"needs a constant dimension below {_MOST_RANK}")
    (space, address), read = place_of(instruction, place), reader(source, f"b{bits}")
    offset = np.array([4 * first + int(number.value) * bits // 8])

    def step(machine: Machine, threads: Threads) -> None:
        if number.value < count:  # The last dimension has no stride.
            at = moved(machine.domain, address(machine, threads), offset)
            machine.memory.store(threads.lanes, at, space, bits, [read(machine, threads)])

    return step


def _publish(instruction: Instruction) -> Step:
    """A warp copies a map, a word a lane."""
    target, source, _ = operands(instruction, 3)
    to, origin = address_reader(target), address_reader(source)

    def step(machine: Machine, threads: Threads) -> None:
        if not has_whole_warps(machine, threads):
            return
        domain, memory, words = machine.domain, machine.memory, threads.lanes % WARP
        places = [moved(domain, read(machine, threads), 4 * words) for read in (origin, to)]
        if any((memory.addresses(place) % _BYTES != 4 * words).any() for place in places):
            machine.report(
                "misaligned", threads.lanes[0], f"copies a tensor map that is not aligned to {_BYTES}"
            )
        (value,) = memory.load(threads.lanes, places[0], "shared", 32, 1)
        seal = domain.known(np.array([_SEAL], np.uint32))
        value = domain.put(value, np.flatnonzero(words == _SEAL_WORD), seal, threads.width)
        memory.store(threads.lanes, places[1], "global", 32, [value])
        machine.clock.pass_warp_sync(threads.lanes)
        for lane, start in zip(threads.lanes[::WARP], memory.addresses(places[1])[::WARP], strict=True):
            machine.signals.acquired.pop((int(lane) // machine.stride, int(start)), None)

    return step


def acquire(instruction: Instruction) -> Step:
    address = address_reader(operands(instruction, 2)[0])

    def step(machine: Machine, threads: Threads) -> None:
        starts = spread(machine.memory.addresses(address(machine, threads)), threads.width)
        for start, where in parties(starts):
            for block, members in parties(threads.lanes[where] // machine.stride):
                fence = machine.signals.acquired.setdefault((block, start), Completion(machine.vector_clock))
                fence.witness(threads.lanes[where[members]])

    return step


def _decode(instruction: Instruction) -> Step:
    if instruction.modifiers[:2] == ("replace", "tile"):
        return _replace(instruction)
    if instruction.modifiers[:1] == ("cp_fenceproxy",):
        return _publish(instruction)
    raise NotModelled


DECODERS: dict[str, Callable[[Instruction], Step]] = {"tensormap": _decode}
