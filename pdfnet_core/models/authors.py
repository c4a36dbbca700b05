"""Converting the checkpoints that the paper's authors published."""

import re
from pathlib import Path

import torch

from pdfnet_core.architecture import ARCHITECTURES, Architecture
from pdfnet_core.arrays import Array
from pdfnet_core.classes import CAMVID, CITYSCAPES
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import Model

# The files name neither their classes nor their channel order, but the class count tells both.
_BY_CLASS_COUNT = {20: ("Cityscapes", CITYSCAPES, "rgb"), 12: ("CamVid", CAMVID, "bgr")}


def import_checkpoint(path: Path) -> Model:
    """Return the model in one of the authors' state dicts."""
    if not path.is_file():
        raise PdfnetError(f"{path} not found; give the path of a .pt checkpoint")
    try:
        state = torch.load(path, "cpu", weights_only=True)
        theirs = {k: v.float().numpy() for k, v in state.items() if v.is_floating_point()}
        count = len(theirs["out.0.weight"])
    except Exception as error:  # What the unpickler raises depends on the file.
        raise PdfnetError(
            f"{path} is damaged, or is not a plain state dict of PDFNet; give one of the "
            "authors' .pt files"
        ) from error
    if count not in _BY_CLASS_COUNT:
        raise PdfnetError(
            f"{path} has {count} classes, whose names are unknown; give a checkpoint of "
            "Cityscapes (20) or CamVid (12)"
        )
    data, classes, order = _BY_CLASS_COUNT[count]
    about = {"training_data": [data], "terms": [f"Daliparthi: GPL-3.0, and {data}' own terms"]}
    for architecture in ARCHITECTURES.values():
        tensors = _renamed(theirs, architecture, count)
        if {name: t.shape for name, t in tensors.items()} == architecture.tensor_shapes(count):
            try:
                return Model(
                    architecture, classes.with_void(), tensors, channel_order=order, about=about
                )
            except ValueError as error:
                raise PdfnetError(f"{path} is damaged ({error}); copy it again") from error
    raise PdfnetError(f"{path} fits no PDFNet or DFNet; give one of the authors' .pt files")


def _renamed(theirs: dict[str, Array], architecture: Architecture, count: int) -> dict[str, Array]:
    ours = {"out.0": "classifier"}
    units = dict(architecture.units(count))
    for unit in units:
        # Their stages count from 1, and keep their numbers in the -2S forms.
        stage, *module = (int(number) + 1 for number in re.findall(r"\.(\d+)", unit))
        stage += architecture.strided
        parent, _, role = unit.rpartition(".")
        if module:
            branch = "conv_side" if role.startswith("refine") else "conv_main"
            second = role == "refine2" or (role == "mix" and f"{parent}.spread" in units)
            prefix, place = f"glance{stage}{module[0]}.{branch}", 3 * second
        else:
            prefix, place = f"s{stage}", 0
        ours |= {f"{prefix}.{place}": f"{unit}.conv", f"{prefix}.{place + 1}": f"{unit}.norm"}
    renamed = {}
    for key, tensor in theirs.items():
        layer, _, part = str(key).rpartition(".")
        renamed[f"{ours.get(layer, layer)}.{part}"] = tensor
    return renamed
