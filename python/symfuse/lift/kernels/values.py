"""Terms as scalar or vector code. Several terms are computed together, so that they share loops and loads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from iree.compiler.dialects import vector

from symfuse.algebra import (
    REDUCTIONS,
    Axis,
    DType,
    Tensor,
    Term,
    identity,
    index,
    indices,
    select,
    substitute,
    walk,
)
from symfuse.algebra import replace as replace_terms
from symfuse.cpu import memory, vectors
from symfuse.lift.backend.linalg import Scalars
from symfuse.lift.backend.prepare import is_padded, unpadded
from symfuse.lift.kernels.layout import Layout
from symfuse.lift.kernels.ranges import peeled, range_of, spans
from symfuse.lift.synthesis.facts import TRUE, all_of, in_range, is_positional
from symfuse.lower import builder
from symfuse.lower.builder import Value, as_value, compute, constant

_VECTOR_BYTES = 32
# The functions that a processor has on vectors. Any other is called for one lane at a time.
_ON_VECTORS = {"add", "sub", "mul", "div", "neg", "abs", "sqrt", "maximum", "minimum", "select", "cast"}
_ON_VECTORS |= {"lt", "le", "eq", "ne", "libm_fmax", "libm_fmin"}
# Enough sums in flight to hide the latency of an addition.
_CHAINS = 4
_SHORT = 32


@dataclass(frozen=True)
class Memory:
    """The buffers of a kernel."""

    layout: Layout
    buffers: Mapping[str, Any]


def width_of(*terms: Term) -> int:
    sizes = [node.dtype.bits // 8 for node in walk(*terms) if node.op == "load" or node.dtype.is_float]
    return _VECTOR_BYTES // max([4, *sizes])


def sure_parts(*terms: Term) -> Iterator[Term]:
    """The subterms whose values are always used. A reduction's body is not looked into."""
    seen, waiting = set(), list(terms)
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            yield node
            is_choice = node.op == "select" or (node.dtype is DType.BOOL and node.op in ("and", "or"))
            waiting += () if node.is_reduction else node.args[:1] if is_choice else node.args


def trusting(term: Term) -> Term:
    """For a term that the source computes: a load that it always makes was checked, and needs no padding."""
    loads = [node for node in sure_parts(term) if node.op == "load" and is_padded(node.attr)]
    return replace_terms(term, {load: unpadded(load.attr)[load.args] for load in loads})


