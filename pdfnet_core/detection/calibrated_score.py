"""A region's calibrated score: a logistic function of its confidence, size and shape.

`python -m tools.weights.fit_scores` fits the weights in region_scores.json.
"""

import json
import math
from pathlib import Path
from typing import Literal, NamedTuple

from pdfnet_core.detection.regions import Region

Category = Literal["pole", "sign", "light", "other"]

WEIGHTS_FILE = Path(__file__).with_name("region_scores.json")
WEIGHTS: dict[str, dict[str, float]] = json.loads(WEIGHTS_FILE.read_bytes())

_AMPLE_HEIGHT, _AMPLE_SIDE, _AMPLE_SLENDERNESS = 100, 24, 16


class Evidence(NamedTuple):
    """The score's inputs. Each is bounded, so that an unusual object gets no extreme score."""

    bias: float
    confidence: float
    """The log odds of its pixels' mean confidence."""
    smallness: float
    """It is 0 for a large object, and grows by 1 each time the size halves."""
    oddness: float
    """The log2 by which a pole is too stout, or by which another box differs from a square."""
    hollowness: float
    """The share of its box that it leaves empty."""


def measure(category: Category, region: Region, confidence: float, unit: float) -> Evidence:
    """`confidence` is the region's mean, from 0 to 1, and `unit` is the frame's `unit_length`."""
    area, (_, _, width, height) = region.area, region.box
    if category == "pole":
        smallness = math.log2(_AMPLE_HEIGHT * unit / height)
        oddness = math.log2(_AMPLE_SLENDERNESS * area / height**2)
    else:
        smallness = math.log2(_AMPLE_SIDE * unit / math.sqrt(area))
        oddness = abs(math.log2(height / width))
    sure = min(max(confidence, 0.02), 0.98)
    return Evidence(
        bias=1,
        confidence=math.log(sure / (1 - sure)),
        smallness=max(smallness, 0),
        oddness=min(max(oddness, 0), 4),
        hollowness=1 - area / (width * height),
    )


def calibrated_score(category: Category, evidence: Evidence) -> float:
    """Return the probability that the object is real."""
    weights = WEIGHTS[category]
    odds = sum(weights[name] * value for name, value in evidence._asdict().items())
    return 1 / (1 + math.exp(-odds))
