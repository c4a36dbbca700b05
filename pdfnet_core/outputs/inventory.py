"""A map's landmarks as lists for other programs: landmarks.csv, map.geojson and changes.json."""

import csv
import io
import json
import math
import re
import time
from collections.abc import Sequence

from pdfnet_core.geometry.header import SECOND
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.map import Map
from pdfnet_core.outputs.map_format import landmark_entry

CHANGES_VERSION = 1
OnEarth = Sequence[Sequence[float]]
"""Each landmark's longitude and latitude in degrees, which are NaN where they are unknown."""

_COLUMNS = (
    *("id", "class", "kind", "kind_score", "x", "y", "z", "latitude", "longitude"),
    *("height", "width", "sigma", "sightings", "first_seen", "last_seen", "review", "change"),
    "crop",
)
_PLAIN_NUMBER = re.compile(r"[1-9][0-9]{0,14}")
# Some spreadsheets split at a semicolon or a tab, so a formula could begin after one.
_LATER_FORMULA = re.compile(r"""([;\t\r\n])(?=[ "]*[=+@-])""")


def changes_by_id(content: Map) -> dict[str, str]:
    """Return what the last drive has found of each landmark, if it was compared with a map."""
    groups = vars(content.changes) if content.changes else {}
    return {own.id: change for change, landmarks in groups.items() for own in landmarks}


def encode_csv(content: Map, on_earth: OnEarth, crops: dict[str, str]) -> bytes:
    """`crops` gives the name of a landmark's picture by its id."""
    changes, placed = changes_by_id(content), zip(content.landmarks, on_earth, strict=True)
    by_id = sorted(placed, key=lambda pair: (len(pair[0].id), pair[0].id))
    with io.StringIO() as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        writer.writerows(
            (
                *map(_as_text, (own.id, own.name, own.kind or "")),
                "" if own.kind_score is None else f"{own.kind_score:.3f}",
                *(f"{metres:.3f}" for metres in own.position),
                *(("", "") if math.isnan(latitude) else (f"{latitude:.8f}", f"{longitude:.8f}")),
                f"{own.size[2]:.2f}",
                f"{own.size[0]:.2f}",
                f"{own.sigma:.3f}",
                own.sightings,
                utc(own.first_seen_ns),
                utc(own.last_seen_ns),
                own.review,
                changes.get(own.id),
                crops.get(own.id),
            )
            for own, (longitude, latitude) in by_id
        )
        # Excel takes a file without a byte order mark for a legacy encoding.
        return file.getvalue().encode("utf-8-sig", "replace")


def _as_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet could take for a formula, a number or a date."""
    is_safe = not text or text[0].isalpha() or _PLAIN_NUMBER.fullmatch(text)
    return _LATER_FORMULA.sub(r"\1'", text if is_safe else f"'{text}").replace("\0", "")


def utc(stamp_ns: int | None) -> str:
    """Return a stamp in a form that spreadsheets read as a date and time."""
    if stamp_ns is None:
        return ""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(stamp_ns // SECOND))


def encode_geojson(content: Map, on_earth: OnEarth) -> bytes:
    features = (
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": place},
            "properties": _properties(own),
        }
        for own, place in zip(content.landmarks, on_earth, strict=True)
        if not math.isnan(place[0])
    )
    # One by one, since a large map's features would take more memory than the map.
    listed = ", ".join(map(json.dumps, features))
    return f'{{"type": "FeatureCollection", "features": [{listed}]}}'.encode()


def _properties(own: Landmark) -> dict[str, object]:
    properties = {
        "id": own.id,
        "class": own.name,
        "kind": own.kind,
        "kind_score": own.kind_score and round(own.kind_score, 3),
        "width": round(own.size[0], 2),
        "height": round(own.size[2], 2),
        "sigma": round(own.sigma, 3),
        "sightings": own.sightings,
        "review": own.review,
    }
    return {key: value for key, value in properties.items() if value is not None}


def encode_changes(content: Map) -> bytes:
    """List the landmarks as they are now, so a review corrects them, and drops the rejected."""
    assert content.changes
    now = {own.id: own for own in content.landmarks}
    parts = [f'"version": {CHANGES_VERSION}, "map_id": {json.dumps(content.id)}']
    parts.append(f'"frame": {json.dumps(content.frame)}')
    for change, landmarks in vars(content.changes).items():
        if change != "gone":
            landmarks = [now[own.id] for own in landmarks if own.id in now]
        lines = ",".join(f"\n  {json.dumps(landmark_entry(own))}" for own in landmarks)
        parts.append(f'"{change}": [{lines}]')
    return ("{" + ",\n ".join(parts) + "}\n").encode()
