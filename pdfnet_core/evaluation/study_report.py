"""A study's results as CSV, Markdown and a plot."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from matplotlib.figure import Figure

_METRICS = {
    "miou": "mIoU",
    "category_miou": "category mIoU",
    "bitwise_overlap": "Table 3's formula (not mIoU)",
}

Row = dict[str, Any]
Grid = dict[str, dict[int, list[float]]]
"""The seeds' values, by model and by training frames."""


def write_report(folder: Path, runs: Sequence[dict[str, Any]]) -> None:
    """`runs` holds each finished run's results.json."""
    rows = [_row(run, data) for run in runs for data in run["scores"]]
    with (folder / "results.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        table.writeheader()
        table.writerows(rows)
    by_data = {data: [r for r in rows if r["data"] == data] for data in runs[0]["scores"]}
    sections = [_section(data, data_rows) for data, data_rows in by_data.items()]
    (folder / "results.md").write_text("\n".join(sections), "utf-8")
    figure = Figure(figsize=(6 * len(by_data), 4.5), layout="constrained")
    for axes, (data, data_rows) in zip(
        figure.subplots(1, len(by_data), squeeze=False)[0], by_data.items(), strict=True
    ):
        for model, cells in _grid(data_rows, "miou").items():
            axes.plot(sorted(cells), [fmean(cells[n]) for n in sorted(cells)], "o-", label=model)
        axes.set(xlabel="training frames", ylabel="mIoU")
        axes.set_title(data, parse_math=False)
        axes.legend(fontsize="small")
    figure.savefig(folder / "results.png")


def _row(run: dict[str, Any], data: str) -> Row:
    scores = run["scores"][data]
    return {
        "model": run["recipe"]["architecture"],
        "seed": run["recipe"]["seed"],
        **{key: run[key] for key in ("frames", "steps", "parameters", "multiply_accumulates")},
        "data": data,
        **{metric: round(scores[metric], 2) for metric in _METRICS if scores[metric] is not None},
        **{f"iou {name}": round(iou, 2) for name, iou in scores["class_iou"].items()},
    }


def _grid(rows: Sequence[Row], metric: str) -> Grid:
    grid: Grid = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if metric in row:
            grid[row["model"]][row["frames"]].append(row[metric])
    return grid


def _section(data: str, rows: Sequence[Row]) -> str:
    sizes = sorted({row["frames"] for row in rows}, reverse=True)
    costs = {
        r["model"]: [f"{r['parameters']:,}", f"{r['multiply_accumulates'] / 1e9:.1f}"] for r in rows
    }
    parts = [f"## {_literal(data)}\n"]
    for metric, title in _METRICS.items():
        if grid := _grid(rows, metric):
            head = ["model", *(f"{size} frames" for size in sizes), "mean", "parameters", "GMAC"]
            body = [
                [
                    m,
                    *(_cell(c.get(n, [])) for n in sizes),
                    f"{fmean(map(fmean, c.values())):.1f}",
                    *costs[m],
                ]
                for m, c in grid.items()
            ]
            parts += [f"### {title}\n", _table(head, body)]
    classes = {key[4:]: _grid(rows, key) for key in rows[0] if key.startswith("iou ")}
    body = [[m, *(_cell(grid[m][sizes[0]]) for grid in classes.values())] for m in costs]
    parts += [f"### IoU by class, {sizes[0]} frames\n", _table(["model", *classes], body)]
    return "\n".join(parts)


def _cell(values: Sequence[float]) -> str:
    spread = f" ± {stdev(values):.1f}" if len(values) > 1 else ""
    return f"{fmean(values):.1f}{spread}" if values else ""


def _table(head: list[str], body: list[list[str]]) -> str:
    lines = [list(map(_literal, head)), ["---"] * len(head), *body]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", text)
