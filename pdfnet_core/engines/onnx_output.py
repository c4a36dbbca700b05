"""What a user's ONNX network gives: labels, logits or probabilities, and along which axes."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import spelling
from pdfnet_core.engines.onnx_card import Card
from pdfnet_core.errors import PdfnetError

_BACKGROUND = "background"
_INSTANCE_TASKS = ("segment", "detect", "pose", "obb")  # As Ultralytics writes them.
_INSTANCE_OUTPUT = re.compile(r"boxes|bbox|^dets$|detection|proto|quer(y|ies)|pred_masks", re.I)
# A plane whose aspect is this many times off the frame's is a table.
_MOST_STRETCH = 4
_ROUNDING = 0.02


def refuse_instance_task(path: Path, metadata: Mapping[str, str]) -> None:
    if metadata.get("task") in _INSTANCE_TASKS:
        raise PdfnetError(
            f"{path} detects boxes or instances (its task is '{metadata['task']}'); "
            "give a semantic segmentation network"
        )


class Output:
    """Decodes a network's output. Its layout and kind are decided once, from trial frames.

    `names` are the network's outputs, and `aspect` is the trial frames' width over their height.
    """

    def __init__(
        self,
        path: Path,
        card: Card,
        names: Sequence[str],
        trials: Sequence[Array],
        aspect: float,
        channels_first: bool,
    ) -> None:
        self._path, self._card, self._names = path, card, names
        self._name, self._count = card.output or names[0], len(card.classes)
        if not card.output and _INSTANCE_OUTPUT.search(self._name):
            raise _instances(path, f"its first output is {self._name}")
        self._axes = self._find_axes(trials[0].shape, aspect, channels_first)
        self._kind = self._find_kind([self._planes(trial) for trial in trials])
        spelt = list(map(spelling, card.classes))
        self._background = spelt.index(_BACKGROUND) if _BACKGROUND in spelt else self._count
        lacks_background = self._kind == "sigmoid" and _BACKGROUND not in spelt
        is_lone_class = self._count == 1 and self._kind != "labels"
        self.classes = (
            _with_background(card) if lacks_background or is_lone_class else card
        ).label_set

    def decide(self, result: Array, confidence: Array | None, size: Sequence[int]) -> list[Pixels]:
        """Return the labels and their confidence, at this width and height."""
        planes = self._planes(result)
        if self._kind == "labels":
            return [_resized(plane, size) for plane in self._labels(planes, confidence)]
        # Resizing would turn minus infinity into NaN.
        scores = np.maximum(np.ascontiguousarray(planes, np.float32), -1e9)
        if len(scores) == 1:
            # The plane is the second of two classes, or a class against its background.
            rest = 0 * scores if self._kind == "logits" else 1 - scores
            scores = np.concatenate([rest, scores] if self._count == 2 else [scores, rest])
        labels, best = _best(scores, size)
        if self._kind == "logits":
            terms = (cv2.exp(cv2.resize(plane, size) - best) for plane in scores)
            best = 1 / sum(terms, np.zeros_like(best))
        elif self._kind == "sigmoid":
            # The least unlikely class would make free road of whatever the network does not know.
            labels[best < 0.5] = self._background
            best = np.maximum(best, 1 - best)
        return [labels, cv2.convertScaleAbs(best, alpha=255)]

    def _find_axes(self, shape: tuple[int, ...], aspect: float, channels_first: bool) -> list[int]:
        """Return the axes of the classes, if there are several planes, of rows and of columns."""
        axes = [axis for axis, length in enumerate(shape) if length != 1]
        is_table = len(axes) < 2 or 0 in shape
        if len(axes) == 2 and not is_table:
            stretch = shape[axes[1]] / shape[axes[0]] / aspect
            is_table = max(stretch, 1 / stretch) > _MOST_STRETCH
        if is_table:
            raise _instances(self._path, f"{self._name} of shape {shape} is a list and no picture")
        orders = [axes, axes[-1:] + axes[:-1]][:: 1 if channels_first else -1]
        if len(axes) == 2:
            return axes
        return next((order for order in orders if shape[order[0]] == self._count), orders[0])

    def _planes(self, result: Array) -> Array:
        sides = [result.shape[axis] for axis in self._axes]
        if len(sides) > 3 or math.prod(sides) != result.size:
            raise self._misfit(f"the shape {result.shape}")
        if len(sides) == 3 and sides[0] != self._count:
            raise self._misfit(f"{sides[0]} planes")
        planes = np.moveaxis(result, self._axes, range(len(sides))).reshape(-1, *sides[-2:])
        # Minus infinity only rules one class out.
        check_finite(self._path, self._name, planes.max(0))
        return planes

    def _find_kind(self, trials: Sequence[Array]) -> str:
        is_one_plane = len(trials[0]) == 1
        if is_one_plane and (self._count > 2 or trials[0].dtype.kind != "f"):
            return "labels"
        kind: str = self._card.scores
        if kind == "auto":
            if not all(-_ROUNDING < trial.min() <= trial.max() < 1 + _ROUNDING for trial in trials):
                return "logits"
            is_whole = all(np.allclose(trial.sum(0), 1, atol=_ROUNDING) for trial in trials)
            kind = "softmax" if is_whole else "sigmoid"
        # One probability and its complement leave no pixel without a class.
        return "softmax" if is_one_plane and kind == "sigmoid" else kind

    def _labels(self, planes: Array, confidence: Array | None) -> list[Pixels]:
        labels = planes[0]
        if labels.dtype.kind == "f" and (labels % 1).any():
            raise self._misfit("one plane of scores")
        if not 0 <= labels.min() <= labels.max() < self._count:
            raise PdfnetError(
                f"{self._path} gives labels from {labels.min()} to {labels.max()}, but has "
                f"{self._count} classes; list them all in {self._path.with_suffix('.yaml')}"
            )
        if confidence is None:
            confidence = np.ones(1, np.float32)
        check_finite(self._path, "confidence", confidence)
        levels = confidence.squeeze() * (255 if confidence.dtype.kind == "f" else 1)
        return [plane.astype(np.uint8) for plane in np.broadcast_arrays(labels, levels)]

    def _misfit(self, found: str) -> PdfnetError:
        if others := list(filter(_INSTANCE_OUTPUT.search, self._names)):
            return _instances(self._path, f"{self._name} has {found}, beside {others[0]}")
        return PdfnetError(
            f"{self._path} gives {self._name} with {found}, which is neither labels nor a plane "
            f"for each of {self._count} classes; correct classes or output in "
            f"{self._path.with_suffix('.yaml')}"
        )


def check_finite(path: Path, name: str, values: Array) -> None:
    if not np.isfinite(values).all():
        raise PdfnetError(
            f"{path} gives NaN or infinity in {name}; check its weights, and mean and std in "
            f"{path.with_suffix('.yaml')}, or export it in fp32"
        )


def _instances(path: Path, sign: str) -> PdfnetError:
    return PdfnetError(
        f"{path} seems to detect boxes or instances ({sign}); give a semantic segmentation "
        f"network, or name its output that labels every pixel in {path.with_suffix('.yaml')}"
    )


def _with_background(card: Card) -> Card:
    palette = (*card.label_set.palette, (0, 0, 0))
    return replace(card, classes=(*card.classes, _BACKGROUND), palette=palette)


def _resized(plane: Pixels, size: Sequence[int]) -> Pixels:
    return cv2.resize(np.ascontiguousarray(plane), size, interpolation=cv2.INTER_NEAREST_EXACT)


def _best(scores: Array, size: Sequence[int]) -> tuple[Pixels, Array]:
    """Resize the scores bilinearly, a class at a time, which bounds the memory."""
    labels, best = np.zeros(size[::-1], np.uint8), cv2.resize(scores[0], size)
    for label in range(1, len(scores)):
        plane = cv2.resize(scores[label], size)
        np.copyto(labels, label, where=plane > best)
        np.maximum(best, plane, out=best)
    return labels, best
