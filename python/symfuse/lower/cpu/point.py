"""The value of a term at one point of a block's tiles, or at a vector of points along one axis."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from symfuse.algebra import Axis, Definition, DType, Term, indices
from symfuse.lower.builder import Elementwise, Index, Value, apply, as_value, cast, constant, minimum
from symfuse.lower.cpu import memory, vectors
from symfuse.lower.cpu.access import address, lane_stride, starts_aligned
from symfuse.lower.cpu.block import Block
from symfuse.lower.cpu.scratch import buffer_type, held_type

Memo = dict[tuple[Any, ...], Value]


class Point(Elementwise):
    """`at` has an offset into each axis's tile; along `lane`, that of the first of `width` lanes.

    Only the first `valid` lanes exist, if that is given. The others hold anything, and touch no tensor.
    Points with the same `memo` share the subterms on which their offsets agree. A term that does not move
    with the lane axis gives a scalar.
    """

    def __init__(
        self,
        block: Block,
        at: Mapping[Axis, Index],
        lane: Axis | None = None,
        valid: Index | None = None,
        memo: Memo | None = None,
        width: int | None = None,
    ) -> None:
        super().__init__({})
        self.block, self.at, self.lane = block, at, lane
        self.width = width or block.machine.lanes
        self.valid = None if isinstance(valid, int) and valid >= self.width else valid
        self.memo = {} if memo is None else memo
        whole = lane is not None and self.width == block.machine.lanes
        aligned = lane is not None and whole and block.spans[lane].alignment % self.width == 0
        self.alignment = self.width if aligned else 0

    def __call__(self, term: Term) -> Value:
        if term in self.known:
            return self.known[term]
        key = term, self.lane in term.free, *(self.at[axis] for axis in term.free)
        if key not in self.memo:
            self.memo[key] = self._emit(term)
        return self.memo[key]

    @cached_property
    def first(self) -> Point:
        """The first lane alone."""
        return Point(self.block, self.at, memo=self.memo)

    @cached_property
    def mask(self) -> Value | None:
        if self.valid is None:
            return None
        return self._iota(DType.I32) < cast(as_value(minimum(self.valid, self.width)), DType.I32)

    def vector(self, term: Term) -> Value:
        return as_value(self(term), shape=(self.width,) if self.lane else ())

    def _iota(self, dtype: DType, step: int = 1) -> Value:
        lanes = vectors.numbers(
            range(0, step * self.width, step), DType.I64 if dtype is DType.INDEX else dtype
        )
        return cast(lanes, dtype)

    def stride(self, position: Term) -> int | None:
        return 0 if self.lane is None else lane_stride(position, self.lane, self.alignment)

    def _emit(self, term: Term) -> Value:
        if term.op == "const":
            return constant(term.attr, held_type(term.dtype))
        if term.op in ("size", "scalar"):
            return cast(self.block.scalars(term), held_type(term.dtype))
        if self.lane in term.free and term.dtype is DType.INDEX and (step := self.stride(term)) is not None:
            return self.first(term) + self._iota(DType.INDEX, step) if step else self.first(term)
        if term.op == "axis":
            return as_value(self.block.spans[term.attr].start + self.at[term.attr])
        if term.op == "state":
            return self._fetch(term)
        if term.op == "load":
            return self._load(term)
        if term.op == "cast":
            value, source = cast(self(term.args[0]), held_type(term.dtype)), term.args[0].dtype
            return value if source is term.dtype else vectors.rounded(value, term.dtype)
        if term.args[0].dtype is DType.INDEX:
            near = term.op in ("lt", "le", "eq", "ne") and self._compare(term)
            return near[0] if near else self.operate(term)
        return vectors.rounded(vectors.operate(term.op, *map(self, term.args)), term.dtype)

    def _compare(self, term: Term) -> tuple[Value] | None:
        """A comparison of indices that move evenly, in 32-bit lanes: their gap matters only when small."""
        gap = term.args[1] - term.args[0]
        step = self.stride(gap)
        if not step or abs(step) >= 1 << 20:
            return None
        near = apply("maximum", apply("minimum", self.first(gap), 1 << 30), -(1 << 30))
        return (apply(term.op, self._iota(DType.I32, -step), cast(near, DType.I32)),)

    def _fetch(self, leaf: Term) -> Value:
        block, stored = self.block, buffer_type(leaf.dtype)
        if self.lane is None or self.lane not in leaf.free:
            value = memory.read(block.memory[leaf], block.position(leaf, self.at), stored)
        elif block.plan.buffers[leaf].lane == self.lane:
            value = memory.read(block.memory[leaf], block.position(leaf, self.at), stored, self.width)
        else:
            positions = block.position(
                leaf, {**self.at, self.lane: self._iota(DType.INDEX) + self.at[self.lane]}
            )
            value = memory.gather(block.memory[leaf], as_value(positions), stored, self.mask)
        return cast(value, held_type(leaf.dtype))

    def _inside(self, load: Term) -> tuple[Value | None, Value | None]:
        """Whether a load is inside its tensor: the part that all lanes share, and the part for each."""
        parts: dict[bool, Value | None] = {False: None, True: None}
        for subscript, extent in zip(load.args, load.attr.shape):
            if not indices.below(subscript, extent):
                for test in (subscript >= 0, subscript < extent):
                    if test.op != "const" or not test.attr:
                        value = self(test)
                        parts[bool(value.shape)] = memory.both(parts[bool(value.shape)], value)
        return parts[False], parts[True]

    def _load(self, load: Term) -> Value:
        dtype, buffer, where = load.dtype, self.block.entry.buffers[load.attr], address(load)
        stored, packed = memory.storage_type(dtype), dtype.bits == 4
        shared, each = self._inside(load)
        step = self.stride(where)
        if step == 0 and each is None:
            position = self.first(where)
            raw = memory.guarded(
                shared, stored, (), lambda: memory.read(buffer, position // (1 + packed), stored)
            )
            return memory.nibble(raw, position, dtype) if packed else memory.decode(raw, dtype)
        assert self.lane is not None
        mask, shape = memory.both(self.mask, each), (self.width,)
        even = self.alignment and self.block.spans[self.lane].alignment % 2 == 0
        if packed and mask is None and shared is None and even and starts_aligned(where, self.lane, 2):
            return memory.read_nibbles(buffer, self.first(where), dtype, self.width)
        contiguous = step == 1 and not packed
        position = self.first(where) if contiguous else self.vector(where)

        def fetch() -> Value:
            if not contiguous:
                return memory.gather(buffer, position // (1 + packed), stored, mask)
            if mask is None:
                return memory.read(buffer, position, stored, self.width)
            return memory.masked_read(buffer, position, stored, mask, self.block.machine.predicated)

        raw = memory.guarded(shared, stored, shape, fetch)
        return memory.nibble(raw, position, dtype) if packed else memory.decode(raw, dtype)

    def put(self, target: Term | Definition, value: Value) -> None:
        """Write a value, which has this point's shape, to a buffer or a tensor."""
        if isinstance(target, Term):
            position = self.block.position(target, self.at)
            return memory.write(self.block.memory[target], position, cast(value, buffer_type(target.dtype)))
        dtype, buffer = target.tensor.dtype, self.block.entry.buffers[target.tensor]
        position = self.first(target.address)
        if self.lane is None:
            return memory.write_element(buffer, position, value, dtype)
        step = indices.stride(target.address, self.lane)
        assert step is not None
        if step != 1 or dtype.bits == 4:
            count = self.width if self.valid is None else minimum(self.valid, self.width)
            memory.scatter(buffer, position, self.first.extent(step), value, count, dtype)
        elif self.mask is None:
            memory.write(buffer, position, memory.encode(value, dtype))
        else:
            memory.masked_write(
                buffer, position, memory.encode(value, dtype), self.mask, self.block.machine.predicated
            )
