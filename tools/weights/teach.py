"""The shipped teacher and the masks that the shipped models learn from. `make weights` runs it."""

import argparse
import dataclasses
import itertools
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import CITYSCAPES, VOID
from pdfnet_core.data_folder import MASKS
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.datasets.boxes import boxed_frames
from pdfnet_core.datasets.dataset import resize_labels
from pdfnet_core.datasets.layouts import bdd_images
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.engines.teacher import likeliest
from pdfnet_core.errors import run_command
from pdfnet_core.evaluation.scoring import score
from pdfnet_core.files import write_atomically
from pdfnet_core.images import list_images, read_rgb
from pdfnet_core.model_file import Teacher, read_model_or_teacher, write_model
from pdfnet_core.models.devices import torch_device
from pdfnet_core.models.encoder import DEFAULT_ENCODER, Encoder
from pdfnet_core.models.pdfnet import stored_tensors
from pdfnet_core.models.teacher import TeacherHead
from pdfnet_core.segmenter import CPU_MAX_PIXELS
from pdfnet_core.teacher.evidence import Evidence
from pdfnet_core.teacher.features import FeatureCache, for_each, read_features
from pdfnet_core.teacher.fit import fit_head
from pdfnet_core.teacher.labelling import write_labelled_folder, write_masks
from pdfnet_core.teacher.samples import CropSampler, Example
from pdfnet_core.training.draws import Draws
from pdfnet_core.training.store import Store
from pdfnet_core.training.weather import add_glare, darken, is_night
from tools.weights.bdd_choice import varied_frames
from tools.weights.bdd_evidence import from_boxes, with_mask
from tools.weights.ego_masks import write_ego_mask
from tools.weights.reader.mine import FROM_DRIVE_0005

_log = logging.getLogger("pdfnet_core.teacher")
_EVIDENCE = Evidence(CITYSCAPES.names)
# What each model-labelled folder is made from, with its terms, and whether it shows bonnets.
_UNLABELLED = {
    "kitti": (
        {"kitti_town": "KITTI raw (Geiger, Lenz, Stiller and Urtasun): CC BY-NC-SA 3.0"},
        False,
    ),
    "others": (
        {
            "nuimages": "nuImages (Motional): CC BY-NC-SA 4.0",
            "nuscenes": "nuScenes (Motional): CC BY-NC-SA 4.0",
            "driveai": "Drive.ai's sample streets: CC BY 4.0",
        },
        True,
    ),
}
_BDD_MASK_PIXELS = 960 * 540
_FOLDERS = {"kitti": "kitti_semantics", "camvid": "camvid", "bdd": "bdd"}


class Roads:
    """The public data under one folder, as examples. `limit` cuts every set short, for a trial."""

    def __init__(self, data: Path, limit: int | None) -> None:
        self._data, self._limit = data, limit
        self.kitti, self.camvid, self.bdd = (self.split(name, "train") for name in _FOLDERS)
        boxed = boxed_frames(data / "bdd/boxes.json", bdd_images(data / "bdd", "train"))
        self._boxes = {frame.path.stem: frame.boxes for frame in boxed}
        self.terms = [str(dataset.terms) for dataset in (self.kitti, self.camvid, self.bdd)]

    def split(self, name: str, split: str) -> Dataset:
        dataset = open_dataset(name, self._data / _FOLDERS[name], split)
        # CamVid's val frames follow each other at 15 Hz.
        step = 5 if (name, split) == ("camvid", "val") else 1
        pairs = [pair for pair in dataset.pairs if pair[0].stem not in FROM_DRIVE_0005]
        return dataclasses.replace(dataset, pairs=pairs[::step][: self._limit])

    def masked(self, dataset: Dataset, all_cores: bool = True) -> list[Example]:
        def evidence(index: int, shape: Sequence[int]) -> Array:
            image, mask = dataset.pairs[index]
            labels = dataset.code.read(mask)
            if dataset is self.bdd:
                return with_mask(self._from_boxes(image, all_cores, shape), labels)
            return _EVIDENCE.from_mask(resize_labels(labels, shape), dataset.classes.names)

        return [
            Example(image.stem, partial(dataset.photograph, image), partial(evidence, index))
            for index, (image, _) in enumerate(dataset.pairs)
        ]

    def boxed(self, count: int, all_cores: bool = True) -> list[Example]:
        """Return BDD100K frames without a mask. A larger count only adds to them."""
        paths, taken = bdd_images(self._data / "bdd", "train"), dict(self.bdd.pairs)
        chosen = itertools.islice(varied_frames(paths, self._boxes, taken), self._limit or count)
        return [
            Example(
                p.stem, partial(self.bdd.photograph, p), partial(self._from_boxes, p, all_cores)
            )
            for p in chosen
        ]

    def darkened(self) -> list[Example]:
        """Return half of BDD100K's masked frames as if at night, since so few are."""

        def read(index: int) -> Pixels:
            rgb, labels = self.bdd.read(index)
            if is_night(rgb):
                return rgb
            # A coarse mask leaves a void rim round the sky, which must not stay bright.
            sky = (labels == CITYSCAPES.names.index("sky")).view(np.uint8)
            rim = cv2.dilate(sky, np.ones((41, 41), np.uint8)) & (labels == VOID)
            images = torch.from_numpy(rgb).permute(2, 0, 1)[None].float()
            dark = darken(
                images, torch.from_numpy(sky | rim)[None, None], draw := Draws(images, index)
            )
            lit = add_glare(dark, draw) if index % 4 else dark
            return lit[0].permute(1, 2, 0).byte().contiguous().numpy()

        examples = enumerate(self.masked(self.bdd))
        return [dataclasses.replace(e, read=partial(read, i)) for i, e in examples if i % 2 == 0]

    def unlabelled(self, folder: str) -> list[Example]:
        paths = list_images(self._data / folder)[: self._limit]
        return [Example(path.stem, partial(read_rgb, path), _EVIDENCE.blank) for path in paths]

    def _from_boxes(self, image: Path, all_cores: bool, shape: Sequence[int]) -> Array:
        return from_boxes(self._boxes[image.stem], shape, all_cores)


