"""A teacher for one site: its head is fitted to the labelled frames, and labels the others."""

import copy
import time
from collections.abc import Sequence
from functools import cached_property, partial

import torch

from pdfnet_core.adapt.covers import Guess, count_overlaps, find_covers
from pdfnet_core.adapt.job import TEACHER, Job
from pdfnet_core.adapt.site import RARE, RARITY, Site
from pdfnet_core.arrays import Array
from pdfnet_core.classes import class_mapping
from pdfnet_core.datasets import Dataset
from pdfnet_core.datasets.dataset import resize_labels
from pdfnet_core.engines.teacher import likeliest
from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import read_rgb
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
from pdfnet_core.teacher.evidence import Evidence
from pdfnet_core.teacher.features import FeatureCache, for_each, read_features
from pdfnet_core.teacher.fit import fit_head
from pdfnet_core.teacher.samples import CROP_PATCHES, CropSampler, Example
from pdfnet_core.training.frames import showing_every_class
from pdfnet_core.training.store import Store

ENCODER_TERMS = "taught through DINOv2 (Meta): Apache-2.0"
# Shares of the whole time.
_ENCODING_SHARE, _FITTING_SHARE, _LABELLING_SHARE = 0.2, 0.1, 0.3
_LEAST_FRAMES, _MOST_FRAMES, _MOST_STEPS = 3, 2000, 2000
_CROPS = 8
_HEAD_COST = 1.4
_MOST_COMPARED = 20
# At the higher rate, which new classes need, a head forgets what the frames do not show.
_RATE, _GENTLE_RATE = 0.004, 0.001


class SiteTeacher:
    """Creating one raises a PdfnetError that says why, if this job cannot have a teacher."""

    def __init__(self, job: Job, site: Site, start: Model | None) -> None:
        self._job, self._site, self.bits = job, site, Evidence(site.classes.names)
        rgb = site.read(0)[0]
        if min(patch_grid(*rgb.shape[:2])) < CROP_PATCHES:
            raise PdfnetError("the frames are over ten times as long as they are wide")
        self.cache = FeatureCache(
            job.work / "features", Encoder(DEFAULT_ENCODER, torch_device(job.request.device))
        )
        self._start, self.shipped = start, _shipped_teacher(start)
        if "frame_seconds" not in job.state:
            self.cache.store(rgb)  # A GPU's first frame is slow.
            started = time.monotonic()
            self.cache.encoder(rgb).cpu()
            job.save(frame_seconds=time.monotonic() - started)
        self._encoded = showing_every_class(site.counts, self._frames_in(_ENCODING_SHARE))
        """The labelled frames to fit to, if there is no time for all."""
        self._path = job.work / TEACHER
        if not (self.can_encode(min(_LEAST_FRAMES, len(site.learnt))) or self._path.exists()):
            raise PdfnetError(
                f"it takes {job.state['frame_seconds']:.1f} s a frame here; give more --minutes"
            )

    @property
    def frames_to_label(self) -> int:
        return min(self._frames_in(_LABELLING_SHARE / _HEAD_COST), _MOST_FRAMES)

    @property
    def labelling_seconds(self) -> float:
        return min(_LABELLING_SHARE * self._job.seconds, self._job.left / 2)

    @cached_property
    def inherited(self) -> TeacherHead | None:
        """Return the shipped teacher's head, with its classes merged into the site's."""
        if not self.shipped:
            return None
        site, known = self._site, self.shipped.classes.names
        head, broader = restore_head(self.shipped, self.cache.encoder.channels), site.broader
        if not site.is_partial and self._start and self._start.classes.names != known:
            overlaps = self.overlaps(self.guesser(head))
            broader = find_covers(overlaps, site.learnt, known)
        owners = class_mapping(known, site.classes.names, broader)
        return head.merged(owners, len(site.classes.names)).eval()

    def guesser(self, head: TeacherHead) -> Guess:
        head.to(self.cache.encoder.device)
        return lambda rgb: likeliest(
            head.probabilities(read_features(self.cache.store(rgb)), rgb, rgb.shape[:2])
        )[0]

    def overlaps(self, guess: Guess) -> Array:
        """Count a guess's labels on those painted frames that there is time to encode."""
        chosen = showing_every_class(self._site.counts, min(len(self._encoded), _MOST_COMPARED))
        return count_overlaps(map(self._site.read, chosen), guess)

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
        if self._path.exists():
            teacher = read_model_or_teacher(self._path)
            assert isinstance(teacher, Teacher)
            return teacher
        examples = self.examples(labelled)
        examples = (
            examples if self.can_encode(len(examples)) else [examples[i] for i in self._encoded]
        )
        for_each(lambda example: self.cache.store(example.read()), examples, "encoding")
        sampler = CropSampler(
            examples, self.cache, Store(job.work), len(self.bits.names), _CROPS, RARE, RARITY
        )
        torch.manual_seed(0)
        head = copy.deepcopy(self.inherited) or TeacherHead(encoder.channels, len(self.bits.names))
        is_known = (
            self.shipped and self._start and not self._site.has_new_classes(self._start.classes)
        )
        fit_head(
            head.to(encoder.device),
            [sampler],
            _MOST_STEPS,
            job.work / f"head-{job.round}.pt",
            _FITTING_SHARE * job.seconds,
            _GENTLE_RATE if is_known else _RATE,
        )
        terms = [*(self.shipped.about["terms"] if self.shipped else ()), ENCODER_TERMS]
        about = {
            "terms": terms,
            "training_data": self.shipped.about["training_data"] if self.shipped else [],
        }
        teacher = Teacher(encoder.name, self._site.classes, stored_tensors(head), about)
        write_model(teacher, self._path)
        return teacher

    def _frames_in(self, share: float) -> int:
        return int(share * self._job.seconds / self._job.state["frame_seconds"])


def _shipped_teacher(start: Model | None) -> Teacher | None:
    """Return the shipped teacher, unless it would add licence terms to the starting model's."""
    if not start or "teacher" not in shipped_models():
        return None
    teacher = read_model_or_teacher("teacher")
    is_bound = set(teacher.about["terms"]) <= set(start.about.get("terms", []))
    return teacher if isinstance(teacher, Teacher) and is_bound else None
