"""A topic of the vehicle's poses. A PoseStamped does not say which frame it is the pose of."""

import logging
from collections import deque
from dataclasses import replace
from typing import Any

from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.transforms import Odometry, Transform, strip_slash
from pdfnet_core.messages import sensors

_log = logging.getLogger(__name__)
_VEHICLE = "base_link"
_POSES_HELD = 100


class PoseReader:
    """Reads poses. One without a child frame is of `base_link`, or else the camera's TF root.

    `child` overrides that, and a message's own child frame. `fix` tells a user how to set it.
    """

    def __init__(self, topic: str, fix: str, child: str | None = None) -> None:
        self._topic, self._fix, self._child = topic, fix, child
        self.camera: str | None = None
        """The images' frame, once it is known."""
        self._mountings: dict[str, str] = {}
        self._has_vehicle = False
        self._held: deque[Odometry] = deque(maxlen=_POSES_HELD)
        self._said: set[str] = set()

    def read_transforms(self, message: Any, static: bool) -> list[Transform]:
        """Read a TFMessage, and learn the vehicle's frames from it."""
        links = sensors.read_transforms(message, static)
        for link in links:
            parent, child = strip_slash(link.header.frame_id), strip_slash(link.child)
            self._has_vehicle |= _VEHICLE in (parent, child)
            if static:
                self._mountings[child] = parent
        return links

    def read(self, message: Any) -> list[Odometry]:
        stated = sensors.read_odometry(message)
        poses = [replace(pose, child=self._child or pose.child) for pose in stated]
        if all(pose.child for pose in poses):
            return poses
        self._held.extend(poses)
        if self.camera is None:
            return []
        held, root = [self._held.popleft() for _ in range(len(self._held))], self._root(self.camera)
        if self._root(world := poses[0].header.frame_id) == root:
            raise PdfnetError(
                f"its poses are in '{world}', which moves with the camera; "
                "give the vehicle's poses in a fixed frame"
            )
        child = _VEHICLE if self._has_vehicle or root == strip_slash(self.camera) else root
        if child not in self._said:
            self._said.add(child)
            _log.info("%s is taken for the pose of '%s'; if not, %s", self._topic, child, self._fix)
        return [replace(pose, child=child) for pose in held]

    def _root(self, frame: str) -> str:
        chain = [strip_slash(frame)]
        while (parent := self._mountings.get(chain[-1])) and parent not in chain:
            chain.append(parent)
        return chain[-1]
