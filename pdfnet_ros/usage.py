"""A node's answer to `--help`."""

import argparse
import dataclasses
import json
import sys
import textwrap

_NODES = {
    "segment_node": ("SegmentSettings", "Label a camera's images, and detect objects in them."),
    "locate_node": ("LocateNodeSettings", "Place segment_node's detections in 3D."),
    "map_node": ("MapNodeSettings", "Map segment_node's detections and the drivable ground."),
}


def answer_help(node: str) -> None:
    """If the command line asks for help, print it and exit. That needs no ROS."""
    if not {"-h", "--help"} & set(sys.argv[1:]):
        return
    from pdfnet_ros import settings

    kind, summary = _NODES[node]
    lines = ["parameters, with their defaults:"]
    for field in dataclasses.fields(getattr(settings, kind)):
        lines.append(f"  {field.name}:={json.dumps(field.default)}")
        lines.append(textwrap.indent(textwrap.fill(field.metadata["meaning"]), " " * 6))
    parser = argparse.ArgumentParser(
        node,
        usage="%(prog)s [--ros-args [-r TOPIC:=NAME] [-p PARAMETER:=VALUE] [--params-file FILE]]",
        description=f"{summary}\nIts topics are listed in docs/{node}.md.",
        epilog="\n".join(lines),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.parse_args(["--help"])
