"""Batches of augmented crops. A step's batch follows from the seed and the step's number."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.detection.crops import CROP_CONTEXT, CROP_SIDE, network_input
from pdfnet_core.detection.reader_file import NOTHING, STATES
from pdfnet_core.errors import PdfnetError, suggest
from pdfnet_core.training.reader.patches import PATCH_BOX, PATCH_SIDE, UNKNOWN, Patches
from pdfnet_core.training.reader.recipe import PatchSource

_MARGIN = (PATCH_SIDE - PATCH_BOX) // 2


class Targets(NamedTuple):
    """For each crop, the index of the right output of each head, or UNKNOWN."""

    is_light: Array
    real: Array
    kind: Array
    state: Array
    design: Array


def targets_of(patches: Patches, kinds: Sequence[str], path: str) -> Targets:
    def indices(names: Sequence[str], applies: Array) -> Array:
        numbers = {"": UNKNOWN} | {name: i for i, name in enumerate((NOTHING, *names))}
        answers = np.where(applies, patches.answer, "").tolist()
        if strange := sorted(set(answers) - set(numbers)):
            raise PdfnetError(
                f"{path} has crops of '{strange[0]}', which is not being learnt; "
                f"{suggest(strange[0], names)}"
            )
        return np.array([numbers[answer] for answer in answers])

    kind, state = indices(kinds, ~patches.is_light), indices(STATES, patches.is_light)
    return Targets(patches.is_light, patches.real, kind, state, patches.design)


def joined(parts: Sequence[Targets]) -> Targets:
    return Targets(*map(np.concatenate, zip(*parts, strict=True)))


class Batches:
    def __init__(
        self,
        sources: Sequence[tuple[PatchSource, Patches]],
        kinds: Sequence[str],
        seed: int,
    ) -> None:
        self._sources, self._seed = sources, seed
        self._targets = [targets_of(patches, kinds, own.path) for own, patches in sources]
        self._odds = [_cumulative_odds(patches, own.balance) for own, patches in sources]

    def __call__(self, step: int) -> tuple[Array, Targets]:
        """Return the network's input and the targets."""
        rng, crops, parts = np.random.default_rng([self._seed, step]), [], []
        for (source, patches), targets, odds in zip(
            self._sources, self._targets, self._odds, strict=True
        ):
            drawn = odds.searchsorted(rng.random(source.per_batch) * odds[-1])
            crops += augmented(patches.pixels[drawn], patches.is_light[drawn], source.jitter, rng)
            parts.append(Targets(*(column[drawn] for column in targets)))
        return network_input(crops), joined(parts)


def _cumulative_odds(patches: Patches, balance: float) -> Array:
    _, answers, counts = np.unique(patches.answer, return_inverse=True, return_counts=True)
    return np.cumsum(counts[answers] ** -float(balance))


def augmented(
    pixels: Pixels, is_light: Array, jitter: float, rng: np.random.Generator
) -> list[Pixels]:
    """Cut a crop from each patch, as another detector and camera might have."""
    count, crops = len(pixels), []
    placings, colourings = _placings(is_light, jitter, rng), _colourings(count, rng)
    # Some lose their surroundings, as at a frame's edge or in a user's tight crops.
    trims = rng.integers(_MARGIN - 4, _MARGIN + 3, count) * (rng.random(count) < 0.2)
    placings[:, :, 2] -= trims[:, None]
    blurs = rng.uniform(0.4, 1.2, count) * (rng.random(count) < 0.15)
    for patch, placing, colouring, trim, blur in zip(
        pixels, placings, colourings, trims.tolist(), blurs.tolist(), strict=True
    ):
        crop = cv2.warpAffine(
            patch[trim : PATCH_SIDE - trim, trim : PATCH_SIDE - trim],
            placing,
            (CROP_SIDE, CROP_SIDE),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        crops.append(
            cv2.transform(cv2.GaussianBlur(crop, (5, 5), blur) if blur else crop, colouring)
        )
    return crops


def _placings(is_light: Array, jitter: float, rng: np.random.Generator) -> Array:
    """Return affine transforms from a crop's pixels to its patch's."""
    count = len(is_light)
    stray = jitter * rng.uniform(0.4, 1.4, (count, 1))
    logs = rng.normal(-0.04, 0.13, (count, 1)) + rng.normal(0, 0.09, (count, 2))
    steps = np.exp(stray * logs) * PATCH_BOX * CROP_CONTEXT / CROP_SIDE
    steps[is_light & (rng.random(count) < 0.5), 0] *= -1
    shear = np.eye(2) + rng.normal(0, 0.05, (count, 1, 1)) * [[0, 1], [-1, 0]]
    linear = shear * steps[:, None]
    centres = (PATCH_SIDE - 1) / 2 + stray * rng.normal(0, 0.075 * PATCH_BOX, (count, 2))
    return np.dstack([linear, centres - linear.sum(2) * (CROP_SIDE - 1) / 2])


def _colourings(count: int, rng: np.random.Generator) -> Array:
    """Return affine transforms of colour: saturation, exposure, white balance and black level."""
    saturation = np.exp(rng.normal(0, 0.25, (count, 1, 1)))
    gains = np.exp(rng.laplace(0, 0.22, (count, 1, 1)) + rng.normal(0, 0.05, (count, 3, 1)))
    mixing = gains * (saturation * np.eye(3) + (1 - saturation) / 3)
    return np.dstack([mixing, rng.normal(2, 4, (count, 1)).repeat(3, 1)])
