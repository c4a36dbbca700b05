"""Writing bags of every form."""

from functools import partial

import numpy as np
import pytest

pytest.importorskip("rosbags")
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype

from pdfnet_core.geometry.header import Header
from pdfnet_core.messages.builder import Messages
from pdfnet_core.messages.topic_types import full_type
from pdfnet_core.recordings.bag.reader import typestore

FORMS = ["mcap", "mcap-zstd", "sqlite3", "ros1", "ros1-lz4"]


def frame(index, side=128):
    return np.random.default_rng(index).integers(0, 256, (side, side, 3), np.uint8)


def write_bag(folder, form, topics=("/camera",), count=60, side=128, first=0):
    """Return the path to open, and the file that holds the messages."""
    ros1, store = form.startswith("ros1"), typestore(form.startswith("ros1"))
    folder.mkdir(exist_ok=True)
    if ros1:
        path = file = folder / "a bag.bag"
        writer = rosbag1.Writer(path)
        if form.endswith("lz4"):
            writer.set_compression(writer.CompressionFormat.LZ4)
    else:
        plugin = rosbag2.StoragePlugin.MCAP if "mcap" in form else rosbag2.StoragePlugin.SQLITE3
        path = folder / "a bag"
        file = path / ("a bag.mcap" if "mcap" in form else "a bag.db3")
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if form.endswith("zstd"):
            writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
        if form.endswith("messages"):
            writer.set_compression(rosbag2.CompressionMode.MESSAGE, rosbag2.CompressionFormat.ZSTD)
    build, kind = Messages(partial(make, ros1=ros1), np.ravel), "sensor_msgs/msg/Image"
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
    with writer:
        for connection in [writer.add_connection(t, kind, typestore=store) for t in topics]:
            for index in range(first, first + count):
                time = (index + 10) * 10**8
                image = build.image(build.header(Header(time, "eye")), frame(index, side))
                writer.write(connection, time, serialize(image, kind))
    return path, file


def make(kind, ros1=False, **fields):
    """Return a message of rosbags', with zeros in the fields that are not given."""
    kind, store = full_type(kind), typestore(ros1)
    for name, (node, details) in store.fielddefs[kind][1]:
        if node == Nodetype.NAME:
            fields.setdefault(name, make(details, ros1))
        elif node == Nodetype.BASE:
            fields.setdefault(name, "" if details[0] == "string" else 0)
        else:
            fields.setdefault(name, np.zeros(details[1], details[0][1][0] if details[1] else "u1"))
    return store.types[kind](**fields)


def header(frame, tenths=10, ros1=False):
    stamp = make("builtin_interfaces/Time", ros1, sec=tenths // 10, nanosec=tenths % 10 * 10**8)
    return make("std_msgs/Header", ros1, stamp=stamp, frame_id=frame)


def write_messages(folder, records, ros1=False):
    """Write (topic, message) pairs in this order. A type's name stands for a message of it."""
    path, store, connections = folder / ("m.bag" if ros1 else "m"), typestore(ros1), {}
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8) as writer:
        for time, (topic, message) in enumerate(records, 10**9):
            is_named = isinstance(message, str)
            kind = message if is_named else message.__msgtype__
            if topic not in connections:
                described = {"msgdef": "uint8 x", "rihs01": "RIHS01_" + "0" * 64}
                options = described if is_named else {"typestore": store}
                connections[topic] = writer.add_connection(topic, kind, **options)
            writer.write(connections[topic], time, b"" if is_named else serialize(message, kind))
    return path
