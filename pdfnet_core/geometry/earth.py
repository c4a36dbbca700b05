"""Places on the earth."""

from dataclasses import dataclass

from pdfnet_core.geometry.header import Header

EQUATOR_RADIUS = 6_378_137.0


@dataclass(frozen=True)
class Fix:
    """Where a satellite receiver, the header's frame, was: in degrees of WGS 84, and metres."""

    header: Header
    latitude: float
    longitude: float
    altitude: float
