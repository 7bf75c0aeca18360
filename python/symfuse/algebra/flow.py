"""How values flow through a set of terms, and which narrowing conversions are written to quantize."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from symfuse.algebra.dtypes import DType
from symfuse.algebra.likeness import Likeness
from symfuse.algebra.terms import Tensor, Term


class Flow:
    """The values of some tensors' terms, by their numbers in `Likeness`. A tensor flows into its loads."""

    def __init__(self, terms: Mapping[Tensor, Term]) -> None:
        self.like = Likeness(*terms.values())
        self.values = self.like.examples
        self.stored = {tensor: self.like(term) for tensor, term in terms.items()}
        self.loads: dict[int, list[int]] = defaultdict(list)
        for number, value in enumerate(self.values):
            if value.op == "load" and value.attr in self.stored:
                self.loads[self.stored[value.attr]].append(number)

    def sources(self, number: int) -> list[int]:
        value = self.values[number]
        if value.op == "load" and value.attr in self.stored:
            return [self.stored[value.attr]]
        return self.like.operands(value)

    def quantizing(self) -> Iterator[int]:
        """Narrowing conversions, but for those that only end an op of a 16-bit model."""
        origins: list[frozenset[DType]] = []
        for number, value in enumerate(self.values):
            sources = self.sources(number)
            found = frozenset[DType]().union(*(origins[source] for source in sources))
            if _narrows(value):
                is_mixed = len(found) > 1 and self._comes_back(number)
                is_new = value.dtype not in found or value.dtype.is_f8
                if is_new or is_mixed or self._meets_its_source(number):
                    yield number
            is_input = value.op in ("load", "scalar") and value.attr not in self.stored
            if value.dtype.is_float and (is_input or _narrows(value)):
                found = frozenset([value.dtype])
            origins.append(found)

    def _meets_its_source(self, number: int) -> bool:
        """Whether some element-wise op takes both the rounded value and the unrounded one."""
        others = self.like.users[self.sources(number)[0]] - {number}
        return bool(others) and not self._made_from(others).isdisjoint(self._made_from({number}))

    def _made_from(self, numbers: set[int]) -> set[int]:
        found: set[int] = set()
        while numbers := {number for number in numbers - found if not self.values[number].is_reduction}:
            found |= numbers
            numbers = {user for number in numbers for user in (*self.like.users[number], *self.loads[number])}
        return found

    def _comes_back(self, number: int) -> bool:
        """Whether a narrow value is widened for anything but a contraction."""
        users = self.like.users
        return any(
            self.values[user].op != "mul"
            or not all(factors_of(self.values[consumer]) for consumer in users[user])
            for widened in users[number]
            if self.values[widened].op == "cast"
            for user in users[widened]
        )


def _narrows(value: Term) -> bool:
    if value.op != "cast" or not value.dtype.is_float or not value.args[0].dtype.is_float:
        return False
    return value.dtype.bits <= value.args[0].dtype.bits


def factors_of(value: Term) -> tuple[Term, ...]:
    """The two operands of a contraction; nothing for any other value."""
    match value:
        case Term("sum", (Term("mul", (a, b)) | Term("cast", (Term("mul", (a, b)),)),)):
            return (a, b) if value.attr in a.free & b.free and a.free != b.free else ()
    return ()
