"""A site's labelled frames: what their masks mean, and which are held back for validation."""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import cv2
import numpy as np

from pdfnet_core.adapt.job import Request
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import BACKGROUND, VOID, LabelSet, is_background
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.datasets.dataset import resize_labels
from pdfnet_core.datasets.exports import GAPS_SHARE
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import Model
from pdfnet_core.segmenter import CPU_MAX_PIXELS
from pdfnet_core.training.frames import showing_every_class
from pdfnet_core.training.inheritance import parent_classes

LEAST_JUDGED, HELD_BACK_FROM = 3, 15
RARE, RARITY = 0.5, 0.5
"""`augment.rare` and `rarity`, as in a recipe, for both the teacher and the new model."""
LEARNT_FRAMES = "learnt_frames"
"""On a model's card: the digests of the frames that `adapt` has taught it."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Site:
    learnt: Dataset
    held_back: Dataset | None
    classes: LabelSet
    """The classes of the new model."""
    is_partial: bool
    """Whether void pixels are merely unlabelled, so that the old model fills them in."""
    painted: Array
    """Whether each of the data set's classes is in any mask."""
    rare: Sequence[str]
    """Classes that are painted, but in fewer than three frames."""
    fingerprint: bytes
    counts: Array
    """The pixels of each of the data set's classes, in each frame that is learnt from."""
    digests: Sequence[str]
    """The hashes of the frames that are learnt from, here or by the starting model."""

    @property
    def broader(self) -> Mapping[str, str]:
        """Which of the new model's classes covers each of the old model's."""
        return {} if self.is_partial else self.learnt.broader

    def covering(self, broader: Mapping[str, str]) -> "Site":
        held_back = self.held_back and replace(self.held_back, broader=broader)
        return replace(self, learnt=replace(self.learnt, broader=broader), held_back=held_back)

    def has_new_classes(self, known: LabelSet) -> bool:
        """Say whether something is painted that covers none of the known classes."""
        painted = np.flatnonzero(self.counts.any(0))
        return not np.isin(painted, self.learnt.merging(known.names)).all()

    def examples(self, most: int) -> Iterator[tuple[Pixels, Pixels]]:
        """Yield frames and their labels, among which every class shows."""
        return map(self.read, showing_every_class(self.counts, most))

    def only_adds_to(self, known: LabelSet) -> bool:
        """Say whether the masks hold new classes, and nothing else."""
        return self.is_partial and bool(
            len(self.classes.names) - len(known.names) == self.painted.sum()
        )

    def read(self, index: int) -> tuple[Pixels, Pixels]:
        rgb, labels = self.learnt.read(index)
        return (rgb := working_size(rgb)), resize_labels(labels, rgb.shape)

    def fill(self, labels: Pixels, guess: Pixels) -> Pixels:
        """Return a mask in the new model's classes, with unpainted pixels taken from `guess`."""
        merged = np.full(VOID + 1, VOID, np.uint8)
        merged[: len(self.classes.names)] = self.learnt.merging(self.classes.names)
        to_model = np.full(VOID + 1, VOID, np.uint8)
        parents = parent_classes(self.classes.names, self.learnt.classes.names, self.learnt.broader)
        to_model[: len(parents)] = [VOID if parent is None else parent for parent in parents]
        return np.where(
            (to_model[labels] == VOID) | (merged[guess] == labels), guess, to_model[labels]
        )


def working_size(rgb: Pixels) -> Pixels:
    """Return the frame as the network sees it on a CPU."""
    scale = (CPU_MAX_PIXELS / rgb[..., 0].size) ** 0.5
    size = [int(side * scale) for side in rgb.shape[1::-1]]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA) if scale < 1 else rgb


def frame_digest(rgb: Pixels) -> str:
    """Return a hash of a frame's pixels, since its name changes from export to export."""
    return hashlib.sha256(np.ascontiguousarray(rgb).data).hexdigest()[:12]


