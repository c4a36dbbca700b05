"""The tree of coordinate frames, as /tf, /tf_static and odometry tell it."""

from dataclasses import dataclass
from itertools import dropwhile

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.link import Link
from pdfnet_core.geometry.rigid import inverse

_WORLDS = ("odom", "map", "world")
_Step = tuple[Link, bool]
"""A link, and whether it is followed from child to parent."""


@dataclass(frozen=True, eq=False)
class Transform:
    """`matrix` (4x4) takes points from the frame `child` to the header's."""

    header: Header
    child: str
    matrix: Array
    static: bool


@dataclass(frozen=True, eq=False)
class Odometry:
    """The pose of `child`. Unlike a transform it may be of any frame of the vehicle's tree, and it
    is used only where TF does not link the two.
    """

    header: Header
    child: str
    matrix: Array


class TransformTree:
    def __init__(self) -> None:
        self._links: dict[str, Link] = {}
        self._odometry: Link | None = None
        self._routes: dict[tuple[str, str], list[_Step]] = {}

    @property
    def frames(self) -> set[str]:
        return {*self._links, *(link.parent for link in self._links.values())}

    def add(self, item: Transform | Odometry) -> None:
        parent, child = plain(item.header.frame_id), plain(item.child)
        known = self._links.get(child) if isinstance(item, Transform) else self._odometry
        if isinstance(item, Transform):
            link = self._links[child] = _kept(known, parent, child, item.static)
        else:
            link = self._odometry = _kept(known, parent, child, False)
        if link is not known:
            self._routes.clear()
        link.add(item.header.stamp_ns, item.matrix)

    def lookup(self, target: str, source: str, stamp_ns: int) -> Array:
        """Return the matrix from `source` to `target`. Moving links are interpolated."""
        steps = self._route(target, source)
        if steps is None:
            known = ", ".join(sorted(self.frames)[:20]) or "no frames"
            raise PdfnetError(
                f"TF does not link '{source}' to '{target}' (it has {known}); "
                "publish the sensors' mounting on /tf_static, and the vehicle's pose on /tf"
            )
        matrix = np.eye(4)
        for link, is_up in steps:
            matrix = (link.at(stamp_ns) if is_up else inverse(link.at(stamp_ns))) @ matrix
        return matrix

    def links(self, target: str, source: str) -> bool:
        return self._route(target, source) is not None

    def mounted_with(self, frame: str) -> list[str]:
        """Return the frames that never move against this one."""
        routes = {other: self._route_in_tf(frame, other) for other in self.frames}
        return [
            other
            for other, steps in routes.items()
            if steps and not any(link.has_moved for link, _ in steps)
        ]

    def has_reached(self, target: str, source: str, stamp_ns: int) -> bool:
        """Say whether a lookup has nothing more to wait for."""
        steps = self._route(target, source)
        return steps is not None and all(link.has_reached(stamp_ns) for link, _ in steps)

    def worlds(self, frame: str) -> list[str]:
        """Return the frames that this one moves in, up to the root of its tree."""
        links, odometry = (
            [self._links[child] for child in self._ancestry(frame)[:-1]],
            self._odometry,
        )
        worlds = [link.parent for link in dropwhile(_is_mounting, links)]
        is_bridged = (
            odometry and odometry.parent not in worlds and self.links(odometry.parent, frame)
        )
        if odometry and is_bridged and not set(worlds) & set(_WORLDS):
            return worlds + self._ancestry(odometry.parent)
        return worlds

    def _route(self, target: str, source: str) -> list[_Step] | None:
        direct, bridge = self._route_in_tf(target, source), self._odometry
        if direct is not None or bridge is None:
            return direct
        for near, far in ((bridge.child, bridge.parent), (bridge.parent, bridge.child)):
            first, last = self._route_in_tf(near, source), self._route_in_tf(target, far)
            if first is not None and last is not None:
                return [*first, (bridge, near == bridge.child), *last]
        return None

    def _route_in_tf(self, target: str, source: str) -> list[_Step] | None:
        if known := self._routes.get((target, source)):
            return known
        ups, downs = self._ancestry(source), self._ancestry(target)
        common = next((frame for frame in ups if frame in downs), None)
        if common is None:
            return None
        steps = [(self._links[frame], True) for frame in ups[: ups.index(common)]]
        steps += [(self._links[frame], False) for frame in reversed(downs[: downs.index(common)])]
        if steps:
            self._routes[target, source] = steps
        return steps

    def _ancestry(self, frame: str) -> list[str]:
        chain = [plain(frame)]
        while chain[-1] in self._links and self._links[chain[-1]].parent not in chain:
            chain.append(self._links[chain[-1]].parent)
        return chain


def plain(frame: str) -> str:
    """ROS 1 bags may put a slash in front."""
    return frame.lstrip("/")


def _is_mounting(link: Link) -> bool:
    """A mounting may come on /tf too, and a vehicle may not have started yet."""
    return link.static or not (link.has_moved or link.parent in _WORLDS)


def _kept(link: Link | None, parent: str, child: str, static: bool) -> Link:
    is_same = link and (link.parent, link.child, link.static) == (parent, child, static)
    return link if link and is_same else Link(parent, child, static)
