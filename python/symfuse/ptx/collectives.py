"""Semantics of the instructions that the threads of a warp run together."""

from collections.abc import Callable
from functools import cache

import numpy as np

from symfuse.ptx.domain import Value, spread
from symfuse.ptx.machine import Machine
from symfuse.ptx.operands import (
    NotModelled,
    Reader,
    Step,
    choice,
    items,
    last_type,
    operands,
    reader,
    writer,
)
from symfuse.ptx.syntax import BITS, BYTE_PAIRS, DTYPES, WARP, Immediate, Instruction
from symfuse.ptx.threads import Threads
from symfuse.ptx.transfers import place_of

_EVERY_LANE = 0xFFFFFFFF
_REDUCERS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def _mode(instruction: Instruction, *modes: str) -> str:
    """Which of its modes a `.sync` instruction has."""
    if "sync" not in instruction.modifiers:
        raise NotModelled
    return choice(instruction, modes)


def _members(machine: Machine, threads: Threads, read_mask: Reader) -> np.ndarray:
    """Each thread's member mask. A thread that its own mask leaves out has undefined behaviour."""
    mask = machine.domain.resolve(read_mask(machine, threads), "a member mask")
    if (mask != _EVERY_LANE).any() and len(outside := np.flatnonzero(mask >> threads.lanes % WARP & 1 == 0)):
        machine.report("divergent-barrier", threads.lanes[outside[0]], "is not in its own member mask")
    return mask


def _shuffle(instruction: Instruction) -> Step:
    mode = _mode(instruction, "up", "down", "bfly", "idx")
    target, *sources = operands(instruction, 5)
    writes = [writer(item, type) for item, type in zip(items(target), ("b32", "pred"), strict=False)]
    value, *controls, read_mask = (reader(source, "b32") for source in sources)

    def step(machine: Machine, threads: Threads) -> None:
        domain, lane = machine.domain, threads.lanes % WARP
        b, c = (domain.resolve(read(machine, threads), "a shuffle").astype(np.int64) for read in controls)
        mask = _members(machine, threads, read_mask)
        b, segment = b & 31, (c >> 8) & 31
        bound = (lane & segment) | (c & 31 & ~segment)
        if mode == "idx":
            source = (lane & segment) | (b & ~segment)
        else:
            source = lane - b if mode == "up" else lane + b if mode == "down" else lane ^ b
        valid = source >= bound if mode == "up" else source <= bound
        source = np.where(valid, source, lane)
        wanted = threads.lanes - lane + source
        positions = np.minimum(np.searchsorted(threads.lanes, wanted), threads.width - 1)
        result = domain.take(value(machine, threads), positions)
        absent = np.flatnonzero((threads.lanes[positions] != wanted) | ((mask >> source) & 1 == 0))
        if len(absent):
            result = domain.put(result, absent, domain.undefined(32), threads.width)
        for write, outcome in zip(writes, (result, domain.known(valid)), strict=False):
            write(machine, threads, outcome)

    return step


def _by_warp(threads: Threads, values: np.ndarray, fill: int = 0) -> np.ndarray:
    """For each thread, a row with the value of each lane of its warp."""
    warps = threads.lanes // WARP
    table = np.full((warps[-1] + 1, WARP), fill, values.dtype)
    table[warps, threads.lanes % WARP] = values
    return table[warps]


def _ballot(threads: Threads, truth: np.ndarray) -> np.ndarray:
    return np.packbits(_by_warp(threads, truth), axis=1, bitorder="little").view(np.uint32).reshape(-1)


def _vote(instruction: Instruction) -> Step:
    target, predicate, members = operands(instruction, 3)
    mode = _mode(instruction, "any", "all", "uni", "ballot")
    write = writer(target, "b32" if mode == "ballot" else "pred")
    read, read_mask = reader(predicate, "pred"), reader(members, "b32")

    def step(machine: Machine, threads: Threads) -> None:
        domain = machine.domain
        mask = _members(machine, threads, read_mask) & _ballot(threads, np.ones(1, bool))
        votes = _ballot(threads, domain.resolve(read(machine, threads), "a vote")) & mask
        outcomes = {"any": votes != 0, "all": votes == mask, "uni": (votes == 0) | (votes == mask)}
        write(machine, threads, domain.known(outcomes.get(mode, votes)))

    return step


