"""`pdfnet evaluate`."""

import dataclasses
import json
from argparse import Namespace

from pdfnet_core.commands import segmenter_from
from pdfnet_core.datasets import open_dataset
from pdfnet_core.evaluation.scoring import score
from pdfnet_core.files import write_atomically
from pdfnet_core.model_file import Model, read_model_or_teacher


def evaluate(options: Namespace) -> None:
    dataset = open_dataset(options.dataset, options.root, options.split, options.size)
    segmenter = segmenter_from(options)
    scores = score(segmenter, segmenter.classes, dataset)
    print(scores.table())
    report = dataclasses.asdict(scores)
    if isinstance(model := read_model_or_teacher(options.model), Model):
        height, width = dataset.read(0)[1].shape
        shape, classes = model.architecture, len(segmenter.classes)
        count, work = shape.parameters(classes), shape.multiply_accumulates(classes, width, height)
        print(f"{count:,} parameters, {work / 1e9:.2f} G multiply-accumulates at {width}x{height}")
        report |= {"parameters": count, "multiply_accumulates": work}
    if options.json:
        write_atomically(options.json, json.dumps(report).encode())
    if options.pictures:
        from pdfnet_core.evaluation.pictures import write_pictures

        write_pictures(options.pictures, scores, segmenter, segmenter.classes, dataset)
