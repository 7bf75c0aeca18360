"""Compares the two programs' values in one graph, location by location, one proof for each shared form."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from symfuse.algebra import Tensor, Term
from symfuse.check.arrays import distinct_rows, groups
from symfuse.check.execute.bundle import Bundle
from symfuse.check.execute.graph import Graph, is_poison
from symfuse.check.recover.describe import Describer
from symfuse.check.recover.forms import Element, Forms
from symfuse.check.recover.invariants import Restater
from symfuse.check.recover.softplus import with_plain_softplus
from symfuse.check.recover.terms import Slot, poisons_in, term_of, with_integers
from symfuse.check.refute.hints import left_to_prove, odd_constants
from symfuse.check.refute.witness import Hunter, Location
from symfuse.check.result import Result, Witness
from symfuse.errors import Unsupported
from symfuse.prove.context import TooLarge
from symfuse.prove.decide import Prover
from symfuse.prove.polynomials import REAL

_MOST_HUNTS = 6
_WIDE = 256
"""A form with more parameters may be a recurrence that has been spelled out."""
_MOST_REFINEMENTS = 64


class Found(Exception):
    """A finding, which ends the search for proofs."""

    def __init__(self, verdict: str, message: str, witness: Witness | None = None) -> None:
        super().__init__(verdict, message, witness)
        self.result = Result(verdict, message, witness=witness)


@dataclass
class Tally:
    """What all the comparisons of a check have come to.

    `doubt` says why the first unproved location is so, and `hints` what was left to prove there.
    `may_misindex` says that the reference may read at an index that is out of range, so that trial inputs
    would not be valid.
    """

    covered: int = 0
    hunts: int = 0
    doubt: str | None = None
    hints: list[str] = field(default_factory=list)
    may_misindex: bool = False


@dataclass(frozen=True)
class Stretch:
    """Positions of one output, as the leader of `blocks` computes them, with their drift in elements."""

    output: int
    positions: np.ndarray
    drift: int = 0
    blocks: np.ndarray | None = None


@dataclass
class _Group:
    """Locations whose values have the same pair of forms. `parameters` has the reference's columns first."""

    forms: tuple[int, int]
    elements: list[Element]
    positions: np.ndarray
    parameters: np.ndarray

    def __getitem__(self, where: np.ndarray | slice) -> "_Group":
        return _Group(self.forms, self.elements, self.positions[where], self.parameters[where])


