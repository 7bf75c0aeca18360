"""Terms in Z3.

Floats are reals with two infinities, integers wrap at their width, tensors and transcendental functions are
uninterpreted. Every fact is instantiated where it is needed: quantified axioms make Z3 answer `unknown`.
"""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import combinations
from typing import Any

import z3

from symfuse.algebra import (
    OPERATORS,
    REDUCTIONS,
    Axis,
    DType,
    Tensor,
    Term,
    identity,
    index,
    substitute,
    walk,
)

Expression = Any
Bindings = Mapping[Term, Expression]

RESOURCE_LIMIT = 5_000_000
"""Z3's `rlimit`. Unlike a time-out, it gives the same answer on a busy machine."""


class Theory:
    """Translates terms, and gathers in `facts` what is true of the symbols that it makes.

    A free axis is an integer with no bounds: pass `in_range(axis)` among the assumptions for those.
    """

    def __init__(self) -> None:
        self.context = z3.Context()
        self.facts: list[Expression] = []
        self.infinity = z3.Real("infinity", self.context)
        self._finite: list[Expression] = []
        self._uses_infinity = False
        self._exponents: dict[int, Expression] = {}
        self._folds: dict[tuple[str, Term], Expression] = {}
        self._unfolded: set[int] = set()
        self._unbounded: dict[Term, bool] = {}

    def __call__(self, term: Term, bindings: Bindings | None = None) -> Expression:
        """The term's value. `bindings` gives values to subterms, such as axes and scalars."""
        given = dict(bindings or {})
        return self._visit(term, given, dict(given))

    # A recursive closure would tie the context into a cycle, and its 17 MB would wait for the collector.
    def _visit(self, node: Term, given: Bindings, done: dict[Term, Expression]) -> Expression:
        if node not in done:
            if node.is_reduction:
                done[node] = self.fold(node, self._visit(index(node.attr.extent), given, done), given)
            else:
                done[node] = self._node(node, [self._visit(arg, given, done) for arg in node.args])
            if node.dtype.is_float and not self._may_be_infinite(node):
                self._finite.append(done[node])
        return done[node]

    def in_range(self, axis: Axis) -> Expression:
        return z3.And(self(index(axis)) >= 0, self(index(axis)) < self(index(axis.extent)))

    def solver(self, rlimit: int = RESOURCE_LIMIT) -> z3.Solver:
        """A solver that knows the facts so far."""
        solver = z3.Solver(ctx=self.context)
        solver.set("rlimit", rlimit)
        solver.add(*self.facts)
        if self._uses_infinity:
            solver.add(
                self.infinity > 1, *(z3.And(-self.infinity < x, x < self.infinity) for x in self._finite)
            )
        return solver

    def proves(
        self, claim: Expression, assuming: Iterable[Expression] = (), rlimit: int = RESOURCE_LIMIT
    ) -> bool:
        """Whether Z3 shows the claim. False means refuted or unknown."""
        assumptions = list(assuming)
        solver = self.solver(rlimit)
        solver.add(*assumptions, z3.Not(claim, self.context))
        return bool(solver.check() == z3.unsat)

    def proves_of_integers(self, claim: Expression, assuming: Iterable[Expression], rlimit: int) -> bool:
        """As `proves`, by Z3's core alone: for many small queries, its tactics cost more than the search."""
        solver = z3.SimpleSolver(self.context)
        solver.set("rlimit", rlimit)
        for fact in (*self.facts, *assuming, z3.Not(claim, self.context)):
            z3.Z3_solver_assert(self.context.ref(), solver.solver, fact.as_ast())
        return bool(solver.check() == z3.unsat)

    def sort(self, dtype: DType) -> z3.SortRef:
        make = z3.RealSort if dtype.is_float else z3.BoolSort if dtype is DType.BOOL else z3.IntSort
        return make(self.context)

    def symbol(self, name: str, dtype: DType, *arguments: Expression) -> Expression:
        """An uninterpreted value of a type, as a function of the arguments."""
        value = z3.Function(name, *(argument.sort() for argument in arguments), self.sort(dtype))(*arguments)
        if dtype.is_integer and dtype is not DType.INDEX:
            self.facts.append(z3.And(dtype.limits[0] <= value, value <= dtype.limits[1]))
        return value

    def load(self, tensor: Tensor, subscripts: list[Expression]) -> Expression:
        """An element. Its value outside the tensor is left open, so no proof depends on it."""
        return self.symbol(f"tensor!{tensor.name}", tensor.dtype, *subscripts)

    def fold(self, reduction: Term, count: Expression, bindings: Bindings | None = None) -> Expression:
        """A reduction over its first `count` indices: a function of the count, unfolded once."""
        nested = sum(node.is_reduction for node in walk(reduction))
        running = index(Axis(f"position!{nested}", 1 << 62))
        body = substitute(reduction.args[0], {reduction.attr: running})
        free = [
            n
            for n in walk(body)
            if n.op in ("size", "scalar", "state") or (n.op == "axis" and n.attr in reduction.free)
        ]
        inner_extents = (index(n.attr.extent) for n in walk(body) if n.is_reduction)
        free += [n for n in walk(*inner_extents) if n.op in ("size", "scalar") and n not in free]
        arguments = [self(node, bindings) for node in free]
        if (reduction.op, body) not in self._folds:
            sorts = [count.sort(), *(argument.sort() for argument in arguments), self.sort(body.dtype)]
            self._folds[reduction.op, body] = z3.Function(f"{reduction.op}!{len(self._folds)}", *sorts)
        prefix = self._folds[reduction.op, body]
        value = prefix(count, *arguments)
        if value.get_id() not in self._unfolded:
            self._unfolded.add(value.get_id())
            last = self(body, {**dict(zip(free, arguments, strict=True)), running: count - 1})
            before = prefix(count - 1, *arguments)
            step = self.wrap(
                self._operate(REDUCTIONS[reduction.op].operator, reduction, [before, last]), body.dtype
            )
            empty = self(identity(reduction.op, body.dtype))
            self.facts += [value == z3.If(count > 0, step, empty), z3.Implies(count <= 1, before == empty)]
        return value

    def wrap(self, value: Expression, dtype: DType) -> Expression:
        """An exact integer as its type holds it."""
        if not dtype.is_integer or dtype is DType.INDEX:
            return value
        lowest, highest = dtype.limits
        return z3.If(
            z3.And(lowest <= value, value <= highest), value, (value - lowest) % (1 << dtype.bits) + lowest
        )

    def _node(self, node: Term, operands: list[Expression]) -> Expression:
        if node.op == "const":
            return self._constant(node)
        if node.op == "axis":
            return self.symbol(f"axis!{node.attr.name}!{node.attr.extent}", node.dtype)
        if node.op in ("size", "scalar", "state"):
            value = self.symbol(f"{node.op}!{node.attr}", node.dtype, *operands)
            if node.op == "size":
                self.facts.append(value >= 0)
            return value
        if node.op == "load":
            return self.load(node.attr, operands)
        if node.op == "cast":
            return self._convert(operands[0], node.args[0].dtype, node.dtype)
        value = self._operate(node.op, node, operands)
        return value if node.op in ("select", "maximum", "minimum") else self.wrap(value, node.dtype)

    def _constant(self, node: Term) -> Expression:
        if node.dtype is DType.BOOL:
            return z3.BoolVal(node.attr, self.context)
        if not node.dtype.is_float:
            return z3.IntVal(node.attr, self.context)
        if math.isnan(node.attr):
            return z3.FreshReal("nan", self.context)
        if math.isinf(node.attr):
            self._uses_infinity = True
            return self.infinity if node.attr > 0 else -self.infinity
        return z3.RealVal(str(Fraction(node.attr)), self.context)

    def _convert(self, value: Expression, source: DType, target: DType) -> Expression:
        if target is DType.BOOL:
            return value != 0
        if source is DType.BOOL:
            value = z3.If(value, z3.IntVal(1, self.context), 0)
        if source.is_float and not target.is_float:
            value = z3.If(value >= 0, z3.ToInt(value), -z3.ToInt(-value))
        return z3.ToReal(value) if target.is_float and not source.is_float else self.wrap(value, target)

    def _operate(self, name: str, node: Term, operands: list[Expression]) -> Expression:
        operator = OPERATORS[name]
        if z3.is_bool(operands[-1]) and name not in ("select", "and", "or", "xor", "eq", "ne"):
            numbers = [self._convert(operand, DType.BOOL, DType.INDEX) for operand in operands]
            value = self._operate(name, node, numbers)
            return value if operator.compares else value % 2 == 1
        if operator.smt is None:
            value = self.symbol(name, node.dtype, *operands)
            low, high = operator.range(*[(-math.inf, math.inf)] * operator.arity)
            self.facts += [value >= low] if math.isfinite(low) else []
            self.facts += [value <= high] if math.isfinite(high) else []
            return value
        value = operator.smt(self, *operands)
        orders_only = operator.compares or name in ("select", "maximum", "minimum", "neg", "abs")
        if orders_only or not any(map(self._may_be_infinite, node.args)):
            return value
        return self._with_infinities(name, operands, value)

    def _with_infinities(self, name: str, operands: list[Expression], finite: Expression) -> Expression:
        infinite = [z3.Or(operand == self.infinity, operand == -self.infinity) for operand in operands]
        special = self.symbol(f"{name}!infinite", DType.F64, *operands)
        if name == "exp":
            special = z3.If(operands[0] < 0, 0, self.infinity)
        elif name in ("add", "sub"):
            second = operands[1] if name == "add" else -operands[1]
            special = z3.If(operands[0] == -second, special, z3.If(infinite[0], operands[0], second))
        self._finite.append(z3.If(z3.Or(infinite), 0, finite))
        return z3.If(z3.Or(infinite), special, finite)

    def _may_be_infinite(self, term: Term) -> bool:
        for node in walk(term) if term not in self._unbounded else ():
            inherited = any(self._unbounded[arg] for arg in node.args)
            own = node.op in ("max", "min") or (
                node.op == "const" and node.dtype.is_float and math.isinf(node.attr)
            )
            self._unbounded[node] = node.dtype.is_float and (own or inherited)
        return self._unbounded[term]

    # What the operator table's `smt` entries call.

    def select(self, condition: Expression, a: Expression, b: Expression) -> Expression:
        return z3.If(condition, a, b)

    def maximum(self, a: Expression, b: Expression) -> Expression:
        return z3.If(a >= b, a, b)

    def minimum(self, a: Expression, b: Expression) -> Expression:
        return z3.If(a <= b, a, b)

    def exp(self, exponent: Expression) -> Expression:
        exponent = z3.simplify(exponent)
        value = self.symbol("exp", DType.F64, exponent)
        self._exponents[exponent.get_id()] = exponent
        self.facts += [value > 0, (exponent == 0) == (value == 1), (exponent <= 0) == (value <= 1)]
        return value

    def exp_laws(self) -> list[Expression]:
        """exp(a) * exp(b) = exp(a + b), for each pair of exponents so far."""
        pairs = list(combinations(self._exponents.values(), 2))
        return [self.exp(a) * self.exp(b) == self.exp(a + b) for a, b in pairs]

    def log(self, value: Expression) -> Expression:
        logarithm = self.symbol("log", DType.F64, value)
        self.facts.append(z3.Implies(value > 0, self.exp(logarithm) == value))
        return logarithm

    def sqrt(self, value: Expression) -> Expression:
        root = self.symbol("sqrt", DType.F64, value)
        self.facts.append(z3.Implies(value >= 0, z3.And(root >= 0, root * root == value)))
        return root

    def floordiv(self, a: Expression, b: Expression) -> Expression:
        # Z3's division is Euclidean: it floors only for a positive divisor.
        return z3.If(b > 0, a / b, -a / -b)

    def quotient(self, a: Expression, b: Expression) -> Expression:
        return z3.If(a >= 0, a / b, -(-a / b))

    def bitwise(self, name: str, a: Expression, b: Expression) -> Expression:
        if z3.is_bool(a):
            return {"and": z3.And, "or": z3.Or, "xor": z3.Xor}[name](a, b)
        if z3.is_int_value(b) and name in ("shl", "shr") and 0 <= b.as_long() < 64:
            return a * (1 << b.as_long()) if name == "shl" else a / (1 << b.as_long())
        for mask, value in ((a, b), (b, a)):
            if (
                name == "and"
                and z3.is_int_value(mask)
                and (bits := mask.as_long()) >= 0
                and bits & bits + 1 == 0
            ):
                return value % (bits + 1)
        return self.symbol(name, DType.INDEX, a, b)
