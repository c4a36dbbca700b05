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
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_core.mapping.grid import Grid, Key
from pdfnet_core.mapping.landmark import CONFIRMED, CORRECTED, REJECTED, Description, Landmark
from pdfnet_core.mapping.landmarks import id_after
from pdfnet_core.mapping.level import Z_UP
from pdfnet_core.mapping.map import Changes, Map, new_map_id
from pdfnet_core.mapping.tile import Tile
from pdfnet_core.settings import bounded, check_version, convert

FORMAT_VERSION = 2
"""Format 1 has one tile to a square, without heights. The other keys that it lacks are optional."""
# Together these keep a node that starts from the map within 3 GB.
_MAX_BYTES, _MAX_VALUES, _MAX_TILES = 256 << 20, 12_000_000, 1 << 17
_FAR, _LARGEST = 1e8, 1e4
_ROWS_AT_ONCE = 1000
_LATEST_NS = 1 << 63
_CHANGES_BY_ID = "new", "confirmed", "not_passed"


@dataclass(frozen=True)
class _Head:
    version: int
    frame: str
    up: tuple[float, float, float] = bounded(Z_UP, -1, 1)
    files: tuple[str, ...] = ()
    map_id: str = ""
    next_id: int = bounded(1, 1, 1e19)
    reviews: int = bounded(0, 0)


def with_ids(content: Map) -> Map:
    """Return the map with an id and a next id. Format 1 has neither, so its landmarks give them."""
    known = [*content.landmarks, *content.rejected]
    gone = content.changes.gone if content.changes else ()
    first = [(own.id, own.name, own.position) for own in known[:100]]
    return replace(
        content,
        id=content.id or (new_map_id(content.frame, first) if first else ""),
        next_id=max(content.next_id, id_after([*known, *gone])),
    )


def landmark_entry(own: Landmark) -> dict[str, Any]:
    """Return a landmark's keys in map.json. What is unknown is left out."""
    entry = {"id": own.id, **_description_entry(own.description)}
    entry["size"] = [round(metres, 3) for metres in own.size]
    entry["sigma"], entry["sightings"] = round(own.sigma, 3), own.sightings
    optional = {
        "facing": None if own.facing is None else round(own.facing % math.tau, 2),
        "first_seen_ns": own.first_seen_ns,
        "last_seen_ns": own.last_seen_ns,
        "review": own.review,
        "detected": own.detected and _description_entry(own.detected),
    }
    entry.update((key, value) for key, value in optional.items() if value is not None)
    return {**entry, **own.user_keys} if own.user_keys else entry


def _description_entry(own: Description) -> dict[str, Any]:
    entry: dict[str, Any] = {"class": own.name}
    if own.kind:
        entry["kind"] = own.kind
        if own.kind_score is not None:
            entry["kind_score"] = round(own.kind_score, 3)
    entry["position"] = [round(metres, 3) for metres in own.position]
    return entry


def encode_map(content: Map, files: Sequence[str]) -> bytes:
    """`files` are those written beside it, which are thus known to be ours."""
    tiles = (
        {"at": at, "votes": _base64(own.packed_votes), "heights": _base64(own.packed_heights)}
        for at, stack in content.grid.tiles.items()
        for own in stack
    )
    parts: dict[str, Iterable[str]] = {
        "frame": [json.dumps(content.frame)],
        "up": [json.dumps(content.up)],
        "map_id": [json.dumps(content.id)],
        "next_id": [str(content.next_id)],
        "reviews": [str(content.reviews)],
        **{key: [json.dumps(value)] for key, value in content.user_keys.items()},
        "landmarks": _lines(map(landmark_entry, content.landmarks)),
        "rejected": _lines(map(landmark_entry, content.rejected)),
        **({"changes": [_changes_text(content.changes)]} if content.changes else {}),
        "files": [json.dumps(files)],
        "path": _table(content.path),
        "fixes": _table(content.fixes),
        "grid": _lines(tiles),
    }
    # Piece by piece, which needs little memory, and lets other threads run in between.
    with io.BytesIO() as file:
        file.write(b'{"version": %d' % FORMAT_VERSION)
        for key, pieces in parts.items():
            file.writelines(map(str.encode, itertools.chain([f",\n {json.dumps(key)}: "], pieces)))
        file.write(b"}\n")
        text = file.getvalue()
    if excess := _excess(text) or _excess_of_tiles(sum(map(len, content.grid.tiles.values()))):
        raise PdfnetError(
            f"the map would not open again ({excess}); map a smaller area into each folder"
        )
    return text


