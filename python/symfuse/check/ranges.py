"""The values that integer inputs may take: as the user says, or those at which the reference is defined."""

from collections.abc import Iterator

from symfuse.algebra import Definition, Tensor, Term, walk
from symfuse.check.execute.inputs import Ranges
from symfuse.check.sides import Formula, Side
from symfuse.errors import UsageError

_IGNORED_LABEL = -100


def ranges_of(reference: Side, drawn: Ranges | None = None, stated: Ranges | None = None) -> Ranges:
    """`drawn` are the ranges of some examples, which an index is not held to, and `stated` the user's."""
    found, inputs = dict(drawn or {}), reference.inputs
    for number, extent in _indices(reference).items() if isinstance(reference, Formula) else ():
        found[number] = min(0, found.get(number, (0, 0))[0]), max(extent - 1, found.get(number, (0, 0))[1])
    for number, (low, high) in (stated or {}).items():
        if not (0 <= number < len(inputs) and inputs[number].dtype.is_integer):
            raise UsageError(f"a range is given for input {number}, but no integer input has that number")
        if not inputs[number].dtype.limits[0] <= low <= high <= inputs[number].dtype.limits[1]:
            raise UsageError(
                f"input {number} is {inputs[number].dtype}, so its range cannot be {low} to {high}"
            )
        found[number] = low, high
    return {n: (low, int(min(high, inputs[n].dtype.limits[1]))) for n, (low, high) in sorted(found.items())}


def _indices(formula: Formula) -> dict[int, int]:
    """For each input whose elements are used as indices, the shortest dimension that they index."""
    definitions, found = {item.tensor: item for item in formula.program.definitions}, dict[int, int]()
    loads = (node for node in walk(*(item.term for item in definitions.values())) if node.op == "load")
    for subscript, extent in (
        *(pair for load in loads for pair in zip(load.args, load.attr.shape)),
        *formula.targets,
    ):
        for tensor in _copied(subscript, definitions):
            if tensor in formula.inputs and tensor.dtype.is_integer and isinstance(extent, int):
                number = formula.inputs.index(tensor)
                found[number] = min(extent, found.get(number, extent))
    return found


def _copied(term: Term, definitions: dict[Tensor, Definition]) -> Iterator[Tensor]:
    """The tensors that an index is an element of, but for PyTorch's negative indices and ignored labels."""
    match term:
        case Term("cast", (operand,)) if operand.dtype.is_integer:
            yield from _copied(operand, definitions)
        case Term("load", attr=tensor):
            yield from _copied(definitions[tensor].term, definitions) if tensor in definitions else [tensor]
        case Term("select", (Term("lt", (value, Term("const", attr=0))), Term("add", added), same)):
            yield from _copied(value, definitions) if same is value and value in added else ()
        case Term("select", (Term("ne", compared), value, Term("const", attr=0))) if value in compared:
            if any(node.op == "const" and node.attr == _IGNORED_LABEL for node in compared):
                yield from _copied(value, definitions)
