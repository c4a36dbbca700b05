"""Gives real patches model-labelled kinds and states, where the case is clear.

A draft reader, which has learnt only drawings and GTSRB, proposes. For lights, a count of coloured
pixels must agree. Everything else stays unknown, and teaches only whether the thing is real.
"""

import argparse
import dataclasses
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.detection.reader import Reader
from pdfnet_core.detection.reader_file import NOTHING
from pdfnet_core.training.reader.batches import augmented
from pdfnet_core.training.reader.patches import (
    PATCH_BOX,
    PATCH_SIDE,
    Patches,
    read_patches,
    write_patches,
)

BOX = slice((PATCH_SIDE - PATCH_BOX) // 2, (PATCH_SIDE + PATCH_BOX) // 2)
_VIEWS = 3
_NOT_AMERICAN = (
    *("priority road", "priority at next intersection", "no vehicles", "danger", "no stopping"),
    *("no overtaking", "end of no overtaking", "end of restrictions", "end of speed limit"),
)


def mean_chances(reader: Reader, patches: Patches) -> tuple[Array, Array]:
    """Return the chances of kinds and of states, averaged over a few views of each patch."""
    rng = np.random.default_rng(0)
    views = [list(patches.crops())]
    views += [augmented(patches.pixels, patches.is_light, 0.5, rng) for _ in range(_VIEWS - 1)]
    _, kinds, states = zip(*(reader.chances(own, patches.is_light) for own in views), strict=True)
    return np.mean(kinds, 0), np.mean(states, 0)


def lamp_pixels(patch: Pixels) -> tuple[int, int, int]:
    """Count the box's bright pixels that are red, amber and a signal's green."""
    hue, saturation, value = cv2.split(cv2.cvtColor(patch[BOX, BOX], cv2.COLOR_RGB2HSV))
    lit = hue[(saturation > 80) & (value > 120)]
    red, amber, green = (lit < 8) | (lit > 160), (lit >= 8) & (lit < 32), (lit > 62) & (lit < 92)
    return int(red.sum()), int(amber.sum()), int(green.sum())


def state_of(patch: Pixels, size: Array, chances: Array) -> str:
    red, amber, green = lamp_pixels(patch)
    says_red, says_yellow, says_green = chances
    # Against a burnt-out sky, a dark housing's edges have red and cyan fringes.
    is_backlit = (patch.min(2) > 240).mean() > 0.2
    least = 40 if is_backlit else 6
    if red >= least and (says_red > 0.85 or (says_red > 0.3 and red > 3 * amber + 15)):
        return "red"
    if green >= least and red < 6 and says_green > (0.4 if green > 40 else 0.8):
        return "green"
    # Yellow housings and walkers' orange hands pass for yellow, unless the box is tall and dark.
    is_plain = size[1] > 1.6 * size[0] and np.median(patch[BOX, BOX, 0]) < 90
    if is_plain and amber >= 20 and red < amber / 4 and says_yellow > 0.85:
        return "yellow"
    doubt = 0.6 if is_backlit else 0.3 if red + green == 0 else 0.15
    return NOTHING if chances.sum() < doubt and red + green < 150 else ""


def kind_of(kinds: tuple[str, ...], size: Array, chances: Array, is_american: bool) -> str:
    kind = kinds[int(chances.argmax())]
    if chances.sum() < 0.15 or (is_american and chances.max() > 0.5 and kind in _NOT_AMERICAN):
        return NOTHING
    # The draft takes any glowing disc for "no vehicles".
    return kind if chances.max() > 0.85 and size.max() >= 16 and kind != "no vehicles" else ""


def labelled(reader: Reader, patches: Patches, is_american: bool) -> Patches:
    kinds, states = mean_chances(reader, patches)
    answers = [
        state_of(patches.pixels[i], patches.size[i], states[i])
        if is_light
        else kind_of(reader.kinds, patches.size[i], kinds[i], is_american)
        for i, is_light in enumerate(patches.is_light)
    ]
    return dataclasses.replace(patches, answer=np.array(answers))


def tints(patch: Pixels) -> tuple[float, float]:
    """Return by how much red exceeds green, and green red, in the box's most tinted spots."""
    redness = cv2.blur(patch[..., 0].astype(np.float32) - patch[..., 1], (7, 5))[BOX, BOX]
    return float(redness.max()), float(-redness.min())


def with_more_states(reader: Reader, lights: Patches) -> Patches:
    """Label pale and dark lights that the draft left unknown, where a tint bears the reader out."""
    unknown = lights[lights.answer == ""]
    red, yellow, green = mean_chances(reader, unknown)[1].T
    redness, greenness = np.array([tints(patch) for patch in unknown.pixels]).T
    answers = lights.answer.copy()
    answers[lights.answer == ""] = np.select(
        [
            (red > 0.8) & (redness > 55),
            (green > 0.6) & (red + yellow < 0.05) & (greenness > 25) & (redness < 40),
            (red + yellow + green < 0.4) & (greenness < 10) & (redness < 40),
        ],
        ["red", "green", NOTHING],
        "",
    )
    return dataclasses.replace(lights, answer=answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("draft", type=Path, help="the draft reader's file")
    parser.add_argument("out", type=Path, help="the folder that mine wrote")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    reader = Reader(options.draft)
    for name in ("real", "sharp"):
        patches = labelled(reader, read_patches(options.out / f"{name}.npz"), name == "real")
        for things, chosen in (("lights", patches.is_light), ("signs", ~patches.is_light)):
            write_patches(options.out / f"{name}_{things}.npz", patches[chosen])
            print(f"{name}_{things}:", dict(Counter(patches.answer[chosen].tolist()).most_common()))
    # A clear green lamp with no box is nearly always a light that the people missed.
    unreal = read_patches(options.out / "unreal.npz")
    is_missed = labelled(reader, unreal, is_american=False).answer == "green"
    write_patches(options.out / "unreal_things.npz", unreal[~is_missed])


if __name__ == "__main__":
    main()
