"""Where a function would tell the arguments of a parameter with no annotation from what was guessed."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from symfuse.algebra import Tensor, Term
from symfuse.lift.statements import Parameter, Variable

Names = frozenset[str]
_KEEPING = "neg", "abs", "select", "maximum", "minimum"


@dataclass
class Guesses:
    """`whole` holds the variables and results that are integers if the named parameters are.

    `copies` have a parameter's element type if it is an array, and `slices` are then views of it.
    """

    whole: dict[Tensor | Term, Names] = field(default_factory=dict)
    copies: dict[Variable, Variable] = field(default_factory=dict)
    slices: dict[Variable, Variable] = field(default_factory=dict)
    _untyped: set[Variable] = field(default_factory=set)
    _unknown_kind: set[Variable] = field(default_factory=set)
    _rejected: dict[Variable, Names] = field(default_factory=dict)
    _computed: dict[Variable, list[Variable]] = field(default_factory=dict)
    _computing: set[str] = field(default_factory=set)

    def note_parameter(self, name: str, variable: Variable, is_guess: bool, is_kind_known: bool) -> None:
        if is_guess:
            self.whole[variable.data] = frozenset([name])
            self._untyped.add(variable)
        if not is_kind_known:
            self._unknown_kind.add(variable)

    def _behind(self, value: Term) -> Names | None:
        """The parameters that must be integers for a value to be one; None if it is always a float."""
        found = self.whole.get(value.attr if value.op == "load" else value)
        if found is not None or not value.dtype.is_float:
            return found or frozenset()
        if value.op in ("cast", "const") or value.op not in _KEEPING:
            return frozenset() if value.op == "cast" and not value.args[0].dtype.is_float else None
        parts = [self._behind(arg) for arg in value.args[value.op == "select" :]]
        return None if parts.count(None) == len(parts) else frozenset().union(*filter(None, parts))

    def note_store(self, target: Tensor, value: Term | Variable) -> None:
        names = self.whole.get(value.data) if isinstance(value, Variable) else self._behind(value)
        if names is not None:
            self.whole[target] = self.whole.get(target, frozenset()) | names

    def note_arithmetic(self, result: Term, *operands: Term) -> Term:
        """For an operation that makes an integer of integers. Returns its result."""
        parts = list(map(self._behind, operands))
        if None not in parts and result.op != "const":
            self.whole[result] = frozenset().union(*filter(None, parts))
            self._computing |= self.whole[result]
        return result

    def note_copy(self, copy: Variable, original: Variable, is_slice: bool = False) -> None:
        self.copies[copy] = self.copies.get(original, original)
        if is_slice:
            self.slices[copy] = self.slices.get(original, original)

    def note_computed(self, array: Variable) -> None:
        """An array that NumPy computes from integers holds integers, and would cut floats stored in it."""
        names = self.whole.get(array.data, frozenset())
        self._computed[array] = [
            given for given in self._untyped if given.rank and self.whole[given.data] & names
        ]

    def note_joined(self, variable: Variable) -> None:
        """`+` and `*` mean something else for an array."""
        if (original := self.copies.get(variable, variable)) in self._unknown_kind:
            self._reject(original, "an array")

    def note_array(self, variable: Variable) -> None:
        self._reject(variable, "a list")

    def note_change(self, variable: Variable, in_use: list[Variable]) -> None:
        if variable in self._computed:
            self.reject_integers(variable)
        if variable in self.copies:
            self.reject_integers(self.copies[variable], "an array of integers")
        owner = self.copies.get(variable, variable)
        if owner in self._unknown_kind and any(self.slices.get(used) == variable for used in in_use):
            self._reject(owner, "an array")

    def reject_integers(self, variable: Variable, kind: str = "integers") -> None:
        """An array that is made like this one has its type, and would cut floats that are stored in it."""
        for given in self._computed.get(variable, [self.copies.get(variable, variable)]):
            if given in self._untyped and given.data.dtype.is_float:
                self._reject(given, kind)

    def _reject(self, variable: Variable, kind: str) -> None:
        self._rejected[variable] = self._rejected.get(variable, frozenset()) | {kind}

    def restricted(self, parameter: Parameter) -> Parameter:
        rejects = self._rejected.get(parameter.variable, frozenset())
        return replace(parameter, rejects=rejects, may_wrap=parameter.name in self._computing)
