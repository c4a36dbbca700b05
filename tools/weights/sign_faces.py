"""RGBA faces of road signs: Mapillary's drawings, GTSRB's photographs, and decoys."""

import csv
import string
from pathlib import Path

import cv2
import numpy as np
import resvg_py

from pdfnet_core.arrays import Pixels
from pdfnet_core.images import read_rgb

_LEAST_PHOTOGRAPH = 44
_FONTS = cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX
# GTSRB's outlines, as shares of the box. Its other classes are round.
_TRIANGLE = ((0.46, 0.02), (0.54, 0.02), (1, 0.92), (0.95, 1), (0.05, 1), (0, 0.92))
_OUTLINES = {
    **dict.fromkeys((11, *range(18, 32)), _TRIANGLE),
    12: ((0.5, 0), (1, 0.5), (0.5, 1), (0, 0.5)),
    13: tuple((x, 1 - y) for x, y in _TRIANGLE),
    14: ((0.3, 0), (0.7, 0), (1, 0.3), (1, 0.7), (0.7, 1), (0.3, 1), (0, 0.7), (0, 0.3)),
}


def drawing(path: Path, width: int = 128) -> Pixels:
    """Render an SVG file, and cut away its empty border."""
    png = bytes(resvg_py.svg_to_bytes(svg_path=str(path), width=width, skip_system_fonts=True))
    bgra = np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED))
    left, top, across, down = cv2.boundingRect(bgra[..., 3])
    return cv2.cvtColor(bgra[top : top + down, left : left + across], cv2.COLOR_BGRA2RGBA)


def large_photographs(gtsrb: Path) -> list[dict[str, str]]:
    """Return the rows of GTSRB's training table whose signs are large enough to paste."""
    with (gtsrb / "Train.csv").open(encoding="utf-8") as table:
        return [row for row in csv.DictReader(table) if int(row["Height"]) >= _LEAST_PHOTOGRAPH]


def photograph(gtsrb: Path, row: dict[str, str]) -> Pixels:
    """Cut the sign of one row out of its photograph, along the outline of its class."""
    left, top, right, bottom = (int(row[f"Roi.{key}"]) for key in ("X1", "Y1", "X2", "Y2"))
    rgb = read_rgb(gtsrb / row["Path"])[top:bottom, left:right]
    size, alpha = np.array(rgb.shape[1::-1]) - 1, np.zeros(rgb.shape[:2], np.uint8)
    angles = np.linspace(0, 2 * np.pi, 32)
    circle = 0.5 + 0.5 * np.column_stack([np.cos(angles), np.sin(angles)])
    outline = np.array(_OUTLINES.get(int(row["ClassId"]), circle))
    cv2.fillPoly(alpha, [(outline * size).round().astype(np.int32)], (255,), cv2.LINE_AA)
    return np.dstack([rgb, alpha])


def lettering(rng: np.random.Generator) -> Pixels:
    """Return a few letters with no plate behind them, as on a shop's front."""
    text = "".join(rng.choice(list(string.ascii_uppercase), rng.integers(1, 5)))
    alpha = np.zeros((128, 400), np.uint8)
    cv2.putText(alpha, text, (16, 96), rng.choice(_FONTS), 3, (255,), int(rng.integers(6, 14)))
    left, top, across, down = cv2.boundingRect(alpha)
    color = 255 - rng.random(3) * rng.choice([60, 230])
    rgb = np.full((down, across, 3), color, np.uint8)
    return np.dstack([rgb, alpha[top : top + down, left : left + across]])
