"""When and where something was measured."""

from typing import NamedTuple

SECOND = 1_000_000_000
DEFAULT_RATE = 10.0
"""Frames a second, where an input has no times of its own."""


class Header(NamedTuple):
    stamp_ns: int
    frame_id: str
