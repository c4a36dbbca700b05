"""What every input gives: frames, and perhaps the geometry that goes with them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from pdfnet_core.arrays import Pixels
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.header import DEFAULT_RATE, Header

KITTI_TOPIC = "/kitti/camera_color_left/image_raw"


@dataclass(frozen=True)
class RecordedFrame:
    name: str
    """Fit for a file's name, and unique within the source."""
    header: Header
    time_ns: int
    """When it was recorded. Some converters leave the header's stamp at 0."""
    read: Callable[[], Pixels]
    """Decodes it, or raises a PdfnetError that concerns this frame alone."""


@dataclass(frozen=True)
class Recording:
    items: Callable[[], Iterator[RecordedFrame | Geometry]]
    """Reads from the start. A damaged input gives what it holds, then raises a PdfnetError."""
    frame_count: int | None
    rate: float = DEFAULT_RATE
    has_geometry: bool = False
    ranging: Literal["cloud", "depth"] | None = "cloud"
    """Which kind of scans its geometry has, if any."""
    is_photographs: bool = False
