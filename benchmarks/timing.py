"""Timing rivals in turn, so that each meets the same state of the machine."""

import dataclasses
import time
import timeit
from collections.abc import Callable, Mapping
from statistics import median

import torch

from pdfnet_core.architecture import find_architecture
from pdfnet_core.model_file import Model, read_model
from pdfnet_core.models.pdfnet import PDFNet

_RUNS_A_TURN = 4
_REST_SECONDS = 0.1


def medians(rivals: Mapping[str, Callable[[], object]], turns: int) -> dict[str, float]:
    """Return each rival's median time in milliseconds."""
    return {name: median(own) for name, own in take_turns(rivals, turns).items()}


def take_turns(rivals: Mapping[str, Callable[[], object]], turns: int) -> dict[str, list[float]]:
    """Return each rival's median time in each turn, in milliseconds."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(turns):
        for name, run in rivals.items():
            # Let the last rival's threads stop spinning, and warm the caches for this one.
            time.sleep(_REST_SECONDS)
            run()
            times[name].append(1000 * median(timeit.repeat(run, number=1, repeat=_RUNS_A_TURN)))
    return times


def without_boxes(model: Model) -> Model:
    tensors = {name: own for name, own in model.tensors.items() if not name.startswith("boxes.")}
    return dataclasses.replace(model, tensors=tensors, boxes=None)


def model_of(architecture: str) -> Model:
    """Return the shipped model of this shape, or else random weights, which cost the same.

    It has no boxes, as in the paper.
    """
    default, shape = read_model("default"), find_architecture(architecture)
    for shipped in (default, read_model("fast")):
        if shipped.architecture == shape:
            return without_boxes(shipped)
    torch.manual_seed(0)
    tensors = PDFNet(shape, len(default.classes.names)).tensors()
    return dataclasses.replace(default, architecture=shape, tensors=tensors, boxes=None)
