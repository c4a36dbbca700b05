"""The mark on our drafts for labelme, which later tells whether a draft or its mask changed."""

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
    """labelme keeps the keys that it does not know."""
    return keys | {_MARK: {"shapes": _of_shapes(keys), "mask": _of_mask(labels)}}


def is_untouched(text: bytes, keys: dict[str, Any]) -> bool:
    if _MARK in keys:
        return bool(keys[_MARK]["shapes"] == _of_shapes(keys))
    # Earlier releases wrote one line without a mark, and labelme indents what it saves.
    return keys.get("version") == VERSION and b"\n" not in text.strip()


def was_drafted_from(keys: dict[str, Any], labels: Pixels) -> bool:
    """Without a mark, the mask is taken to be unchanged."""
    return _MARK not in keys or bool(keys[_MARK]["mask"] == _of_mask(labels))


def _of_shapes(keys: dict[str, Any]) -> str:
    shapes = [
        (own["label"], np.ravel(own["points"]).astype(float).tolist()) for own in keys["shapes"]
    ]
    return hashlib.sha256(json.dumps(shapes).encode()).hexdigest()[:16]


def _of_mask(labels: Pixels) -> str:
    return hashlib.sha256(labels.tobytes()).hexdigest()[:16]
