"""Evaluates the stages that come before a program's machine code: its term, and its tile programs."""

from functools import lru_cache

import numpy as np
from iree.compiler import ir

from fuzz.reference import disagreement
from symfuse.algebra import Term
from symfuse.algebra.evaluate import Evaluator, evaluate
from symfuse.backends import backend
from symfuse.errors import Unsupported
from symfuse.importer import constant_data, function_program
from symfuse.importer.attributes import producer
from symfuse.lower.weights import turnable
from symfuse.native import new_context
from symfuse.passes.lower import Lower
from symfuse.sgraph import dialect
from symfuse.sgraph.instantiate import instantiate
from symfuse.tile.evaluate import evaluate as evaluate_tiles

# Both sides are float64, but a rewrite may fold constants in f32.
_TOLERANCE = 1e-5
_OTHER_SIZES = 7


def term_fault(program, text, arrays):
    """How the whole function, as one term, differs from the reference."""
    with new_context():
        module = ir.Module.parse(text)
        try:
            whole, constants = function_program(module), constant_data(module)
        except Unsupported:
            return None
    # Where a rounding decides a comparison, the reference follows the program's own types.
    for exact in (True, False):
        results = zip(program.outputs, evaluate(whole, [*arrays, *constants], exact=exact), strict=True)
        faults = [(output.name, disagreement(np.asarray(found), output.numbers)) for output, found in results]
        if not any(fault for _, fault in faults):
            return None
    return next(f"{name} {fault}" for name, fault in faults if fault)


def tile_fault(tuned, function, arrays):
    """How the tile programs of a function's regions differ from the regions' terms.

    A region gets the function's own arguments and the results of earlier regions, and random data in place
    of whatever IREE computes.
    """
    _, device, regions = _read(tuned)
    known = {}
    for op in (op for op in regions if _function_of(op) == function):
        region, operands = dialect.read(op), dialect.operands_of(op)
        inputs, scalars = _inputs(region.program, operands, known, arrays)
        wanted = dict(zip(region.program.outputs, evaluate(region.program, [*inputs.values()], scalars)))
        for result, array in zip(op.results, wanted.values()):
            known |= {use.owner.results[0]: array for use in result.uses}
        if region.is_covered:
            found = _run(region, device, inputs, scalars)
            for tensor, array in wanted.items():
                if _difference(found[tensor], array):
                    array = _where_stable(region.program, inputs, scalars, tensor, array)
                if fault := _difference(found[tensor], array):
                    return f"{tensor} of the region at {region.location} {fault}"
    return None


def _where_stable(program, inputs, scalars, tensor, wanted):
    """NaN where the order of a float64 sum decides the value, as it does the sine of 1e20."""
    nudged = [a.astype(np.float64) * (1 + 1e-14) if t.dtype.is_float else a for t, a in inputs.items()]
    moved = evaluate(program, nudged, scalars)[program.outputs.index(tensor)]
    return np.where(np.isclose(moved, wanted, rtol=_TOLERANCE / 100, atol=0), wanted, np.nan)


@lru_cache(maxsize=1)
def _read(tuned):
    """The module must outlive its ops."""
    module = dialect.parse(tuned)
    with module.context:
        return module, Lower().setting(module).device, dialect.find(module)


def _function_of(op):
    while op.name not in ("util.func", "func.func"):
        op = op.parent
    return op.attributes["sym_name"].value.lstrip("_")


def _inputs(program, operands, known, arrays):
    def given(value):
        if value in known:
            return known[value]
        source = producer(value)
        if source is None:
            return arrays[ir.BlockArgument(value).arg_number]
        return given(source.operands[0]) if source.name == "hal.tensor.import" else None

    found = {tensor: given(operands[tensor]) for tensor in program.inputs}
    scalars = {term.attr: _OTHER_SIZES for term in program.scalars}
    for tensor, array in found.items():
        pairs = zip(tensor.shape, () if array is None else array.shape)
        scalars |= {size.attr: n for size, n in pairs if isinstance(size, Term) and size.op == "size"}
    random, extent = np.random.default_rng(0), Evaluator(None, scalars).extent
    for tensor, array in found.items():
        shape = tuple(map(extent, tensor.shape))
        if array is None or array.shape != shape:
            found[tensor] = random.uniform(0.25, 2, shape).astype(tensor.dtype.numpy)
    return found, scalars


def _run(region, device, inputs, scalars):
    arrays, holds = dict(inputs), Evaluator(None, scalars)
    for families in region.groups.values():
        family = next(family for family in families if family.when is None or holds(family.when, {}).array)
        for kernel in instantiate(family):
            program, sizes = backend(device.kind).tiled(kernel, device)
            arrays |= {new: _turned(arrays[old]) for old, new in turnable(kernel).items()}
            arrays |= evaluate_tiles(program, sizes, arrays, scalars)
    return arrays


def _turned(weight):
    if weight.ndim == 2:
        return weight.T
    panels = weight.reshape(-1, 16, *weight.shape[1:])
    return np.moveaxis(panels, (2, 1), (-2, -1))


def _difference(found, wanted):
    """Where the term is not finite, its operators are outside their domains, and any value is right."""
    found, wanted = found.astype(np.float64), wanted.astype(np.float64)
    defined = np.isfinite(wanted)
    allowed = _TOLERANCE * max(1e-4, np.abs(wanted[defined]).max(initial=0))
    with np.errstate(invalid="ignore"):
        wrong = np.argwhere(defined & ~(np.abs(found - wanted) <= allowed))
    if not len(wrong):
        return None
    at = tuple(map(int, wrong[0]))
    return f"is wrong in {len(wrong)} places: at {at} it is {found[at]:.8g}, not {wanted[at]:.8g}"
