"""Fitting the cost model. The times here come from the model itself, for a device with other figures."""

import json
from dataclasses import asdict, replace

import pytest

from support import cpu_kernels as kernels
from support.cuda_kernels import BF16, F32, H100, attention
from support.cuda_runs import scheduled
from symfuse.cli.main import main
from symfuse.cuda import calibration
from symfuse.cuda.ranker import explain
from symfuse.tune import devices

TRUTH = {"launch_seconds": 3e-6, "memory_bandwidth": 2.6e12, "wgmma_share": 0.7, "warp_share": 0.8}
UNCHANGED = dict.fromkeys(calibration.FIGURES, 1.0)


@pytest.fixture(scope="module")
def tuned():
    cases = [kernels.matmul(m, 4096, 4096, BF16) for m in (1, 4096)]
    cases += [kernels.softmax(rows, 1024, whole=True) for rows in (4, 64, 1 << 16)]
    cases += [kernels.matmul(2048, 2048, 2048, F32), attention(32, 2048, 2048, 128, BF16)]
    return [scheduled(case, H100)[0] for case in cases]


def sample(kernel, device):
    return calibration.Sample(kernel.schedule.layout, explain(kernel, device), 0)


def results(tuned, status="right"):
    shares = {key: value for key, value in TRUTH.items() if key.endswith("share")}
    rates = {key: value for key, value in TRUTH.items() if key not in shares}
    actual, cases = replace(H100, details={**H100.details, **shares}, **rates), {}
    for number, kernel in enumerate(tuned):
        said = {f"k{number}": {"layout": kernel.schedule.layout, "terms": explain(kernel, H100)}}
        timed = [
            {"kernel": f"k{number}", "seconds": calibration.predicted(sample(kernel, actual), UNCHANGED)}
        ]
        entry = {"status": status, "kernels": timed, "predictions": {"device": asdict(H100), "kernels": said}}
        cases[number] = {"contenders": {"symfuse": entry}}
    return json.dumps({"format": 1, "cases": cases})


def test_the_terms_add_up_to_the_tuners_prediction(tuned):
    for kernel in tuned:
        total = calibration.predicted(sample(kernel, H100), UNCHANGED)
        assert total == pytest.approx(kernel.schedule.predicted_seconds, rel=0.035)


def test_the_command_finds_the_figures(tuned, tmp_path):
    (tmp_path / "results.json").write_text(results(tuned))
    assert main(["calibrate", str(tmp_path / "results.json"), "-o", str(tmp_path / "fitted.toml")]) == 0
    fitted = devices.load(tmp_path / "fitted.toml")
    assert {name: calibration.figure(fitted, name) for name in TRUTH} == pytest.approx(TRUTH, rel=0.08)
    assert fitted.processors == H100.processors


def test_unusable_results_are_refused(tuned, tmp_path, capsys):
    for text, message in (
        ("[]", "not the results.json"),
        (results(tuned[:1], "wrong"), "no GPU kernel of ours"),
    ):
        (tmp_path / "results.json").write_text(text)
        assert main(["calibrate", str(tmp_path / "results.json")]) == 2
        assert message in capsys.readouterr().err
