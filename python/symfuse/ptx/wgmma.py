"""Semantics of the instructions that a warpgroup runs together: `wgmma` and `setmaxnreg`.

A product is computed at once. The sanitizer keeps everyone away from its registers and its shared memory
until the warpgroup has waited for it.
"""

import re
from collections.abc import Callable
from functools import cache
from math import prod

import numpy as np

from symfuse.errors import Unsupported
from symfuse.ptx.addresses import DESCRIBED_SPAN
from symfuse.ptx.arithmetic import operation
from symfuse.ptx.collectives import fragment, is_modelled_product, sum_type
from symfuse.ptx.domain import Value, spread
from symfuse.ptx.machine import Machine
from symfuse.ptx.operands import (
    Gated,
    Malformed,
    NotModelled,
    Reader,
    Step,
    groups_left,
    items,
    operands,
    reader,
    writer,
)
from symfuse.ptx.proxy import CELL
from symfuse.ptx.syntax import (
    BITS,
    WARP,
    WARPGROUP,
    Group,
    Immediate,
    Instruction,
    Operand,
)
from symfuse.ptx.tensor_maps import swizzled
from symfuse.ptx.threads import Threads

_ROWS, _DEPTH_BYTES = 64, 32
_SWIZZLES = (0, 128, 64, 32)
_REGISTER_FILE = 65536


def _leaders(machine: Machine, threads: Threads) -> np.ndarray | None:
    """The first lane of each warpgroup, if all of them are whole."""
    firsts = threads.lanes[::WARPGROUP]
    if (
        threads.width % WARPGROUP == 0
        and (machine.signals.leaders(threads.lanes) == firsts.repeat(WARPGROUP)).all()
    ):
        return firsts
    machine.report(
        "divergent-barrier", threads.lanes[0], "runs a warpgroup's instruction without all four warps"
    )
    return None


