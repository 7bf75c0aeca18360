"""Past the limits of docs/limits.md, the answer is a remark or an error: soon, and in little memory."""

import pytest

from fuzz import layers as nn
from fuzz.builder import Builder, Dim
from fuzz.programs import Program
from fuzz.trial import attempt, superoptimize
from symfuse.errors import SymfuseError
from symfuse.executor import Limits, open_executor

pytestmark = pytest.mark.slow


def soon(function, *arguments):
    with open_executor(limits=Limits(seconds=600)) as executor:
        return executor.submit(function, *arguments).result()


def long_body(b, x):
    steps = [f"%t{n + 1} = arith.addf %a, %t{n} : $" for n in range(2000)]
    body = "; ".join(["%t0 = math.absf %a : $", *steps, "%r = math.sqrt %t2000 : $"])
    return b.map(body, lambda a: (abs(a) + 2000 * a) ** 0.5, [nn.positive(b, x)], absolute=1e4)


def long_chain(b, x):
    for _ in range(5000):
        x = nn.binary(b, "maximumf", nn.unary(b, "arith.negf", x), -1)
    return b.reduce("sum", x, [1])


def doubling_chain(b, x):
    """Written out with no sharing, this term would have 2^40 leaves."""
    for step in range(40):
        x = nn.binary(b, "maximumf", x, nn.transpose(b, nn.take(b, x, step % 2), (1, 0)))
    return x


def nested_reductions(b, x):
    for step in range(40):
        x = nn.binary(b, "minimumf", x, nn.along(b, "max", nn.unary(b, "arith.negf", x), step % 2))
    return x


def high_rank(b, x):
    x = b.normal([Dim(2)] * 12, "f32")
    return nn.softmax(b, nn.transpose(b, x, [(5 * n) % 12 for n in range(12)]), 6)


def many_inputs(b, x):
    for _ in range(100):
        x = nn.binary(b, "addf", x, b.normal(x.dims, "f32"))
    return b.reduce("sum", x, [1])


@pytest.mark.parametrize("target", ["cpu", "sm_80"])
@pytest.mark.parametrize(
    "make", [long_body, long_chain, doubling_chain, nested_reductions, high_rank, many_inputs]
)
def test_a_program_past_a_limit_is_still_right(make, target):
    builder = Builder(seed=0)
    program = Program(builder, (make(builder, builder.normal([Dim(16), Dim(16)], "f32")),))
    (outcome,) = soon(attempt, [program], target)
    assert outcome.fault is None
    assert outcome.kernels or outcome.reasons


@pytest.mark.parametrize("target", ["cpu", "sm_80"])
def test_a_huge_tensor_costs_the_compiler_no_memory(target):
    builder = Builder(seed=0)
    text, _ = builder.function([nn.softmax(builder, builder.normal([Dim(7), Dim(11)], "f32"), 1)])
    text = text.replace("<7x", "<4194304x").replace("x11x", "x1048576x")
    _, report = soon(superoptimize, text, target)
    assert report["totals"]["regions"] == 1


def test_text_nested_past_the_stack_gets_one_error():
    with pytest.raises(SymfuseError) as error:
        soon(superoptimize, "module {\n" * 100_000 + "}\n" * 100_000, "cpu")
    assert len(str(error.value)) < 1000 and "Traceback" not in str(error.value)
