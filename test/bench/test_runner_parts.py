"""The runner's pieces, with no compiler."""

import ast
import itertools
import math
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import symfuse.runner
from symfuse.runner import table, timing
from symfuse.runner.accuracy import Reference, relative_error
from symfuse.runner.arguments import DTYPES, Argument
from symfuse.runner.isolation import JobFailed, Worker
from symfuse.runtime.replay import rotation


def test_the_runner_needs_neither_symfuse_nor_the_compiler():
    for path in Path(symfuse.runner.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and node.level == 0 else []
            for name in names:
                allowed = name.split(".")[0] in {*sys.stdlib_module_names, "numpy", "ml_dtypes"}
                assert allowed or name.startswith("iree.runtime"), (path, name)


def test_arguments_are_the_same_on_every_machine():
    # A bundle's references were computed from these values: changing them needs a new bundle format.
    assert Argument("act", (3,), "f32").make(0).tolist() == pytest.approx(
        [0.023238, 1.039114, 1.412747], abs=1e-6
    )


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_arguments_have_the_described_spread(dtype):
    weight = Argument("weight", (301, 500), dtype, 400).make(1)
    assert weight.dtype == DTYPES[dtype] and weight.ctypes.data % 64 == 0
    assert weight.astype(float).std() == pytest.approx(1 / 20, rel=0.02)
    mask = Argument("mask", (50, 9), dtype).make(2).astype(float)
    assert set(mask.flat) == {0, -math.inf} and not mask[:, 0].any()


def test_indices_cover_their_range_and_no_more():
    assert set(Argument("index", (999,), "i64", 7).make(0)) == set(range(7))
    assert sorted(Argument("distinct", (2, 4), "i64", 8).make(0).flat) == [*range(8)]
    assert Argument("index", (), "i32", 7).make(0).shape == ()


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([1, 2.5], [1.0, 2.0], 0.25),
        ([1, math.nan], [1.0, 2.0], math.inf),
        ([1, 2], [1.0, math.nan], math.inf),
        ([1, -math.inf], [1.0, -math.inf], 0),
        ([1, math.inf], [1.0, -math.inf], math.inf),
        ([1, math.inf], [1.0, 1e6], 0),
        ([1], [1.0, 1.0], math.inf),
        ([0.5], [0.0], 0.5),
        ([1000, 1], [1000, 2], math.inf),
    ],
)
def test_relative_error(actual, expected, error):
    assert relative_error(np.array(actual, np.float16), np.array(expected)) == error


def test_a_sampled_reference_sees_one_wrong_column_and_one_unwritten_element(tmp_path):
    truth = np.random.default_rng(0).normal(size=(1024, 64))
    (tmp_path / "r.npz").write_bytes(Reference.of([truth]).sampled(1024).to_bytes())
    reference = Reference.load(tmp_path / "r.npz")
    assert reference.error([truth]) == 0
    for column in range(64):
        assert reference.error([np.where(np.arange(64) == column, 0, truth)]) > 0.01
    truth[5, 5] = math.nan
    assert reference.error([truth]) == math.inf


def test_contenders_take_turns_and_noise_does_not_reach_the_lower_quartile():
    order = []

    def sampler(name, seconds):
        def sample():
            order.append(name)
            return seconds * (50 if len(order) % 7 == 0 else 1)

        return sample

    timings = timing.interleave({"a": sampler("a", 1.0), "b": sampler("b", 2.0)}, 0.01)
    assert (timings["a"].seconds, timings["b"].seconds) == (1, 2)
    assert sum(first != second for first, second in itertools.pairwise(order)) >= 4


def test_a_turn_waits_for_spinning_threads(monkeypatch):
    readings = iter([0, 1, 1, 2, 2, 2])
    monkeypatch.setattr(time, "process_time", lambda: next(readings))
    timing.wait_until_idle(patience=60)
    assert next(readings, None) is None


def test_a_worker_outlives_its_jobs_failures():
    with Worker() as worker:
        first = worker.run(os.getpid)
        assert worker.run(os.getpid) == first != os.getpid()
        with pytest.raises(JobFailed, match="Segmentation fault"):
            worker.run(signal.raise_signal, signal.SIGSEGV)
        with pytest.raises(JobFailed, match="ValueError: invalid literal"):
            worker.run(int, "x")
        with pytest.raises(JobFailed, match="no answer"):
            worker.run(time.sleep, 600, timeout=0.2)
        assert worker.run(os.getpid) != first


def test_inputs_rotate_past_the_cache_of_an_h100():
    copies, calls = rotation(32 << 20, 50 << 20)
    assert copies * 32 > 100 and calls >= 100 and calls % copies == 0
    assert rotation(1 << 30, 50 << 20) == (1, 100)


def results(**cases):
    def case(times):
        roles = {"symfuse": "ours", "O0": "stock", "O3": "stock", "xla": "peer"}
        entries = {
            name: {"role": role, "seconds": abs(time), "status": "right" if time > 0 else "wrong", "error": 1}
            for (name, role), time in zip(roles.items(), times)
        }
        fixed = {"dtype": "f32", "bytes": 1, "flops": 0.5, "reference": "float64", "tolerance": 1e-4}
        return {**fixed, "contenders": entries}

    machine = {"name": "Test", "bandwidth": 1e3, "flops": {"f32": 1e3}}
    cases = {name: case(times) for name, times in cases.items()}
    return {"target": "cpu", "versions": {}, "complete": True, "machine": machine, "cases": cases}


def test_the_summary_compares_with_the_faster_stock_build_that_is_right():
    text = table.render(results(a=[0.001, 0.002, 0.005, 0.003], b=[0.004, 0.032, -0.001, 0.003]))
    assert "4.00x over the faster stock build (least 2.00x, 2 of 2 files)" in text
    assert "1.50x over the fastest peer (least 0.75x" in text
    assert "2.00x the floor" in text
    assert "1.00*" in text and "b: O3 is wrong" in text


def test_a_wrong_answer_of_ours_is_a_fault_and_no_speed_up():
    data = results(a=[-0.001, 0.002, 0.005, 0.003])
    assert table.faults(data) == ["a"]
    assert "Geometric mean" not in table.render(data)


def test_a_name_stays_inside_its_cell():
    assert table.markdown(["x"], [["a|b\nc"]]).splitlines()[2:] == ["| a\\|b c |"]
