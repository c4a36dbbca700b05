"""Play a drive into the real nodes; record the overlay topic as a video, and save the map.

The rendered street is then driven again, changed and with poses that drift, to find what is new.
"""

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

from pdfnet_core import cli
from pdfnet_core.errors import PdfnetError, run_command
from pdfnet_core.files import write_atomically
from pdfnet_core.messages.encodings import decode_message
from pdfnet_core.outputs.map_folder import PAGE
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
from tools.sim.render import DRIVE_SEED, METRES_A_FRAME, write_drive
from tools.sim.street import Street

_OUT = Path("out")
_FIRST, _SECOND = _OUT / "demo-street", _OUT / "demo-street-again"
_RENDERED_FRAMES, _CHANGES = 80, 2
_START_SECONDS = 120


def demo(path: Path | None, topic: str | None) -> None:
    if not (path or (_FIRST / "landmarks.csv").exists()):
        _render()
    map_folder = _play((path or _FIRST).expanduser().resolve(), topic)
    if not path and _SECOND.exists():
        again = map_folder.with_name(f"{map_folder.name}-again")
        print("driving the street again, in the evening and in the other lane", flush=True)
        arguments = "segment", _SECOND, "--from-map", map_folder, "--out", again, "--no-bag"
        if cli.main(list(map(str, arguments))):
            raise PdfnetError("the second drive has failed; the reason is above")
        map_folder = again
    if (map_folder / PAGE).exists():
        print(f"the map's page: {map_folder / PAGE}")


def _render() -> None:
    print(f"rendering two drives into {_FIRST} and {_SECOND}", flush=True)
    first, second = (Street(DRIVE_SEED, is_even=False) for _ in range(2))
    second.change(_CHANGES, _RENDERED_FRAMES * METRES_A_FRAME)
    # The first is written last, since it marks both as complete.
    write_drive(_SECOND, _RENDERED_FRAMES, second, is_second=True)
    write_drive(_FIRST, _RENDERED_FRAMES, first)


def _play(path: Path, topic: str | None) -> Path:
    """Play a drive into the nodes, and return the folder of its map."""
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
    return map_folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path, nargs="?", help="default: a rendered street")
    parser.add_argument("--topic")
    arguments = parser.parse_args()
    sys.exit(run_command(lambda: demo(arguments.input, arguments.topic)))
