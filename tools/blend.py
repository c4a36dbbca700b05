"""Average the weights of runs that follow each other, then calibrate and score the result.

The first run counts once, the second twice, and so on. The last one's recipe names the data.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pdfnet_core.arrays import Pixels
from pdfnet_core.datasets import Dataset
from pdfnet_core.engines import open_engine
from pdfnet_core.evaluation.scoring import score
from pdfnet_core.model_file import Model, read_model, write_model
from pdfnet_core.models.pdfnet import normalise, restore
from pdfnet_core.training.calibration import fit_logit_scale
from pdfnet_core.training.recipe import read_recipe


def blend(models: Sequence[Model]) -> Model:
    counts = range(1, len(models) + 1)
    tensors = {
        name: np.average([model.tensors[name] for model in models], 0, counts).astype(last.dtype)
        for name, last in models[-1].tensors.items()
    }
    return replace(models[-1], tensors=tensors)


@torch.inference_mode()
def calibrated(model: Model, datasets: Sequence[Dataset]) -> Model:
    network = restore(model)

    def logits(rgb: Pixels) -> torch.Tensor:
        image = torch.from_numpy(rgb).permute(2, 0, 1)[None].float()
        found: torch.Tensor = network(normalise(image, *model.scaling))
        return found

    network.classifier.weight.mul_(fit_logit_scale(logits, model.classes.names, datasets))
    return replace(model, tensors=network.tensors())


def scored(model: Model, datasets: Sequence[Dataset]) -> Model:
    engine = open_engine(model, "auto", "auto", torch.get_num_threads())
    scores = {}
    for dataset in datasets:
        own = score(engine, model.classes.names, dataset)
        scores[dataset.name] = {"miou": own.miou, "class_iou": own.class_iou}
        print(f"{dataset.name}: {own.miou:.1f} mIoU")
    return replace(model, about=model.about | {"scores": scores})


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="the runs' folders, oldest first")
    parser.add_argument("--output", type=Path, required=True, help="the model file to write")
    args = parser.parse_args(argv)
    datasets = [source.open() for source in read_recipe(args.runs[-1] / "recipe.yaml").validate]
    model = blend([read_model(run / "model.safetensors") for run in args.runs])
    if datasets:
        model = calibrated(model, datasets)
    write_model(scored(model, datasets), args.output)


if __name__ == "__main__":
    main()
