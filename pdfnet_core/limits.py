"""The largest frame that is accepted, checked before any memory is set aside for it."""

import io
import warnings
from contextlib import suppress

from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import IMAGELENGTH, IMAGEWIDTH, ImageFileDirectory_v2
from PIL.WebPImagePlugin import WebPImageFile

from pdfnet_core.errors import PdfnetError

MAX_FRAME_PIXELS = 1 << 26
MAX_FRAME_SIDE = 32_768
MAX_FILE_BYTES = 512 << 20

# Damaged EXIF data does not affect the size or the pixels.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


def check_size(width: int, height: int) -> None:
    if width * height < 2:
        raise PdfnetError(f"the frame is {width}x{height}, which is no picture; check its source")
    if width * height > MAX_FRAME_PIXELS or max(width, height) > MAX_FRAME_SIDE:
        raise PdfnetError(
            f"the frame is {width}x{height}, past the limit of {MAX_FRAME_PIXELS:,} pixels and "
            f"{MAX_FRAME_SIDE:,} a side; scale it down"
        )


def declared_size(data: memoryview) -> tuple[int, int] | None:
    """Return the width and height in an image file's header, or None if it cannot be read."""
    file = io.BytesIO(data)
    # Image.open would refuse a huge image without giving its size.
    for reader in (JpegImageFile, PngImageFile, BmpImageFile, PpmImageFile, WebPImageFile):
        file.seek(0)
        with suppress(Exception):
            return reader(file).size
    with suppress(Exception):
        # Only the tags are read, since OpenCV decodes pixel types that Pillow does not open.
        is_big_tiff = data[2] == 43
        tags = ImageFileDirectory_v2(bytes(data[: 16 if is_big_tiff else 8]))
        file.seek(tags.next or 0)
        tags.load(file)
        return int(tags[IMAGEWIDTH]), int(tags[IMAGELENGTH])
    return None
