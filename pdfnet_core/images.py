"""Listing, reading and writing image files."""

import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import Color
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import write_atomically
from pdfnet_core.limits import MAX_FILE_BYTES, check_size, declared_size

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
_SENSOR_BITS = (8, 10, 12, 14, 16)
# Every other pixel of 5x5, so that a Bayer mosaic's colours stay apart.
_PATCH = np.outer(*[np.array([1, 0, 1, 0, 1], np.uint8)] * 2)


def natural_sorted(paths: Iterable[Path]) -> list[Path]:
    """Sort so that 2.png comes before 10.png, and leave out hidden files."""
    visible = (path for path in paths if not path.name.startswith("."))
    return sorted(visible, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(24), path.name))


def list_images(folder: Path) -> list[Path]:
    return natural_sorted(p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES)


def read_rgb(path: Path) -> Pixels:
    """Read a photograph, turned upright as its EXIF data asks."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise PdfnetError(f"the file is over {MAX_FILE_BYTES >> 20} MiB; scale it down")
        data = np.fromfile(path, np.uint8)
        if size := declared_size(data.data):
            check_size(*size)
        bgr = cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        rgb = to_eight_bits(cv2.cvtColor(np.asarray(bgr), cv2.COLOR_BGR2RGB))
        check_size(rgb.shape[1], rgb.shape[0])
    except (OSError, cv2.error) as error:
        raise PdfnetError(f"{path} is not a readable image; replace or remove it") from error
    except PdfnetError as error:
        raise PdfnetError(f"{path}: {error}") from error
    return rgb


def to_eight_bits(pixels: Array) -> Pixels:
    """Scale 16-bit pixels to 8 bits, by the sensor's bit depth as the brightest patch shows it.

    A 10- or 12-bit sensor often fills only the low bits, and no header says so.
    """
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind != "u" or pixels.itemsize != 2:
        raise PdfnetError(f"its pixels are {pixels.dtype}; give whole numbers of 8 or 16 bits")
    pixels = np.ascontiguousarray(pixels, np.uint16)
    # Erosion leaves the brightest patch, and removes hot pixels and rows of embedded data.
    used = int(cv2.erode(pixels, _PATCH).max()).bit_length()
    bits = next(bits for bits in _SENSOR_BITS if bits >= used)
    return (pixels >> (bits - 8)).clip(max=255).astype(np.uint8)


def encode_image(pixels: Pixels, suffix: str) -> bytes:
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, pixels)[1].tobytes()


def write_image(path: Path, pixels: Pixels) -> None:
    """Write an RGB or single-channel image, in the format of the path's suffix."""
    write_atomically(path, encode_image(pixels, path.suffix))


def write_palette_image(path: Path, labels: Pixels, palette: Sequence[Color]) -> None:
    """Write labels as a palette PNG, whose values are class indices and which shows in colour."""
    image = Image.fromarray(labels)
    image.putpalette(np.array(palette, np.uint8).tobytes().ljust(3 * 256, b"\0"))
    image.save(encoded := io.BytesIO(), "PNG")
    write_atomically(path, encoded.getvalue())
