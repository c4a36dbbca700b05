"""Joins two readers into one, which reads signs as the first does, and lights as the second."""

import argparse
from dataclasses import replace
from pathlib import Path

from pdfnet_core.detection.reader_file import LIGHTS, ReaderModel, read_reader, write_reader


def joined(signs: ReaderModel, lights: ReaderModel) -> ReaderModel:
    tensors = {
        LIGHTS + name: own
        for name, own in lights.tensors.items()
        if not name.startswith(("kind.", "memory."))
    }
    return replace(signs, tensors=signs.tensors | tensors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("signs", "lights", "out"):
        parser.add_argument(argument, type=Path)
    options = parser.parse_args()
    write_reader(joined(read_reader(options.signs), read_reader(options.lights)), options.out)
