"""What a scan or a top-k costs a thread, for every candidate at once."""

import numpy as np

from symfuse.cuda.candidates import Candidates
from symfuse.cuda.layout import next_power_of_two
from symfuse.cuda.work import OrderWork

# A stage is one trade between lanes, with the arithmetic on what it brings.
_STAGE_CYCLES, _STAGE_INSTRUCTIONS = 35, 7
_MAIL_CYCLES, _STEP_CYCLES = 120, 4
# For each element: a scan's additions; a top-k's key, and its search for the next offer in each round.
_SCAN_INSTRUCTIONS, _KEY_INSTRUCTIONS, _OFFER_INSTRUCTIONS = 4, 14, 8


def _shares(pool: Candidates, order: OrderWork) -> tuple[np.ndarray, ...]:
    """A thread's rows and its elements of each; the lanes and the warps that share a row."""
    length = pool[order.along]
    if order.is_serial:
        alone = np.ones(pool.count)
        return np.maximum(1, pool.volume(order.axes) / (length * pool.threads)), length, alone, alone
    lanes, rows = np.minimum(length, 32), pool.volume(order.axes) / length
    warps = np.clip(pool.threads / (lanes * rows), 1, length / lanes)
    return np.maximum(1, rows * lanes * warps / pool.threads), length / (lanes * warps), lanes, warps


def _network(order: OrderWork, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A thread's entries of a list, and the stages that sort the lanes' offers and that merge two lists."""
    ranks, levels = next_power_of_two(order.ranks), np.log2(lanes)
    return np.maximum(1, ranks / lanes), levels * (levels + 1) / 2, np.full(len(lanes), np.log2(2 * ranks))


def _round(order: OrderWork, elements: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    entries, sorting, merging = _network(order, lanes)
    return np.asarray(_STAGE_INSTRUCTIONS * (sorting + merging * entries) + _OFFER_INSTRUCTIONS * elements)


def unrolled(pool: Candidates, order: OrderWork) -> np.ndarray:
    """The instructions in the code for one tile."""
    rows, elements, lanes, _ = _shares(pool, order)
    if not order.ranks:
        return np.asarray(rows * (elements * _SCAN_INSTRUCTIONS + np.log2(lanes) * (4 + elements / 2)))
    return np.asarray(rows * (elements * _KEY_INSTRUCTIONS + _round(order, elements, lanes)))


def registers(pool: Candidates, order: OrderWork) -> np.ndarray:
    rows, elements, lanes, _ = _shares(pool, order)
    return np.asarray(
        rows
        * (2 * elements + 5 * _network(order, lanes)[0] if order.ranks else elements * (1 + order.is_serial))
    )


def cost(pool: Candidates, order: OrderWork, tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A thread's instructions for so many tiles, and the cycles in which it waits for other threads."""
    rows, elements, lanes, warps = _shares(pool, order)
    crossing = np.log2(warps) * _MAIL_CYCLES
    if not order.ranks:
        chain = elements * _STEP_CYCLES if order.is_serial else np.log2(lanes) * _STAGE_CYCLES + crossing
        return tiles * unrolled(pool, order), tiles * chain
    # Of the n-th tile of a row in random order, `ranks / n` elements enter the list.
    steps, (entries, sorting, merging) = pool.trips([order.along]), _network(order, lanes)
    busy = np.minimum(steps, order.ranks * (1 + np.log(np.maximum(1, steps / order.ranks))))
    rounds = np.minimum(elements * steps, busy + (1 + 2 * order.ranks / lanes) * (1 + np.log(steps)))
    own = steps * elements * _KEY_INSTRUCTIONS + rounds * _round(order, elements, lanes)
    own += np.log2(warps) * merging * entries * _STAGE_INSTRUCTIONS
    stalls = (rounds * (sorting + merging) + np.log2(warps) * merging) * _STAGE_CYCLES + crossing
    return own * rows * tiles / steps, stalls * rows * tiles / steps