def _active_mask(instruction: Instruction) -> Step:
    write = writer(operands(instruction, 1)[0], "b32")
    return lambda machine, threads: write(
        machine, threads, machine.domain.known(_ballot(threads, np.ones(1, bool)))
    )


def _elect(instruction: Instruction) -> Step:
    """The lowest lane of the mask leads."""
    target, members = operands(instruction, 2)
    (leader, chosen), read_mask = items(target, 2), reader(members, "b32")
    write_leader, write_chosen = writer(leader, "b32"), writer(chosen, "pred")

    def step(machine: Machine, threads: Threads) -> None:
        mask = _members(machine, threads, read_mask) & _ballot(threads, np.ones(1, bool))
        lowest = np.bitwise_count(~mask & mask - 1).astype(np.uint32)
        write_leader(machine, threads, machine.domain.known(lowest))
        write_chosen(machine, threads, machine.domain.known(lowest == threads.lanes % WARP))

    return step


def _reduce(instruction: Instruction) -> Step:
    target, source, members = operands(instruction, 3)
    type, name = choice(instruction, ("u32", "s32", "b32")), _mode(instruction, *_REDUCERS)
    write, read, read_mask = writer(target, type), reader(source, type), reader(members, "b32")

    def step(machine: Machine, threads: Threads) -> None:
        domain = machine.domain
        mask = _members(machine, threads, read_mask) & _ballot(threads, np.ones(1, bool))
        rows = _by_warp(threads, domain.resolve(read(machine, threads), "redux").view(DTYPES[type]))
        present = (mask[:, None] >> np.arange(WARP)) & 1 == 1
        start = {"min": rows.max(), "max": rows.min()}.get(name, rows.dtype.type(0))
        start = ~start if name == "and" else start
        total = _REDUCERS[name].reduce(rows, axis=1, where=present, initial=start, dtype=rows.dtype)
        write(machine, threads, domain.known(total.view(np.uint32)))

    return step


def has_whole_warps(machine: Machine, threads: Threads) -> bool:
    if not threads.whole_warps:
        machine.report(
            "divergent-barrier", threads.lanes[0], "runs a matrix instruction without its whole warp"
        )
    return threads.whole_warps


@cache
def _matrix_sources(warps: int, count: int, transposed: bool) -> tuple[np.ndarray, list[list[np.ndarray]]]:
    """The lanes that give row addresses; and for each matrix and half, where each lane's element is found
    among the loaded rows, which are laid out as [column, warp, matrix, row]."""
    warp, lane = np.divmod(np.arange(warps * WARP), WARP)
    sources = []
    for matrix in range(count):
        halves = []
        for half in range(2):
            row, column = lane // 4, 2 * (lane % 4) + half
            row, column = (column, row) if transposed else (row, column)
            halves.append(((column * warps + warp) * count + matrix) * 8 + row)
        sources.append(halves)
    return np.flatnonzero(lane < 8 * count), sources


def _matrix_count(instruction: Instruction) -> int:
    if "m8n8" not in instruction.modifiers or last_type(instruction) != "b16":
        raise NotModelled
    return int(choice(instruction, ("x1", "x2", "x4"))[1])


