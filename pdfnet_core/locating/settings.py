"""What users can set about locating, as parameters and flags alike."""

from dataclasses import dataclass
from typing import Literal

from pdfnet_core.settings import setting


@dataclass(frozen=True)
class LocateSettings:
    min_points: int = setting(3, "The fewest points that place an object.", 1)
    # Further off, a pole fits between two of a spinning lidar's rays, which hit what is behind it.
    max_range: float = setting(45.0, "Metres away beyond which none is placed.", 0)
    max_offset: float = setting(0.06, "The most seconds from image to scan.", 0, 60)
    image_kind: Literal["auto", "raw", "rectified"] = setting("auto", "auto, raw or rectified.")
    target_frame: str = setting("", "The frame of the outputs; empty for the camera's.")

    @property
    def is_rectified(self) -> bool | None:
        """Whether the images are rectified, or None to go by the calibration and their topic."""
        return None if self.image_kind == "auto" else self.image_kind == "rectified"
