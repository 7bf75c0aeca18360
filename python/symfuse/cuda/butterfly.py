"""Trades registers between threads whose numbers differ in given bits."""

from itertools import islice

from symfuse.algebra import DType
from symfuse.cuda import elements, instructions
from symfuse.cuda.code import Register, Registers
from symfuse.cuda.layout import LANE_BITS
from symfuse.cuda.linear import Linear
from symfuse.cuda.threads import Thread

WORD_BYTES = 4


def swapped(thread: Thread, values: Registers, distance: int, mailbox: int = 0) -> list[Register]:
    """Those of the thread whose number differs from this one's in the bits of `distance`.

    Between warps they pass through shared memory from the byte `mailbox` on, so the whole block must ask.
    """
    if not distance:
        return [*values]
    code = thread.code
    packed = [elements.pack(code, [value], value.dtype) for value in values]
    words = [word for own in packed for word in own]
    if distance >> LANE_BITS:
        given = iter(_by_mail(thread, words, distance, mailbox))
    else:
        given = (instructions.shuffle(code, word, distance) for word in words)
    return [
        elements.unpack(code, [*islice(given, len(own))], value.dtype, 1)[0]
        for value, own in zip(values, packed)
    ]


def _by_mail(thread: Thread, words: Registers, distance: int, mailbox: int) -> list[Register]:
    code, threads = thread.code, 1 << thread.space.thread_bits

    def address(number: Register, at: int) -> Linear:
        return thread.shared + (Linear.of(number, (0, threads - 1)) + at * threads) * WORD_BYTES + mailbox

    thread.barrier()  # The last delivery has been read.
    for at, word in enumerate(words):
        thread.store_shared(address(thread.number, at), WORD_BYTES, [word], code.constant(1, DType.BOOL))
    after, partner = [thread.barrier()], code.apply("xor", thread.number, distance)
    places = (address(partner, at) for at in range(len(words)))
    return [instructions.load_shared(code, place, WORD_BYTES, after)[0] for place in places]
