"""Results as a picture."""

from pathlib import Path
from typing import Any

from symfuse.errors import UsageError
from symfuse.files import replacing
from symfuse.runner import table

_FORMATS = ("png", "svg", "pdf")
_MARKERS = "osD^vP<>X"


def check_plot(path: Path) -> None:
    """Refuse now what would fail after minutes of timing."""
    if path.suffix.lower()[1:] not in _FORMATS:
        raise UsageError(f"cannot draw {path}: end its name with .{', .'.join(_FORMATS)}")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise UsageError("--plot needs matplotlib: pip install 'symfuse[plot]'") from None


def plot(results: table.Record, path: Path) -> None:
    """A row for each workload, with each contender's time as a multiple of the floor."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import StrMethodFormatter

    cases = results["cases"]
    floors = [table.floor(case, results["machine"]) for case in cases.values()]
    relative = all(floors)
    figure = Figure(figsize=(9, 1.6 + 0.26 * len(cases)), layout="constrained")
    axes = figure.subplots()
    for number, name in enumerate(table.columns(results)):
        entries = [case["contenders"].get(name, {}) for case in cases.values()]
        points = [
            (entry["seconds"] / (floor if relative and floor else 1e-3), row)
            for row, (entry, floor) in enumerate(zip(entries, floors))
            if "seconds" in entry and entry["status"] in ("right", "unchecked")
        ]
        style: dict[str, Any] = {"s": 26, "alpha": 0.8} if number else {"s": 60, "zorder": 3}
        if points:
            axes.scatter(
                *zip(*points), label=_literal(name), marker=_MARKERS[number % len(_MARKERS)], **style
            )
    if relative:
        axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.set_xlabel("time as a multiple of the floor (left is faster)" if relative else "time in ms")
    axes.set_yticks(range(len(cases)), list(map(_literal, cases)), fontsize=8)
    axes.set_ylim(len(cases) - 0.5, -0.5)
    axes.grid(alpha=0.25)
    axes.set_title(_literal(results["machine"].get("name", results["target"])), fontsize=10)
    if axes.collections:
        figure.legend(loc="outside lower center", ncols=7, fontsize=8, frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix.lower()[1:], dpi=130)


def _literal(text: str) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return text.replace("$", r"\$")
