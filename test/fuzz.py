"""Usage: fuzz.py READER ROUNDS FILE... Anything but a result or our error ends the process."""

import json
import os
import random
import re
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from pdfnet_core import PdfnetError, Segmenter
from pdfnet_core.detection.detection import Detection
from pdfnet_core.frame import Frame
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.outputs.map_folder import load_map, save_map
from pdfnet_core.pipeline import SpatialPipeline
from pdfnet_core.recordings.inputs import open_input

MORE_MEMORY = 1 << 30
CPU_SECONDS_A_FILE = 5
ODD_BYTES = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x10", b"\1"]
ODD_VALUES = [None, True, -1, 0, 1e308, 10**30, float("nan"), "", "x", [], [[]], [0] * 3, {}]


def read_recording(path):
    for frame in open_input(path).items():
        with suppress(PdfnetError):
            frame.read()


def run_model(path):
    Segmenter(path, "cpu", 1)(np.zeros((32, 32, 3), np.uint8))


def open_export(path):
    from pdfnet_core.datasets import open_dataset

    open_dataset("folder", path if path.suffix == ".zip" else path.parent, "all").check()


def map_again(path):
    save_map(path.parent / "again", Mapper(MapSettings(), load_map(path.parent)).map())


def survey_drive(path):
    drive = next(folder for folder in path.parents if (folder / "image_02").is_dir())
    survey = SpatialPipeline(LocateSettings(), True, Mapper(MapSettings()))
    labels = np.zeros((375, 1242), np.uint8)
    poles = [Detection("pole", 0.9, (left, 100, 8, 150), str(left)) for left in (300, 900)]
    for item in open_input(drive, geometry=True).items():
        is_frame = hasattr(item, "read")
        survey.add(Frame.from_labels(item.header, labels, ["pole"], poles) if is_frame else item)
    survey.flush()


def damage_text(data, rng):
    words = re.split(rb"(\s+)", data)
    odd = [b"nan", b"inf", b"1e308", b"-1e30", b"0", b"", b"1e-320", b"9" * 30]
    words[rng.randrange(0, len(words), 2)] = rng.choice(odd)
    return b"".join(words) if rng.random() < 0.7 else damage_bytes(data, rng)


def damage_bytes(data, rng):
    # Most of an SQLite file is empty.
    places = [found.start() for found in re.finditer(b"[^\0]", data[:65536])]
    data = bytearray(data)
    for at in rng.choices(places, k=rng.choice([1, 1, 2, 8])):
        junk = rng.choice([rng.choice(ODD_BYTES), rng.randbytes(rng.choice([1, 1, 4, 64]))])
        data[at : at + rng.choice([len(junk)] * 5 + [0])] = junk
    # Without its end a bag has no index, and is salvaged.
    return data[: rng.choice([len(data), len(data) - 9, rng.randrange(len(data))])]


def damage_json(node, rng):
    """Replace one value, however deep, even in JSON that is held as text."""
    if isinstance(node, str) and node.startswith("{"):
        return json.dumps(damage_json(json.loads(node), rng))
    if not (isinstance(node, dict | list) and node) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    keys = list(node) if isinstance(node, dict) else range(len(node))
    key = "__metadata__" if "__metadata__" in keys and rng.random() < 0.7 else rng.choice(keys)
    node[key] = damage_json(node[key], rng)
    return node


def damage_model(data, rng):
    if rng.random() < 0.3:
        return damage_bytes(data, rng)
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps(damage_json(json.loads(data[8:end]), rng)).encode()
    return len(header).to_bytes(8, "little") + header + data[end:]


def damage_map(data, rng):
    if rng.random() < 0.3:
        return damage_bytes(data, rng)
    return json.dumps(damage_json(json.loads(data), rng)).encode()


def main(reader, rounds, *files):
    read, damage = {
        "recording": (read_recording, damage_bytes),
        "model": (run_model, damage_model),
        "json export": (open_export, damage_map),
        "export": (open_export, damage_bytes),
        "map": (map_again, damage_map),
        "drive": (survey_drive, damage_text),
    }[reader]
    read(Path(files[0]))
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MORE_MEMORY,) * 2)
    for path in map(Path, files):
        whole = path.read_bytes()
        for seed in range(int(rounds)):
            path.write_bytes(damage(whole, random.Random(seed)))
            print(path, "seed", seed, flush=True)
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_A_FILE)
            try:
                read(path)
            except PdfnetError:
                print("refused")
        path.write_bytes(whole)


if __name__ == "__main__":
    main(*sys.argv[1:])
