"""The core's message builder, on rclpy's classes, and the QoS of our topics."""

import array
import importlib
from functools import cache
from typing import Any

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile

from pdfnet_core.arrays import Array
from pdfnet_core.messages.builder import Messages

RESULTS = QoSProfile(depth=5)
"""Reliable, which subscribers of either kind can read."""
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@cache
def message_class(name: str) -> Any:
    module, _, kind = name.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), kind)


def _pack(values: Array) -> "array.array[int]":
    """rclpy checks any other type byte by byte, which takes longer than the network."""
    packed = array.array("b" if values.dtype == np.int8 else "B")
    packed.frombytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return packed


def _make(name: str, /, data: Any = None, **fields: Any) -> Any:
    message = message_class(name)(**fields)
    if data is not None:
        message.data = data  # The constructor would copy it.
    return message


build = Messages(_make, _pack)
