"""The report as one HTML page, with no script and nothing to fetch."""

import math
from collections.abc import Iterable, Sequence
from importlib import resources

from symfuse.report import pictures
from symfuse.report.data import Record
from symfuse.report.markup import Markup, element


def render(report: Record) -> str:
    style = Markup(resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8"))
    head = element(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        element("title", "symfuse report"),
        element("style", style),
    )
    body = element(
        "body",
        element("h1", "symfuse report"),
        element("p", headline(report), id="headline"),
        _overview(report["regions"]),
        *(_region(number, region, report["device"]) for number, region in enumerate(report["regions"], 1)),
        _left_alone(report["left_alone"]),
    )
    return f"<!DOCTYPE html>\n{element('html', head, body, lang='en')}\n"


def headline(report: Record) -> str:
    totals = report["totals"]
    if not totals["regions"]:
        return "Fused nothing: the whole module is left to IREE."
    distinct = f" ({totals['distinct']} distinct)" if totals["distinct"] < totals["regions"] else ""
    return (
        f"Fused {totals['optimized']} of {_count(totals['regions'], 'region')}{distinct} "
        f"into {_count(totals['kernels'], 'proved kernel')} for {report['device']['name']}."
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]], style: str = "") -> Markup:
    header = [element("tr", *(element("th", heading) for heading in headings))] if headings else []
    cells = (element("tr", *(element("td", cell) for cell in row)) for row in rows)
    return element("table", *header, *cells, class_=style)


def _panel(title: str, *content: object) -> Markup:
    return element("div", element("h3", title), *content, class_="panel")


def _columns(*panels: Markup) -> Markup:
    return element("div", *panels, class_="columns")


def _folded(title: str, *content: object) -> Markup:
    return element("details", element("summary", title), *content)


def _places(locations: Sequence[str]) -> Markup:
    first, *others = (element("code", location or "unknown location") for location in locations)
    rest = (
        [_folded(f"and {len(others)} more", *(element("div", other) for other in others))] if others else []
    )
    return element("div", first, *rest)


def _seconds(kernel: Record) -> tuple[float | None, str]:
    schedule = kernel["schedule"] or {}
    if schedule.get("measured_seconds"):
        return schedule["measured_seconds"], "measured"
    return schedule.get("predicted_seconds"), "modelled"


def _time(kernel: Record) -> str:
    seconds, kind = _seconds(kernel)
    if kernel["once"]:
        return "once, from weights"
    if not seconds:
        return "unknown"
    return f"{seconds * 1e3:.2f} ms, {kind}" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs, {kind}"


def _kernels(region: Record) -> list[tuple[str, Record, Record]]:
    """Label, family and kernel. Labels are as in the picture, with a letter for a conditional family."""
    labelled: list[tuple[str, Record, Record]] = []
    before, alternative = 0, 0
    for family in region["families"]:
        suffix = chr(ord("a") + alternative) if family["when"] else ""
        labelled += [
            (f"{number}{suffix}", family, kernel)
            for number, kernel in enumerate(family["kernels"], before + 1)
        ]
        before, alternative = (
            (before, alternative + 1) if family["when"] else (before + len(family["kernels"]), 0)
        )
    return labelled


def _overview(regions: Sequence[Record]) -> Markup:
    rows = [
        (
            element("a", f"Region {number}", href=f"#region-{number}"),
            element("code", region["locations"][0]),
            len(region["locations"]),
            sum(node["kind"] == "kernel" for node in region["after"]) or "left to IREE",
        )
        for number, region in enumerate(regions, 1)
    ]
    return _table(("Region", "Source", "Uses", "Kernels"), rows) if rows else Markup()


def _region(number: int, region: Record, device: Record) -> Markup:
    after = (
        pictures.graph(region["after"], "the kernels")
        if region["after"]
        else element("p", "Left to IREE: ", element("a", "the reasons are below", href="#left-alone"), ".")
    )
    parts = [
        element("h2", f"Region {number}"),
        _places(region["locations"]),
        _columns(_panel("Before", pictures.graph(region["before"], "the source")), _panel("After", after)),
        _folded("The source as algebra", element("pre", "\n".join(region["source"]))),
        _columns(_panel("Search funnel", _funnel(region["funnel"])), _roofline(region, device)),
    ]
    if region["optimized"]:
        parts += [
            _derivation(region),
            _schedules(region),
            element("h3", "Proof"),
            *map(_proof, region["families"]),
        ]
    return element("section", *parts, id=f"region-{number}")


