"""The node in its own process, on real rclpy."""

import signal
import sys
import threading
import time

import numpy as np
import pytest

from ros_helpers import pixels, stamps  # isort: skip

from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.srv import GetState
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray, LabelInfo

from helpers import every_encoding, message, pdfnet, random_model, raw_fields, read_labels, street
from pdfnet_core import Detector, Segmenter
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.drawing.overlay import colorize
from pdfnet_core.messages.result_reader import read_detections
from pdfnet_core.messages.sensors import read_header
from pdfnet_core.model_file import write_model
from pdfnet_core.recordings.inputs import open_input
from pdfnet_ros import labeller
from pdfnet_ros.messages import LATCHED
from pdfnet_ros.settings import SegmentSettings
from tools.harness import wait_until

SCENE = street()


def test_every_topic_carries_the_pipelines_result_and_the_inputs_header(rig):
    images = {name: rig.collect(Image, name) for name in ("confidence", "overlay", "color")}
    instances = rig.collect(Image, "instances")
    detections, frame = rig.collect(Detection2DArray, "detections"), street(1241, 375)
    expected = Detector(track=False)(frame)
    with rig.start(track=False):
        for answers in (*images.values(), instances, detections):
            header = rig.ask(frame, answers).header
        everything = [rig.labels, detections, instances, *images.values()]
        wait_until(lambda: all(answers[-1].header == header for answers in everything))
        colors = colorize(expected.labels, CITYSCAPES)
        wanted = (expected.labels, expected.confidence, expected.overlay(), colors)
        for answers, picture in zip((rig.labels, *images.values()), wanted, strict=True):
            assert (
                np.array_equal(pixels(answers[-1]), picture) and answers[-1].step == picture[0].size
            )
            assert answers[-1].encoding == ("mono8" if picture.ndim == 2 else "rgb8")
        assert read_detections(detections[-1]) == expected.detections != []
        owners = np.frombuffer(instances[-1].data, "<u2").reshape(frame.shape[:2])
        assert instances[-1].encoding == "mono16"
        for heard, own in zip(
            read_detections(detections[-1], owners), expected.detections, strict=True
        ):
            assert np.array_equal(heard.mask, own.mask)
        assert rig.ask(np.zeros((2, 2, 3), np.uint8), detections).detections == []
        info = rig.collect(LabelInfo, "label_info", LATCHED)
        wait_until(lambda: info)
        assert tuple(entry.class_name for entry in info[-1].class_map) == Segmenter().classes


def test_every_encoding_with_broken_messages_between_and_a_camera_that_changes_type(rig):
    segmenter, kind = Segmenter(), None
    with rig.start() as node:
        for name, (fields, decoded) in every_encoding(SCENE).items():
            if kind is not (kind := CompressedImage if "format" in fields else Image):
                rig.open_camera(kind)
            assert np.array_equal(pixels(rig.ask(fields)), segmenter(decoded).labels), name
            rig.send(fields | {"data": fields["data"][:20]})
            time.sleep(0.02)
        assert 1 <= node.output.count(f"skipping frames of {rig.topic('image')}") < 12
        assert "Traceback" not in node.output


def test_a_silent_camera_is_explained_and_any_camera_is_followed(rig):
    rig.probe.create_publisher(Image, rig.topic("other_camera"), 1)
    with rig.start() as node:
        status, _ = rig.diagnosis("nothing publishes")
        assert status.level == DiagnosticStatus.WARN and rig.topic("other_camera") in status.message
        rig.open_camera(String)
        rig.diagnosis("wrong type, std_msgs/msg/String")
        rig.open_camera(qos=qos_profile_sensor_data)
        assert rig.set("reliability", "reliable").successful
        rig.diagnosis("incompatible QoS")
        assert rig.set("reliability", "auto").successful
        assert pixels(rig.ask(street(1242, 375))).shape == (375, 1242)
        rig.open_camera()
        assert pixels(rig.ask(SCENE)).shape == (96, 320)
        depth = raw_fields(np.zeros((4, 4), np.uint16), "16UC1")
        rig.diagnosis("16UC1 is a depth image", lambda: rig.send(depth))
        assert "nothing publishes" in node.output and "best_effort" in node.output


def test_it_answers_the_newest_frame_and_reports_the_drops(rig):
    with rig.start(log_period=1) as node:
        frame = street(1242, 375)
        rig.ask(frame)
        status, values = rig.diagnosis("falling behind", lambda: rig.send(frame))
        last = rig.send(frame)
        wait_until(lambda: rig.labels[-1].header == last and "frames dropped" in node.output)
    assert status.level == DiagnosticStatus.WARN and int(values["dropped"]) > 0
    assert float(values["input_hz"]) > float(values["output_hz"]) and values["model"] == "default"
    assert stamps(rig.labels) == sorted(set(stamps(rig.labels)))


