"""Values that are computed from weights once, and kept in globals.

Weights that the module holds are read by an initializer. Those that are arguments, as the module's attribute
`sgraph.weights` lists them, are read by the function `sgraph_prepare`, which the caller runs whenever they
have changed. Its reflection says which arguments it takes.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from iree.compiler import ir

from symfuse.importer.attributes import producer, weight_position
from symfuse.lower.builder import create
from symfuse.lower.surroundings import operations
from symfuse.runtime import PREPARE

Compute = Callable[[Sequence[Any]], Sequence[Any]]

_CONSTANTS = ("arith.constant", "flow.tensor.constant")
_PREFIX = "sgraph_once_"
# On a constant op: the name by which all that is made from it knows it.
_MARK = "sgraph.weight"


def computed(recipe: str, weights: Sequence[Any], types: Sequence[Any], compute: Compute) -> Sequence[Any]:
    """The results of `compute`, which builds ops on the weights. Uses with one `recipe` share them.

    They are computed in place if a weight cannot be had at loading.
    """
    user = ir.InsertionPoint.current.block.owner.operation
    module = next(op for op in _ancestors(user) if op.name == "builtin.module")
    symbols, body = ir.SymbolTable(module), module.regions[0].blocks[0]
    sources = [_identity(weight, symbols, f"{len(body.operations)}_{n}") for n, weight in enumerate(weights)]
    if not all(sources) or _runs_while_loading(module, user):
        return compute(weights)
    digest = hashlib.sha256(repr((recipe, sources)).encode()).hexdigest()[:12]
    names = [f"{_PREFIX}{digest}_{place}" for place in range(len(types))]
    if names[0] not in symbols:
        follows_arguments = any(_follows_an_argument(weight, symbols) for weight in weights)
        # IREE wants a global before its uses, and an initializer after all that it reads.
        with ir.InsertionPoint.at_block_begin(body):
            for name, kind in zip(names, types, strict=True):
                flags = {"is_mutable": "unit"} if follows_arguments else {}
                symbol = {"sym_name": ir.StringAttr.get(name), "sym_visibility": '"private"'}
                create("util.global", type=ir.TypeAttr.get(kind), **symbol, **flags)
        (_prepare if follows_arguments else _initialize)(module, names, weights, compute)
    return [create("util.global.load", [], [kind], **_named(name)).result for name, kind in zip(names, types)]


def _ancestors(op: Any) -> list[Any]:
    return [op] if op.parent is None else [op, *_ancestors(op.parent)]


def _named(name: str) -> dict[str, Any]:
    return {"global": ir.FlatSymbolRefAttr.get(name)}


def _identity(weight: Any, symbols: Any, unused: str) -> str | None:
    if (source := producer(weight)) is None:
        return None
    if source.name in _CONSTANTS:
        if _MARK not in source.attributes:
            source.attributes[_MARK] = ir.StringAttr.get(unused)
        return f"constant {source.attributes[_MARK].value}"
    if source.name == "util.global.load":
        name = source.attributes["global"].value
        return (
            f"global {name}"
            if name.startswith(_PREFIX) or "is_mutable" not in symbols[name].attributes
            else None
        )
    return None if (position := weight_position(weight)) is None else f"argument {position}"


def _follows_an_argument(weight: Any, symbols: Any) -> bool:
    if (source := weight.owner.operation).name == "util.global.load":
        return "is_mutable" in symbols[source.attributes["global"].value].attributes
    return source.name not in _CONSTANTS


def _runs_while_loading(module: Any, user: Any) -> bool:
    """Whether an initializer might reach the op, and so read our global before it is set."""
    initializers = [op for op in module.regions[0].blocks[0] if op.operation.name == "util.initializer"]
    calls = any(op.name.endswith(".call") for initializer in initializers for op in operations(initializer))
    return calls or any(op.name == "util.initializer" for op in _ancestors(user))


def _initialize(module: Any, names: Sequence[str], weights: Sequence[Any], compute: Compute) -> None:
    signature = {"function_type": ir.TypeAttr.get(ir.FunctionType.get([], []))}
    with ir.InsertionPoint(module.regions[0].blocks[0]):
        initializer = ir.Operation.create("util.initializer", [], [], signature, regions=1)
    with ir.InsertionPoint(initializer.regions[0].blocks.append()):
        for name, value in zip(names, compute([weight.owner.clone().result for weight in weights])):
            create("util.global.store", [value], **_named(name))
        create("util.return")


def _prepare(module: Any, names: Sequence[str], weights: Sequence[Any], compute: Compute) -> None:
    """The function also returns what it stores, which makes it wait: the caller may then free the weights."""
    view, body = ir.Type.parse("!hal.buffer_view"), module.regions[0].blocks[0]
    if PREPARE not in ir.SymbolTable(module):
        attributes = '{iree.abi.stub, iree.reflection = {weights = ""}}'
        body.append(
            ir.Operation.parse(f"util.func public @{PREPARE}() attributes {attributes} {{ util.return }}")
        )
    function = ir.SymbolTable(module)[PREPARE]
    block = function.regions[0].blocks[0]
    end = block.operations[len(block.operations) - 1]
    positions, returned = function.attributes["iree.reflection"]["weights"].value.split(), list(end.operands)
    end.erase()

    def at_hand(weight: Any) -> Any:
        if (position := weight_position(weight)) is None:
            return weight.owner.clone().result
        positions.append(str(position))
        argument, encoding = (
            block.add_argument(view, function.location),
            weight.owner.attributes["target_encoding"],
        )
        sizes = ir.DenseI32ArrayAttr.get([1, 0, 0, 0])
        return create(
            "hal.tensor.import",
            [argument],
            [weight.type],
            target_encoding=encoding,
            operandSegmentSizes=sizes,
        ).result

    with ir.InsertionPoint(block):
        for name, value in zip(names, compute(list(map(at_hand, weights)))):
            create("util.global.store", [value], **_named(name))
            returned.append(
                create(
                    "hal.tensor.export", [value], [view], source_encoding=ir.TypeAttr.get(value.type)
                ).result
            )
        create("util.return", returned)
    signature = ir.FunctionType.get([view] * len(positions), [view] * len(returned))
    function.attributes["function_type"] = ir.TypeAttr.get(signature)
    function.attributes["iree.reflection"] = ir.DictAttr.get(
        {"weights": ir.StringAttr.get(" ".join(positions))}
    )
