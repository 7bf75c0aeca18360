"""Replacing a cut's ops by a region op."""

from iree.compiler import ir

from symfuse.algebra import Term, walk
from symfuse.importer.regions import Cut
from symfuse.importer.scope import Origin, Scope
from symfuse.sgraph import dialect
from symfuse.sgraph.ir import Region

_INDEX_OPS = {"add": "arith.addi", "mul": "arith.muli", "floordiv": "arith.floordivsi"}


def outline(cut: Cut) -> ir.Operation:
    """Put a `sgraph.region` op in the place of the cut's ops, which it keeps as its source."""
    ops = cut.ops
    location = next((node.op for node in cut.source if node.reduces), None) or ops[0]
    with location.context, location.location:
        _bypass_dimensions(cut)
        with ir.InsertionPoint(ops[-1]):
            scalars = [_value_of(origin) for origin in cut.scalars]
        region = Region(cut.program, location=cut.location)
        types = [value.type for value in cut.outputs]
        redirections = [[scope.redirect(value) for scope in cut.all_scopes] for value in cut.outputs]
        op = dialect.create(region, cut.inputs + scalars, types, ops, cut.outputs, location.location)
    for handle, pending in zip(op.results, redirections, strict=True):
        for point_at in pending:
            point_at(next(iter(handle.uses)).owner.result)
    return op


def _bypass_dimensions(cut: Cut) -> None:
    """Compute the extents of the cut's values from their symbols, so that asking for one needs no data."""
    for result in (result for op in cut.ops for result in op.results):
        for user in [use.owner.operation for use in result.uses]:
            if user.name == "tensor.dim" and (extent := cut.scope.hosts.get(user.result)) is not None:
                with ir.InsertionPoint(user):
                    computed = _compute(cut.scope, extent)
                for scope in cut.all_scopes:
                    scope.redirect(user.result)(computed)
                user.result.replace_all_uses_with(computed)
                del cut.scope.hosts[user.result]
                user.erase()


def _index_op(name: str, *operands: ir.Value, **attributes: ir.Attribute) -> ir.Value:
    return ir.Operation.create(name, [ir.IndexType.get()], list(operands), attributes).result


def _number(value: int) -> ir.Value:
    return _index_op("arith.constant", value=ir.IntegerAttr.get(ir.IndexType.get(), value))


def _value_of(origin: Origin) -> ir.Value:
    if origin.dimension is None:
        return origin.value
    return _index_op("tensor.dim", origin.value, _number(origin.dimension))


def _compute(scope: Scope, expression: Term) -> ir.Value:
    values: dict[Term, ir.Value] = {}
    for term in walk(expression):
        operands = [values[arg] for arg in term.args]
        if term.op == "const":
            values[term] = _number(term.attr)
        elif term.op == "mod":
            multiple = _index_op("arith.muli", _index_op("arith.floordivsi", *operands), operands[1])
            values[term] = _index_op("arith.subi", operands[0], multiple)
        elif operands:
            values[term] = _index_op(_INDEX_OPS[term.op], *operands)
        else:
            values[term] = _value_of(scope.origins[term])
    return values[expression]