def _derivation(region: Record) -> Markup:
    cost, rows = region["cost"], []
    for owner in (region, *region["families"]):
        condition = f", if {owner['when']}" if owner.get("when") else ""
        rows += [
            (
                ", ".join(step["rules"]) + condition,
                element("pre", step["before"]),
                element("pre", step["after"]),
            )
            for step in owner["steps"]
        ]
    figures = [
        (
            title,
            *(
                "unknown" if cost[side][key] is None else f"{cost[side][key]:,}"
                for side in ("before", "after")
            ),
        )
        for title, key in (("Operations", "flops"), ("Bytes moved", "bytes"))
    ]
    return element(
        "div",
        element("h3", "Derivation"),
        _table(("Rules", "Before", "After"), rows) if rows else element("p", "The written form was kept."),
        _table(
            ("At each call", "As written, fused", "Final"),
            [*figures, ("Bytes made once from weights", 0, f"{cost['kept_bytes']:,}")],
        ),
    )


def _funnel(counts: dict[str, int]) -> Markup:
    longest = math.log1p(max([1, *counts.values()]))

    def bar(count: int) -> Markup:
        return element("div", class_="bar", style=f"width:{140 * math.log1p(max(count, 0)) / longest:.0f}px")

    return _table((), ((stage, f"{count:,}", bar(count)) for stage, count in counts.items()), "funnel")


def _roofline(region: Record, device: Record) -> Markup:
    points = []
    for label, _, kernel in _kernels(region):
        seconds, _ = _seconds(kernel)
        if seconds and kernel["flops"] and kernel["bytes"]:
            points.append((label, kernel["flops"] / kernel["bytes"], kernel["flops"] / seconds))
    if not points:
        return Markup()
    peaks = sorted({device["flops"], device["tensor_flops"]} - {0})
    note = "The slope is main memory's bandwidth, which data in cache can beat. Times are as in the schedule."
    picture = pictures.roofline(device["memory_bandwidth"], peaks, points)
    return _panel(f"Roofline of {device['name']}", picture, element("p", note, class_="note"))


def _schedules(region: Record) -> Markup:
    rows, listings = [], []
    for label, family, kernel in _kernels(region):
        schedule = kernel["schedule"] or {"tiles": {}, "layout": "", "options": {}, "parts": 1}
        grid, loops = (
            ", ".join(
                f"{axis}: {extent} by {schedule['tiles'].get(axis, 1)}"
                for axis, extent in kernel[level].items()
            )
            for level in ("grid", "loops")
        )
        if kernel["split"]:
            loops += f"; {kernel['split']} split in {schedule['parts']}"
        threads = " ".join(
            [schedule["layout"], *(f"{name}={value}" for name, value in schedule["options"].items())]
        )
        rows.append(
            (
                f"{label}, if {family['when']}" if family["when"] else label,
                grid,
                loops,
                threads,
                _time(kernel),
            )
        )
        listings.append(_folded(f"Kernel {label} as algebra", element("pre", "\n".join(kernel["code"]))))
    table = _table(("Kernel", "Grid tiles", "Loop tiles", "Threads", "Time"), rows)
    return element("div", element("h3", "Schedule"), table, *listings)


def _proof(family: Record) -> Markup:
    proof, results = family["proof"], ", ".join(family["results"])
    if proof is None:
        return element("p", f"{results}: no proof is recorded.")
    condition = f", if {family['when']}" if family["when"] else ""
    error = (
        ""
        if proof["error"] is None
        else f" Largest relative error at the numerical gate: {proof['error']:.1e}."
    )
    assumptions = "; ".join(proof["assumptions"]) or "none"
    obligations = _table(
        ("Claim", "Method"), ((step["claim"], step["method"]) for step in proof["obligations"])
    )
    rules = [element("p", f"Rules used: {', '.join(proof['rules'])}.")] if proof["rules"] else []
    return element(
        "div",
        element(
            "p",
            element("code", results),
            f"{condition}: equal to the source. Assumptions: {assumptions}.{error}",
        ),
        _folded(_count(len(proof["obligations"]), "obligation"), obligations, *rules),
        class_="proof",
    )


def _left_alone(entries: Sequence[Record]) -> Markup:
    rows = [(entry["reason"], _places(entry["locations"])) for entry in entries]
    content = _table(("Reason", "Where"), rows) if rows else element("p", "Nothing.")
    return element("section", element("h2", "Left to IREE"), content, id="left-alone")
