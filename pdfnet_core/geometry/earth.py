"""Satellite fixes."""

from dataclasses import dataclass

from pdfnet_core.geometry.header import Header

EQUATOR_RADIUS = 6_378_137.0


@dataclass(frozen=True)
class Fix:
    """The position of the receiver, whose frame the header names, in WGS 84 degrees and metres."""

    header: Header
    latitude: float
    longitude: float
    altitude: float
