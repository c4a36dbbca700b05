"""A model as an ONNX graph, for ONNX Runtime and TensorRT."""

import io
import json
import warnings
from dataclasses import asdict

import onnx
import torch

from pdfnet_core.engines.reference import FrameToLabels
from pdfnet_core.model_file import Model

OPSET = 17


def to_onnx(model: Model, half: bool = False) -> bytes:
    """Return a graph from `image` (uint8 RGB, HxWx3) to `labels` and `confidence` (uint8, HxW).

    Each side must be 16 or more. A model with boxes also gives `box_maps`, of (planes, rows,
    columns).
    """
    names, content = ["image", "labels", "confidence"], io.BytesIO()
    axes = {name: {0: "height", 1: "width"} for name in names}
    if model.boxes:
        axes["box_maps"] = {1: "rows", 2: "columns"}
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but needs no further package.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            FrameToLabels(model).to(torch.float16 if half else torch.float32).eval(),
            (torch.zeros(64, 64, 3, dtype=torch.uint8),),
            content,  # type: ignore[arg-type]
            input_names=names[:1],
            output_names=list(axes)[1:],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(content.getvalue())
    about: dict[str, object] = {
        "classes": model.classes.names,
        "palette": model.classes.palette,
        "about": model.about,
    }
    if model.boxes:
        about["boxes"] = asdict(model.boxes)
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in about.items()})
    return bytes(graph.SerializeToString())
