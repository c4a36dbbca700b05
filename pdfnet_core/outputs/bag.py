"""Results as a ROS 2 bag in MCAP, under the node's topics."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import interfaces
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from pdfnet_core.messages.builder import Messages
from pdfnet_core.outputs.folder import NAMESPACE
from pdfnet_core.recordings.bag.reader import typestore

_UNSET = interfaces.QosTime(0, 0)
_LATCHED = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    1,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    _UNSET,
    _UNSET,
    interfaces.QosLiveliness.AUTOMATIC,
    _UNSET,
    False,
)


def _make(name: str, /, **fields: Any) -> Any:
    return typestore(False).types[name](**_defaults(name) | fields)


@cache
def _defaults(name: str) -> dict[str, Any]:
    """Return a zero for each field of a message type, since rosbags needs every field given."""
    defaults: dict[str, Any] = {}
    details: Any
    for field, (kind, details) in typestore(False).fielddefs[name][1]:
        if kind == interfaces.Nodetype.NAME:
            defaults[field] = _make(details)
        elif kind == interfaces.Nodetype.BASE:
            defaults[field] = "" if details[0] == "string" else 0
        else:
            defaults[field] = np.zeros(0, np.uint8)
    return defaults


class BagWriter:
    def __init__(self, folder: Path) -> None:
        self._store = typestore(False)
        self.messages = Messages(_make, np.ravel)
        # Version 8 is the newest that Humble reads.
        self._writer = Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()
        # On pictures, level 1 takes a third of the default's time, for 3% more bytes.
        storage: Any = self._writer.storage
        storage.compressor = partial(storage.compressor, level=1)
        self._connections: dict[str, interfaces.Connection] = {}

    def write(self, topic: str, time_ns: int, message: Any, latched: bool = False) -> None:
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                NAMESPACE + topic,
                kind,
                typestore=self._store,
                offered_qos_profiles=[_LATCHED] * latched,
            )
        data = self._store.serialize_cdr(message, kind)
        # MCAP has no time before 1970; the header keeps the stamp.
        self._writer.write(self._connections[topic], max(time_ns, 0), data)

    def close(self) -> None:
        self._writer.close()
