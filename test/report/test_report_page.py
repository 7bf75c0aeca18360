import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from symfuse import report
from symfuse.algebra import Axis, Definition, DType, Program, Tensor, apply, const, reduce, size, state
from symfuse.errors import UsageError
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Carry, Family, Kernel, Loop, Obligation, Proof, Region, Schedule

DEVICE = Device("test cpu", "cpu", 2, 32e9, 100e9, 1 << 25, 1 << 20, 200e9, 200e9, 1e-5)
MARKUP = '<img src=x onerror="document.title=1">&amp;'


def normalized_projection(rows=8):
    m, n, k = Axis("m", rows), Axis("n", 64), Axis("k", 32)
    x, w, y = (
        Tensor(name, shape, DType.F32)
        for name, shape in (("x", (rows, 32)), ("w", (64, 32)), ("y", (rows, 64)))
    )
    squares, products = reduce("sum", k, x[m, k] * x[m, k]), reduce("sum", k, x[m, k] * w[n, k])
    source = reduce("sum", k, x[m, k] * apply("rsqrt", squares) * w[n, k])
    total, dot, zero = state("total", [m], DType.F32), state("dot", [m, n], DType.F32), const(0.0, DType.F32)
    loop = Loop(k, (Carry(total, zero, total + squares, squares), Carry(dot, zero, dot + products, products)))
    schedule = Schedule({"m": 8, "n": 16, "k": 32}, "dot", {"rows": 4}, predicted_seconds=2e-6)
    kernel = Kernel((m, n), (loop,), (Definition(y, (m, n), dot * apply("rsqrt", total)),), schedule=schedule)
    proof = Proof((Obligation("the tiles cover k once", "z3"),), ("hoist-factor",), ("a key survives",), 2e-7)
    program = Program((x, w), (Definition(y, (m, n), source),), (y,))
    return Region(program, (), (Family((y,), (kernel,), proof),), {"variants": 3, "proved": 1}, "a.mlir:3:5")


def written(path, regions, left_alone=(), **options):
    report.write(path, regions, left_alone, DEVICE, **options)
    return path.read_text(encoding="utf-8")


def test_the_data_merges_uses_and_counts_work(tmp_path):
    region = normalized_projection()
    regions = [region, replace(region, location="a.mlir:9:5"), replace(region, families=())]
    data = json.loads(written(tmp_path / "r.JSON", regions, [("a:1:1", "a gather"), ("a:2:1", "a gather")]))
    assert data["totals"] == {"regions": 3, "distinct": 2, "optimized": 2, "kernels": 2, "left_alone": 2}
    first = data["regions"][0]
    assert first["locations"] == ["a.mlir:3:5", "a.mlir:9:5"]
    labels = [node["label"] for node in first["before"]]
    assert labels == ["x", "mul", "sum over k", "w", "rsqrt mul", "sum over k", "y"]
    assert [node["label"] for node in first["after"]] == ["x", "w", "kernel 1", "y"]
    (kernel,) = first["families"][0]["kernels"]
    assert kernel["bytes"] == 4 * (8 * 32 + 64 * 32 + 8 * 64)
    assert kernel["flops"] == pytest.approx(2 * 8 * 64 * 32, rel=0.05)
    assert report.summary(data).splitlines() == [
        "Fused 2 of 3 regions (2 distinct) into 2 proved kernels for test cpu.",
        "  left to IREE at a:1:1 and 1 more: a gather",
    ]


def test_a_dynamic_kernel_is_on_the_roofline_only_at_given_sizes(tmp_path):
    regions = [normalized_projection(size("batch"))]
    assert "Roofline" not in written(tmp_path / "r.html", regions)
    assert "Roofline" in written(tmp_path / "r.html", regions, sizes={"batch": 8})


def test_a_module_with_no_regions_has_a_page(tmp_path):
    assert "Fused nothing" in written(tmp_path / "r.html", [])


def test_a_bad_name_is_refused(tmp_path):
    with pytest.raises(UsageError, match="there is no folder"):
        report.check_path(tmp_path / "missing" / "r.html")


def test_the_page_is_self_contained_and_keeps_names_as_text(tmp_path):
    region = replace(normalized_projection(), location=MARKUP, funnel={MARKUP: 1})
    page = written(tmp_path / "r.html", [region], [(MARKUP, MARKUP)])
    assert not re.search(r"<(img|script|link)|https?:", page)
    for expected in ("&lt;img", "hoist-factor", "a key survives", "n: 64 by 16", "2.0 µs, modelled"):
        assert expected in page


@pytest.mark.slow
def test_a_browser_shows_the_page(tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs chromium")
    page = written(tmp_path / "r.html", [replace(normalized_projection(), location=MARKUP)])
    probe = """<script>
      const inside = (text, picture) => text.left >= picture.left && text.right <= picture.right;
      const clipped = [...document.querySelectorAll("svg text")].filter(
        text => !inside(text.getBoundingClientRect(), text.ownerSVGElement.getBoundingClientRect()));
      document.body.textContent = JSON.stringify({
        pictures: [...document.querySelectorAll("svg")].filter(svg => svg.clientHeight > 100).length,
        clipped: clipped.length,
        place: document.querySelector("section code").textContent === %s,
      });
    </script>"""
    (tmp_path / "probed.html").write_text(page + probe % json.dumps(MARKUP), encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += [
        "--no-first-run",
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    line = [browser, *flags, "--dump-dom", (tmp_path / "probed.html").as_uri()]
    shown = subprocess.run(line, capture_output=True, text=True, timeout=300).stdout
    assert '{"pictures":3,"clipped":0,"place":true}' in shown
