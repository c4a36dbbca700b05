"""The tree of coordinate frames, as /tf and /tf_static tell it."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import Header

_HISTORY = 256
_MAX_AGE_NS = 500_000_000


@dataclass(frozen=True, eq=False)
class Transform:
    """`matrix` (4x4) takes points from the frame `child` to the header's."""

    header: Header
    child: str
    matrix: Array
    static: bool


def rigid(rotation: Array, translation: Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


class TransformTree:
    def __init__(self) -> None:
        self._links: dict[str, deque[Transform]] = {}

    def add(self, transform: Transform) -> None:
        history = self._links.setdefault(_plain(transform.child), deque(maxlen=_HISTORY))
        if transform.static or (
            history and transform.header.stamp_ns < history[-1].header.stamp_ns
        ):
            history.clear()
        history.append(transform)

    def lookup(self, target: str, source: str, stamp_ns: int) -> Array:
        """Return the matrix from `source` to `target`. Moving links take their nearest value."""
        ups, downs = self._ancestry(_plain(source)), self._ancestry(_plain(target))
        common = next((frame for frame in ups if frame in downs), None)
        if common is None:
            known = ", ".join(sorted(self._links)[:20]) or "no frames"
            raise PdfnetError(
                f"TF does not link '{source}' to '{target}' (it has {known}); "
                "publish the sensors' mounting on /tf_static"
            )
        up, down = (self._climb(chain[: chain.index(common)], stamp_ns) for chain in (ups, downs))
        matrix: Array = np.linalg.inv(down) @ up
        return matrix

    def _ancestry(self, frame: str) -> list[str]:
        chain = [frame]
        while chain[-1] in self._links and chain.count(chain[-1]) == 1:
            chain.append(_plain(self._links[chain[-1]][-1].header.frame_id))
        return chain

    def _climb(self, children: list[str], stamp_ns: int) -> Array:
        matrix = np.eye(4)
        for child in children:
            link = min(self._links[child], key=lambda t: abs(t.header.stamp_ns - stamp_ns))
            if not link.static and abs(link.header.stamp_ns - stamp_ns) > _MAX_AGE_NS:
                raise PdfnetError(
                    f"TF has nothing for '{child}' near the image's time; check the clocks"
                )
            matrix = link.matrix @ matrix
        return matrix


def _plain(frame: str) -> str:
    """ROS 1 bags may put a slash in front."""
    return frame.lstrip("/")
