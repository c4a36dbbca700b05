"""map.json, which holds a whole map but for its crops."""

import base64
import io
import itertools
import json
import math
import reprlib
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_core.mapping.grid import Grid, Key
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.level import Z_UP
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.tile import Tile
from pdfnet_core.settings import bounded, check_version, convert

FORMAT_VERSION = 2
"""Format 1 lacks `up`, and has one tile to a square, without heights."""
# Together these keep a node that starts from the map within 3 GB.
_MAX_BYTES, _MAX_VALUES, _MAX_TILES = 256 << 20, 12_000_000, 1 << 17
_FAR, _LARGEST = 1e8, 1e4
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class _Head:
    version: int
    frame: str
    up: tuple[float, float, float] = bounded(Z_UP, -1, 1)
    files: tuple[str, ...] = ()


def encode_map(content: Map, files: Sequence[str]) -> bytes:
    """`files` are those written beside it, which are thus known to be ours."""
    landmarks = (
        {
            "id": own.id,
            "class": own.name,
            "position": [round(metres, 3) for metres in own.position],
            "size": [round(metres, 3) for metres in own.size],
            "sigma": round(own.sigma, 3),
            "sightings": own.sightings,
        }
        for own in content.landmarks
    )
    tiles = (
        {"at": at, "votes": _base64(own.packed_votes), "heights": _base64(own.packed_heights)}
        for at, stack in content.grid.tiles.items()
        for own in stack
    )
    parts: dict[str, Iterable[str]] = {
        "frame": [json.dumps(content.frame)],
        "up": [json.dumps(content.up)],
        "landmarks": _lines(landmarks),
        "files": [json.dumps(files)],
        "path": _table(content.path),
        "fixes": _table(content.fixes),
        "grid": _lines(tiles),
    }
    # Piece by piece, which needs little memory, and lets other threads run in between.
    with io.BytesIO() as file:
        file.write(b'{"version": %d' % FORMAT_VERSION)
        for key, pieces in parts.items():
            file.writelines(map(str.encode, itertools.chain([f',\n "{key}": '], pieces)))
        file.write(b"}\n")
        text = file.getvalue()
    if excess := _excess(text) or _excess_of_tiles(sum(map(len, content.grid.tiles.values()))):
        raise PdfnetError(
            f"the map would not open again ({excess}); map a smaller area into each folder"
        )
    return text


def _lines(items: Iterable[Any]) -> Iterator[str]:
    yield "["
    for index, item in enumerate(items):
        yield f"{',' * bool(index)}\n  {json.dumps(item)}"
    yield "]"


def _table(rows: Sequence[Any]) -> Iterator[str]:
    yield "["
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        yield ", " * bool(start) + json.dumps(rows[start : start + _ROWS_AT_ONCE])[1:-1]
    yield "]"


def _base64(packed: bytes) -> str:
    return base64.b64encode(packed).decode()


def _excess(text: bytes) -> str:
    """Counting commas and brackets tells what parsing would cost, before it is tried."""
    if len(text) > _MAX_BYTES:
        return f"it is over {_MAX_BYTES >> 20} MiB"
    if max(text.count(b","), 2 * (text.count(b"[") + text.count(b"{"))) > _MAX_VALUES:
        return f"it holds over {_MAX_VALUES:,} values"
    return ""


def _excess_of_tiles(count: int) -> str:
    return f"its grid has over {_MAX_TILES:,} tiles" if count > _MAX_TILES else ""


def read_map(path: Path) -> tuple[Map, Sequence[str]]:
    """Return the map, and the names of the files that were written beside it."""
    try:
        keys = _parse(path)
        if isinstance(version := keys.get("version"), int) and version != 1:
            check_version(keys, FORMAT_VERSION)
        landmarks, grid = _landmarks(keys.pop("landmarks")), _grid(keys.pop("grid", []))
        places = _rows(keys.pop("path", []), 2, "path")
        fixes = _rows(keys.pop("fixes", []), 4, "fixes")
        head = convert(_Head, keys)
        if abs(math.hypot(*head.up) - 1) > 0.01:
            raise PdfnetError("its `up` is not of length 1")
        return Map(head.frame, landmarks, places, fixes, grid, head.up), head.files
    except MemoryError:
        raise PdfnetError(f"{path} does not fit into the memory, and is kept; free some") from None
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


def _parse(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(min(path.stat().st_size, _MAX_BYTES) + 1)
    if excess := _excess(content):
        raise PdfnetError(excess)
    text = content.decode(json.detect_encoding(content))
    del content
    return json.loads(text, object_hook=_landmark)


def _landmark(entry: dict[str, Any]) -> Any:
    """Convert each as soon as it is parsed, since it takes half the memory of its keys."""
    if "class" not in entry:
        return entry
    id_, name, sightings = entry.pop("id"), entry.pop("class"), entry.pop("sightings")
    position = _numbers(entry.pop("position"), 3, -_FAR, _FAR, "a position")
    size = _numbers(entry.pop("size"), 3, 0, _LARGEST, "a size")
    (sigma,) = _numbers([entry.pop("sigma")], 1, 0, _LARGEST, "a sigma")
    if entry:
        raise PdfnetError(f"a landmark has the unknown key {reprlib.repr(next(iter(entry)))}")
    if not (type(id_) is type(name) is str and type(sightings) is int and sightings > 0):
        raise PdfnetError("a landmark's id and class must be text, and its sightings at least 1")
    return Landmark(id_, sys.intern(name), position, size, sigma, sightings)


def _numbers(values: Any, count: int, low: float, high: float, what: str) -> Any:
    if type(values) is list and len(values) == count:
        numbers = [float(v) for v in values if type(v) in (float, int) and low <= v <= high]
        if len(numbers) == count:
            return tuple(numbers)
    raise PdfnetError(
        f"{what} must be {count} from {low:g} to {high:g}, not {reprlib.repr(values)}"
    )


def _listed(value: Any, key: str) -> list[Any]:
    if not isinstance(value, list):
        raise PdfnetError(f"{key} must be a list, not {reprlib.repr(value)}")
    return value


def _landmarks(entries: Any) -> list[Landmark]:
    if not all(isinstance(own, Landmark) for own in _listed(entries, "landmarks")):
        raise PdfnetError("a landmark lacks its class")
    if len({own.id for own in entries if own.id}) < len(entries):
        raise PdfnetError("its landmarks do not each have an id of their own")
    return list(entries)


def _rows(rows: Any, count: int, key: str) -> tuple[Any, ...]:
    # In place, so that a long path is never held twice.
    for index, row in enumerate(_listed(rows, key)):
        rows[index] = _numbers(row, count, -_FAR, _FAR, f"a row of {key}")
    return tuple(rows)


def _grid(entries: Any) -> Grid:
    if excess := _excess_of_tiles(len(_listed(entries, "grid"))):
        raise PdfnetError(excess)
    stacks: dict[Key, list[Tile]] = {}
    for entry in entries:
        row, column = map(int, _numbers(entry.get("at", [0, 0]), 2, -_FAR, _FAR, "a tile's place"))
        tile = Tile(*map(base64.b64decode, (entry.pop("votes"), entry.pop("heights", ""))))
        if not tile.votes().size or (np.abs(tile.heights()) > 2 * _FAR).any():
            raise PdfnetError("its ground leaves the earth")
        stacks.setdefault((row, column), []).append(tile)
    return Grid({key: tuple(stack) for key, stack in stacks.items()})