def _changes_text(changes: Changes) -> str:
    ids = {key: [own.id for own in getattr(changes, key)] for key in _CHANGES_BY_ID}
    return json.dumps({**ids, "gone": list(map(landmark_entry, changes.gone))})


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
        known = _landmarks(
            _listed(keys.pop("landmarks"), "landmarks"),
            _listed(keys.pop("rejected", []), "rejected"),
        )
        changes, grid = _changes(keys.pop("changes", None), known), _grid(keys.pop("grid", []))
        places = _rows(keys.pop("path", []), 2, "path")
        fixes = _rows(keys.pop("fixes", []), 4, "fixes")
        head = convert(_Head, {f.name: keys.pop(f.name) for f in fields(_Head) if f.name in keys})
        if abs(math.hypot(*head.up) - 1) > 0.01:
            raise PdfnetError("its `up` is not of length 1")
        content = Map(
            head.frame,
            [own for own in known if own.review != REJECTED],
            places,
            fixes,
            grid,
            head.up,
            changes,
            rejected=tuple(own for own in known if own.review == REJECTED),
            id=head.map_id,
            next_id=head.next_id,
            reviews=head.reviews,
            user_keys=keys,
        )
        return with_ids(content), head.files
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
    return json.loads(text)


def _landmark(entry: Any) -> Landmark:
    if not isinstance(entry, dict):
        raise PdfnetError(f"a landmark must have keys, and not be {reprlib.repr(entry)}")
    id_, sightings, stated = entry.pop("id"), entry.pop("sightings"), _description(entry)
    size = _numbers(entry.pop("size"), 3, 0, _LARGEST, "a size")
    (sigma,) = _numbers([entry.pop("sigma")], 1, 0, _LARGEST, "a sigma")
    if not (type(id_) is str and type(sightings) is int and sightings > 0):
        raise PdfnetError("a landmark's id must be text, and its sightings at least 1")
    review, detected = entry.pop("review", None), entry.pop("detected", None)
    if review not in (None, CONFIRMED, CORRECTED, REJECTED):
        raise PdfnetError(
            f"a review must be confirmed, corrected or rejected, not {reprlib.repr(review)}"
        )
    return Landmark(
        id_,
        stated.name,
        stated.position,
        size,
        sigma,
        sightings,
        kind=stated.kind,
        kind_score=stated.kind_score,
        facing=_optional(entry, "facing", math.tau),
        first_seen_ns=_optional(entry, "first_seen_ns", _LATEST_NS),
        last_seen_ns=_optional(entry, "last_seen_ns", _LATEST_NS),
        review=review,
        detected=(_description(detected) if detected else stated) if review else None,
        user_keys=dict(entry) or None,
    )


def _description(entry: dict[str, Any]) -> Description:
    name, kind = entry.pop("class"), entry.pop("kind", None)
    if type(name) is not str or not (kind is None or type(kind) is str):
        raise PdfnetError("a landmark's class and kind must be text")
    position = _numbers(entry.pop("position"), 3, -_FAR, _FAR, "a position")
    score = _optional(entry, "kind_score", 1)
    return Description(sys.intern(name), sys.intern(kind) if kind else None, score, position)


def _optional(entry: dict[str, Any], key: str, high: float) -> Any:
    value = entry.pop(key, None)
    if value is None or (type(value) in (float, int) and -high <= value <= high):
        return value
    raise PdfnetError(f"{key} must be a number up to {high:g}, not {reprlib.repr(value)}")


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


def _landmarks(entries: list[Any], rejected: list[Any]) -> list[Landmark]:
    entries += [own | {"review": REJECTED} for own in rejected]
    # In place, since a landmark takes half the memory of its keys.
    for index, entry in enumerate(entries):
        entries[index] = _landmark(entry)
    if len({own.id for own in entries if own.id}) < len(entries):
        raise PdfnetError("its landmarks do not each have an id of their own")
    return entries


def _changes(entry: Any, known: Sequence[Landmark]) -> Changes | None:
    if entry is None:
        return None
    by_id = {own.id: own for own in known}
    listed = {key: [by_id[id_] for id_ in entry[key] if id_ in by_id] for key in _CHANGES_BY_ID}
    return Changes(gone=_landmarks(_listed(entry["gone"], "gone"), []), **listed)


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
