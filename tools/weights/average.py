"""Average the weights of runs that share a start, calibrate the boxes, and score it on val.

The last model gives the classes and the provenance.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from pdfnet_core import Segmenter
from pdfnet_core.adapt.blending import blend
from pdfnet_core.errors import PdfnetError, run_command
from pdfnet_core.evaluation.box_calibration import calibrate_boxes
from pdfnet_core.evaluation.box_scoring import box_scores, match_boxes
from pdfnet_core.evaluation.scoring import score
from pdfnet_core.model_file import read_model, write_model
from pdfnet_core.training.recipe import read_recipe


def main(options: argparse.Namespace) -> None:
    if options.shares and len(options.shares) != len(options.models):
        raise PdfnetError("give --shares one number for each model")
    model = blend([read_model(path) for path in options.models], options.shares)
    scores = {}
    for source in read_recipe(options.recipe).validate:
        dataset = source.open()
        own = score(Segmenter(model, precision="fp32"), model.classes.names, dataset)
        scores[dataset.name] = {"miou": own.miou, "class_iou": own.class_iou}
        print(f"{dataset.name}: mIoU {own.miou:.2f}")
        if model.boxes and (frames := source.boxed_frames(dataset)):
            model = replace(model, boxes=calibrate_boxes(Segmenter(model), model.boxes, frames))
            boxes = box_scores(match_boxes(Segmenter(model), model.classes.names, frames))
            for name, sizes in boxes.items():
                print(f"  {name}: F1 {sizes['all']['f1']:.3f}, AP {sizes['all']['ap']:.3f}")
    write_model(replace(model, about=model.about | {"scores": scores}), options.out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path, help="names the val splits")
    parser.add_argument("out", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--shares", nargs="+", type=float, help="equal by default")
    raise SystemExit(run_command(partial(main, parser.parse_args())))