@cache
def _cells(fields: int, count: int, is_transposed: bool) -> np.ndarray:
    """From a matrix's start to its 16-byte cells, before the swizzle: [row, half of the depth], or, if it
    is transposed, [depth, eighth row]. `fields` is a descriptor without its address."""
    leading, stride, width = (
        (fields >> 16 & 0x3FFF) << 4,
        (fields >> 32 & 0x3FFF) << 4,
        _SWIZZLES[fields >> 62],
    )
    lines = np.arange(16 if is_transposed else count)[:, None]
    along = CELL * np.arange(count // 8 if is_transposed else 2)
    return np.ravel(lines // 8 * stride + lines % 8 * width + along // width * leading + along % width)


@cache
def _element_order(groups: int, count: int, run: int, is_transposed: bool, is_left: bool) -> np.ndarray:
    """Where each element of [group, row, depth] for A, or [group, depth, column] for B, stands among the
    loaded ones, which are [element of a cell, group, cell]."""
    loaded = np.arange(run * groups * 2 * count).reshape(run, groups, -1).transpose(1, 2, 0)
    matrices = loaded.reshape((groups, -1, count) if is_transposed else (groups, count, -1))
    return np.ravel(matrices.transpose(0, 2, 1) if is_transposed == is_left else matrices)


def _described(
    machine: Machine,
    threads: Threads,
    read: Reader,
    count: int,
    bits: int,
    is_transposed: bool,
    is_left: bool,
) -> Value | None:
    """The matrices, of `count` rows or columns, that each warpgroup's descriptor names."""
    domain, memory, run = machine.domain, machine.memory, 8 * CELL // bits
    given = spread(domain.resolve(read(machine, threads), "a matrix descriptor"), threads.width).reshape(
        -1, WARPGROUP
    )
    lanes = threads.lanes.reshape(-1, WARPGROUP)
    if (differs := given != given[:, :1]).any():
        machine.report("undefined", lanes[differs][0], "gives another matrix descriptor than its warpgroup")
        return None
    places = []
    for descriptor in given[:, 0].tolist():
        if not descriptor >> 62 or descriptor >> 49 & 7:
            what = "with no swizzle, or with a base offset,"
            raise Unsupported(f"a matrix descriptor {what} is not modelled", machine.location)
        start = (descriptor & 0x3FFF) << 4
        start += next(
            (
                r.base - r.base % DESCRIBED_SPAN
                for r in machine.shared
                if 0 <= start - r.base % DESCRIBED_SPAN < r.size
            ),
            0,
        )
        places.append(
            swizzled(start + _cells(descriptor & ~0xFFFF, count, is_transposed), _SWIZZLES[descriptor >> 62])
        )
    address = domain.known(np.concatenate(places).astype(np.uint32))
    accesses = list(memory.locate("read", lanes[:, 0].repeat(2 * count), address, "shared", CELL))
    if sum(len(access.lanes) for access in accesses) < 2 * count * len(lanes):
        return None
    values = [domain.undefined(bits)] * run if len(accesses) > 1 else []
    for access in accesses:
        for members in lanes:
            if len(offsets := access.offsets[access.lanes == members[0]]):
                memory.proxy.start(
                    access.region, offsets, members, "read", machine.signals.products.open(int(members[0]))
                )
        loaded = memory.read(access, bits, run)
        if access.positions is not None:
            pairs = zip(values, loaded, strict=True)
            loaded = [domain.put(old, access.positions, new, 2 * count * len(lanes)) for old, new in pairs]
        values = loaded
    order = _element_order(len(lanes), count, run, is_transposed, is_left)
    return domain.take(domain.concatenate(values, 2 * count * len(lanes)), order)


@cache
def _fragment_order(matrix: str, columns: int, packing: int, warps: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each [element, warp, lane] stands in [warp, row, column], and the inverse.

    Each warp has 16 rows, as for `mma`. The result repeats that instruction's fragment along the columns.
    """
    places = fragment(matrix, columns, packing)
    if matrix == "c":
        places = np.concatenate([places + np.array([0, first]) for first in range(0, columns, 8)])
    flat = np.ravel(
        (places[:, None, :, 0] + 16 * np.arange(warps)[:, None]) * columns + places[:, None, :, 1]
    )
    return flat, np.argsort(flat)


def _held(
    machine: Machine, threads: Threads, reads: list[Reader], matrix: str, columns: int, bits: int
) -> Value:
    domain = machine.domain
    elements = [read(machine, threads) for read in reads]
    if bits < 32:
        elements = [part for value in elements for part in domain.unpack(value, bits, 32 // bits)]
    order = _fragment_order(matrix, columns, 32 // bits, threads.width // WARP)[1]
    return domain.take(domain.concatenate(elements, threads.width), order)


def _flag(operand: Operand, allowed: tuple[int, int]) -> bool:
    """Whether a constant is the second of its two values."""
    if not isinstance(operand, Immediate) or operand.value not in allowed:
        raise Malformed(f"needs a constant {allowed[0]} or {allowed[1]}")
    return operand.value == allowed[1]


def _multiply(instruction: Instruction) -> Step:
    shape, types = re.search(r"\.m64n(\d+)k(\d+)\.", instruction.name), instruction.types
    if not shape or len(types) != 3 or not is_modelled_product(instruction):
        raise NotModelled
    n, k, (result, operand, other) = int(shape[1]), int(shape[2]), types
    bits = BITS[operand]
    if k * bits != 8 * _DEPTH_BYTES or n % 8 or not 8 <= n <= 256:
        raise Malformed("has no such shape")
    in_registers = len(instruction.operands) > 1 and isinstance(instruction.operands[1], Group)
    target, a, b, adds, *options = operands(
        instruction, 4 if result == "s32" else 8 - in_registers if bits == 16 else 6
    )
    negates = bool(options) and _flag(options[0], (1, -1)) != _flag(options[1], (1, -1))
    if negates and bits == 8:
        raise NotModelled
    *_, turns_a, turns_b = False, False, *(_flag(option, (0, 1)) for option in options[2:])
    totals = items(target, n * BITS[result] // 64)
    read_totals, writes = [reader(item, "b32") for item in totals], [writer(item, "b32") for item in totals]
    read_a = [reader(item, "b32") for item in items(a, 4)] if in_registers else [reader(a, "b64")]
    read_b, read_adds = reader(b, "b64"), reader(adds, "pred")

    def step(machine: Machine, threads: Threads) -> None:
        if (leaders := _leaders(machine, threads)) is None:
            return
        domain, signals, width = machine.domain, machine.signals, threads.width
        if not (fenced := signals.fenced[machine.index][leaders]).all():
            machine.report(
                "missing-fence",
                leaders[fenced.argmin()],
                "has no wgmma.fence since its registers were written",
            )
        signals.issued[machine.index][leaders] = signals.products.committed[leaders]
        if in_registers:
            left = _held(machine, threads, read_a, "a", k, bits)
        else:
            left = _described(machine, threads, read_a[0], _ROWS, bits, turns_a, is_left=True)
        right = _described(machine, threads, read_b, n, bits, turns_b, is_left=False)
        if left is None or right is None:
            return
        if negates:
            left = domain.apply(operation("neg", operand.replace("tf32", "f32")), left)
        keeps = spread(domain.resolve(read_adds(machine, threads), "a wgmma's scale"), width)[::WARPGROUP]
        start = zero = domain.known(np.zeros(1, f"u{BITS[result] // 8}"))
        if keeps.any():
            start = _held(machine, threads, read_totals, "c", n, BITS[result])
            if not keeps.all():
                start = domain.put(
                    start, np.flatnonzero(~keeps.repeat(_ROWS * n)), zero, len(keeps) * _ROWS * n
                )
        product = domain.matmul(
            left, right, start, (len(leaders), _ROWS, n, k), (sum_type(instruction), operand, result, other)
        )
        product = domain.take(product, _fragment_order("c", n, 32 // BITS[result], width // WARP)[0])
        elements = [domain.take(product, slice(at * width, (at + 1) * width)) for at in range(n // 2)]
        if result == "f16":
            elements = [domain.pack(elements[at : at + 2], 16) for at in range(0, n // 2, 2)]
        for write, value in zip(writes, elements, strict=True):
            write(machine, threads, value)

    return step


def _decode(instruction: Instruction) -> Step:
    if instruction.is_async_product:
        return _multiply(instruction)
    action = instruction.modifiers[0] if instruction.modifiers else ""
    if action not in ("fence", "commit_group", "wait_group"):
        raise NotModelled
    newest = groups_left(instruction) if action == "wait_group" else 0

    def step(machine: Machine, threads: Threads) -> None:
        if (leaders := _leaders(machine, threads)) is None:
            return
        signals = machine.signals
        if action == "fence":
            for site in machine.products:
                signals.fenced[site][leaders] = True
        elif action == "commit_group":
            signals.products.committed[leaders] += 1
        else:
            signals.products.wait(leaders.repeat(WARPGROUP), threads.lanes, newest)

    return step


def _set_registers(instruction: Instruction) -> Step:
    """A warpgroup that asks for more registers waits until the others of its block have given them up."""
    (count,), grows = operands(instruction, 1), "inc" in instruction.modifiers
    if not isinstance(count, Immediate) or count.value not in range(24, 257, 8):
        raise Malformed("needs a multiple of 8 from 24 to 256")

    def change(machine: Machine) -> int:
        kernel = machine.kernel
        share = _REGISTER_FILE // (prod(kernel.block or machine.launch.block) * kernel.resident_blocks)
        return int(count.value) - min(kernel.most_registers, share) // 8 * 8

    def is_open(machine: Machine, threads: Threads) -> np.ndarray:
        taken = machine.signals.registers.copy()
        taken[threads.lanes] = change(machine)
        fits = taken.reshape(-1, machine.stride).sum(axis=1)[threads.lanes // machine.stride] <= 0
        return np.asarray(fits | (not grows))

    def step(machine: Machine, threads: Threads) -> None:
        growth = change(machine) - machine.signals.registers[threads.lanes]
        if (wrong := growth < 0 if grows else growth > 0).any():
            machine.report(
                "undefined", threads.lanes[wrong][0], "changes its count of registers the wrong way"
            )
        machine.signals.registers[threads.lanes] = change(machine)

    return Gated(step, is_open)


DECODERS: dict[str, Callable[[Instruction], Step]] = {"wgmma": _decode, "setmaxnreg": _set_registers}