class Values(Scalars):
    """A term that uses the axis `lane` is a vector over `width` of its points, from the known one on."""

    def __init__(
        self, known: Mapping[Term, Value], memory: Memory, lane: Axis | None = None, width: int = 1
    ) -> None:
        self.memory, self.lane, self.width = memory, lane, width
        self.first = self if lane is None else Values(known, memory)
        super().__init__({} if lane else known)

    def inner(self, values: Mapping[Term, Value], lane: Axis | None = None, width: int = 1) -> Values:
        """For a region of its own, in which some axes have new values."""
        moved = {term.attr for term in values if term.op == "axis"}
        inner = Values(
            {term: value for term, value in self.first.known.items() if moved.isdisjoint(term.free)}
            | dict(values),
            self.memory,
            lane or self.lane,
            width if lane else self.width,
        )
        if lane is None:
            inner.known |= {term: value for term, value in self.known.items() if moved.isdisjoint(term.free)}
        return inner

    def __call__(self, term: Term) -> Value:
        if self.lane is not None and self.lane not in term.free and term not in self.known:
            return self.first(term)
        return super().__call__(term)

    def size(self, term: Term) -> Value:
        """The same in every lane, or else that of the first."""
        return self.first(self.memory.layout.resolved(term))

    def together(self, terms: Sequence[Term], are_sure: bool) -> Iterator[Value]:
        """Each is emitted when it is asked for. If they `are_sure`, the source computes them all."""
        terms = list(map(trusting, terms)) if are_sure else terms
        groups: dict[tuple[Axis, bool], list[Term]] = {}
        for node in sure_parts(*terms):
            if node.is_reduction and node not in self.known:
                groups.setdefault((node.attr, self.lane in node.free), []).append(node)
        for (_, is_vector), group in groups.items():
            (self if is_vector else self.first)._reduce(group, are_sure)
        return map(self, terms)

    def lanes(self, element: Callable[[int], Value]) -> Value:
        elements = [element(step) for step in range(self.width)]
        return compute("vector.from_elements", elements, elements[0].dtype, (self.width,))

    def leaf(self, term: Term) -> Value:
        if term.is_reduction:
            self._reduce([term], are_sure=False)
            return self.known[term]
        if term.op == "axis":
            return compute("vector.step", [], DType.INDEX, (self.width,)) + self.first(term)
        if term.op == "load":
            return self._load(term)
        if term in self.memory.layout.known:
            return self(self.memory.layout.known[term])
        return self._load(Tensor(term.attr, (), term.dtype)[()])

    def operate(self, term: Term) -> Value:
        is_choice = term.op == "select" or (term.dtype is DType.BOOL and term.op in ("and", "or"))
        if is_choice and self.lane not in term.args[0].free and self._is_costly(*term.args[1:]):
            test, *rest = term.args
            sides = rest if term.op == "select" else (rest[0], ~TRUE) if term.op == "and" else (TRUE, rest[0])
            shape = (self.width,) * (self.lane in term.free)
            branches = (lambda side=side: [as_value(self.inner({})(side), shape=shape)] for side in sides)
            return builder.choose(self(test), *branches)[0]
        if self.lane is not None and term.op == "exp" and term.dtype is DType.F32:
            return vectors.exp(self(term.args[0]))
        if self.lane is not None and term.op not in _ON_VECTORS and term.args[0].dtype.is_float:
            operands = {arg: self(arg) for arg in term.args}
            return self.lanes(
                lambda step: Scalars({arg: _lane(value, step) for arg, value in operands.items()})(term)
            )
        value = super().operate(term)
        # A product is rounded as in the source, and alike wherever it is computed.
        is_exact = any(arg.op == "const" and abs(math.frexp(arg.attr)[0]) == 0.5 for arg in term.args)
        return builder.fenced(value) if term.op == "mul" and term.dtype.is_float and not is_exact else value

    def _is_costly(self, *terms: Term) -> bool:
        nodes = (node for node in walk(*terms) if node not in self.known and node not in self.first.known)
        return (
            sum(node.is_reduction for node in nodes) > 0
            and sum(node.op == "select" for node in walk(*terms)) < 16
        )

    def _load(self, term: Term) -> Value:
        layout = self.memory.layout
        home, address = layout.home(term.attr), layout.address(term)
        buffer, stride = self.memory.buffers[home.buffer], self.lane and indices.stride(address, self.lane)
        inside = all_of(map(in_range, term.args, term.attr.shape)) if is_padded(term.attr) else TRUE
        inside = layout.resolved(inside)
        if self.lane is None:
            if inside is TRUE:
                return _decoded(memory.read(buffer, self(address), home.dtype), term.dtype)
            position = self(address)
            with builder.when(self(inside), [constant(0, home.dtype)]) as branch:
                branch.keep(memory.read(buffer, position, home.dtype))
            return _decoded(branch.results[0], term.dtype)
        if stride == 1 and inside is not TRUE:
            mask = as_value(self(inside), shape=(self.width,))
            return _decoded(
                memory.masked_read(buffer, self.first(address), home.dtype, mask, True), term.dtype
            )
        if stride in (1, -1) and inside is TRUE:
            offsets = [step * stride for step in range(self.width)]
            return _decoded(memory.read_pattern(buffer, self.first(address), home.dtype, offsets), term.dtype)
        lane = self.lane
        return self.lanes(lambda step: self.first(substitute(term, {lane: lane + step})))

    def store(self, element: Term, value: Value, guard: Term = TRUE) -> None:
        """Into an element that is given as a load of it."""
        layout, lane = self.memory.layout, self.lane
        home, address = layout.home(element.attr), layout.address(element)
        buffer = self.memory.buffers[home.buffer]
        value = builder.cast(as_value(value, shape=(self.width,) * bool(lane)), home.dtype)
        mask = None if guard is TRUE else self(guard)
        if lane is not None and indices.stride(address, lane) == 1:
            if mask is None:
                memory.write(buffer, self.first(address), value)
            else:
                memory.masked_write(
                    buffer, self.first(address), value, as_value(mask, shape=value.shape), True
                )
            return
        positions = self(address)
        for step in range(self.width if lane else 1):
            if mask is None:
                memory.write(buffer, _lane(positions, step), _lane(value, step))
                continue
            with builder.when(_lane(mask, step)):
                memory.write(buffer, _lane(positions, step), _lane(value, step))

    def _reduce(self, terms: list[Term], are_sure: bool) -> None:
        """Reductions over one axis. Where all their bounds hold, the loop tests none of them."""
        axis = terms[0].attr
        if axis == self.lane or index(axis) in self.first.known:
            fresh = Axis(f"{axis.name}'", axis.extent)
            renamed = [
                Term(term.op, (substitute(term.args[0], {axis: fresh}),), term.dtype, fresh) for term in terms
            ]
            self._reduce(renamed, are_sure)
            self.known |= {term: self.known[twin] for term, twin in zip(terms, renamed)}
            return
        tests, inner = zip(*(_bounded(term, self.lane) for term in terms))
        common, whole = spans([range_of(own, axis) for own in tests], self.lane, self.width)
        start, stop, extent = self.size(common.start), self.size(common.stop), self.size(index(axis.extent))

        def between(low: Value, high: Value, has_edges: bool) -> list[Value]:
            folds, masked = _Folds(self.inner({}), terms, are_sure), [term.args[0] for term in terms]
            size = folds.values.size
            if has_edges and whole.start is not common.start:
                folds.run(size(whole.start), builder.apply("minimum", low, size(whole.stop)), masked, False)
            folds.run(folds.run_wide(low, high, inner) if self.lane is None else low, high, inner, are_sure)
            if has_edges and whole.stop is not common.stop:
                folds.run(builder.apply("maximum", low, high), size(whole.stop), masked, False)
            return [state[0] for state in folds.states]

        is_short = self.memory.layout.resolved(index(axis.extent)).bounds[1] <= _SHORT
        if is_short and any(tests) and not any(node.is_reduction for node in walk(*inner)):
            # Away from the ends of a band or a window, the trip count is fixed and the loop is unrolled.
            is_whole = (start <= 0) & (stop >= extent)
            results = builder.choose(
                is_whole, lambda: between(constant(0), extent, False), lambda: between(start, stop, True)
            )
        else:
            results = between(start, stop, True)
        self.known |= zip(terms, results)