def test_parameters_change_while_it_runs_and_bad_ones_leave_the_old(rig, tmp_path):
    pytest.importorskip("safetensors")
    write_model(random_model(classes=3), tmp_path / "three.safetensors")
    (tmp_path / "bad.safetensors").write_text("not a model")
    detections, info = (
        rig.collect(Detection2DArray, "detections"),
        rig.collect(LabelInfo, "label_info", LATCHED),
    )
    with rig.start(max_rate=50, min_scor=1) as node:
        before = pixels(rig.ask(SCENE))
        for name, value, reason in (
            ("min_score", 2, "from 0 to 1"),
            ("min_area", "big", "whole number"),
            ("engine", "gpu", "unknown engine"),
            ("model", str(tmp_path / "bad.safetensors"), "bad.safetensors is damaged"),
            ("classes", ["pole", "trafic sign"], "did you mean 'traffic sign'"),
            ("autostart", False, "read-only"),
        ):
            result = rig.set(name, value)
            assert not result.successful and reason in result.reason
        assert np.array_equal(pixels(rig.ask(SCENE)), before)
        for name, value in (("classes", ["sky"]), ("min_score", 0), ("track", False)):
            assert rig.set(name, value).successful
        assert {d.name for d in read_detections(rig.ask(SCENE, detections))} == {"sky"}
        assert rig.set("model", str(tmp_path / "three.safetensors")).successful
        assert pixels(rig.ask(SCENE)).max() < 3
        wait_until(lambda: len(info[-1].class_map) == 3)
        assert "no class 'sky'" in node.output and "did you mean 'min_score'" in node.output


def test_a_manager_takes_it_through_its_lifecycle(rig):
    go = rig.change_state
    with rig.start(autostart=False, model="missing"):
        assert not go("ACTIVATE") and not go("CONFIGURE")
        assert rig.set("model", "default").successful
        for _ in range(2):
            assert go("CONFIGURE") and go("ACTIVATE") and rig.ask(SCENE)
            assert go("DEACTIVATE")
            wait_until(lambda: not rig.camera.get_subscription_count())
            assert go("CLEANUP")
        state = rig.probe.call(GetState, rig.topic("segment_node/get_state")).current_state
        assert state.label == "unconfigured"


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"model": "missing"}, "model 'missing' not found"),
        ({"model": __file__}, "is damaged"),
        ({"engine": "tpu"}, "unknown engine 'tpu'"),
        ({"device": "cuda:99"}, "torch"),
        ({"min_area": -1}, "min_area is -1"),
    ],
)
def test_a_bad_start_is_one_line_and_a_failure(rig, parameters, cause):
    with rig.start(**parameters) as node:
        assert node.child.wait(60) == 1
        assert cause in node.output and len(node.output.splitlines()) == 1


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "busy"])
@pytest.mark.parametrize(
    "signals", [["SIGINT"], ["SIGTERM"], ["SIGINT"] * 40], ids=["int", "term", "repeated"]
)
def test_signals_end_it_quietly(rig, signals, busy):
    with rig.start() as node:
        rig.ask(SCENE)
        for _ in range(3 * busy):
            rig.send(street(1242, 375))
        for name in signals:
            node.child.send_signal(signal.Signals[name])
            time.sleep(0.02)
        assert node.child.wait(30) == 0 and "Traceback" not in node.output


def test_an_engine_fault_is_recovered_from_and_a_lasting_one_ends_the_process(rig):
    script = (
        "import sys; from pdfnet_core.engines.cpu import CpuEngine as Engine\n"
        "run = Engine.__call__\n"
        "def failing(self, rgb):\n"
        "    if len(rgb) == 50: raise RuntimeError('out of memory')\n"
        "    return run(self, rgb)\n"
        "Engine.__call__ = failing\n"
        "from pdfnet_ros.executables import segment_node; sys.exit(segment_node())"
    )
    with rig.start(command=[sys.executable, "-c", script], engine="cpu") as node:
        rig.ask(SCENE)
        rig.send(street(64, 50))
        assert rig.diagnosis("out of memory")[0].level == DiagnosticStatus.ERROR
        assert rig.ask(SCENE)
        wait_until(lambda: rig.send(street(64, 50)) and not node.running)
        assert node.child.returncode == 1 and "3 times in a row" in node.output


def test_a_looping_source_under_sim_time_and_max_rate_keeps_publishing(rig, drive):
    with (
        rig.start(use_sim_time=True, max_rate=4, max_pixels=30000),
        rig.start("play", drive, "--loop", "--clock"),
    ):
        wait_until(lambda: (np.diff(stamps(rig.labels)) < 0).sum() >= 3)
        assert rig.diagnosis("running")[1]["dropped"] != "0"


def test_a_bag_gives_the_same_labels_live_and_offline(rig, kitti_bag, tmp_path):
    assert pdfnet("segment", kitti_bag, "--out", tmp_path, "--no-3d", "--no-bag") == 0
    headers = [frame.header for frame in open_input(kitti_bag).items()]
    offline = dict(zip(headers, read_labels(tmp_path), strict=True))
    with rig.start(), rig.start("play", kitti_bag, "--loop", "--rate", "5"):
        wait_until(lambda: len(set(stamps(rig.labels))) == 10, 60)
    for answer in rig.labels:
        assert np.array_equal(pixels(answer), offline[read_header(answer.header)])


def test_restarting_the_engine_does_not_undo_a_change_that_is_under_way(monkeypatch):
    outputs, load, loading = message(announce=lambda names: None), labeller._load, threading.Event()
    working = labeller.Labeller(SegmentSettings(), outputs, None, "/image")

    def slowly(settings):
        loading.set()
        time.sleep(0.1)
        return load(settings)

    monkeypatch.setattr(labeller, "_load", slowly)
    change = threading.Thread(target=working.change, args=[SegmentSettings(threads=1, min_area=9)])
    change.start()
    loading.wait()
    working(None, 0)
    change.join()
    assert working._settings.min_area == 9 and working.health.report(0, str).values["fault"] == 1
