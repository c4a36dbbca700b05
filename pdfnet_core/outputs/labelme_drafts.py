"""Hashes in our drafts for labelme, which show whether a user changed a draft or its mask."""

import hashlib
import json
from typing import Any

import numpy as np

from pdfnet_core.arrays import Pixels

LABELME = "labelme"
"""The drafts' folder."""
VERSION = "5.0.1"
_MARK = "pdfnet_draft"


def marked(keys: dict[str, Any], labels: Pixels) -> dict[str, Any]:
    """Return the draft with its hashes under a key of ours, which labelme keeps when it saves."""
    return keys | {_MARK: {"shapes": _shapes_hash(keys), "mask": _mask_hash(labels)}}


def is_untouched(text: bytes, keys: dict[str, Any]) -> bool:
    if _MARK in keys:
        return bool(keys[_MARK]["shapes"] == _shapes_hash(keys))
    # A draft of release 0.1 has no hashes. It is one line, until labelme saves it indented.
    return keys.get("version") == VERSION and b"\n" not in text.strip()


def was_drafted_from(keys: dict[str, Any], labels: Pixels) -> bool:
    """Say whether the mask is the one that was drafted. A draft without hashes counts as so."""
    return _MARK not in keys or bool(keys[_MARK]["mask"] == _mask_hash(labels))


def _shapes_hash(keys: dict[str, Any]) -> str:
    shapes = [
        (own["label"], np.ravel(own["points"]).astype(float).tolist()) for own in keys["shapes"]
    ]
    return hashlib.sha256(json.dumps(shapes).encode()).hexdigest()[:16]


def _mask_hash(labels: Pixels) -> str:
    return hashlib.sha256(labels.tobytes()).hexdigest()[:16]
