"""Makes the harder patches that the last stages learn from, and real lights to validate on."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.detection.reader import Reader
from pdfnet_core.detection.reader_file import NOTHING
from pdfnet_core.training.reader.patches import Patch, Patches, read_patches, write_patches
from tools.weights.reader import decoys, gtsrb, sighted
from tools.weights.reader.camera import Rng
from tools.weights.reader.label import with_more_states
from tools.weights.reader.lights import drawn_lights
from tools.weights.reader.odd_signs import made_up_faces, poorly_seen_sign
from tools.weights.reader.pale_lights import pale_light
from tools.weights.reader.relit import (
    as_stored,
    behind_tinted_glass,
    poorly_seen_light,
    relit_lights,
    unknown_if_faint,
)
from tools.weights.reader.render import day_backgrounds
from tools.weights.reader.signs import drawn_signs, read_drawings

_MAY_BE_FAINT = "kitti_lights", "hard_real_lights", "relit_lights", "hard_drawn_lights"

Files = Iterator[tuple[str, Iterable[Patch]]]


def _each(patches: Patches) -> Iterator[Patch]:
    return map(Patch, *vars(patches).values())


def _partly(
    change: Callable[[Patch, Rng], Patch], share: float, patches: Iterable[Patch], rng: Rng
) -> Iterator[Patch]:
    return (change(patch, rng) if rng.random() < share else patch for patch in patches)


def lights(reader: Reader, data: Path, out: Path, rng: Rng) -> Files:
    kitti = list(sighted.with_states(sighted.kitti_lights(data, "train"), "kitti train"))
    yield "kitti_lights", chain(kitti, _partly(poorly_seen_light, 1, kitti * 2, rng))
    real = with_more_states(reader, read_patches(out / "real_lights.npz"))
    sharp = read_patches(out / "sharp_lights.npz")
    # Those with masks are among the sighted ones.
    sharp = sharp[sharp.real != 1]
    known = Patches.of([*_each(real[real.answer != ""]), *_each(sharp[sharp.answer != ""])])
    yield (
        "hard_real_lights",
        chain(_each(real), _each(sharp), _partly(poorly_seen_light, 1, _each(known), rng)),
    )
    yield (
        "relit_lights",
        _partly(poorly_seen_light, 0.7, islice(relit_lights(known, rng), 24_000), rng),
    )
    drawn = islice(drawn_lights(day_backgrounds(out), rng), 36_000)
    yield (
        "hard_drawn_lights",
        (
            patch._replace(pixels=as_stored(patch.pixels)) if rng.random() < 0.3 else patch
            for patch in drawn
        ),
    )
    val = [
        *sighted.with_states(sighted.kitti_lights(data, "val"), "kitti val"),
        *sighted.with_states(sighted.bdd_val_lights(data), "bdd val"),
    ]
    yield "val_lights", val
    yield "val_tight_lights", (own._replace(pixels=as_stored(own.pixels)) for own in val)


def pale(reader: Reader, data: Path, out: Path, rng: Rng) -> Files:
    yield "pale_lights", (pale_light(rng) for _ in range(12_000))
    real, relit = (read_patches(out / f"{name}_lights.npz") for name in ("hard_real", "relit"))
    dark = real[real.answer == NOTHING]
    chosen = (_each(own[rng.choice(len(own), 4000)]) for own in (real, relit, dark))
    yield "tinted_lights", _partly(behind_tinted_glass, 1, chain(*chosen), rng)


def signs(reader: Reader, data: Path, out: Path, rng: Rng) -> Files:
    faces, backgrounds = read_drawings(data / "mapillary_signs"), day_backgrounds(out)
    photographs = gtsrb.training_patches(data / "gtsrb", faces, backgrounds, rng)
    yield "hard_gtsrb", _partly(poorly_seen_sign, 0.85, photographs, rng)
    faces["train"] += islice(made_up_faces(faces["train"], rng), 700)
    drawn = islice(drawn_signs(faces, backgrounds, rng), 90_000)
    yield "hard_drawn_signs", _partly(poorly_seen_sign, 0.2, drawn, rng)


def others(reader: Reader, data: Path, out: Path, rng: Rng) -> Files:
    spots = chain(decoys.kitti_decoys(data, "train", rng), decoys.bdd_decoys(data, rng))
    yield "decoys", _each(decoys.fooling(reader, Patches.of(spots)))
    yield "val_decoys", decoys.kitti_decoys(data, "val", rng)


def main() -> None:
    makers = {"lights": lights, "signs": signs, "others": others, "pale": pale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", type=Path, help="the reader of the stage before")
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="the folder that label wrote")
    parser.add_argument("--only", nargs="+", choices=makers, default=list(makers))
    options = parser.parse_args()
    cv2.setNumThreads(1)
    reader = Reader(options.reader)
    for group in options.only:
        rng = np.random.default_rng(10 + list(makers).index(group))
        for name, made in makers[group](reader, options.data, options.out, rng):
            patches = Patches.of(map(unknown_if_faint, made) if name in _MAY_BE_FAINT else made)
            write_patches(options.out / f"{name}.npz", patches)
            print(f"{name}: {len(patches)} patches", flush=True)


if __name__ == "__main__":
    main()
