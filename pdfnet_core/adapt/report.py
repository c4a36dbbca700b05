"""report.html: one file, with its pictures inside."""

import base64
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from statistics import fmean

import cv2

from pdfnet_core.adapt.job import NEXT
from pdfnet_core.adapt.judging import Judgement
from pdfnet_core.adapt.site import HELD_BACK_FROM, LEAST_JUDGED
from pdfnet_core.arrays import Pixels
from pdfnet_core.images import encode_image
from pdfnet_core.model_file import Model

_PICTURE_WIDTH, _WEAK_IOU = 560, 40
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse }
td, th { padding: .2em 1em; border-bottom: 1px solid #ddd; text-align: right }
td:first-child, th:first-child { text-align: left }
pre { background: #f3f3f3; padding: 1em; white-space: pre-wrap; overflow-wrap: anywhere }
.row { display: flex; gap: .5em; margin-bottom: .5em }
figure { flex: 1; margin: 0; max-width: 33% } img { width: 100% }
figcaption { font-size: 85%; color: #555; overflow-wrap: anywhere }
i { display: inline-block; width: .9em; height: .9em; margin: 0 .3em 0 .9em; border: thin solid }
"""
_WORSE = (
    "<p><b>The model that you started from scores higher, so it is the result.</b> This page shows "
    "the adapted one. Give more labelled frames, more unlabelled ones or more minutes.</p>"
)
Row = Sequence[tuple[str, Pixels]]
"""Pictures side by side, each with its caption."""


@dataclass(frozen=True)
class Report:
    model: Model
    path: Path
    judgement: Judgement | None
    rows: Sequence[Row]
    to_label: Row
    rare: Sequence[str]
    """Classes that were painted in under three of the frames learnt from."""
    notes: Sequence[str]
    is_result: bool = True
    """Whether `path` holds this model, and not the one that it started from."""

    def html(self) -> str:
        about, classes = self.model.about, self.model.classes
        legend = "".join(
            f'<i style="background:#{bytes(color).hex()}"></i>{escape(name)} '
            for name, color in zip(classes.names, classes.palette, strict=True)
        )
        thirds = [self.to_label[at : at + 3] for at in range(0, len(self.to_label), 3)]
        advice = f"These are the most varied and uncertain. Their draft masks are in {NEXT}."
        parts = {
            "Run it": _WORSE * (not self.is_result) + f"<pre>{escape(run_line(self.path))}</pre>",
            "Scores": _scores(self.judgement),
            "Weak classes": _list(self._weak()),
            "Pictures": f"<p>{legend}</p>" + "".join(map(_row, self.rows)),
            "Label these next": f"<p>{advice}</p>" * bool(thirds) + "".join(map(_row, thirds)),
            "What it learnt from": _list([*about["training_data"], *about["terms"]]),
            "Notes": _list(self.notes),
        }
        body = "".join(f"<h2>{title}</h2>\n{part}\n" for title, part in parts.items() if part)
        return (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>pdfnet adapt</title>'
            '<meta name="viewport" content="width=device-width">'
            f"<style>{_STYLE}</style>\n<h1>The adapted model</h1>\n{body}</html>\n"
        )

    def _weak(self) -> list[str]:
        scores = self.judgement.after if self.judgement else {}
        weak = [
            f"{name}: IoU {scores[name]:.0f}."
            for name in sorted(scores, key=scores.__getitem__)
            if scores[name] < _WEAK_IOU
        ]
        return weak + [f"{name}: painted in fewer than three frames." for name in self.rare]


def run_line(model: Path) -> str:
    return f"ros2 launch pdfnet_ros segment.launch.py model:={shlex.quote(str(model.resolve()))}"


def _scores(judgement: Judgement | None) -> str:
    if not (judgement and judgement.after):
        return (
            "<p>There are too few labelled frames to judge by, so there is no score. From "
            f"{HELD_BACK_FROM} on, a fifth are held back for that; or give a val split of "
            f"{LEAST_JUDGED} or more.</p>"
        )
    columns = {
        title: ious
        for title, ious in (("Before", judgement.before), ("After", judgement.after))
        if ious
    }
    means = [fmean(ious.values()) for ious in columns.values()]
    rows = [("<b>mean</b>", means)]
    rows += [(escape(name), [ious[name] for ious in columns.values()]) for name in judgement.after]
    cells = "".join(
        f"<tr><td>{name}{''.join(f'<td>{iou:.1f}' for iou in row)}" for name, row in rows
    )
    kept = (
        ""
        if judgement.unchanged is None
        else f"<p>Of the unpainted pixels, {judgement.unchanged:.1f}% keep their label.</p>"
    )
    return (
        f"<p>IoU in percent, on {judgement.frames} frames that neither the teacher nor the model "
        "learnt from. They also chose between blends, and they may lie near frames that were "
        "learnt from. Both flatter the score.</p>"
        f"<table><tr><th>Class{''.join(f'<th>{title}' for title in columns)}{cells}</table>{kept}"
    )


def _list(lines: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(line)}" for line in lines)
    return items and f"<ul>{items}</ul>"


def _row(row: Row) -> str:
    figures = []
    for caption, rgb in row:
        scale = min(1, _PICTURE_WIDTH / rgb.shape[1])
        small = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        source = "data:image/jpeg;base64," + base64.b64encode(encode_image(small, ".jpg")).decode()
        image = f'<img alt="" src="{source}">'
        figures.append(f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>")
    return f'<div class="row">{"".join(figures)}</div>\n'
