"""The tree of coordinate frames, built from /tf, /tf_static and odometry."""

import logging
from dataclasses import dataclass
from itertools import dropwhile

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.link import Link
from pdfnet_core.geometry.rigid import inverse

_log = logging.getLogger(__name__)
_WORLDS = ("odom", "map", "world")
"""The usual fixed frames, in order from the vehicle to the tree's root."""
# A link that has not been sent for this long has been given up.
_SILENT_NS = SECOND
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
    """The 4x4 pose of `child` in the header's frame, used only where TF does not link the two."""

    header: Header
    child: str
    matrix: Array


class TransformTree:
    def __init__(self) -> None:
        self._links: dict[str, Link] = {}
        self._odometry: Link | None = None
        self._routes: dict[tuple[str, str], list[_Step]] = {}
        self._left_out: dict[tuple[str, str], Link] = {}
        """By parent and child, the links that would close a loop."""
        self._loop: tuple[Link, str] | None = None
        self._now_ns = 0

    @property
    def frames(self) -> set[str]:
        return {*self._links, *(link.parent for link in self._links.values())}

    def add(self, item: Transform | Odometry) -> None:
        parent, child = strip_slash(item.header.frame_id), strip_slash(item.child)
        if isinstance(item, Odometry):
            self._odometry = _same_or_new(self._odometry, parent, child, False)
            self._odometry.add(item.header.stamp_ns, item.matrix)
            return
        known = self._left_out.pop((parent, child), None) or self._links.get(child)
        link = _same_or_new(known, parent, child, item.static)
        link.add(item.header.stamp_ns, item.matrix)
        if not item.static:
            self._now_ns = item.header.stamp_ns
        if link is not self._links.get(child):
            self._insert(link)

    @property
    def loop(self) -> str:
        """A message that names a loop in TF and its fix, or empty once the loop has stopped."""
        if not self._loop:
            return ""
        link, message = self._loop
        is_sent = link.static or abs(self._now_ns - link.latest_ns) <= _SILENT_NS
        return message if is_sent and link in self._left_out.values() else ""

    def root(self, frame: str) -> str:
        return self._ancestry(frame)[-1]

    def unlinked_poses(self, frame: str) -> Link | None:
        """Return a moving link whose child TF does not connect to this frame, if there is one."""
        links = [*self._links.values(), *filter(None, [self._odometry])]
        poses = [
            link
            for link in links
            if (link is self._odometry or not _is_mounting(link))
            and not (link.child in _WORLDS or self.links(link.child, frame))
        ]
        # Wheels and arms move too, so the link nearest the root is taken.
        return min(poses, key=lambda link: len(self._ancestry(link.parent)), default=None)

    def lookup(self, target: str, source: str, stamp_ns: int) -> Array:
        """Return the matrix from `source` to `target`. Moving links are interpolated."""
        steps = self._route(target, source)
        if steps is None:
            poses = self.unlinked_poses(source)
            if poses and self.links(target, poses.parent):
                raise PdfnetError(self.why_unlinked(poses, source))
            known = ", ".join(sorted(self.frames)[:20]) or "no frames"
            raise PdfnetError(
                f"TF does not link '{source}' to '{target}' (it has {known}); "
                "publish the sensors' mounting on /tf_static, and the vehicle's pose on /tf"
            )
        matrix = np.eye(4)
        for link, is_up in steps:
            matrix = (link.at(stamp_ns) if is_up else inverse(link.at(stamp_ns))) @ matrix
        return matrix

    def why_unlinked(self, poses: Link, frame: str) -> str:
        return (
            f"TF does not link '{frame}' to '{poses.child}', whose poses in '{poses.parent}' are "
            f"sent; publish a static transform from '{poses.child}' to '{self.root(frame)}'"
        )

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
        """Say whether every link of this lookup has samples up to the stamp."""
        steps = self._route(target, source)
        return steps is not None and all(link.has_reached(stamp_ns) for link, _ in steps)

    def worlds(self, frame: str) -> list[str]:
        """Return the frames that this one moves in, up to the root of its tree."""
        links = [self._links[child] for child in self._ancestry(frame)[:-1]]
        worlds = [link.parent for link in dropwhile(_is_mounting, links)]
        if self._odometry and self.links(odom := self._odometry.parent, frame):
            return worlds + self._ancestry(odom) if {odom, *_WORLDS}.isdisjoint(worlds) else worlds
        return worlds

    def _insert(self, link: Link) -> None:
        """Add a link. If it closes a loop, leave out the link that is most likely a mistake."""
        above, wrong = self._ancestry(link.parent), None
        if link.child in above:
            below = above[: above.index(link.child)]
            wrong = _likeliest_mistake(link, [self._links[frame] for frame in below])
            self._left_out[wrong.parent, wrong.child] = wrong
            message = (
                f"TF has a loop, so the transform from '{wrong.parent}' to '{wrong.child}' is "
                "left out; stop publishing it"
            )
            if not self._loop or self._loop[1] != message:
                _log.warning("%s", message)
            self._loop = wrong, message
        if wrong is not link:
            if wrong:
                del self._links[wrong.child]
            self._links[link.child] = link
            self._routes.clear()
            self._restore()

    def _restore(self) -> None:
        """Put back the static links whose loop has opened, since they are not sent again."""
        for key, link in list(self._left_out.items()):
            is_free = link.child not in self._links and link.child != self.root(link.parent)
            if link.static and is_free:
                self._links[link.child] = self._left_out.pop(key)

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
        chain = [strip_slash(frame)]
        while chain[-1] in self._links:
            chain.append(self._links[chain[-1]].parent)
        return chain


def strip_slash(frame: str) -> str:
    """Return a frame's or topic's name without the leading slash that ROS 1 bags may have."""
    return frame.lstrip("/")


def _likeliest_mistake(new: Link, others: list[Link]) -> Link:
    """Choose a loop's link to drop. `others` lead from the new link's parent up to its child."""

    def rank(frame: str) -> int:
        return _WORLDS.index(frame) if frame in _WORLDS else -1

    inverted = [link for link in (new, *others) if rank(link.child) > rank(link.parent)]
    if new.static or not others:
        return next(iter(inverted), new)
    silent = [
        own for own in others if not own.static and abs(new.latest_ns - own.latest_ns) > _SILENT_NS
    ]
    # One that is no longer sent is of no use, however right it looks.
    if silent:
        return silent[0]
    return next(iter(inverted), others[0] if others[0].static and new.has_moved else new)


def _is_mounting(link: Link) -> bool:
    """Say whether a link is a sensor's fixed mounting, even if it is sent on /tf."""
    return link.static or not (link.has_moved or link.parent in _WORLDS)


def _same_or_new(link: Link | None, parent: str, child: str, static: bool) -> Link:
    is_same = link and (link.parent, link.child, link.static) == (parent, child, static)
    return link if link and is_same else Link(parent, child, static)
