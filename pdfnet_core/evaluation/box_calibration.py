"""Fitting the boxes' scores, so that of those near 0.7 about seven in ten are real."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from tqdm import tqdm

from pdfnet_core.arrays import Array
from pdfnet_core.box_maps import BoxHead
from pdfnet_core.classes import VOID, class_mapping, group_of
from pdfnet_core.datasets.boxes import BoxedFrame
from pdfnet_core.detection.boxes import find_boxes
from pdfnet_core.detection.detection import Detection
from pdfnet_core.evaluation.box_scoring import true_boxes
from pdfnet_core.evaluation.matching import Matches
from pdfnet_core.evaluation.scoring import Predict

# A higher logit must give a higher score.
_BOUNDS = [(None, None), (0.1, None), (None, None), (None, None)]
_FIRMNESS = 1.0


def calibrate_boxes(predict: Predict, head: BoxHead, frames: Sequence[BoxedFrame]) -> BoxHead:
    """Return the head with fitted scores. A box is real if it matches a true one of its group."""
    before = dict(zip(map(group_of, head.classes), head.calibration, strict=True))
    matches, evidence = Matches(excuse_tiny=False), []
    for frame in tqdm(frames, "calibrating boxes", unit="frame", leave=False, disable=None):
        found = predict(frame.read())
        assert found.box_maps
        boxes = find_boxes(found.box_maps, found.labels.shape, head.classes)
        # An object of a class that nobody boxed is not a false detection.
        boxed = {
            head.classes[k] for k in class_mapping(frame.categories, head.classes) if k != VOID
        }
        boxes = [box for box in boxes if box.name in boxed]
        evidence.append({Detection(group_of(b.name), b.score, b.box): b.evidence for b in boxes})
        truths = [t._replace(name=group_of(t.name)) for t in true_boxes(frame, head.classes)]
        matches.add(truths, list(evidence[-1]))
    fitted = {}
    for name, ranking in matches.rankings().items():
        if ranking.verdicts:
            inputs = np.array([evidence[v.frame][v.detection] for v in ranking.verdicts])
            real = np.array([verdict.is_hit for verdict in ranking.verdicts])
            prior = np.array(before[name])
            fitted[name] = tuple(fit_logistic(inputs, real, prior, _BOUNDS).round(3).tolist())
    rows = zip(head.classes, head.calibration, strict=True)
    return BoxHead(head.classes, tuple(fitted.get(group_of(name), row) for name, row in rows))


def fit_logistic(
    inputs: Array, real: Array, prior: Array, bounds: Sequence[tuple[float | None, float | None]]
) -> Array:
    """Return the weights of a logistic regression. With few objects they stay near `prior`."""

    def loss(weights: Array) -> tuple[float, Array]:
        odds, offset = inputs @ weights, weights - prior
        value = (np.logaddexp(0, odds) - real * odds).sum() + _FIRMNESS * offset @ offset / 2
        return value, inputs.T @ (expit(odds) - real) + _FIRMNESS * offset

    return np.asarray(minimize(loss, prior, jac=True, bounds=bounds).x)