def _bounded(term: Term, lane: Axis | None) -> tuple[list[Term], Term]:
    """The tests that bound a reduction's axis, and its body where they hold."""
    body, tests = term.args[0], []
    neutral = identity(term.op, body.dtype)
    while REDUCTIONS[term.op].operator and body.op == "select" and body.args[2] is neutral:
        ends, rest = peeled(body.args[0], term.attr, lane)
        tests += ends
        if rest is not TRUE:
            return tests, select(rest, body.args[1], neutral)
        body = body.args[1]
    return tests, body


class _Folds:
    """The states of some reductions over one axis, as loops add to them."""

    def __init__(self, values: Values, terms: Sequence[Term], are_sure: bool) -> None:
        self.values, self.terms, self.are_sure, self.axis = values, terms, are_sure, terms[0].attr
        self.states = [self._empty(term, (values.width,) * bool(values.lane)) for term in terms]

    def _empty(self, term: Term, shape: tuple[int, ...]) -> Sequence[Value]:
        reduction, body = REDUCTIONS[term.op], term.args[0]
        parts = reduction.enter(body, index(self.axis))
        return [constant(empty, part.dtype, shape) for empty, part in zip(reduction.empty(body.dtype), parts)]

    def _step(
        self,
        values: Values,
        terms: Sequence[Term],
        bodies: Sequence[Term],
        carried: Sequence[Value],
        is_sure: bool,
    ) -> list[Value]:
        """The states after one more element each, as one list."""
        is_fused = [term.op == "sum" and term.dtype.is_float for term in terms]
        parts = [
            _factors(body) if fuses else REDUCTIONS[term.op].enter(body, index(self.axis))
            for term, body, fuses in zip(terms, bodies, is_fused)
        ]
        computed = values.together([part for own in parts for part in own], is_sure)
        states, result = iter(carried), []
        for term, own, fuses in zip(terms, parts, is_fused):
            elements = [next(computed) for _ in own]
            if fuses and len(own) == 2:
                result.append(builder.fma(elements[0], elements[1], next(states)))
                continue
            state = [next(states) for _ in own]
            elements = [as_value(element, shape=state[0].shape) for element in elements]
            result += REDUCTIONS[term.op].combine(builder.apply, state, elements)
        return result

    def run(self, start: Value, stop: Value, bodies: Sequence[Term], is_sure: bool) -> None:
        with builder.loop(start, stop, carry=[part for state in self.states for part in state]) as loop:
            inner = self.values.inner({index(self.axis): loop.index})
            loop.keep(*self._step(inner, self.terms, bodies, loop.carried, is_sure))
        results = iter(loop.results)
        self.states = [[next(results) for _ in state] for state in self.states]

    def run_wide(self, start: Value, stop: Value, bodies: Sequence[Term]) -> Value:
        """As far as whole vectors go along the axis itself. Returns where they end."""
        nodes = list(walk(*bodies))
        is_plain = all(REDUCTIONS[term.op].operator and term.dtype.bits >= 32 for term in self.terms)
        is_gather = any(node.op == "load" and not all(map(is_positional, node.args)) for node in nodes)
        width, typical = width_of(*bodies), self.values.memory.layout.typical(index(self.axis.extent))
        if not is_plain or is_gather or typical < width or any(node.is_reduction for node in nodes):
            return start
        chains = max(1, _CHAINS // len(self.terms)) if typical >= _CHAINS * width else 1
        carried = [self._empty(term, (width,))[0] for term in self.terms]
        for copies in dict.fromkeys((chains, 1)):
            step = copies * width
            end = start + builder.apply("maximum", stop - start, 0) // step * step
            more = [self._empty(term, (width,))[0] for term in self.terms] * (copies - 1)
            shifted = [
                substitute(body, {self.axis: self.axis + n * width}) for n in range(copies) for body in bodies
            ]
            with builder.loop(start, end, step, [*carried, *more]) as loop:
                inner = self.values.inner({index(self.axis): loop.index}, self.axis, width)
                loop.keep(*self._step(inner, [*self.terms] * copies, shifted, loop.carried, self.are_sure))
            carried = [
                _folded(term, loop.results[place :: len(self.terms)]) for place, term in enumerate(self.terms)
            ]
            start = end
        for place, (term, lanes) in enumerate(zip(self.terms, carried)):
            self.states[place] = [_folded(term, [*self.states[place], _across(term, lanes)])]
        return start


def _factors(body: Term) -> tuple[Term, ...]:
    """The two sides of a product that is about to be added, or the term alone."""
    if body.op == "neg" and body.args[0].op == "mul":
        left, right = sorted(body.args[0].args, key=lambda factor: len(factor.free))
        return -left, right
    return body.args if body.op == "mul" else (body,)


def _folded(term: Term, parts: Sequence[Value]) -> Value:
    total, *others = parts
    for other in others:
        total = builder.apply(REDUCTIONS[term.op].operator, total, other)
    return total


def _across(term: Term, lanes: Value) -> Value:
    while (half := lanes.shape[0] // 2) > 0:
        lanes = _folded(
            term, [vectors.shuffle(lanes, lanes, range(start, start + half)) for start in (0, half)]
        )
    return _lane(lanes, 0)


def _lane(value: Value, step: int) -> Value:
    return Value(vector.extract(value.ir, [], [step]), value.dtype) if value.shape else value


def _decoded(stored: Value, dtype: DType) -> Value:
    return builder.cast(stored & 1 if dtype is DType.BOOL else stored, dtype)