@dataclass
class Comparison:
    graph: Graph
    bundle: Bundle
    hunter: Hunter
    tally: Tally
    forms: Forms = field(default_factory=Forms)

    def __post_init__(self) -> None:
        self.describers = [Describer(self.graph, self.forms, distribute) for distribute in (False, True)]
        self.restater = Restater(self.graph)
        self.prover = Prover(self.graph.context, self.graph.narrow)

    def same(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Which values that threads write to one place are equal. They may have merged parts in other
        orders."""
        for is_early in (True, False):
            if self._restate(is_early) or is_early:
                equal = self.restater.same(a, b)
                with contextlib.suppress(TooLarge, RecursionError):
                    equal[~equal] = self.describers[0].same(a[~equal], b[~equal])
                    if equal.all():
                        return equal
        equal[~equal] = self.describers[0].same(a[~equal], b[~equal])
        return equal

    def _restate(self, is_early: bool) -> bool:
        """Restated nodes need describers that have not seen them."""
        if has_changed := self.restater.restate(is_early):
            self.describers = [Describer(self.graph, self.forms, distribute) for distribute in (False, True)]
        return has_changed

    def name(self, output: int, position: int) -> str:
        shape = self.hunter.reference.outputs[output].shape
        return f"output {output} at [{', '.join(map(str, np.unravel_index(position, shape)))}]"  # type: ignore[arg-type]

    def refuse_undefined(self, stretch: Stretch, ids: np.ndarray) -> None:
        for lane in (
            np.unique(np.where(is_poison(ids), ids, 0), return_index=True)[1] if is_poison(ids).any() else ()
        ):
            if (
                is_poison(ids[lane : lane + 1])[0]
                and (poison := self.graph.poison_of(ids[lane])).kind == "undefined"
            ):
                raise Found(
                    "undefined",
                    f"{self.name(stretch.output, stretch.positions[lane])} is undefined: {poison.message}",
                )

    def compare(
        self, stretch: Stretch, positions: np.ndarray, reference: np.ndarray, candidate: np.ndarray
    ) -> int:
        """How many of the positions are proved."""
        self.refuse_undefined(Stretch(stretch.output, positions), candidate)
        for ids in (reference, candidate):
            if is_poison(ids).any():
                poison = self.graph.poison_of(ids[is_poison(ids)][0])
                self.tally.may_misindex |= poison.is_gather
                if not poison.is_gather:
                    self._hunt_blind(stretch, positions)
                raise Unsupported(poison.message)
        open_positions, failed, reason = positions, list[_Group](), None
        for describer in self._describers():
            chosen = np.isin(positions, open_positions) if failed else slice(None)
            try:
                found = self._groups(describer, positions[chosen], reference[chosen], candidate[chosen])
            except (TooLarge, RecursionError) as error:
                reason = reason or (
                    str(error) if isinstance(error, TooLarge) else "its expression is nested too deeply"
                )
                continue
            if not failed and max(len(group.elements) for group in found) > _WIDE and self._restate(False):
                return self.compare(stretch, positions, reference, candidate)
            left = [rest for group in found for rest in self._prove(group, thorough=False)]
            if not left:
                return len(positions)
            open_positions = np.concatenate([group.positions for group in left])
            if not failed:
                self._hunt(stretch, left, thorough=False)
            failed = failed or left
        if not failed:
            self._hunt_blind(stretch, positions)
            raise TooLarge(f"{self.name(stretch.output, positions[0])}: {reason}")
        failed = [group[np.isin(group.positions, open_positions)] for group in failed]
        left = [
            rest for group in failed if len(group.positions) for rest in self._prove(group, thorough=True)
        ]
        if left:
            self._hunt(stretch, left, thorough=True)
            self.tally.hunts += 1
            for number in (p for term in self._concrete(left[0], 0, 0) for p in poisons_in(term)):
                if self.graph.poison_of(number).kind == "unsupported":
                    raise Unsupported(self.graph.poison_of(number).message)
            where = self.name(stretch.output, left[0].positions[0])
            doubt = f"{where} could not be proved equal, and no input that breaks it was found"
            if self.tally.doubt is None:
                terms = self._concrete(left[0], 0, 0)
                self.tally.doubt = doubt
                self.tally.hints = [
                    *left_to_prove(*terms),
                    *odd_constants(*terms, self.graph.context.tolerance),
                ]
        return len(positions) - sum(len(group.positions) for group in left)

    def _describers(self) -> Iterator[Describer]:
        """Each way to describe values, from the cheapest."""
        for is_early in (True, False):
            if self._restate(is_early) or is_early:
                yield self.describers[0]
        yield self.describers[1]

    def _hunt_blind(self, stretch: Stretch, positions: np.ndarray) -> None:
        if self.tally.hunts < _MOST_HUNTS:
            self.tally.hunts += _MOST_HUNTS // 2
            ends = [(positions[-1], self.bundle.count - 1), (positions[0], 0)]
            self._report(self.hunter.hunt_blind([self._location(stretch, *end) for end in ends]), None)

    def _groups(
        self, describer: Describer, positions: np.ndarray, reference: np.ndarray, candidate: np.ndarray
    ) -> list[_Group]:
        sides, found = (
            (describer(np.ascontiguousarray(reference)), describer(np.ascontiguousarray(candidate))),
            [],
        )
        for (a, b), where in groups(sides[0].forms, sides[1].forms):
            columns = [
                self.forms.parameters(form, side.places[where])
                for form, side in zip((a, b), sides, strict=True)
            ]
            elements = self.forms.elements(a) + self.forms.elements(b)
            found.append(_Group((a, b), elements, positions[where], np.concatenate(columns, axis=1)))
        return found

    def _terms(self, group: _Group, slots: Sequence[Slot]) -> tuple[Term, Term]:
        a, b = group.forms
        width = self.forms.widths[a]
        return term_of(self.graph, self.forms, a, slots[:width], "reference"), term_of(
            self.graph, self.forms, b, slots[width:], "candidate"
        )

    def _general(self, group: _Group, thorough: bool) -> tuple[Term, Term]:
        """Terms that stand for every location of a group, in every block of the bundle.

        Parameters that keep their distance from each other throughout index one tensor; all others index
        tensors of their own, which may hold anything.
        """
        first = group.parameters[0].tolist()
        motions = distinct_rows((group.parameters - group.parameters[0]).T)[1].tolist() if first else []
        lowest: dict[tuple[Element, int], int] = {}
        for key, position in zip(zip(group.elements, motions, strict=True), first, strict=True):
            lowest[key] = min(position, lowest.get(key, position))
        tensors = {key: Tensor(f"t{number}", (1 << 32,), REAL) for number, key in enumerate(lowest)}
        keys = zip(group.elements, motions, strict=True)
        slots = [(tensors[key], (1 << 31) + at - lowest[key]) for key, at in zip(keys, first, strict=True)]
        a, b = self._terms(group, slots)
        types = {
            tensor: self.hunter.inputs.all[element.tensor].dtype for (element, _), tensor in tensors.items()
        }
        if thorough and (
            integers := {tensor: dtype for tensor, dtype in types.items() if not dtype.is_float}
        ):
            return with_integers(a, integers), with_integers(b, integers)
        return a, b

    def _concrete(self, group: _Group, member: int, block: int) -> tuple[Term, Term]:
        inputs, drifts = self.hunter.inputs, self.bundle.drifts
        places = zip(group.elements, group.parameters[member].tolist(), strict=True)
        return self._terms(
            group, [(inputs.flat(e.tensor), at + int(drifts[e.drift][block])) for e, at in places]
        )

    def _holds(self, group: _Group, thorough: bool) -> bool:
        terms, context = self._general(group, thorough), self.graph.context
        if self.prover.equal(*terms, thorough=False):
            return True
        if context.allowed >= {"math-library", "rounded-constant"} and context.tolerance >= 1e-6:
            a, b = (with_plain_softplus(term, context) for term in terms)
            if (a, b) != terms and self.prover.equal(a, b, thorough=False):
                return context.assume("math-library") and context.assume("rounded-constant")
        return thorough and self.prover.equal(*terms, thorough=True)

    def _prove(self, group: _Group, thorough: bool) -> list[_Group]:
        """The parts of a group that are not proved."""
        width = self.forms.widths[group.forms[0]]
        if group.forms[0] == group.forms[1] and not self.forms.poisoned[group.forms[0]]:
            group = group[(group.parameters[:, :width] != group.parameters[:, width:]).any(axis=1)]
        if thorough and self.tally.hunts >= _MOST_HUNTS:
            return [group] if len(group.positions) else []
        for _ in range(_MOST_REFINEMENTS):
            if not len(group.positions) or self._holds(group, thorough):
                return []
            if len(group.positions) == 1 or not self._holds(group[:1], thorough):
                break
            # The first location is right, so the group mixes cases: take those in which the same parameters
            # meet.
            firsts: dict[tuple[Element, int], int] = {}
            twins = [
                firsts.setdefault(key, column)
                for column, key in enumerate(zip(group.elements, group.parameters[0].tolist(), strict=True))
            ]
            alike = (group.parameters == group.parameters[:, twins]).all(axis=1)
            if alike.all() or not self._holds(group[alike], thorough):
                moved = group.parameters - group.parameters[0]
                twins = [group.elements.index(element) for element in group.elements]
                alike = (moved == moved[:, twins]).all(axis=1)
            group = group[~alike]
        return [group] if len(group.positions) else []

    def _location(self, stretch: Stretch, position: int, block: int) -> Location:
        blocks = stretch.blocks
        blocks = blocks[block : block + 1] if blocks is not None and self.bundle.count > 1 else blocks
        moved = int(position + self.bundle.drifts[stretch.drift][block])
        return Location(stretch.output, moved, None if blocks is None else blocks.tolist())

    def _hunt(self, stretch: Stretch, left: list[_Group], thorough: bool) -> None:
        if self.tally.hunts >= _MOST_HUNTS:
            return
        for group in (left[index] for index in sorted({0, len(left) // 2, len(left) - 1})):
            # The leader may be right and other blocks wrong: look where two drifts of one input part.
            tables = {(e.tensor, e.drift): self.bundle.drifts[e.drift] for e in group.elements}
            parting = [
                int(np.argmax(x != y))
                for (s, _), x in tables.items()
                for (t, _), y in tables.items()
                if s == t
            ]
            blocks = list(dict.fromkeys([0, *parting, self.bundle.count - 1]))[:4]
            last = len(group.positions) - 1
            for member, block in dict.fromkeys([*((0, block) for block in blocks), (last, blocks[-1])]):
                a, b = self._concrete(group, member, block)
                if not self.prover.equal(a, b, thorough=False):
                    location = self._location(stretch, group.positions[member], block)
                    self._report(self.hunter.hunt(a, b, location, thorough, self.graph.narrow), (a, b))
                    if thorough:
                        return

    def _report(self, witness: Witness | None, terms: tuple[Term, Term] | None) -> None:
        if witness is None:
            return
        candidate = terms[1] if terms else None
        where = f"output {witness.output} at [{', '.join(map(str, witness.index))}]"
        poisons = [
            self.graph.poison_of(poison) for poison in ([] if candidate is None else poisons_in(candidate))
        ]
        if poisons and np.isnan(witness.candidate) and poisons[0].kind == "undefined":
            raise Found("undefined", f"{where} is undefined on some inputs: {poisons[0].message}", witness)
        found = Found("different", str(witness), witness)
        found.result.notes = odd_constants(*terms, self.graph.context.tolerance) if terms else []
        raise found
