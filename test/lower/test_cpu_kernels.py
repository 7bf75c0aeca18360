"""The CPU back end against the reference evaluator."""

import pytest

from support import cpu_kernels as kernels
from support import cpu_runs as runs
from symfuse.algebra import DType

F16, BF16 = DType.F16, DType.BF16

CASES = {
    "matmul": kernels.matmul(7, 333, 100),
    "matmul-kn": kernels.matmul(70, 45, 130, F16, "kn"),
    "matvec": kernels.matmul(1, 50, 200, BF16),
    "dynamic-matmul": kernels.matmul("M", "N", "K", M=37, N=50, K=70),
    "gate": kernels.normed_gate(40, 100, 96, F16),
    "low-rank": kernels.low_rank(16, 100, 128, 16),
    "int8": kernels.quantized(33, 40, 96, DType.I8, 32),
    "int4": kernels.quantized(1, 40, 128, DType.I4, 32),
    "merged-heads": kernels.merged_heads(3, 40, 3, 20),
    "softmax": kernels.softmax(9, 1000),
    "whole-softmax": kernels.softmax(3, "N", whole=True, N=4100),
    "causal": kernels.attention(2, 150, 150, 24, mask="causal"),
    "added-mask": kernels.attention(2, 40, 70, 16, F16, "added"),
    "split": kernels.attention(2, 4, 700, 32, mask="position", split=True, normed=True, position=200),
    "concatenation": kernels.concatenation(5, 20, 13, F16),
    "transposes": kernels.transposes(35, 50, BF16),
    "odd-indices": kernels.odd_indices(),
    "integers": kernels.integers(),
    "nested-reductions": kernels.nested_reductions("M", 40, M=9),
    "column-sums": kernels.column_sums(30, 50),
}


@pytest.mark.parametrize("name", CASES)
def test_the_tuned_kernel_is_right(name):
    runs.check(CASES[name])
