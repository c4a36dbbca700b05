"""What tests in several folders share."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from pdfnet_core.architecture import find_architecture
from pdfnet_core.box_maps import UNCALIBRATED, BoxHead
from pdfnet_core.classes import LabelSet, color_for
from pdfnet_core.cli import main
from pdfnet_core.model_file import Model
from tools.sim.street import Street

ROOT = Path(__file__).parent.parent
SAVED_FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}
as_people_save = pytest.mark.parametrize("resave", SAVED_FORMS.values(), ids=SAVED_FORMS)


def pdfnet(*arguments):
    return main([str(argument) for argument in arguments])


def read_records(folder):
    return [json.loads(line) for line in (folder / "detections.jsonl").read_text().splitlines()]


def read_labels(folder):
    return [cv2.imread(str(path), -1) for path in sorted((folder / "labels").iterdir())]


@cache
def _street():
    return Street(0).view(0).rgb


def street(width=320, height=96):
    return cv2.resize(_street(), (width, height), interpolation=cv2.INTER_AREA)


def random_model(architecture="pdfnet3-2s", classes=7, seed=0, boxes=(), **fields):
    """Weights under which every layer matters, and labels vary across a frame."""
    shape, rng, tensors = find_architecture(architecture), np.random.default_rng(seed), {}
    head = BoxHead(boxes, (UNCALIBRATED,) * len(boxes)) if boxes else None
    for name, size in shape.tensor_shapes(classes, head.planes if head else 0).items():
        if len(size) == 4:
            values = rng.normal(size=size)
            if size[1] > 1:
                values -= values.mean((1, 2, 3), keepdims=True)
            values *= np.sqrt(2 / np.prod(size[1:]))
        elif name.endswith(("weight", "var")):
            values = rng.uniform(0.7, 1.3, size)
        else:
            values = rng.normal(0, 0.1, size)
        tensors[name] = values.astype(np.float32)
    names = tuple(f"class {label}" for label in range(classes))
    classes = LabelSet(names, tuple(map(color_for, names)))
    return Model(shape, classes, tensors, boxes=head, **fields)


def raw_fields(pixels, encoding, padding=0, big_endian=False, height=None):
    """Return the fields of an Image."""
    ordered = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"), order="C")
    rows = np.pad(ordered.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    return {
        "height": height or len(pixels),
        "width": pixels.shape[1],
        "encoding": encoding,
        "is_bigendian": int(big_endian),
        "step": rows.shape[1],
        "data": rows.tobytes(),
    }


def every_encoding(rgb):
    """Return, by name, a message's fields and OpenCV's decoding of the same pixels."""
    grey, bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), rgb[..., ::-1]
    from_grey = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    layouts = {"rgb": (rgb, rgb), "bgr": (bgr, rgb), "mono": (grey, from_grey)}
    layouts |= {"rgba": (np.dstack([rgb, grey]), rgb), "bgra": (np.dstack([bgr, grey]), rgb)}
    for pattern, code in {"rggb": "BG", "bggr": "RG", "gbrg": "GR", "grbg": "GB"}.items():
        mosaic = np.empty_like(grey)
        for cell, color in enumerate(pattern):
            cells = np.s_[cell // 2 :: 2, cell % 2 :: 2]
            mosaic[cells] = rgb[cells][..., "rgb".index(color)]
        decoded = cv2.cvtColor(mosaic, getattr(cv2, f"COLOR_Bayer{code}2RGB"))
        layouts[f"bayer_{pattern}"] = mosaic, decoded
    cases = {}
    for name, (pixels, expected) in layouts.items():
        wide = pixels.astype(np.uint16) * 256 + 77
        cases[f"{name}8"] = raw_fields(pixels, f"{name}8"), expected
        cases[f"{name}16"] = raw_fields(wide, f"{name}16"), expected
    cases["padded"] = raw_fields(bgr, "bgr8", padding=5), rgb
    cases["big-endian"] = raw_fields(rgb.astype(np.uint16) * 256 + 9, "rgb16", 3, True), rgb
    cases["8UC1"], cases["8UC3"] = (
        (raw_fields(grey, "8UC1"), from_grey),
        (raw_fields(bgr, "8UC3"), rgb),
    )
    planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    y, (u, v) = planes[: len(rgb)], planes[len(rgb) :].reshape(2, len(rgb) // 2, -1)
    chroma = np.dstack([u, v]).reshape(len(u), -1).repeat(2, axis=0)
    for names, pixels, code in (
        (["yuv422", "uyvy"], np.dstack([chroma, y]), cv2.COLOR_YUV2RGB_UYVY),
        (["yuv422_yuy2", "yuyv"], np.dstack([y, chroma]), cv2.COLOR_YUV2RGB_YUY2),
        (["nv21"], np.vstack([y, np.dstack([v, u]).reshape(len(u), -1)]), cv2.COLOR_YUV2RGB_NV21),
        (["nv12"], np.vstack([y, chroma[::2]]), cv2.COLOR_YUV2RGB_NV12),
    ):
        for name in names:
            cases[name] = raw_fields(pixels, name, 4, height=len(rgb)), cv2.cvtColor(pixels, code)
    for name, suffix, pixels in (
        ("jpeg", ".jpg", bgr),
        ("rgb8; jpeg compressed bgr8", ".jpg", bgr),
        ("mono8; jpeg compressed ", ".jpg", grey),
        ("png", ".png", bgr),
    ):
        encoded = cv2.imencode(suffix, pixels)[1]
        decoded = cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1]
        cases[name] = {"format": name, "data": encoded.tobytes()}, decoded
    return cases


def message(**fields):
    return SimpleNamespace(**fields)


def camera_info(
    k,
    p,
    r=(0,) * 9,
    d=(),
    model="plumb_bob",
    size=(0, 0),
    region=(0,) * 4,
    binning=(0, 0),
    frame="eye",
):
    roi = dict(zip(("x_offset", "y_offset", "width", "height"), region, strict=True))
    fields = {"k": np.ravel(k), "p": np.ravel(p), "r": np.ravel(r), "d": d}
    fields |= {
        "width": size[0],
        "height": size[1],
        "binning_x": binning[0],
        "binning_y": binning[1],
    }
    roi = message(**roi, do_rectify=False)
    return message(header=message(frame_id=frame), distortion_model=model, roi=roi, **fields)


def write_site(folder, frames=5, size=(96, 64), classes="grass\nmud\nwater\n"):
    """Write a data set of coloured stripes in the trainer's layout; return its masks."""
    rng, masks = np.random.default_rng(0), []
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text(classes)
    colors = np.array([[40, 160, 40], [30, 70, 120], [200, 90, 30]], np.uint8)
    for index in range(frames):
        stripes = (np.arange(size[0]) + rng.integers(96)) // 32 % len(classes.splitlines())
        masks.append(np.tile(stripes.astype(np.uint8), (size[1], 1)))
        cv2.imwrite(str(folder / f"images/{index}.png"), colors[masks[-1]])
        cv2.imwrite(str(folder / f"masks/{index}.png"), masks[-1])
    return masks


ROUNDS = int(os.environ.get("PDFNET_FUZZ_ROUNDS", 40))


def fuzz(reader, files, refused=0.25):
    command = [sys.executable, ROOT / "test/fuzz.py", reader, str(ROUNDS), *files]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-200:] + done.stderr[-3000:]
    assert done.stdout.count("refused") > ROUNDS * len(files) * refused
