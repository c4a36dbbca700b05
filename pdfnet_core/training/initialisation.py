"""What a run starts from: the recipe's `start_from` model, and the classes that get boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdfnet_core.box_maps import MAX_BOX_CLASSES, UNCALIBRATED, BoxHead
from pdfnet_core.classes import VOID, LabelSet, among, class_mapping
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import Model, read_model
from pdfnet_core.training.frames import Frames, showing_every_class
from pdfnet_core.training.inheritance import warn_of_lost
from pdfnet_core.training.merging import FRAMES, merged_model, needs_merging
from pdfnet_core.training.recipe import Recipe


def starting_model(recipe: Recipe, classes: LabelSet, frames: Frames) -> Model | None:
    """Return the `start_from` model, with its classes merged into `classes` if the recipe asks."""
    start = read_model(recipe.start_from) if recipe.start_from else None
    if not (start and recipe.merge_classes and recipe.learn == "all"):
        return start
    owners = class_mapping(start.classes.names, classes.names, frames.dataset.broader)
    if not needs_merging(owners, len(classes.names)):
        return start
    warn_of_lost([start.classes.names[label] for label in np.flatnonzero(owners == VOID).tolist()])
    crops = map(frames.read, showing_every_class(frames.counts, FRAMES))
    return merged_model(start, classes, owners, ((crop.rgb, crop.labels) for crop in crops))


def box_classes(recipe: Recipe, sources: Sequence[Frames], start: Model | None) -> list[str]:
    """Return the starting model's box classes, then the labels that any source has boxes for."""
    names = list(start.boxes.classes if start and start.boxes else ())
    labels = sources[0].dataset.classes.names
    for frames in sources if recipe.learn == "all" else ():
        boxed = [labels[k] for k in class_mapping(frames.categories, labels) if k != VOID]
        names += [name for name in dict.fromkeys(boxed) if not among(name, names)]
        if frames.source.boxes and (class_mapping(frames.categories, names) == VOID).all():
            raise PdfnetError(
                f"the categories of {frames.source.boxes} ({', '.join(frames.categories)}) are "
                f"none of the model's classes ({', '.join(labels)}); name them as the masks do"
            )
    if len(names) > MAX_BOX_CLASSES:
        raise PdfnetError(
            f"a model has boxes for up to {MAX_BOX_CLASSES} classes, not {len(names)}; "
            "remove categories from the COCO files"
        )
    if not names and any(source.ego_masks for source in recipe.train):
        raise PdfnetError("ego_masks are learnt beside boxes; add boxes, or start from default")
    return names


def without_other_boxes(start: Model | None, names: Sequence[str]) -> Model | None:
    """Drop the starting model's box branch, unless its classes are the first of `names`.

    They can differ in a resumed run, if the model was replaced after the run began.
    """
    if (
        not (start and start.boxes)
        or tuple(names[: len(start.boxes.classes)]) == start.boxes.classes
    ):
        return start
    tensors = {name: t for name, t in start.tensors.items() if not name.startswith("boxes.")}
    return replace(start, tensors=tensors, boxes=None)


def box_head(names: Sequence[str], start: Model | None) -> BoxHead | None:
    """Return a head for these classes, in which the starting model's keep their calibration."""
    known = start.boxes.calibration if start and start.boxes else ()
    calibration = (*known, *[UNCALIBRATED] * (len(names) - len(known)))
    return BoxHead(tuple(names), calibration) if names else None
