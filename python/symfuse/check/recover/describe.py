"""Backward projection: the form of each value, from the nodes that it depends on."""

import numpy as np

from symfuse.algebra import OPERATORS, REDUCTIONS
from symfuse.check.arrays import distinct, distinct_rows, groups, members, stable_order
from symfuse.check.execute import building
from symfuse.check.execute.graph import ARITIES, CODES, NAMES, ONE, ZERO, Graph, one
from symfuse.check.recover.flatten import Summands, operands_of
from symfuse.check.recover.forms import Apply, Described, Element, Fixed, Fold, Forms, Pick
from symfuse.check.recover.rolling import Piece, Roller
from symfuse.prove.context import TooLarge

_REDUCTION_OF = {
    **dict.fromkeys(("add", "fma", "dot", "sum"), "sum"),
    **dict.fromkeys(("maximum", "max"), "max"),
    **dict.fromkeys(("minimum", "min"), "min"),
    "prod": "prod",
}
_BATCH_OPERANDS = 1 << 22
_IRREGULAR = -1


class Describer:
    """See `Summands` for `distribute`. `work` counts the operands that have been visited."""

    def __init__(self, graph: Graph, forms: Forms, distribute: bool = False) -> None:
        self.graph, self.forms, self.distribute = graph, forms, distribute
        self.work = 0
        self._nodes, self._vectors = Described.empty(0), Described.empty(0)
        # A vector whose elements share a form is described by that form with the offsets of their parameters.
        self._layouts: list[tuple[int, np.ndarray]] = [(0, np.zeros((0, 0)))]
        self._layout_numbers: dict[tuple[int, int, bytes], int] = {}
        self._dot_loops: dict[tuple[int, int], list[tuple[int, np.ndarray]]] = {}

    def __call__(self, ids: np.ndarray) -> Described:
        if not len(ids):
            return Described.empty(0)
        is_input = ids < 0
        if is_input.all():
            which, positions = self.graph.locate(ids)
            numbers = np.array([self.forms.number(Element(*entry)) for entry in self.graph.inputs], np.int32)
            return Described(np.broadcast_to(numbers[which], ids.shape), positions)
        if is_input.any():
            result = Described.empty(len(ids))
            result[is_input], result[~is_input] = self(ids[is_input]), self(ids[~is_input])
            return result
        self._nodes = self._nodes.grown(self.graph.size)
        if len(missing := ids[self._nodes.forms[ids] == 0]):
            missing = missing[distinct([missing])[0]]
            for (code,), where in groups(self.graph.op[missing]):
                self._describe(NAMES[code], missing[where])
        return self._nodes[ids]

    def same(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Which pairs of values are the same expression."""
        left, right = self(a), self(b)
        equal = (left.forms == right.forms) & ~np.array(self.forms.poisoned)[left.forms]
        for (form,), where in groups(np.where(equal, left.forms, 0)):
            rows = (self.forms.parameters(form, side.places[where]) for side in (left, right))
            equal[where] &= np.equal(*rows).all(axis=1)
        return equal

    def _describe(self, op: str, ids: np.ndarray) -> None:
        graph = self.graph
        graph.context.check_time()
        self.work += len(ids)
        if op in ("const", "poison"):
            self._nodes.forms[ids] = [self.forms.number(Fixed(identifier)) for identifier in ids.tolist()]
        elif op == "gather":
            for (stride,), where in groups(graph.c[ids]):
                body = self(graph.a[ids[where]])
                self._picks(ids[where], body, (int(graph.numbers[stride]),))
        elif op == "argmax":
            self._positions(ids)
        elif op == "pick":
            self._tables(ids)
        elif op in _REDUCTION_OF or (op == "mul" and CODES["prod"] in graph.made):
            start, count = 0, 16
            while start < len(ids):
                batch = ids[start : start + count]
                self._nodes[batch], operands = self._reduction(_REDUCTION_OF.get(op, "prod"), batch)
                start, count = (
                    start + count,
                    max(1, min(count * _BATCH_OPERANDS // (operands + 1), 256 * count)),
                )
        else:
            fields = [field[ids] for field in (graph.a, graph.b, graph.c)]
            if op == "growth":
                fields[2:] = np.array(list(graph.rates), np.int32)[fields[2]].T
            fields = fields[: OPERATORS[op].arity if op in OPERATORS else ARITIES.get(op, 4)]
            described = [self(np.ascontiguousarray(field)) for field in fields]
            table = Described(
                np.stack([d.forms for d in described], 1), np.stack([d.places for d in described], 1)
            )
            self._nodes[ids] = self.forms.compose(
                op, table, op.startswith("bit") or (op in OPERATORS and OPERATORS[op].commutative)
            )

    def _picks(self, ids: np.ndarray, bodies: Described, strides: tuple[int, ...]) -> None:
        forms, indices = self.forms, self(self.graph.b[ids])
        for (index, body), where in groups(indices.forms, bodies.forms):
            columns = (
                forms.parameters(index, indices.places[where]),
                forms.parameters(body, bodies.places[where]),
            )
            self._nodes[ids[where]] = forms.keep(
                forms.number(Pick(index, body, strides)), np.concatenate(columns, axis=1)
            )

    def _tables(self, ids: np.ndarray) -> None:
        """A table whose items advance by fixed strides is read as an input is. Any other is a tree of
        selects."""
        graph, vectors = self.graph, self._describe_vectors(self.graph.a[ids])
        for (layout, length), where in groups(vectors.forms, graph.pool[graph.a[ids]]):
            body, pattern = self._layouts[max(layout, 0)]
            if layout != _IRREGULAR and (np.diff(pattern, axis=0) == pattern[1]).all():
                firsts = Described(np.full(len(ids[where]), body), vectors.places[where])
                self._picks(ids[where], firsts, tuple(pattern[1].tolist()))
            else:
                items = graph.contents(graph.a[ids[where]])[0].reshape(-1, length)
                described = self(_chosen(graph, items, graph.b[ids[where]], 0))
                self._nodes[ids[where]] = described

    def _positions(self, ids: np.ndarray) -> None:
        """Here the order of the operands matters, so they must already be a loop."""
        vectors = self._describe_vectors(self.graph.a[ids])
        for (layout,), where in groups(vectors.forms):
            body, pattern = self._layouts[max(layout, 0)]
            if layout == _IRREGULAR or (np.diff(pattern, axis=0) != pattern[1]).any():
                raise TooLarge("it is the position of a maximum of values that lie at no fixed stride")
            form = self.forms.number(Fold("argmax", body, ((len(pattern), tuple(pattern[1].tolist())),)))
            self._nodes[ids[where]] = self.forms.keep(
                form, self.forms.parameters(body, vectors.places[where])
            )

    def _reduction(self, reduction: str, ids: np.ndarray) -> tuple[Described, int]:
        operator, roll = REDUCTIONS[reduction].operator, Roller(self.forms, reduction)
        if reduction == "sum":
            summands = Summands(self.graph, self.distribute, self.same)
            summands.walk(ids)
            pieces = self._dots(summands, roll)
            pieces += self._products(*summands.products())
            size = summands.size
        else:
            owners, operands = operands_of(self.graph, reduction, operator, ids)
            pieces, size = self._pieces(owners, self(operands)), len(operands)
        self.work += size
        return self._combine(operator, roll(pieces, len(ids)), len(ids)), size

    def _pieces(self, owners: np.ndarray, values: Described) -> list[Piece]:
        return [
            Piece(form, owners[where], self.forms.parameters(form, values.places[where]))
            for (form,), where in groups(values.forms)
        ]

    def _products(self, owners: np.ndarray, left: np.ndarray, right: np.ndarray) -> list[Piece]:
        forms, pieces = self.forms, []
        if (alone := (left == ONE) | (right == ONE)).any():
            pieces = self._pieces(owners[alone], self(np.where(left == ONE, right, left)[alone]))
            owners, left, right = owners[~alone], left[~alone], right[~alone]
        factors = self(left), self(right)
        for pair, where in groups(*(factor.forms for factor in factors)):
            order = sorted((0, 1), key=pair.__getitem__)
            columns = [forms.parameters(pair[side], factors[side].places[where]) for side in order]
            form = forms.number(Apply("mul", tuple(sorted(pair))))
            pieces.append(Piece(form, owners[where], np.concatenate(columns, axis=1)))
        return pieces

    def _dots(self, summands: Summands, roll: Roller) -> list[Piece]:
        """Whole dot products as loops, at the cost of their vectors and not of their products."""
        owners, ids = summands.dots()
        vectors = self._describe_vectors(self.graph.a[ids]), self._describe_vectors(self.graph.b[ids])
        pieces = []
        for pair, where in groups(*(vector.forms for vector in vectors)):
            if _IRREGULAR in pair:
                summands.open_dots(owners[where], ids[where])
                continue
            order = sorted((0, 1), key=lambda side: self._layouts[pair[side]][0])
            parts, patterns = zip(*(self._layouts[pair[side]] for side in order), strict=True)
            key = pair[order[0]], pair[order[1]]
            if key not in self._dot_loops:
                pattern = np.concatenate(patterns, axis=1)
                pattern = pattern[np.lexsort(pattern.T[::-1])]
                self._dot_loops[key] = list(roll.loops(self.forms.number(Apply("mul", parts)), pattern))
            columns = [
                self.forms.parameters(part, vectors[side].places[where])
                for part, side in zip(parts, order, strict=True)
            ]
            first = np.concatenate(columns, axis=1)
            pieces += [Piece(form, owners[where], first + offset) for form, offset in self._dot_loops[key]]
        return pieces

    def _describe_vectors(self, vectors: np.ndarray) -> Described:
        """The layout of each vector, and the place of its first element."""
        self._vectors = self._vectors.grown(self.graph.pool_size)
        missing = np.unique(vectors[self._vectors.forms[vectors] == 0])
        for (length,), where in groups(self.graph.pool[missing]):
            for batch in np.array_split(missing[where], -(-len(missing[where]) * length // _BATCH_OPERANDS)):
                if len(batch):
                    self._describe_batch(batch, length)
        return self._vectors[vectors]

    def _describe_batch(self, vectors: np.ndarray, length: int) -> None:
        elements = self(self.graph.contents(vectors)[0])
        self.work += len(elements.forms)
        forms, places = elements.forms.reshape(-1, length), elements.places.reshape(-1, length)
        self._vectors.forms[vectors], self._vectors.places[vectors] = _IRREGULAR, places[:, 0]
        for (form,), where in groups(np.where((forms == forms[:, :1]).all(axis=1), forms[:, 0], 0)):
            if self.forms.widths[form]:
                rows = self.forms.parameters(form, places[where])
                patterns = rows - rows[:, :1]
                first, inverse = distinct_rows(patterns.reshape(len(rows), -1))
                self._vectors.forms[vectors[where]] = np.array(
                    [self._layout(form, patterns[i]) for i in first]
                )[inverse]

    def _layout(self, form: int, pattern: np.ndarray) -> int:
        number = self._layout_numbers.setdefault((form, len(pattern), pattern.tobytes()), len(self._layouts))
        if number == len(self._layouts):
            self._layouts.append((form, pattern.copy()))
        return number

    def _combine(self, operator: str, pieces: list[Piece], count: int) -> Described:
        """Each owner's operands under one operator."""
        result = Described.empty(count)
        result.forms[:] = self.forms.number(Fixed(ZERO))
        if not pieces:
            return result
        owners = np.concatenate([piece.owners for piece in pieces])
        kept = [self.forms.keep(piece.form, piece.parameters) for piece in pieces]
        operands = Described(
            np.concatenate([k.forms for k in kept]), np.concatenate([k.places for k in kept])
        )
        operands, counts = operands[stable_order(owners)], np.bincount(owners, minlength=count)
        starts = np.cumsum(counts) - counts
        for where in members(counts):
            if (length := counts[where[0]]) == 1:
                result[where] = operands[starts[where]]
            elif length:
                result[where] = self.forms.compose(
                    operator, operands[starts[where, None] + np.arange(length)], True
                )
        return result


def _chosen(graph: Graph, items: np.ndarray, index: np.ndarray, start: int) -> np.ndarray:
    if (half := items.shape[1] // 2) == 0:
        return np.ascontiguousarray(items[:, 0])
    is_low = building.apply(graph, "lt", index, one(graph.constant(start + half)))
    low, high = (
        _chosen(graph, items[:, :half], index, start),
        _chosen(graph, items[:, half:], index, start + half),
    )
    return building.select(graph, is_low, low, high)
