"""Gives NaN a place in the sorts that are left to IREE.

Front ends sort by comparisons that fail on NaN. That is no order, and one NaN then misplaces numbers too.
"""

from iree.compiler import ir
from iree.compiler.dialects import arith

_P = arith.CmpFPredicate
_ORDERED = (_P.OGE, _P.OLE, _P.OGT, _P.OLT)


def put_nan_last(module: ir.Operation) -> None:
    """NaN becomes greater than every number, as in PyTorch, NumPy and our own top-k."""
    tests: list[ir.OpView] = []

    def collect(op: ir.Operation) -> ir.WalkResult:
        if op.name == "iree_linalg_ext.sort":
            block = op.regions[0].blocks[0]
            own = [inner for inner in block.operations if isinstance(inner, arith.CmpFOp)]
            keys = {*list(block.arguments)[:2]}
            # A body that makes any other test of floats has its own idea of NaN.
            if all({*test.operands} == keys and test.predicate.value in _ORDERED for test in own):
                tests.extend(own)
        return ir.WalkResult.ADVANCE

    module.walk(collect)
    for test in tests:
        predicate = test.predicate.value
        high, low = (test.lhs, test.rhs) if predicate in (_P.OGE, _P.OGT) else (test.rhs, test.lhs)
        with ir.InsertionPoint(test), test.location:
            if predicate in (_P.OGE, _P.OLE):
                total = arith.ori(arith.cmpf(_P.OGE, high, low), arith.cmpf(_P.UNO, high, high))
            else:
                total = arith.andi(arith.cmpf(_P.UGT, high, low), arith.cmpf(_P.ORD, low, low))
        test.result.replace_all_uses_with(total)
        test.erase()
