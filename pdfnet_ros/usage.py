"""A node's answer to `--help`."""

import argparse
import dataclasses
import json
import sys
import textwrap
from collections.abc import Sequence
from typing import NamedTuple


class About(NamedTuple):
    """Classes are given by name, since importing them is slow and a node's needs ROS."""

    kind: str
    settings: str
    summary: str


NODES = {
    "segment_node": About(
        "SegmentNode", "SegmentSettings", "Label a camera's images, and detect objects in them."
    ),
    "locate_node": About(
        "LocateNode", "LocateNodeSettings", "Place segment_node's detections in 3D."
    ),
    "map_node": About(
        "MapNode", "MapNodeSettings", "Map segment_node's detections and the drivable ground."
    ),
}


def answer_help(program: str, nodes: Sequence[str]) -> None:
    """If the command line asks for help, print it and exit. That needs no ROS."""
    if not {"-h", "--help"} & set(sys.argv[1:]):
        return
    from pdfnet_ros import settings

    summaries, lines = [], []
    for node in nodes:
        summaries.append(f"{NODES[node].summary}\nIts topics are in docs/reference/{node}.md.")
        lines.append(f"{node}'s parameters, with their defaults:")
        for field in dataclasses.fields(getattr(settings, NODES[node].settings)):
            lines.append(f"  {field.name}:={json.dumps(field.default)}")
            lines.append(textwrap.indent(textwrap.fill(field.metadata["meaning"]), " " * 6))
    if len(nodes) > 1:
        summaries.append("-p reaches both nodes. A parameter file can have a section for each.")
    parser = argparse.ArgumentParser(
        program,
        usage="%(prog)s [--ros-args [-r TOPIC:=NAME] [-p PARAMETER:=VALUE] [--params-file FILE]]",
        description="\n\n".join(summaries),
        epilog="\n".join(lines),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.parse_args(["--help"])
