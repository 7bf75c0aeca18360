"""The value of a term at one point of a block's tiles, or at a vector of points along one axis."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from symfuse.algebra import OPERATORS, Axis, DType, Term, indices
from symfuse.cpu import memory, nibbles, vectors
from symfuse.cpu.access import Offsets, first_multiple, is_dense, lane_offsets
from symfuse.cpu.block import Block
from symfuse.cpu.scratch import buffer_type, held_type
from symfuse.cpu.words import WordReader
from symfuse.lower import builder
from symfuse.lower.builder import Elementwise, Index, Value, apply, as_value, cast, constant, fma, minimum
from symfuse.tile.program import Load, Store, leaves

Memo = dict[tuple[Any, ...], Value]
# Two indices below this add up, or subtract, within a 32-bit lane.
_SMALL = 1 << 29


def _indices(values: Sequence[int]) -> Value:
    return cast(vectors.numbers(values, DType.I64), DType.INDEX)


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
        self.width = width or block.core.lanes
        self.valid = None if isinstance(valid, int) and valid >= self.width else valid
        self.memo = {} if memo is None else memo
        self.aligned = lane is not None and block.spans[lane].alignment % self.width == 0
        # A horizontal fold's results are narrower than a register, and start anywhere.
        self.aligned &= width is None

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
        lanes = vectors.numbers(range(self.width), DType.I32)
        return lanes < cast(as_value(minimum(self.valid, self.width)), DType.I32)

    def vector(self, term: Term) -> Value:
        return as_value(self(term), shape=(self.width,) if self.lane else ())

    def offsets(self, position: Term) -> Offsets | None:
        if self.lane is None:
            return (0,)
        if self.lane in position.free and self.block.spans[self.lane].listed is not None:
            return None
        return lane_offsets(position, self.lane, self.width, self.aligned)

    def _emit(self, term: Term) -> Value:
        if self.lane in term.free and term.dtype is DType.INDEX and (offsets := self.offsets(term)):
            return self.first(term) + _indices(offsets) if any(offsets) else self.first(term)
        match term:
            case Term(op="const"):
                return constant(term.attr, held_type(term.dtype))
            case Term(op="size" | "scalar"):
                return cast(self.block.scalars(term), held_type(term.dtype))
            case Term(op="axis", attr=axis):
                if (span := self.block.spans[axis]).listed is not None:
                    return self._fetch(span.listed)
                return as_value(span.start + self.at[axis] * span.step)
            case Term(op="words"):
                return self._words(term)
            case Term(op="state"):
                return self._fetch(term)
            case Term(op="load"):
                return self._load(term, term.dtype)
            case Term(op="cast") if (key := self._key(term)) is not None:
                return self._looked_up(term, key)
            case Term(op="cast", args=(operand,)):
                return vectors.rounded(cast(self._narrowed(operand), held_type(term.dtype)), term.dtype)
            case Term(op="rounded", args=(operand,)):
                return self(operand)
            case Term(op="pow", args=(Term(op="const", attr=2, dtype=DType.F32), exponent)):
                return vectors.exp2(self(exponent))
            case Term(op="add" | "sub", dtype=DType.F32) if (fused := self._fused(term)) is not None:
                return fused
            case Term(op="select", args=(condition, *sides)) if self._is_worth_a_branch(term):
                branches = (partial(self._branch, term, side) for side in sides)
                return builder.choose(self(condition), *branches)[0]
        if term.args[0].dtype is DType.INDEX:
            return self._compare(term) if OPERATORS[term.op].compares else self.operate(term)
        return vectors.rounded(vectors.operate(term.op, *map(self, term.args)), term.dtype)

    def _key(self, term: Term) -> Term | None:
        holds_table = self.block.core.is_avx512 and self.width == nibbles.ENTRIES
        return nibbles.key_of(term) if holds_table and self.lane in term.free else None

    def _looked_up(self, term: Term, key: Term) -> Value:
        table = Point(self.block, self.at)
        table.known = {key: nibbles.every_value(key.dtype)}
        return nibbles.look_up(table(term), as_value(self._load(key, DType.U4), shape=(self.width,)))

    def _words(self, term: Term) -> Value:
        (factor,), axis, block = term.args, term.attr.axis, self.block.in_elements

        def elements(at: Mapping[Axis, Index], lane: Axis, valid: Index | None, width: int) -> Value:
            point = Point(block, at, lane, valid, width=width)
            point.aligned = block.spans[lane].alignment % width == 0
            bits = memory.encode(point.vector(factor), factor.dtype)
            return bits if point.mask is None or lane != axis else builder.select(point.mask, bits, 0)

        reader = WordReader(elements, term.attr, block.spans[axis], self.at)
        if self.lane is None or self.lane not in factor.free:
            return reader.one()
        if self.lane == axis:
            return reader.along(self.width, self.valid is not None)
        return reader.across(self.lane, self.valid, self.width)

    def _fused(self, total: Term) -> Value | None:
        """A sum or a difference with a product that is not `rounded`, as one instruction."""
        for place, product in enumerate(total.args):
            if product.op == "mul" and product not in self.known:
                a, b, addend = map(self, (*product.args, total.args[1 - place]))
                if total.op == "add":
                    return fma(a, b, addend)
                return fma(-a, b, addend) if place else fma(a, b, -addend)
        return None

    def _is_worth_a_branch(self, choice: Term) -> bool:
        """A choice of tensors by position, as in a concatenation, is the same for a whole row."""
        by_position = self.lane not in choice.args[0].free and not leaves(choice.args[0])
        reads = (any(leaf.op == "load" for leaf in leaves(side)) for side in choice.args[1:])
        return by_position and all(reads)

    def _branch(self, choice: Term, side: Term) -> list[Value]:
        inside = copy.copy(self)
        inside.memo = dict(self.memo)
        vars(inside).pop("first", None)
        return [inside.vector(side) if self.lane in choice.free else inside(side)]

    def _narrowed(self, term: Term) -> Value:
        """A term's value, in 32-bit lanes if it is a small index."""
        small = term.dtype is DType.INDEX and max(map(abs, term.bounds)) < _SMALL
        offsets = self.offsets(term) if small else None
        if offsets is None or not any(offsets) or max(map(abs, offsets)) >= _SMALL:
            return self(term)
        return cast(self.first(term), DType.I32) + vectors.numbers(offsets, DType.I32)

    def _compare(self, term: Term) -> Value:
        """A comparison of indices, in 32-bit lanes if it can be: their gap matters only when small."""
        gap = term.args[1] - term.args[0]
        offsets = self.offsets(gap)
        if offsets is None or not any(offsets) or max(map(abs, offsets)) >= _SMALL:
            return self.operate(term)
        first = self.first(gap)
        if max(map(abs, gap.bounds)) >= _SMALL:
            first = apply("maximum", apply("minimum", first, _SMALL), -_SMALL)
        lanes = vectors.numbers([-offset for offset in offsets], DType.I32)
        return apply(term.op, lanes, cast(first, DType.I32))

    def _fetch(self, leaf: Term) -> Value:
        block, stored = self.block, buffer_type(leaf.dtype)
        if self.lane is None or self.lane not in leaf.free:
            value = memory.read(block.memory[leaf], block.position(leaf, self.at), stored)
        elif (step := block.plan.buffers[leaf].step(self.lane)) in (1, 2):
            position, offsets = as_value(block.position(leaf, self.at)), range(0, step * self.width, step)
            if step == 1:
                value = memory.read(block.memory[leaf], position, stored, self.width)
            else:
                value = memory.read_pattern(block.memory[leaf], position, stored, offsets)
        else:
            lanes = _indices(range(self.width)) + self.at[self.lane]
            positions = block.position(leaf, {**self.at, self.lane: lanes})
            value = memory.gather(block.memory[leaf], as_value(positions), stored, self.mask)
        return cast(value, held_type(leaf.dtype))

    def _inside(self, load: Term) -> tuple[Value | None, Value | None]:
        """Whether a load is inside its tensor: the part that all lanes share, and the part for each."""
        parts: dict[bool, Value | None] = {False: None, True: None}
        for subscript, extent in Load.of(load).checks:
            for test in (subscript >= 0, subscript < extent):
                if test.op != "const" or not test.attr:
                    value = self(test)
                    parts[bool(value.shape)] = memory.both(parts[bool(value.shape)], value)
        return parts[False], parts[True]

    def _load(self, load: Term, dtype: DType) -> Value:
        stored, buffer = memory.storage_type(dtype), self.block.entry.buffers[load.attr]
        where, predicated = Load.of(load).address, self.block.core.predicated
        shared, by_lane = self._inside(load)
        offsets, mask = self.offsets(where), memory.both(self.mask, by_lane)
        uniform = offsets is not None and not any(offsets) and by_lane is None
        contiguous = offsets == tuple(range(self.width)) and not uniform
        if dtype.bits == 4:
            even = self.lane and self.aligned and first_multiple(where, self.lane, self.width) % 2 == 0
            if contiguous and even and mask is None and shared is None:
                return memory.read_nibbles(buffer, self.first(where), dtype, self.width)
            position = self.first(where) if uniform else self.vector(where)
            fetch = memory.read if uniform else partial(memory.gather, mask=mask)
            read = partial(fetch, buffer, position // 2, stored)
            return memory.nibble(memory.guarded(shared, stored, position.shape, read), position, dtype)
        if uniform:
            read = partial(memory.read, buffer, self.first(where), stored)
        elif contiguous and mask is not None:
            read = partial(memory.masked_read, buffer, self.first(where), stored, mask, predicated)
        elif offsets and is_dense(offsets) and mask is None:
            read = partial(memory.read_pattern, buffer, self.first(where), stored, offsets)
        else:
            read = partial(memory.gather, buffer, self.vector(where), stored, mask)
        shape = () if uniform else (self.width,)
        return memory.decode(memory.guarded(shared, stored, shape, read), dtype)

    def put(self, target: Term | Store, value: Value) -> None:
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
        elif (mask := self.mask) is None:
            memory.write(buffer, position, memory.encode(value, dtype))
        else:
            stored = memory.encode(value, dtype)
            memory.masked_write(buffer, position, stored, mask, self.block.core.predicated)
