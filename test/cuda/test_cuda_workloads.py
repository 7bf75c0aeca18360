"""Every workload at full size, for both CUDA targets, against the limits of benchmarks/cuda_counts.py."""

import runpy

import pytest

from support.workloads import BENCHMARKS, suite

count = runpy.run_path(str(BENCHMARKS / "cuda_counts.py"))["count"]


@pytest.mark.slow
@pytest.mark.cuda_toolkit
@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("workload", [*suite("workloads"), *suite("bf16")], ids=lambda each: each.name)
def test_right_clean_and_well_formed(workload, target):
    assert count(workload, target).misses == []


@pytest.mark.slow
@pytest.mark.cuda_toolkit
@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("workload", suite("serving/indexed"), ids=lambda each: each.name)
def test_a_sample_of_each_indexed_layer_is_within_its_limits(workload, target):
    assert count(workload, target, sample=8).misses == []
