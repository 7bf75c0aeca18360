"""An f32 program has no f64 after IREE's front end, and a program that asks for f64 keeps it."""

import numpy as np
import pytest

from fuzz import layers as nn
from fuzz.builder import Builder, Dim
from fuzz.trial import call, superoptimize

X = np.random.default_rng(0).standard_normal((6, 32)).astype(np.float32)


def variance(name, width, element):
    rows, result = f"!torch.vtensor<[6,{width}],{element}>", f"!torch.vtensor<[6],{element}>"
    return f"""func.func @{name}(%x: {rows}) -> {result} {{
      %last = torch.constant.int 1
      %false = torch.constant.bool false
      %dims = torch.prim.ListConstruct %last : (!torch.int) -> !torch.list<int>
      %y = torch.aten.var.correction %x, %dims, %last, %false
        : {rows}, !torch.list<int>, !torch.int, !torch.bool -> {result}
      return %y : {result}
    }}
    """


def test_an_exported_variance_is_fused_unless_its_tensor_is_f64():
    module, report = superoptimize(variance("fixed", 32, "f32") + variance("any", "?", "f32"), "cpu")
    assert not report["left_alone"] and len(report["regions"]) >= 1
    for name in ("fixed", "any"):
        np.testing.assert_allclose(call(module, "cpu", [X], name)[0], X.var(1, ddof=1), rtol=1e-5)
    narrow = 1 + X.astype(np.float64) * 1e-9
    (found,) = call(superoptimize(variance("main", 32, "f64"), "cpu")[0], "cpu", [narrow])
    np.testing.assert_allclose(found, narrow.var(1, ddof=1), rtol=1e-5)


@pytest.mark.parametrize("limit", [0.1, 0.7])
def test_a_comparison_with_an_f64_constant_is_exact_in_f32(limit):
    b = Builder(seed=0)
    nearest = np.float32(limit)
    x = b.argument(
        [Dim(3)], "f32", [np.nextafter(nearest, np.float32(0)), nearest, np.nextafter(nearest, np.float32(1))]
    )
    outputs = []
    for predicate, compare in nn.COMPARISONS.items():
        body = (
            "%w = arith.extf %a : f32 to f64; "
            f"%t = arith.cmpf {predicate}, %w, {b.scalar(limit, 'f64')} : f64; "
            "%n = arith.negf %a : $; %r = arith.select %t, %a, %n : $"
        )
        outputs.append(b.map(body, lambda a, compare=compare: np.where(compare(a, limit), a, -a), [x]))
    text, arrays = b.function(outputs)
    module, report = superoptimize(text, "cpu")
    assert not report["left_alone"]
    for found, output in zip(call(module, "cpu", arrays), outputs, strict=True):
        np.testing.assert_array_equal(found, output.numbers.value)
