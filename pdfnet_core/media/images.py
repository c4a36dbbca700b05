"""Image files."""

import re
from pathlib import Path

import cv2

from pdfnet_core.arrays import Pixels
from pdfnet_core.errors import PdfnetError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp")


def list_images(folder: Path) -> list[Path]:
    """Return a folder's images in counting order: 2.png comes before 10.png."""
    images = (
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    )
    return sorted(images, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(24), path.name))


def read_image(path: Path, flags: int) -> Pixels:
    """Read an image as OpenCV gives it."""
    image = cv2.imread(str(path), flags)
    if image is None:
        raise PdfnetError(f"{path} is not a readable image; replace or remove it")
    return image


def read_rgb(path: Path) -> Pixels:
    """Read a photograph, turned upright as its EXIF data asks."""
    return cv2.cvtColor(read_image(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def write_image(path: Path, pixels: Pixels) -> None:
    """Write an RGB or single-channel image, in the format of the path's suffix."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
