"""locate_node and map_node in one process, as the launch file starts them."""

import itertools
import sys
import time
from contextlib import contextmanager
from functools import cache

import pytest

from ros_helpers import stamps  # isort: skip

from vision_msgs.msg import Detection3DArray

from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.transforms import Transform
from pdfnet_core.outputs.map_folder import load_map
from tools.harness import Process, executable, ros_arguments, wait_until
from tools.sim.map_rig import MapRig
from tools.sim.yard import floor, look, pose, post

COUNTING = f"""#!{sys.executable}
import sys
from pdfnet_core.locating.scene import Scene
from pdfnet_ros.executables import locate_and_map
view = Scene.view
def counted(self, header, *others):
    print("projected", header.stamp_ns, flush=True)
    return view(self, header, *others)
Scene.view = counted
sys.exit(locate_and_map())
"""


@cache
def view(step):
    return look([floor(), post(12, 3), post(20, -3)], pose(step / 10))


class Nodes:
    """Drives past two posts, and waits for each frame's positions."""

    def __init__(self, probe, namespace, process):
        self.process, self._steps = process, itertools.count()
        self.placed = probe.collect(Detection3DArray, f"{namespace}/detections_3d")

    def connect(self, mapped=False):
        """Send frames without poles until one is answered, so that no later one is lost."""
        self.process.wait_for_node()
        empty = look([floor()], pose(0))

        def is_answered():
            self.process.show(empty)
            time.sleep(0.2)
            return self.placed and (not mapped or any(stamps(self.process.maps)))

        wait_until(is_answered)
        if mapped:
            self.wait_for_map(self.process.stamp_ns)
        self.process.stamp_ns = 100 * 10**9

    def drive(self, frames, answered=True):
        """Return the frames' stamps."""
        sent = []
        for _ in range(frames):
            self.process.show(view(next(self._steps)))
            sent.append(self.process.stamp_ns)
            if answered:
                wait_until(lambda: stamps(self.placed[-1:]) == sent[-1:])
            else:
                time.sleep(0.1)
        return sent

    def projections(self, sent):
        return [self.process.output.count(f"projected {stamp}\n") for stamp in sent]

    def wait_for_map(self, stamp):
        wait_until(lambda: stamps(self.process.maps[-1:]) == [stamp])
        return self.process.maps[-1].detections


@pytest.fixture
def start(rig, tmp_path):
    program = tmp_path / "counting"
    program.write_text(COUNTING)
    program.chmod(0o755)

    @contextmanager
    def started(**parameters):
        with MapRig(rig.probe, rig.namespace, str(program), **parameters) as process:
            yield Nodes(rig.probe, rig.namespace, process)

    return started


def test_a_frame_is_located_once_and_the_results_are_those_of_two_processes(rig, start):
    def results(nodes):
        nodes.connect(mapped=True)
        # A queue holds five, so a map_node that lags behind loses none.
        sent = nodes.drive(5)
        return sent, nodes.placed[-5:], nodes.wait_for_map(sent[-1])

    with start(target_frame="odom") as together:
        sent, placed, landmarks = results(together)
        assert rig.probe.count_subscribers(rig.topic("cloud")) == 1
        assert together.projections(sent) == [1] * 5
    namespace = rig.topic("apart")
    remap = {name: namespace + name for name in ("/tf", "/tf_static")}
    locate = [executable("locate_node"), *ros_arguments(namespace, remap, target_frame="odom")]
    with Process(locate), MapRig(rig.probe, namespace) as process:
        wait_until(lambda: rig.probe.count_subscribers(f"{namespace}/cloud") == 2)
        assert results(Nodes(rig.probe, namespace, process)) == (sent, placed, landmarks)
    assert len(landmarks) == len(placed[-1].detections) == 2


def test_each_node_follows_its_own_parameters(rig, start):
    with start() as nodes:
        nodes.connect()
        assert rig.set("max_range", 15.0, "locate_node").successful
        sent = nodes.drive(6)
        assert len(nodes.placed[-1].detections) == 1 and len(nodes.wait_for_map(sent[-1])) == 2
        assert nodes.projections(sent) == [2] * 6
        assert rig.set("max_range", 15.0, "map_node").successful
        nodes.wait_for_map((sent := nodes.drive(2))[-1])
        assert nodes.projections(sent) == [1] * 2


def test_a_frame_that_tf_lacks_holds_up_only_the_node_that_needs_it(rig, start):
    with start(map_frame="map") as nodes:
        nodes.connect()
        # TF lacks the map's frame, yet each frame's positions come before the next is sent.
        nodes.drive(3)
        rig.diagnosis("not mapped", node="map_node")
        nodes.process.link(Transform(Header(0, "map"), "odom", pose(0), True))
        assert rig.set("target_frame", "nowhere", "locate_node").successful
        sent = nodes.drive(6, answered=False)
        assert len(nodes.wait_for_map(sent[-1])) == 2
        rig.diagnosis("'nowhere'", node="locate_node")
        assert nodes.projections(sent) == [1] * 6
        assert not set(sent) & set(stamps(nodes.placed))


def test_either_node_goes_on_while_the_other_is_inactive(rig, start, tmp_path):
    with start(map_folder=tmp_path / "map") as nodes:
        nodes.connect()
        assert rig.change_state("DEACTIVATE", "map_node")
        nodes.drive(5)
        assert len(nodes.placed[-1].detections) == 2
        assert not load_map(tmp_path / "map").landmarks
        # The camera's mounting was sent once, before this.
        assert rig.change_state("ACTIVATE", "map_node")
        assert all(rig.change_state(name, "locate_node") for name in ("DEACTIVATE", "CLEANUP"))
        answers, sent = len(nodes.placed), nodes.drive(6, answered=False)
        assert len(nodes.wait_for_map(sent[-1])) == 2 and len(nodes.placed) == answers
        assert rig.change_state("DEACTIVATE", "map_node")
        wait_until(lambda: not rig.probe.count_subscribers(rig.topic("cloud")))
        assert nodes.process.stop() == 0
    assert len(load_map(tmp_path / "map").landmarks) == 2