def _load_matrices(instruction: Instruction) -> Step:
    """Lanes 8i to 8i+7 address the rows of matrix i; a lane gets two neighbours from row `lane / 4`."""
    target, place = operands(instruction, 2)
    count = _matrix_count(instruction)
    writes = [writer(item, "b32") for item in items(target, count)]
    space, address = place_of(instruction, place)

    def step(machine: Machine, threads: Threads) -> None:
        if not has_whole_warps(machine, threads):
            return
        domain = machine.domain
        givers, sources = _matrix_sources(threads.width // WARP, count, "trans" in instruction.modifiers)
        rows = domain.take(address(machine, threads), givers)
        loaded = domain.concatenate(
            machine.memory.load(threads.lanes[givers], rows, space, 16, 8), len(givers)
        )
        for write, halves in zip(writes, sources, strict=True):
            write(machine, threads, domain.pack([domain.take(loaded, half) for half in halves], 16))

    return step


def _store_matrices(instruction: Instruction) -> Step:
    """The inverse of `ldmatrix`."""
    place, source = operands(instruction, 2)
    count = _matrix_count(instruction)
    reads = [reader(item, "b32") for item in items(source, count)]
    space, address = place_of(instruction, place)

    def step(machine: Machine, threads: Threads) -> None:
        if not has_whole_warps(machine, threads):
            return
        domain = machine.domain
        givers, sources = _matrix_sources(threads.width // WARP, count, "trans" in instruction.modifiers)
        halves = [half for read in reads for half in domain.unpack(read(machine, threads), 16, 2)]
        elements = domain.concatenate(halves, threads.width)
        columns = [domain.take(elements, column) for column in np.argsort(np.ravel(sources)).reshape(8, -1)]
        machine.memory.store(
            threads.lanes[givers], domain.take(address(machine, threads), givers), space, 16, columns
        )

    return step


def fragment(matrix: str, k: int, packing: int) -> np.ndarray:
    """The (row, column) of each element that each lane holds in an m16n8 mma, as [element, lane, 2].

    `packing` is how many elements of A and B share a register.
    """
    group, thread = np.divmod(np.arange(WARP), 4)
    if matrix == "c":
        places = [(group + 8 * (i // 2), 2 * thread + i % 2) for i in range(4)]
    elif matrix == "a":
        registers = [divmod(i, packing) for i in range(k // 2)]
        places = [(group + 8 * (r % 2), packing * (thread + 4 * (r // 2)) + i) for r, i in registers]
    else:
        registers = [divmod(i, packing) for i in range(k // 4)]
        places = [(packing * (thread + 4 * r) + i, group) for r, i in registers]
    return np.array(places).transpose(0, 2, 1)


@cache
def _fragment_order(matrix: str, k: int, packing: int, warps: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each [element, warp, lane] stands in [warp, row, column], and the inverse."""
    places = fragment(matrix, k, packing)
    rows, columns = places.max(axis=(0, 1)) + 1
    flat = (
        places[:, None, :, 0] * columns + places[:, None, :, 1] + np.arange(warps)[:, None] * rows * columns
    )
    return flat.reshape(len(places), -1), np.argsort(flat.reshape(-1))


def is_modelled_product(instruction: Instruction) -> bool:
    """Sparse ones are not."""
    result, *factors = instruction.types[:3]
    is_float = factors[0] in ("f16", "bf16", "tf32") and result in ("f16", "f32")
    return "sp" not in instruction.modifiers and (is_float or {*factors} <= BYTE_PAIRS.get(result, set()))


def sum_type(instruction: Instruction) -> str:
    """As `Domain.matmul` takes it."""
    result = instruction.types[0]
    return f"{result}.satfinite" if result == "s32" and "satfinite" in instruction.modifiers else result


def _multiply_matrices(instruction: Instruction) -> Step:
    modifiers, types = instruction.modifiers, instruction.types
    k = next(
        (int(name[6:]) for name in modifiers if name in ("m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32")), 0
    )
    if not k or len(types) != 4 or not is_modelled_product(instruction):
        raise NotModelled
    result, operand, other, accumulator = types
    packing = 32 // BITS[operand]
    if k // packing not in (4, 8) or accumulator not in ({result} if packing == 4 else {"f16", "f32"}):
        raise NotModelled
    target, *sources = operands(instruction, 4)
    shapes = [("a", operand, k // 2), ("b", operand, k // 4), ("c", accumulator, 4)]
    reads = [
        [reader(item, "b32") for item in items(source, count * BITS[type] // 32)]
        for source, (_, type, count) in zip(sources, shapes, strict=True)
    ]
    writes = [writer(item, "b32") for item in items(target, BITS[result] // 8)]

    def step(machine: Machine, threads: Threads) -> None:
        if not has_whole_warps(machine, threads):
            return
        domain, warps = machine.domain, threads.width // WARP
        matrices = []
        for registers, (matrix, type, _) in zip(reads, shapes, strict=True):
            elements: list[Value] = [read(machine, threads) for read in registers]
            if (bits := BITS[type]) < 32:
                elements = [part for value in elements for part in domain.unpack(value, bits, 32 // bits)]
            order = _fragment_order(matrix, k, packing, warps)[1]
            matrices.append(domain.take(domain.concatenate(elements, threads.width), order))
        a, b, c = matrices
        product = domain.matmul(
            a, b, c, (warps, 16, 8, k), (sum_type(instruction), operand, accumulator, other)
        )
        elements = [domain.take(product, places) for places in _fragment_order("c", k, packing, warps)[0]]
        if BITS[result] == 16:
            elements = [domain.pack(elements[:2], 16), domain.pack(elements[2:], 16)]
        for write, value in zip(writes, elements, strict=True):
            write(machine, threads, value)

    return step


def _transpose_matrix(instruction: Instruction) -> Step:
    target, source = operands(instruction, 2)
    write, read = writer(target, "b32"), reader(source, "b32")

    def step(machine: Machine, threads: Threads) -> None:
        if not has_whole_warps(machine, threads):
            return
        domain, position = machine.domain, np.arange(threads.width)
        elements = domain.concatenate(domain.unpack(read(machine, threads), 16, 2), threads.width)
        column, pair = np.divmod(position % WARP, 4)
        first = column % 2 * threads.width + position // WARP * WARP + 8 * pair + column // 2
        write(
            machine, threads, domain.pack([domain.take(elements, first + 4 * half) for half in range(2)], 16)
        )

    return step


def _barrier(instruction: Instruction) -> Step:
    """The machine has gathered the threads already; what is left is to order their accesses."""
    if "warp" in instruction.modifiers:
        return _warp_barrier(instruction)
    counts = choice(instruction, ("sync", "red")) == "red"
    # A barrier that is numbered by a register, or has a thread count, may be for a part of the block.
    if len(instruction.operands) != 1 + 2 * counts or not isinstance(instruction.operands[counts], Immediate):
        raise NotModelled
    if counts:
        return _counting_barrier(instruction)
    return lambda machine, threads: machine.clock.pass_barrier(threads.lanes)


def _warp_barrier(instruction: Instruction) -> Step:
    read_mask = reader(operands(instruction, 1)[0], "b32")

    def step(machine: Machine, threads: Threads) -> None:
        masks = _members(machine, threads, read_mask)
        if (masks == _EVERY_LANE).all():
            machine.clock.pass_warp_sync(threads.lanes)
        else:
            machine.clock.pass_masked_sync(threads.lanes, masks)

    return step


def _counting_barrier(instruction: Instruction) -> Step:
    (target, _, predicate), mode = instruction.operands, choice(instruction, ("popc", "and", "or"))
    write, read = writer(target, "u32" if mode == "popc" else "pred"), reader(predicate, "pred")

    def step(machine: Machine, threads: Threads) -> None:
        machine.clock.pass_barrier(threads.lanes)
        blocks = threads.lanes // machine.stride
        truth = spread(machine.domain.resolve(read(machine, threads), "a barrier's count"), threads.width)
        counts = np.bincount(blocks, truth)[blocks].astype(np.uint32)
        outcomes = {"or": counts > 0, "and": counts == np.bincount(blocks)[blocks]}
        write(machine, threads, machine.domain.known(outcomes.get(mode, counts)))

    return step


DECODERS: dict[str, Callable[[Instruction], Step]] = {
    "shfl": _shuffle,
    "vote": _vote,
    "redux": _reduce,
    "activemask": _active_mask,
    "ldmatrix": _load_matrices,
    "stmatrix": _store_matrices,
    "elect": _elect,
    "movmatrix": _transpose_matrix,
    "mma": _multiply_matrices,
    "bar": _barrier,
    "barrier": _barrier,
}
