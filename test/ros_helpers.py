"""A camera and listeners around a node in its own process."""

import array
import itertools
import os
from contextlib import contextmanager, suppress

import numpy as np
import pytest

pytest.importorskip("rclpy")
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import CompressedImage, Image

from helpers import raw_fields
from pdfnet_core.geometry.header import Header
from pdfnet_core.messages.sensors import read_header
from pdfnet_ros.messages import build
from tools.harness import Process, executable, keep_ros_private, probe, ros_arguments, wait_until

keep_ros_private()
_namespaces = itertools.count()


def image(picture, stamp_ns):
    """`picture` is RGB pixels, or a message's fields."""
    fields = picture if isinstance(picture, dict) else raw_fields(picture, "rgb8")
    kind = CompressedImage if "format" in fields else Image
    header = build.header(Header(stamp_ns, "eye"))
    return kind(**fields | {"header": header, "data": array.array("B", fields["data"])})


def pixels(message):
    return (
        np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, -1).squeeze()
    )


class Rig:
    def __init__(self, node):
        self.probe, self.namespace = node, f"/test{os.getpid()}_{next(_namespaces)}"
        self.labels = self.collect(Image, "labels")
        self._diagnostics = node.collect(DiagnosticArray, "/diagnostics")
        self._stamps, self.camera = itertools.count(10**9, 10**8), None

    def topic(self, name):
        return f"{self.namespace}/{name}"

    def collect(self, kind, name, qos=100):
        return self.probe.collect(kind, self.topic(name), qos)

    def start(
        self, name="segment_node", *arguments, remap=(), command=None, env=None, **parameters
    ):
        wiring = ros_arguments(
            self.namespace, {"image": self.topic("image"), **dict(remap)}, **parameters
        )
        return Process([*(command or [executable(name)]), *arguments, *wiring], env)

    def open_camera(self, kind=Image, qos=10):
        self.close_camera()

        def opened():
            # The topic keeps its old type until the executor lets go of the old publisher.
            with suppress(RuntimeError):
                self.camera = self.probe.create_publisher(kind, self.topic("image"), qos)
            return self.camera

        wait_until(opened)

    def close_camera(self):
        if self.camera:
            self.probe.withdraw(self.camera)
        self.camera = None

    def send(self, picture):
        message = image(picture, next(self._stamps))
        self.camera.publish(message)
        return message.header

    def ask(self, picture, answers=None):
        """Send a frame until it is answered, as a camera would go on sending."""
        answers, sent = self.labels if answers is None else answers, []
        if not self.camera:
            self.open_camera()
        for _ in range(60):
            sent.append(self.send(picture))
            try:
                wait_until(lambda: answers and answers[-1].header == sent[-1], 0.3 + len(sent) / 20)
                return answers[-1]
            except TimeoutError:
                continue
        raise TimeoutError("the node did not answer")

    def set(self, name, value, node="segment_node"):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        service = self.topic(f"{node}/set_parameters")
        return self.probe.call(SetParameters, service, parameters=parameters).results[0]

    def change_state(self, name, node="segment_node"):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name}"))
        service = self.topic(f"{node}/change_state")
        return self.probe.call(ChangeState, service, transition=transition).success

    def diagnosis(self, text, meanwhile=lambda: None, node="segment_node"):
        """Wait for a new status that holds the text; return it and its values."""
        self._diagnostics.clear()

        def found():
            meanwhile()
            statuses = (array.status[0] for array in list(self._diagnostics))
            return [s for s in statuses if s.name == self.topic(node) and text in s.message]

        wait_until(found)
        return found()[0], {entry.key: entry.value for entry in found()[0].values}


@contextmanager
def open_rig():
    with probe() as node:
        yield Rig(node)


def stamps(messages):
    return [read_header(message.header).stamp_ns for message in messages]
