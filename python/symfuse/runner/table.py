"""Results as a Markdown table, aligned so that it reads in a terminal too."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .manifest import OURS

Record = Mapping[str, Any]

_NOTABLE_GAIN = 1.05


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is flush left, the others flush right."""
    lines = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    aligned = ([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in aligned)


def floor(case: Record, machine: Record) -> float | None:
    """The longer of moving the inputs and outputs once and doing the contractions at the peak rate."""
    if not machine.get("bandwidth") or not case["bytes"]:
        return None
    rate = machine["flops"].get(case["dtype"]) or machine["flops"].get("f32")
    return max(case["bytes"] / machine["bandwidth"], case["flops"] / rate if rate else 0)


def fastest(case: Record, role: str) -> float | None:
    """The best time of a role. A wrong answer has no time to be proud of, or to be beaten by."""
    entries = [entry for entry in case["contenders"].values() if entry["role"] == role and "seconds" in entry]
    return min(
        (entry["seconds"] for entry in entries if entry["status"] not in ("wrong", "failed")), default=None
    )


def faults(results: Record) -> list[str]:
    """The cases in which symfuse failed or was wrong."""
    return [
        name
        for name, case in results["cases"].items()
        for entry in case["contenders"].values()
        if entry["role"] in ("ours", "candidate") and entry.get("status") in ("wrong", "failed")
    ]


def exit_status(results: Record) -> int:
    """1 if symfuse failed or was wrong, and 3 if the run ended before it had checked every case."""
    ours = (
        entry
        for case in results["cases"].values()
        for entry in case["contenders"].values()
        if entry["role"] == "ours"
    )
    return 1 if faults(results) else 3 if any("status" not in entry for entry in ours) else 0


def columns(results: Record) -> list[str]:
    """The names of all the contenders, ours first and the peers last."""
    order = ("ours", "candidate", "stock", "other", "peer", "part")
    roles = {
        name: entry["role"]
        for case in results["cases"].values()
        for name, entry in case["contenders"].items()
    }
    return sorted(roles, key=lambda name: order.index(roles[name]))


def render(results: Record) -> str:
    unit, scale = ("ms", 1e3) if results["target"] == "cpu" else ("us", 1e6)
    names, machine = columns(results), results["machine"]
    header = ["Workload", "Dispatches", *names, "Floor", "Over stock", "Over peers", "Whole call", "Error"]
    rows = []
    for name, case in results["cases"].items():
        entries, ours = case["contenders"], fastest(case, "ours")
        counts = [str(entry["dispatches"]) for entry in entries.values() if _counted(entry)]
        error = entries.get(OURS, {}).get("error")
        rows.append(
            [
                name,
                " / ".join(counts),
                *(_time_cell(entries.get(name, {}), scale) for name in names),
                _number(floor(case, machine), scale),
                *(_times(_ratio(fastest(case, role), ours)) for role in ("stock", "peer")),
                " / ".join(
                    _number(entry["call_seconds"], scale)
                    for entry in entries.values()
                    if "call_seconds" in entry
                ),
                "" if error is None else f"{error:.0e}",
            ]
        )
    filled = [place for place in range(len(header)) if any(row[place] for row in rows)]
    table = markdown([header[place] for place in filled], [[row[place] for place in filled] for row in rows])
    parts = [_heading(results, unit), table, _bullets(_summary(results)), _bullets(_remarks(results))]
    return "\n\n".join(filter(None, parts))


def _counted(entry: Record) -> bool:
    return "dispatches" in entry and entry["role"] != "candidate"


def _heading(results: Record, unit: str) -> str:
    machine = results["machine"]
    facts = [machine.get("name", results["target"])]
    if "threads" in machine:
        facts.append(f"{machine['threads']} thread{'s' * (machine['threads'] != 1)}")
    if machine.get("bandwidth"):
        facts.append(f"{machine['bandwidth'] / 1e9:,.0f} GB/s")
    facts += [f"{rate / 1e9:,.0f} GFLOP/s in {dtype}" for dtype, rate in machine.get("flops", {}).items()]
    versions = ", ".join(f"{package} {version}" for package, version in results["versions"].items())
    return f"{', '.join(facts)}; {versions}.\nTimes are lower quartiles, in {unit}."


def _summary(results: Record) -> Iterable[str]:
    cases = results["cases"]
    groups = {"all": cases}
    for dtype in sorted(dtypes := {case["dtype"] for case in cases.values()}) if len(cases) > 1 else ():
        if len(dtypes) > 1:
            groups[dtype] = {name: case for name, case in cases.items() if case["dtype"] == dtype}
    for label, group in groups.items():
        parts = []
        for role, words in (("stock", "the faster stock build"), ("peer", "the fastest peer")):
            ratios = [_ratio(fastest(case, role), fastest(case, "ours")) for case in group.values()]
            if known := [ratio for ratio in ratios if ratio]:
                mean, least = _times(statistics.geometric_mean(known)), _times(min(known))
                parts.append(f"{mean} over {words} (least {least}, {len(known)} of {len(group)} files)")
        ratios = [_ratio(fastest(case, "ours"), floor(case, results["machine"])) for case in group.values()]
        if known := [ratio for ratio in ratios if ratio]:
            parts.append(f"{_times(statistics.geometric_mean(known))} the floor")
        if parts:
            yield f"Geometric mean, {label}: {'; '.join(parts)}."


def _remarks(results: Record) -> Iterable[str]:
    if not results["complete"]:
        yield "The run was cut short."
    for name, case in results["cases"].items():
        other = fastest(case, "candidate")
        if (gain := _ratio(fastest(case, "ours"), other)) and gain > _NOTABLE_GAIN:
            winner = next(key for key, entry in case["contenders"].items() if entry.get("seconds") == other)
            yield f"{name}: {winner} is {_times(gain)} as fast as the cost model's choice."
        if case["reference"] != "float64":
            yield f"{name}: no float64 reference; {_OTHER_REFERENCES[case['reference']]}."
        for contender, entry in case["contenders"].items():
            if "remark" in entry:
                yield f"{name}: {contender}: {entry['remark']}"
            if entry.get("status") == "failed":
                yield f"{name}: {contender} failed: {' '.join(entry['failure'].split())[:300]}"
            elif entry.get("status") == "wrong":
                error = "not finite" if entry["error"] is None else f"{entry['error']:.1e}"
                yield f"{name}: {contender} is wrong (*): error {error}, above {case['tolerance']:.0e}."


_OTHER_REFERENCES = {
    "stock": "values are compared with stock IREE's on the CPU",
    "none": "values are unchecked",
}


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _time_cell(entry: Record, scale: float) -> str:
    if entry.get("status") == "failed":
        return "failed"
    return _number(entry.get("seconds"), scale) + "*" * (entry.get("status") == "wrong")


def _number(seconds: float | None, scale: float) -> str:
    if seconds is None:
        return ""
    return f"{seconds * scale:.0f}" if seconds * scale >= 99.95 else f"{seconds * scale:#.3g}"


def _ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"
