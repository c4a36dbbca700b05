"""map.json, which holds a whole map but for its crops."""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_core.mapping.grid import TILE, Grid
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.mapper import Map
from pdfnet_core.settings import bounded, check_version, convert

FORMAT_VERSION = 1
_MAX_BYTES, _MAX_TILES = 256 << 20, 1 << 16
_FAR = 1e8


@dataclass(frozen=True)
class _Entry:
    id: str
    name: str
    position: tuple[float, float, float] = bounded(None, -_FAR, _FAR)
    size: tuple[float, float, float] = bounded(None, 0, 1e4)
    sigma: float = bounded(None, 0, 1e4)
    sightings: int = bounded(None, 1)


@dataclass(frozen=True)
class _Tile:
    votes: str
    at: tuple[int, int] = bounded((0, 0), -_FAR, _FAR)


@dataclass(frozen=True)
class _Document:
    version: int
    frame: str
    landmarks: tuple[_Entry, ...]
    files: tuple[str, ...] = ()
    path: tuple[tuple[float, float], ...] = ()
    fixes: tuple[tuple[float, float, float, float], ...] = ()
    grid: tuple[_Tile, ...] = ()


def encode_map(content: Map, files: Sequence[str]) -> bytes:
    """`files` are those written beside it, which are thus known to be ours."""

    def rows(items: Sequence[Any]) -> str:
        return "[" + ",".join(f"\n  {json.dumps(item)}" for item in items) + "]"

    landmarks = [
        {
            "id": own.id,
            "class": own.name,
            "position": [round(metres, 3) for metres in own.position],
            "size": [round(metres, 3) for metres in own.size],
            "sigma": round(own.sigma, 3),
            "sightings": own.sightings,
        }
        for own in content.landmarks
    ]
    tiles = [
        {"at": at, "votes": base64.b64encode(zlib.compress(votes.tobytes())).decode()}
        for at, votes in content.grid.tiles.items()
    ]
    parts = {
        "version": FORMAT_VERSION,
        "frame": json.dumps(content.frame),
        "landmarks": rows(landmarks),
        "files": json.dumps(files),
        "path": json.dumps(content.path),
        "fixes": json.dumps(content.fixes),
        "grid": rows(tiles),
    }
    return ("{" + ",\n ".join(f'"{key}": {text}' for key, text in parts.items()) + "}\n").encode()


def read_map(path: Path) -> tuple[Map, Sequence[str]]:
    """Return the map, and the names of the files that were written beside it."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise PdfnetError(f"it is over {_MAX_BYTES >> 20} MiB")
        keys = json.loads(path.read_bytes())
        if isinstance(keys, dict) and isinstance(keys.get("version"), int):
            check_version(keys, FORMAT_VERSION)
        for entry in keys["landmarks"]:
            entry["name"] = entry.pop("class")
        document = convert(_Document, keys)
        return _as_map(document), document.files
    except (
        PdfnetError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        zlib.error,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise PdfnetError(
            f"{path} cannot be read as a map ({cause}), and is kept; mend it, or move it away"
        ) from error


def _as_map(document: _Document) -> Map:
    landmarks = [Landmark(**vars(entry)) for entry in document.landmarks]
    if len({own.id for own in landmarks} - {""}) < len(landmarks):
        raise PdfnetError("its landmarks do not each have an id of their own")
    if any(None in vars(entry).values() for entry in document.landmarks):
        raise PdfnetError("a landmark lacks its position, size, sigma or sightings")
    if len(document.grid) > _MAX_TILES:
        raise PdfnetError(f"its grid has over {_MAX_TILES} tiles")
    if any(abs(value) > _FAR for place in (*document.path, *document.fixes) for value in place):
        raise PdfnetError("its path leaves the earth")
    grid = Grid()
    for tile in document.grid:
        votes = zlib.decompressobj().decompress(base64.b64decode(tile.votes), TILE * TILE + 1)
        grid.tiles[tile.at] = np.frombuffer(votes, np.int8).reshape(TILE, TILE).copy()
    return Map(document.frame, landmarks, document.path, document.fixes, grid)
