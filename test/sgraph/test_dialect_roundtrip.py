"""What is written into the dialect is what is read from it."""

import io
import math
import re
from dataclasses import replace

import pytest
from iree.compiler import ir
from iree.compiler.passmanager import PassManager

from support.regions import F32, decoding, gathering, projection
from symfuse.algebra import (
    OPERATORS,
    REDUCTIONS,
    Axis,
    Definition,
    DType,
    Program,
    Tensor,
    apply,
    cast,
    const,
    index,
    reduce,
)  # fmt: skip
from symfuse.algebra.program import scalars_of
from symfuse.algebra.terms import tensors_of
from symfuse.sgraph import dialect
from symfuse.sgraph.ir import Region, Schedule

i = Axis("i", 64)
x = Tensor("x", (64,), F32)


def region_of(*terms, axes=(i,)):
    shape = tuple(axis.extent for axis in axes)
    definitions = tuple(Definition(Tensor(f"y{n}", shape, t.dtype), axes, t) for n, t in enumerate(terms))
    outputs = tuple(definition.tensor for definition in definitions)
    return Region(Program(tensors_of(*terms), definitions, outputs, scalars_of(*definitions)))


def every_operator():
    operands = {"select": [x[i] < 0, x[i], x[0]]}
    maps = [apply(name, *operands.get(name, [x[i]] * operator.arity)) for name, operator in OPERATORS.items()]
    ranked = apply("ranked", x[i], 0)
    folds = (reduce(name, i, ranked if it.ranks else x[i]) for name, it in REDUCTIONS.items())
    return region_of(*(term for term in maps if term.op != "ranked"), *folds)


def every_type():
    """Each operator and each cast, on each type."""
    left, right = ({dtype: Tensor(f"{side}_{dtype}", (64,), dtype)[i] for dtype in DType} for side in "ab")
    terms = [cast(value, dtype) for value in left.values() for dtype in DType]
    for dtype in (F32, DType.BOOL, DType.I8, DType.U8, DType.INDEX):
        for name, operator in OPERATORS.items():
            operands = [left[DType.BOOL if name == "select" else dtype], right[dtype], left[dtype]]
            terms.append(apply(name, *operands[: operator.arity]))
    return region_of(*terms)


def every_constant():
    special = (-0.0, math.inf, -math.inf, math.nan, 1e-45, 6e-8, 0.1)
    dtypes = [dtype for dtype in DType if dtype is not DType.INDEX]
    values = [(v, dtype) for dtype in dtypes for v in (*dtype.limits, *(special if dtype.is_float else [1]))]
    return region_of(*(const(*value) for value in values), index(-(2**63)), index(2**63 - 1))


def awkward_names():
    names = ['a "quoted" \\ name\n', "k", "k#2", "é }) {", "%t0", ""]
    tensors = [Tensor(name, (64,), F32) for name in names]
    sums = [reduce("sum", Axis(name, extent), x[Axis(name, extent)]) for name in names for extent in (3, 5)]
    return region_of(*(tensor[i] for tensor in tensors), *sums)


def long_chain():
    term = x[i]
    for _ in range(3000):
        term = apply("tanh", term)
    return region_of(term)


REGIONS = [
    projection,
    decoding,
    gathering,
    every_operator,
    every_type,
    every_constant,
    awkward_names,
    long_chain,
]


def parse(source):
    context = ir.Context()
    dialect.load(context)
    return ir.Module.parse(source, context)


@pytest.mark.parametrize("make", REGIONS)
def test_a_region_survives_text_and_bytecode(make):
    region = make()
    text = dialect.to_text(region)
    assert dialect.from_text(text) == region
    bytecode = io.BytesIO()
    parse(text).operation.write_bytecode(bytecode)
    assert dialect.regions_in(bytecode.getvalue()) == [region]


@pytest.mark.parametrize("make", [projection, decoding, gathering])
def test_cleanup_may_move_constants_and_reorder_indices(make):
    module = parse(dialect.to_text(make()))
    PassManager.parse("builtin.module(canonicalize,cse,symbol-dce)", module.context).run(module.operation)
    assert dialect.read(*dialect.find(module)) == make()


def test_write_replaces_what_was_there():
    module = parse(dialect.to_text(projection()))
    (op,) = dialect.find(module)
    tuned = replace(projection(Schedule({"m": 8, "n": 16, "k": 32}, "rows")), funnel={"z": 2, "a": 1})
    dialect.write(op, tuned)
    assert module.operation.verify()
    assert dialect.read(op) == tuned
    assert list(dialect.read(op).funnel) == ["z", "a"]


def test_an_edited_tile_size_is_read():
    text = dialect.to_text(projection(Schedule({"m": 8, "n": 16, "k": 32}, "rows")))
    dialect.from_text(text)
    edited = dialect.from_text(text.replace("n = 16 : i64", "n = 48"))
    assert edited.families[0].kernels[0].schedule.tiles == {"m": 8, "n": 48, "k": 32}


def test_an_edited_declaration_reaches_the_families():
    text = dialect.to_text(projection())
    dialect.from_text(text)
    assert dialect.from_text(re.sub(r"(?<!i)64", "48", text)) == projection(columns=48)


def test_a_shared_subterm_is_written_once():
    shared = apply("exp", x[i])
    assert dialect.to_text(region_of(shared * shared + shared)).count("math.exp") == 1
