"""A teacher for one site: its head is fitted to the labelled frames, and labels the others."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import torch

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.datasets import Dataset
from pdfnet_core.datasets.dataset import resize_labels
from pdfnet_core.engines.teacher import likeliest
from pdfnet_core.errors import PdfnetError
from pdfnet_core.media.images import read_rgb
from pdfnet_core.model_file import (
    Model,
    Teacher,
    read_model_or_teacher,
    shipped_models,
    write_model,
)
from pdfnet_core.models.devices import torch_device
from pdfnet_core.models.encoder import DEFAULT_ENCODER, Encoder, patch_grid
from pdfnet_core.models.pdfnet import stored_tensors
from pdfnet_core.models.teacher import TeacherHead, restore_head
from pdfnet_core.teaching.adapting.job import Job
from pdfnet_core.teaching.adapting.site import Site
from pdfnet_core.teaching.evidence import Evidence
from pdfnet_core.teaching.features import FeatureCache, for_each, read_features
from pdfnet_core.teaching.fit import fit_head
from pdfnet_core.teaching.lessons import CROP_PATCHES, Example, Lessons
from pdfnet_core.training.inheritance import forebears
from pdfnet_core.training.store import Store

ENCODER_TERMS = "taught through DINOv2 (Meta): Apache-2.0"
# Shares of the whole time.
_ENCODING_SHARE, _FITTING_SHARE, _LABELLING_SHARE = 0.2, 0.1, 0.3
_LEAST_FRAMES, _MOST_FRAMES, _MOST_STEPS = 3, 2000, 2000
_CROPS = 8
_HEAD_COST = 1.2


class SiteTeacher:
    """Raises a PdfnetError that says why, where there can be none."""

    def __init__(self, job: Job, site: Site, start: Model | None) -> None:
        self._job, self._site, self.bits = job, site, Evidence(site.classes.names)
        rgb = site.read(0)[0]
        if min(patch_grid(*rgb.shape[:2])) < CROP_PATCHES:
            raise PdfnetError("the frames are over ten times as long as they are wide")
        self.cache = FeatureCache(
            job.work / "features", Encoder(DEFAULT_ENCODER, torch_device(job.request.device))
        )
        self.shipped = _shipped_teacher(start)
        if "frame_seconds" not in job.state:
            self.cache.store(rgb)  # A GPU's first frame is slow.
            started = time.monotonic()
            self.cache.encoder(rgb).cpu()
            job.save(frame_seconds=time.monotonic() - started)
        if self._frames_in(_ENCODING_SHARE) < min(_LEAST_FRAMES, len(site.learnt)):
            raise PdfnetError(
                f"it takes {job.state['frame_seconds']:.1f} s a frame here; give more --minutes"
            )

    @property
    def frames_to_label(self) -> int:
        return min(self._frames_in(_LABELLING_SHARE / _HEAD_COST), _MOST_FRAMES)

    @property
    def labelling_seconds(self) -> float:
        return min(_LABELLING_SHARE * self._job.seconds, self._job.left / 2)

    def guesser(self, teacher: Teacher) -> Callable[[Pixels], Pixels]:
        head = restore_head(teacher, self.cache.encoder.channels).to(self.cache.encoder.device)
        return lambda rgb: likeliest(
            head.probabilities(read_features(self.cache.store(rgb)), rgb, rgb.shape[:2])
        )[0]

    def examples(self, dataset: Dataset) -> list[Example]:
        def evidence(index: int, shape: Sequence[int]) -> Array:
            return self.bits.from_mask(
                resize_labels(dataset.read(index)[1], shape), self.bits.names
            )

        return [
            Example(image.stem, partial(read_rgb, image), partial(evidence, index))
            for index, (image, _) in enumerate(dataset.pairs)
        ]

    def can_encode(self, count: int) -> bool:
        return count <= self._frames_in(_ENCODING_SHARE)

    def fit(self, labelled: Dataset) -> Teacher:
        job, encoder = self._job, self.cache.encoder
        if (path := job.work / "teacher.safetensors").exists():
            teacher = read_model_or_teacher(path)
            assert isinstance(teacher, Teacher)
            return teacher
        examples = self.examples(labelled)
        examples = examples[:: -(-len(examples) // self._frames_in(_ENCODING_SHARE))]
        for_each(lambda example: self.cache.store(example.read()), examples, "encoding")
        lessons = Lessons(examples, self.cache, Store(job.work), len(self.bits.names), _CROPS, 0.5)
        torch.manual_seed(0)
        head = TeacherHead(encoder.channels, len(self.bits.names))
        if self.shipped:
            head.inherit(
                restore_head(self.shipped, encoder.channels),
                forebears(self.shipped.classes.names, self.bits.names, self._site.learnt.broader),
            )
        fit_head(
            head.to(encoder.device),
            [lessons],
            _MOST_STEPS,
            job.work / "head.pt",
            _FITTING_SHARE * job.seconds,
        )
        terms = [*(self.shipped.about["terms"] if self.shipped else ()), ENCODER_TERMS]
        about = {
            "terms": terms,
            "training_data": self.shipped.about["training_data"] if self.shipped else [],
        }
        write_model(
            teacher := Teacher(encoder.name, self._site.classes, stored_tensors(head), about), path
        )
        return teacher

    def _frames_in(self, share: float) -> int:
        return int(share * self._job.seconds / self._job.state["frame_seconds"])


def _shipped_teacher(start: Model | None) -> Teacher | None:
    """Our head is used only where it adds no terms to those of the starting model."""
    if not start or "teacher" not in shipped_models():
        return None
    teacher = read_model_or_teacher("teacher")
    is_bound = set(teacher.about["terms"]) <= set(start.about.get("terms", []))
    return teacher if isinstance(teacher, Teacher) and is_bound else None
