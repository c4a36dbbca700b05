"""Working out from the painted pixels which of a model's classes each site class includes."""

from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import CITYSCAPES_CATEGORIES, MOVABLE, VOID, among, is_background, spelling
from pdfnet_core.datasets import Dataset

Guess = Callable[[Pixels], Pixels]

_LEAST_PIXELS = 30
# A model's class is a main part of a painted one if it makes up so much of it, and so much of
# the model's class lies on it. Failing that, it may lie mostly within a painted one.
_LEAST_RECALL, _LEAST_PRECISION, _MOSTLY = 0.05, 0.2, 0.5
# A painted class holds people or vehicles if the model sees them in so much of it, unless it
# sees so many times more of them in the background.
_LEAST_MOVABLE, _OUTNUMBERED = 0.3, 10
# A class that the frames do not show goes with its kin.
_KIN = (
    (*CITYSCAPES_CATEGORIES["human"], "pedestrian", "bicyclist"),
    ("rider", "bicyclist", "bicycle", "motorcycle"),
    CITYSCAPES_CATEGORIES["vehicle"],
)


def count_overlaps(frames: Iterable[tuple[Pixels, Pixels]], guess: Guess) -> Array:
    """Return a 256x256 confusion matrix: a row for each painted label, a column for each guess."""
    overlaps = np.zeros((VOID + 1) ** 2, np.int64)
    for rgb, labels in frames:
        cells = labels.astype(np.int32) * (VOID + 1) + guess(rgb)
        overlaps += np.bincount(cells[labels != VOID], minlength=len(overlaps))
    return overlaps.reshape(VOID + 1, -1)


def find_covers(
    overlaps: Array, dataset: Dataset, known: Sequence[str], settled: Collection[str] = ()
) -> dict[str, str]:
    """Return the data set's class for each `known` one that it does not have by name.

    The classes in `settled` cover only what the user has said.
    """
    names, owners = dataset.classes.names, dataset.merging(known)
    overlaps = overlaps[: len(names), : len(known)]
    precision = overlaps / np.maximum(overlaps.sum(0), 1)
    recall = overlaps / np.maximum(overlaps.sum(1, keepdims=True), 1)
    is_open = np.array([not among(name, settled) for name in names])
    is_blank = is_open & list(map(is_background, names))
    is_seen = (overlaps >= _LEAST_PIXELS) & is_open[:, None]
    moves = np.array([among(name, MOVABLE) for name in known])
    # At a strange site, false people on poles and walls can outnumber the few true ones.
    is_fixed = np.isin(np.arange(len(names)), owners[~moves]) | is_blank
    holds_movables = ~is_fixed & (recall[:, moves].sum(1) >= _LEAST_MOVABLE)
    is_likely = np.where(
        moves,
        holds_movables[:, None] & (_OUTNUMBERED * overlaps >= overlaps[is_blank].sum(0)),
        precision >= _LEAST_PRECISION,
    )
    fit = precision * recall * (is_seen & is_likely & (recall >= _LEAST_RECALL))
    for old, name in enumerate(known):
        if among(name, (*names, *dataset.broader)):
            continue
        best, within = fit[:, old].argmax(), precision[:, old].argmax()
        is_more_telling = not among(names[best], known) and precision[best, old] >= _MOSTLY
        if fit[best, old] and (owners[old] == VOID or is_more_telling):
            owners[old] = best
        elif owners[old] == VOID and not moves[old] and is_seen[within, old]:
            owners[old] = within if precision[within, old] >= _MOSTLY else VOID
    for kin in _KIN:
        members = np.array([among(name, kin) for name in known])
        weights = np.bincount(owners, members * (overlaps.sum(0) + 1), VOID + 1)[: len(names)]
        if (weights * is_open).any():
            owners[members & (owners == VOID)] = (weights * is_open).argmax()
    if is_blank.any():
        owners[owners == VOID] = is_blank.argmax()
    return {
        name: names[owner]
        for name, owner in zip(known, owners, strict=True)
        if owner != VOID and not among(name, names)
    }


def describe_covers(overlaps: Array, dataset: Dataset, known: Sequence[str]) -> list[str]:
    """Return sentences on which model classes each site class includes, and which are lost."""
    owners, lines = dataset.merging(known), []
    for label, name in enumerate(dataset.classes.names):
        members = np.flatnonzero(owners == label).tolist()
        if {spelling(known[old]) for old in members} - {spelling(name)}:
            lines.append(f"'{name}' covers the model's {', '.join(known[old] for old in members)}.")
            if painted := overlaps[label].sum():
                share = overlaps[label, members].sum() / painted
                lines[-1] += f" The model gives those to {share:.0%} of its painted pixels."
    pairs = zip(known, owners, strict=True)
    if lost := [name for name, owner in pairs if owner == VOID and among(name, MOVABLE)]:
        lines.append(
            f"None of your classes covers the model's {', '.join(lost)}, so the new model has no "
            "label for them. To keep them, paint some, or name their class with --covers."
        )
    return lines


def describe_lookalikes(overlaps: Array, dataset: Dataset, known: Sequence[str]) -> list[str]:
    """Return sentences that say what the model calls the pixels of each new class."""
    owners = dataset.merging(known)
    return [
        f"'{name}' is painted on what the model calls {', '.join(known[old] for old in members)}. "
        "The model keeps those classes; with --unpainted background, yours would replace them."
        for label, name in enumerate(dataset.classes.names)
        if not among(name, known)
        and not is_background(name)
        and (
            members := np.flatnonzero(
                (owners == label) & (overlaps[label, : len(known)] > 0)
            ).tolist()
        )
    ]
