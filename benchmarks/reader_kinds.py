"""Adds kinds to the reader from a few drawn crops, and scores what is learnt and what is kept."""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pdfnet_core.detection.reader import Reader
from pdfnet_core.images import write_image
from pdfnet_core.training.reader.patches import PATCH_BOX, PATCH_SIDE, Patches, read_patches
from pdfnet_core.training.reader.recipe import read_reader_recipe
from pdfnet_core.training.reader.run import train_reader
from pdfnet_core.training.reader.scores import answer_of, read_all, score_patches
from tools.weights.reader.kinds import meaning
from tools.weights.reader.signs import Face, one_of, read_drawings, sign_patch

_BOX = slice((PATCH_SIDE - PATCH_BOX) // 2, (PATCH_SIDE + PATCH_BOX) // 2)
# The first two were trained as "nothing", and the others were left out of training.
_ADDED = (
    "regulatory--no-bicycles--g1",
    "information--parking--g1",
    "information--dead-end--g1",
    "information--motorway--g1",
    "regulatory--no-vehicles-carrying-dangerous-goods--g1",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for the recipe reader-add-kinds")
    parser.add_argument("--reader", default="reader")
    parser.add_argument("--crops", type=int, default=30, help="of each kind")
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--patches", type=Path, default=Path("runs/reader/patches"))
    options = parser.parse_args()
    rng, faces = np.random.default_rng(0), read_drawings(options.data / "mapillary_signs")
    backgrounds = read_patches(options.patches / "backgrounds.npz").pixels
    others = faces["train"] + faces["val"] + faces["test"]
    added = [face._replace(answer=meaning(face.name)) for face in others if face.name in _ADDED]
    new_kinds = [face.answer for face in added]
    others = [face for face in others if not meaning(face.name).startswith(tuple(new_kinds))]

    def rendered(chosen: Sequence[Face]) -> Patches:
        return Patches.of(sign_patch(face, faces, rng.choice(backgrounds), rng) for face in chosen)

    with tempfile.TemporaryDirectory() as folder:
        own = rendered(added * options.crops)
        for index, (pixels, kind) in enumerate(zip(own.pixels, own.answer, strict=True)):
            write_image(Path(folder, "crops", kind, f"{index}.png"), pixels[_BOX, _BOX])
        places = f"train.0.path={folder}/crops", f"output={folder}/run"
        overrides = *places, f"start_from={options.reader}", *options.overrides
        started = time.process_time()
        after = Reader(train_reader(read_reader_recipe(Path("reader-add-kinds"), overrides)))
    print(f"Training took {time.process_time() - started:.0f} s")
    print(f"New crops of the added kinds: {score_patches(after, rendered(added * 100))}")
    gtsrb, finds = (read_patches(options.patches / f"val_{n}.npz") for n in ("gtsrb", "finds"))
    for title, reader in (("before", Reader(options.reader)), ("after", after)):
        print(f"GTSRB val {title}: {score_patches(reader, gtsrb)}")
    for title, patches in (
        ("Other drawn signs", rendered([one_of(others, rng) for _ in range(2000)])),
        ("The detector's signs in BDD100K val", finds[~finds.is_light]),
    ):
        given = [answer_of(reading) in new_kinds for reading in read_all(after, patches)]
        print(f"{title}, given an added kind: {np.mean(given):.2%}")


if __name__ == "__main__":
    main()
