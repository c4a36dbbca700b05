"""Play a drive into the real nodes; record the overlay topic as a video, and save the map."""

import argparse
import itertools
import sys
import tempfile
import time
from contextlib import closing, nullcontext
from pathlib import Path

from sensor_msgs.msg import Image
from std_srvs.srv import Trigger
from vision_msgs.msg import LabelInfo

from pdfnet_core.errors import PdfnetError, run_command
from pdfnet_core.files import write_atomically
from pdfnet_core.messages.encodings import decode_message
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.recordings.video import VideoWriter
from pdfnet_ros.messages import LATCHED
from tools.harness import (
    Process,
    executable,
    keep_ros_private,
    parameter_file,
    probe,
    ros_arguments,
    wait_until,
)
from tools.sim.render import write_drive

_OUT = Path("out")
_RENDERED_FRAMES = 60
_START_SECONDS = 120


def demo(path: Path | None, topic: str | None) -> None:
    if path is None:
        path = _OUT / "street"
        if not (path / "landmarks.csv").exists():
            print(f"rendering a drive into {path}", flush=True)
            write_drive(path, _RENDERED_FRAMES)
    path = path.expanduser().resolve()
    source = open_input(path, topic, geometry=True)
    _OUT.mkdir(exist_ok=True)
    names = (f"demo-{number}.mp4" if number > 1 else "demo.mp4" for number in itertools.count(1))
    video = next(_OUT / name for name in names if not any(_OUT.glob(f"{Path(name).stem}[.-]m*")))
    keep_ros_private()
    maps, map_folder = source.has_geometry, video.resolve().with_name(f"{video.stem}-map")
    topics = {"image": "/camera/image_raw", "camera_info": "/camera/camera_info", "cloud": "/cloud"}
    wiring = ros_arguments("/pdfnet", topics)
    flags = [*(["--topic", topic] if topic else []), *["--geometry"] * maps]
    mapping = {"map_folder": str(map_folder), "camera_only": not source.ranging}
    map_node = [executable("locate_and_map" if source.ranging else "map_node"), *wiring]
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(VideoWriter(video, source.rate)) as writer,
        probe() as listener,
        Process([executable("segment_node"), *wiring]) as node,
        Process([*map_node, *parameter_file(Path(folder, "map.yaml"), map_node=mapping)])
        if maps
        else nullcontext() as mapper,
    ):
        overlays, recorded = listener.collect(Image, "/pdfnet/overlay"), 0
        ready = listener.collect(LabelInfo, "/pdfnet/label_info", LATCHED)
        wait_until(lambda: ready or not node.running, _START_SECONDS)
        with Process([executable("play"), path, *flags, *wiring]) as player:
            active_at = time.monotonic()
            while node.running and time.monotonic() < active_at + 1:
                if player.running or overlays:
                    active_at = time.monotonic()
                if overlays:
                    writer.write(decode_message(overlays.pop(0)))
                    recorded += 1
                else:
                    time.sleep(0.02)
            failed = not node.running or player.stop() != 0
            print(node.output + player.output, end="")
        if mapper and not failed:
            saved = listener.call(Trigger, "/pdfnet/save_map")
            print(mapper.output, end="")
            if saved.success:
                picture = video.with_name(f"{video.stem}-map.png")
                write_atomically(picture, (map_folder / "map.png").read_bytes())
                print(f"the map: {picture}")
    if recorded:
        print(f"the node answered {recorded} of {source.frame_count or 'the'} frames: {video}")
    if failed or not recorded:
        raise PdfnetError("the demo did not run to its end; the reason is above")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path, nargs="?", help="default: a rendered street")
    parser.add_argument("--topic")
    arguments = parser.parse_args()
    sys.exit(run_command(lambda: demo(arguments.input, arguments.topic)))
