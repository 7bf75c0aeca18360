"""Which tile of the grid a block takes."""

from collections.abc import Callable
from functools import partial, reduce

from symfuse.algebra import Axis, DType
from symfuse.cuda import groups, linear
from symfuse.cuda.code import Registers
from symfuse.cuda.linear import Linear
from symfuse.cuda.plan import ThreadPlan
from symfuse.cuda.threads import Frame
from symfuse.cuda.unroll import Unroller
from symfuse.tile.program import TileProgram

_ZERO, _ONE = Linear.of(0), Linear.of(1)


def launch_order(program: TileProgram) -> list[tuple[Axis, bool]]:
    """The grid's axes from the fastest to the slowest, and whether each runs backward.

    Where windows grow along an axis, the longest blocks start first, and the short ones fill the last wave.
    """
    inner_first = program.grid[::-1]
    order = sorted(inner_first, key=lambda axis: axis not in program.growth)
    return [(axis, program.growth.get(axis, 0) > 0) for axis in order]


def for_each_tile(
    plan: ThreadPlan, unroller: Unroller, carried: Registers, body: Callable[[Frame, Registers], Registers]
) -> None:
    """Run `body` on the block's one tile or, if the block is persistent, on each of its tiles in turn."""
    code, thread, settings = unroller.code, unroller.thread, plan.settings

    def frame(number: Linear, turn: Linear) -> Frame:
        numbers = _position(plan, unroller, number)
        if settings.paired:
            numbers[settings.paired] = numbers[settings.paired] * 2 + thread.rank()
        origins = {axis: along * plan.space.sizes[axis] for axis, along in numbers.items()}
        return Frame(None, None, origins, code.current, code.register(DType.BOOL), turn=turn)

    if not settings.blocks:
        block = frame(linear.divide(code, thread.block_number(), Linear.of(settings.cluster))[0], _ZERO)
        if plan.search:
            return groups.each_tile(unroller, plan.search, block, lambda tile: body(tile, carried))
        body(block, carried)
        return
    teams = settings.blocks // settings.cluster
    own, _ = linear.divide(code, thread.block_number(settings.blocks), Linear.of(settings.cluster))
    total = linear.count(code, reduce(partial(linear.multiply, code), _counts(plan, unroller).values(), _ONE))

    def place(turn: Linear) -> Linear:
        """Where tiles get ever shorter, every other round is dealt backward, which evens out the shares."""
        if not plan.program.growth:
            return own
        odd = linear.divide(code, turn, Linear.of(2))[1]
        chosen = own + linear.multiply(code, odd, own * -2 + (teams - 1))
        return Linear.of(linear.value(code, chosen, DType.I32), (0, teams - 1))

    rounds, left = linear.divide(code, total, Linear.of(teams))
    has_extra = code.select(linear.compare("lt", code, place(rounds), left), *map(code.constant, (1, 0)))
    rounds += Linear.of(has_extra, (0, 1))
    with code.loop(code.constant(0), linear.value(code, rounds, DType.I32), carried) as loop:
        turn = Linear.of(loop.index, (0, min(rounds.bounds[1], linear.MOST_COUNT)))
        number = Linear.of(linear.value(code, turn * teams + place(turn), DType.I32), (0, total.bounds[1]))
        loop.kept = body(frame(number, turn), loop.carried)


def _counts(plan: ThreadPlan, unroller: Unroller) -> dict[Axis, Linear]:
    """The tiles of each grid axis, the fastest first. Those that a cluster takes together count as one."""
    counts = {axis: unroller.tiles(axis) for axis, _ in launch_order(plan.program)}
    if grouping := plan.program.grouping:
        counts[grouping.rows] = Linear.of(grouping.count)
    if paired := plan.settings.paired:
        counts[paired] = Linear.of(counts[paired].constant // 2)
    return counts


def _position(plan: ThreadPlan, unroller: Unroller, rest: Linear) -> dict[Axis, Linear]:
    """The tile of each grid axis, for a tile's number.

    With a `group`, consecutive numbers go through that many tiles of the slower axes before they move
    along the fastest, so that the blocks which run together share their operands in L2.
    """
    code, order = unroller.code, dict(launch_order(plan.program))
    counts = {
        axis: linear.extreme("maximum", code, count, _ONE) for axis, count in _counts(plan, unroller).items()
    }
    moving = [axis for axis in order if counts[axis].bounds[1] > 1]
    numbers = dict.fromkeys(order, _ZERO)
    for axis in moving[:-1]:
        rest, numbers[axis] = linear.divide(code, rest, counts[axis])
        if axis == moving[0] and (group := plan.settings.group) > 1:
            rows = reduce(partial(linear.multiply, code), (counts[slower] for slower in moving[1:]))
            band, row = linear.divide(code, rest, height := Linear.of(group))
            if rows.terms or rows.constant % group:
                height = linear.extreme("minimum", code, rows - band * group, height)
                height = linear.count(code, linear.extreme("maximum", code, height, _ONE))
            within = linear.count(code, linear.multiply(code, row, counts[axis]) + numbers[axis])
            numbers[axis], row = linear.divide(code, within, height)
            rest = linear.count(code, band * group + row)
    numbers |= dict.fromkeys(moving[-1:], rest)
    for axis in moving:
        number = counts[axis] - numbers[axis] - 1 if order[axis] else numbers[axis]
        numbers[axis] = Linear.of(linear.value(code, number, DType.I32), (0, counts[axis].bounds[1] - 1))
    return numbers
