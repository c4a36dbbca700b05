"""When and where something was measured."""

from typing import NamedTuple

SECOND = 1_000_000_000


class Header(NamedTuple):
    stamp_ns: int
    frame_id: str
