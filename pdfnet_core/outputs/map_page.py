"""map.html: the page in `page/`, with a map's landmarks, crops and ground inside it."""

import base64
import json
import math
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import cv2
import numpy as np

from pdfnet_core.drawing.plan import class_style, ground_colors
from pdfnet_core.images import encode_image
from pdfnet_core.mapping.grid import FREE, OCCUPIED, Raster, main_part
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.level import is_mirrored, levelling
from pdfnet_core.mapping.map import Map
from pdfnet_core.outputs.inventory import OnEarth, changes_by_id, utc
from pdfnet_core.outputs.verdicts import SAME_PLACE, VERDICTS_VERSION


class PageLimits(NamedTuple):
    landmarks: int
    crop_bytes: int
    """Further crops are not in the page, which shows them from the folder beside it."""
    ground_side: int
    path_places: int


WHOLE_PAGE = PageLimits(200_000, 32 << 20, 4096, 200_000)
BRIEF_PAGE = PageLimits(10_000, 1 << 20, 1024, 20_000)
"""For a node, which saves again and again."""


def encode_page(
    content: Map,
    raster: Raster | None,
    on_earth: OnEarth,
    crops: dict[str, str],
    limits: PageLimits,
) -> bytes:
    """`crops` gives the name of a landmark's picture by its id."""
    changes, gone = changes_by_id(content), content.changes.gone if content.changes else ()
    every = [*content.landmarks, *gone, *content.rejected]
    shown = _chosen(every, changes, limits.landmarks)
    rows, room = [], limits.crop_bytes
    for index in shown:
        own = every[index]
        crop = crops.get(own.id)
        if own.crop and len(own.crop) <= room:
            crop, room = _data_url("jpeg", own.crop), room - len(own.crop)
        place = on_earth[index] if index < len(on_earth) else [math.nan]
        rows.append(_row(own, changes.get(own.id), place, crop))
    # The page's plan has x to the right and y up, and looks down on the ground as map.png does.
    order = [1, 0, 2] if is_mirrored(content.up) else [0, 1, 2]
    axes = levelling(content.up)[order, :3]
    step = len(content.path) // limits.path_places + 1
    path = np.reshape(content.path[::step], (-1, 2))[:, order[:2]]
    places = np.reshape([every[index].position for index in shown], (-1, 3)) @ axes[:2].T
    data = {
        "verdictsVersion": VERDICTS_VERSION,
        "samePlace": SAME_PLACE,
        "mapId": content.id,
        "frame": content.frame,
        "axes": axes.tolist(),
        "bounds": _bounds(np.vstack([path, places])),
        "path": path.tolist(),
        "pathStep": step,
        "ground": raster and _ground(raster, is_mirrored(content.up), limits.ground_side),
        "styles": [[name, *class_style(name)] for name in sorted({row["class"] for row in rows})],
        "leftOut": len(every) - len(rows),
    }
    # One by one, which lets other threads run in between.
    listed = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
    return _filled(f'{json.dumps(data)[:-1]}, "landmarks": [\n{listed}]}}')


def _chosen(landmarks: Sequence[Landmark], changes: dict[str, str], most: int) -> Sequence[int]:
    """Return the indices of at most `most`: the new and the gone, and then the latest seen."""
    if len(landmarks) <= most:
        return range(len(landmarks))
    urgency = [(changes.get(own.id) in ("new", "gone"), own.last_seen_ns or 0) for own in landmarks]
    return sorted(sorted(range(len(landmarks)), key=urgency.__getitem__)[-most:])


def _row(
    own: Landmark, change: str | None, on_earth: Sequence[float], crop: str | None
) -> dict[str, Any]:
    row: dict[str, Any] = {
        "id": own.id,
        "class": own.name,
        "kind": own.kind,
        "kindScore": own.kind_score and round(own.kind_score, 3),
        "position": [round(metres, 3) for metres in own.position],
        "height": round(own.size[2], 2),
        "sightings": own.sightings,
        "firstSeen": utc(own.first_seen_ns),
        "lastSeen": utc(own.last_seen_ns),
        "onEarth": None if math.isnan(on_earth[0]) else on_earth,
        "change": change,
        "review": own.review,
        "crop": crop,
    }
    if own.detected:
        name, kind, _, position = own.detected
        row["detected"] = {"class": name, "kind": kind, "position": [round(m, 3) for m in position]}
    return {key: value for key, value in row.items() if value is not None}


def _bounds(places: Any) -> list[float]:
    """Return the left, bottom, right and top of the first view, in metres."""
    places = places[main_part(places)] if len(places) else np.zeros((1, 2))
    return [*places.min(0).tolist(), *places.max(0).tolist()]


def _ground(raster: Raster, mirrored: bool, max_side: int) -> dict[str, Any]:
    """Return a picture of the grid, and its left, bottom, width and height in metres."""
    cells, origin = (raster.cells.T, raster.origin[::-1]) if mirrored else raster[:2]
    scale = min(max_side / max(cells.shape), 1)
    size = [max(round(side * scale), 1) for side in cells.shape[::-1]]
    shifted = np.ascontiguousarray(cells[::-1]).view(np.uint8) + np.uint8(1)
    picture = ground_colors(cv2.resize(shifted, size, interpolation=cv2.INTER_NEAREST))
    colors = ground_colors(np.array([[FREE + 1, OCCUPIED + 1]], np.uint8))[0].tolist()
    return {
        "legend": list(zip(("free", "occupied"), colors, strict=True)),
        "picture": _data_url("png", encode_image(picture, ".png")),
        "box": [*map(float, origin), *(side * raster.resolution for side in cells.shape[::-1])],
    }


def _data_url(kind: str, picture: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _filled(data: str) -> bytes:
    folder = resources.files("pdfnet_core.outputs") / "page"
    page = (folder / "map.html").read_text("utf-8")
    for name in ("map.css", "verdicts.js", "plan.js", "panel.js"):
        page = page.replace(f"/* {name} */", (folder / name).read_text("utf-8"))
    # Without a `<`, no name can end the element that holds the data.
    return page.replace("/* data */", data.replace("<", "\\u003c")).encode()
