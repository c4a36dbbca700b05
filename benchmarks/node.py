"""The node in its own process: start-up, memory, answered frames, its own cost, and overload."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, Detection3DArray

from pdfnet_core import Segmenter
from pdfnet_core.arrays import Pixels
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.messages.sensors import read_header
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.recordings.recording import RecordedFrame
from pdfnet_ros.messages import build
from tools.harness import (
    Probe,
    Process,
    executable,
    keep_ros_private,
    probe,
    ros_arguments,
    wait_until,
)


def _node(name: str, *arguments: object, **parameters: object) -> Process:
    wiring = ros_arguments(
        "/pdfnet",
        {"image": "/camera/image", "camera_info": "/camera/camera_info", "cloud": "/cloud"},
        **parameters,
    )
    return Process([executable(name), *arguments, *wiring])


def _figure(diagnostics: list[Any], key: str, node: str = "segment_node") -> float:
    statuses = [array.status[0] for array in diagnostics if array.status[0].name.endswith(node)]
    reports = [{entry.key: entry.value for entry in status.values} for status in statuses]
    return median(float(report[key]) for report in reports if float(report.get("output_hz", 0)))


def _engine_ms(pictures: list[Pixels], model: str) -> float:
    """Return the processor time that the engine alone takes for a frame."""
    segmenter = Segmenter(model)
    started = time.process_time()
    for picture in pictures:
        segmenter(picture)
    return 1000 * (time.process_time() - started) / len(pictures)


def play_through(listener: Probe, source: Path, model: str, locate: bool) -> None:
    labels, diagnostics = (
        listener.collect(Image, "/pdfnet/labels"),
        listener.collect(DiagnosticArray, "/diagnostics"),
    )
    listener.collect(Image, "/pdfnet/confidence")
    listener.collect(Detection2DArray, "/pdfnet/detections")
    placed = listener.collect(Detection3DArray, "/pdfnet/detections_3d")
    frames = [own for own in open_input(source).items() if isinstance(own, RecordedFrame)]
    pictures = [own.read() for own in frames]
    sent = {own.header: rgb.shape[:2] for own, rgb in zip(frames, pictures, strict=True)}
    engine = _engine_ms(pictures, model)
    with ExitStack() as stack:
        nodes = [node := stack.enter_context(_node("segment_node", model=model))]
        # Discovery can take seconds, and results from before it would count as unanswered.
        wait_until(lambda: diagnostics)
        if locate:
            nodes.append(stack.enter_context(_node("locate_and_map")))
            wait_until(lambda: len({array.status[0].name for array in diagnostics}) == 3)
        with _node("play", source, "--rate", 10, *["--geometry"] * locate) as player:
            wait_until(lambda: labels)
            before, first = [own.cpu_seconds() for own in nodes], len(labels)
            wait_until(lambda: len(labels) >= len(sent) or not player.running, len(sent))
            used = np.subtract([own.cpu_seconds() for own in nodes], before) * 1000
            used /= len(labels) - first
            player.child.wait()
        answered = sum(sent.get(read_header(m.header)) == (m.height, m.width) for m in labels)
        inference, latency = (_figure(diagnostics, key) for key in ("inference_ms", "latency_ms"))
        if locate:
            print(f"map_node takes {_figure(diagnostics, 'output_hz', 'map_node'):.1f} Hz")
        print(
            f"at 10 Hz: {answered} of {len(sent)} frames answered"
            + f", {len(placed)} placed" * locate
        )
        print(f"inference {inference:.1f} ms, arrival to publication {latency:.1f} ms")
        print(
            f"processor time a frame: {' + '.join(f'{own:.1f}' for own in used)} ms, which is "
            f"{used.sum() / engine:.2f} times the engine's {engine:.1f} ms"
        )
        print(f"peak memory {node.memory_mb('VmHWM'):.0f} MB")


def start_and_overload(listener: Probe, frame: Pixels, model: str) -> None:
    camera, ages = listener.create_publisher(Image, "/camera/image", 5), []
    diagnostics, message = (
        listener.collect(DiagnosticArray, "/diagnostics"),
        build.image(build.header(Header(0, "")), frame),
    )

    def note_age(labels: Image) -> None:
        ages.append(1000 * (time.time_ns() - read_header(labels.header).stamp_ns) / SECOND)

    def send(period: float) -> None:
        message.header = build.header(Header(time.time_ns(), "camera"))
        camera.publish(message)
        time.sleep(max(0, period - time.monotonic() % period))

    listener.create_subscription(Image, "/pdfnet/labels", note_age, 5)
    started = time.monotonic()
    with _node("segment_node", model=model):
        while not ages:
            send(0.1)
        print(f"start to first result {time.monotonic() - started:.2f} s")
        for _ in range(30):
            send(0.1)
        period = _figure(diagnostics, "inference_ms") / 3
        for _ in range(int(3000 / period)):
            send(period / 1000)
        del ages[:], diagnostics[:]
        for _ in range(int(10_000 / period)):
            send(period / 1000)
        wait_until(lambda: diagnostics)
        inference = _figure(diagnostics, "inference_ms")
        print(
            f"at {1000 / period:.0f} Hz: results {median(ages):.0f} ms old, "
            f"at most {max(ages):.0f}; two inferences and a frame: {2 * inference + period:.0f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--architecture", help="instead of the model, with random weights")
    parser.add_argument("--locate", action="store_true", help="run locate_node and map_node too")
    options = parser.parse_args()
    model = options.model
    keep_ros_private()
    with tempfile.TemporaryDirectory() as folder:
        if options.architecture:
            from benchmarks.timing import model_of
            from pdfnet_core.model_file import write_model

            model = f"{folder}/model.safetensors"
            write_model(model_of(options.architecture), Path(model))
        with probe() as listener:
            play_through(listener, options.input.resolve(), model, options.locate)
        if not options.locate:
            first = next(
                f for f in open_input(options.input).items() if isinstance(f, RecordedFrame)
            )
            with probe() as listener:
                start_and_overload(listener, first.read(), model)


if __name__ == "__main__":
    main()