def open_site(request: Request, start: Model | None) -> Site:
    is_class, known = request.unpainted == BACKGROUND, start.classes if start else None
    earlier: list[str] = start.about.get(LEARNT_FRAMES, []) if start else []

    def split(name: str) -> Dataset:
        how = BACKGROUND if is_class else "void"
        return open_dataset("folder", request.labelled, name, None, how, request.covers)

    whole = split("all")
    if whole.has_test:
        whole = _without(whole, split("test"))
    each = np.zeros((len(whole), VOID + 1), int)
    digest = hashlib.sha256(repr(whole.classes.names).encode())
    frames = []
    for index in range(len(whole)):
        rgb, labels = whole.read(index)
        frames.append(frame_digest(rgb))
        each[index] = np.bincount(labels.ravel(), minlength=VOID + 1)
        digest.update(np.ascontiguousarray(labels).data)
    names, counts = whole.classes.names, each.sum(0)
    blanks = [label for label, name in enumerate(names) if is_background(name)]
    is_partial = _is_partial(
        request, whole, counts[VOID] / counts.sum(), counts[blanks].sum() / counts.sum()
    )

    def as_meant(dataset: Dataset) -> Dataset:
        if is_partial:
            return _relabelled(dataset, dict.fromkeys(blanks, VOID))
        return _with_background(dataset) if is_class and not blanks else dataset

    meant, is_held = as_meant(whole), np.zeros(len(whole), bool)
    if whole.has_val or len(whole) >= HELD_BACK_FROM:
        is_held = _held_back(whole, split("val"), each[:, : len(names)], np.isin(frames, earlier))
    digests = [*earlier, *compress(frames, ~is_held)]
    # A job that went on with another split would judge by frames that it has learnt.
    digest.update(repr(sorted(compress(frames, is_held))).encode())
    learnt = replace(meant, pairs=list(compress(whole.pairs, ~is_held)))
    held_back = replace(meant, pairs=list(compress(whole.pairs, is_held))) or None
    if learnt.classes != whole.classes:
        each[:, len(names)] = each[:, VOID]
    each[:, blanks] *= not is_partial
    each = each[~is_held, : len(learnt.classes.names)]
    painted = counts[: len(learnt.classes.names)] > 0
    painted[blanks] &= not is_partial
    classes = _joined(known, learnt, painted) if known and is_partial else learnt.classes
    has_rest = bool(known and is_partial) or learnt.classes != whole.classes
    if painted.sum() + has_rest < 2:
        raise PdfnetError(
            f"{request.labelled} has fewer than two classes painted, so there is nothing to tell "
            "apart; paint more, or give --unpainted background"
        )
    if not each.any():
        raise PdfnetError(f"{request.labelled} has labels only in val; move some frames to train")
    rare = list(compress(names, np.isin(np.count_nonzero(each, axis=0), (1, 2))))
    return Site(
        learnt, held_back, classes, is_partial, painted, rare, digest.digest(), each, digests
    )


def _without(whole: Dataset, test: Dataset) -> Dataset:
    """Leave a user's test split alone, so that a later score on it is fair."""
    images = {image for image, _ in test.pairs}
    if not (pairs := [pair for pair in whole.pairs if pair[0] not in images]):
        raise PdfnetError(f"every frame is in {test.name}; leave some out of it to learn from")
    return replace(whole, pairs=pairs)


def _held_back(whole: Dataset, val: Dataset, counts: Array, is_learnt: Array) -> Array:
    """Return a boolean for each frame: whether it is held back for validation.

    Unless the user chose the frames, every class keeps one to learn from. Frames that the starting
    model has learnt are never held back, as they would flatter it.
    """
    # By image, since corrected masks are drawn into a new folder each time that they are opened.
    images = {image for image, _ in val.pairs}
    is_held: Array = np.array([image in images for image, _ in whole.pairs])
    if not whole.has_val and (is_held & is_learnt).any():
        is_held[np.flatnonzero(~is_learnt)[-len(images) :]] = True
    is_held &= ~is_learnt
    for pixels in () if whole.has_val else counts.T:
        if pixels.any() and not pixels[~is_held].any():
            is_held[pixels.argmax()] = False
    return is_held if len(whole) > is_held.sum() >= LEAST_JUDGED else np.zeros_like(is_held)


def _is_partial(request: Request, whole: Dataset, void: float, blank: float) -> bool:
    """Say whether unpainted pixels are unlabelled rather than a background class.

    `void` and `blank` are the shares of the pixels that are void and 'background'. In our own
    folder void can only mean unlabelled; for anything else the user must say.
    """
    if request.unpainted:
        return request.unpainted != BACKGROUND
    if blank + void * whole.is_export > GAPS_SHARE:
        raise PdfnetError(
            f"{blank + void:.0%} of {request.labelled} is unpainted or 'background'. If that is a "
            "class of its own, give --unpainted background; if it is just not labelled, give "
            "--unpainted unlabelled, and the model keeps its own classes there"
        )
    return void > 2 * GAPS_SHARE


def _relabelled(dataset: Dataset, changes: dict[int, int]) -> Dataset:
    ids, colors = (
        {key: changes.get(label, label) for key, label in table.items()}
        for table in (dataset.code.ids, dataset.code.colors)
    )
    return replace(dataset, code=replace(dataset.code, ids=ids, colors=colors))  # type: ignore[arg-type]


def _with_background(dataset: Dataset) -> Dataset:
    names, palette = dataset.classes.names, dataset.classes.palette
    classes = LabelSet((*names, BACKGROUND), (*palette, (0, 0, 0)))
    code = replace(dataset.code, colors={(0, 0, 0): VOID, **dataset.code.colors})
    return _relabelled(replace(dataset, classes=classes, code=code), {VOID: len(names)})


def _joined(known: LabelSet, dataset: Dataset, painted: Sequence[bool] | Array) -> LabelSet:
    """Return the known classes, followed by the painted ones that are new."""
    classes = dataset.classes
    parents = parent_classes(known.names, classes.names, dataset.broader)
    new = [label for label, parent in enumerate(parents) if parent is None and painted[label]]
    _log.info("new classes: %s", ", ".join(classes.names[label] for label in new) or "none")
    return LabelSet(
        (*known.names, *(classes.names[k] for k in new)),
        (*known.palette, *(classes.palette[k] for k in new)),
    )