def fit_teacher(roads: Roads, cache: FeatureCache, folder: Path, boxed: int, steps: int) -> Teacher:
    # The examples, their crops in a batch, and the share of those taken round a rare class.
    plan = {
        "kitti train": (roads.masked(roads.kitti), 4, 0.5),
        "camvid train": (roads.masked(roads.camvid), 2, 0.5),
        "bdd train, masks": (roads.masked(roads.bdd), 4, 0.3),
        "bdd train, darkened": (roads.darkened(), 1, 0.1),
        "bdd train, boxes": (roads.boxed(boxed), 5, 0.7),
    }
    everything = [example for examples, *_ in plan.values() for example in examples]
    for_each(lambda example: cache.store(example.read()), everything, "encoding")
    store, classes = Store(folder), len(CITYSCAPES.names)
    sources = [
        CropSampler(examples, cache, store, classes, crops, rare)
        for examples, crops, rare in plan.values()
    ]
    torch.manual_seed(0)
    head = TeacherHead(cache.encoder.channels, classes).to(cache.encoder.device)
    fit_head(head, sources, steps, folder / f"head-{len(everything)}-frames-{steps}-steps.pt")

    def predict(rgb: Pixels) -> Segmentation:
        features = read_features(cache.store(rgb))
        return likeliest(head.probabilities(features, rgb, rgb.shape[:2]))

    scores = {}
    for dataset in (roads.split(name, "val") for name in _FOLDERS):
        own = score(predict, CITYSCAPES.names, dataset)
        _log.info("%s mIoU %.2f", dataset.name, own.miou)
        scores[dataset.name] = {"miou": own.miou, "class_iou": own.class_iou}
    data = [f"{name} ({len(examples)} frames)" for name, (examples, *_) in plan.items()]
    about = {"training_data": data, "terms": roads.terms, "steps": steps, "scores": scores}
    return Teacher(cache.encoder.name, CITYSCAPES, stored_tensors(head), about)


def teach(options: argparse.Namespace) -> None:
    roads, path = Roads(options.data, options.limit), options.out / "teacher.safetensors"
    cache = FeatureCache(options.out / "features", Encoder(DEFAULT_ENCODER, torch_device("auto")))
    if not path.exists():
        write_model(fit_teacher(roads, cache, options.out, options.fitted, options.steps), path)
    teacher = read_model_or_teacher(path)
    assert isinstance(teacher, Teacher)
    label = partial(write_labelled_folder, teacher=teacher, cache=cache, max_pixels=CPU_MAX_PIXELS)
    label(options.out / "model-labelled-camvid", roads.masked(roads.camvid), terms=roads.terms)
    for name, (folders, has_bonnets) in _UNLABELLED.items():
        examples = [example for folder in folders for example in roads.unlabelled(folder)]
        terms = [*roads.terms, *folders.values()]
        folder = options.out / f"model-labelled-{name}"
        with_ego = partial(write_ego_mask, folder) if has_bonnets else None
        label(folder, examples, terms=terms, before_mask=with_ego)
    # In BDD100K's own layout, frames that have no mask yet still teach their boxes.
    (folder := options.out / "model-labelled-bdd").mkdir(exist_ok=True)
    for name in ("images", "train.txt"):
        if not (folder / name).exists():
            (folder / name).symlink_to((options.data / "bdd" / name).absolute())
    examples = roads.masked(roads.bdd, False) + roads.boxed(options.labelled, False)
    with_ego = partial(write_ego_mask, folder)
    try:
        write_masks(folder, examples, teacher, cache, _BDD_MASK_PIXELS, with_ego)
    finally:
        done = (e.name for e in examples if (folder / MASKS / f"{e.name}.png").exists())
        write_atomically(folder / "labelled.txt", "".join(f"{name}\n" for name in done).encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="holds the folders that docs/reference/models.md lists"
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--fitted", type=int, default=1000, help="boxed frames to learn from")
    parser.add_argument("--labelled", type=int, default=8887, help="boxed frames to label")
    parser.add_argument("--limit", type=int, help="frames of each data set, for a trial")
    raise SystemExit(run_command(partial(teach, parser.parse_args())))
