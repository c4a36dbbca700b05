"""The file of verdicts that map.html saves, and what it does to a map."""

import json
import logging
import math
import reprlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_core.mapping.landmark import CONFIRMED, CORRECTED, REJECTED, Landmark
from pdfnet_core.mapping.map import Map
from pdfnet_core.settings import bounded, check_version, convert

VERDICTS_VERSION = 1
SAME_PLACE = 2.0
"""A landmark that is more metres than this from where the page had it is another landmark."""
_UNREVIEWED = "unreviewed"
_FAR = 1e8
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    """Class, kind and position are None where they stay as they are. An empty kind is none."""

    id: str
    verdict: Literal["confirmed", "corrected", "rejected", "unreviewed"]
    name: str | None = None
    kind: str | None = None
    position: tuple[float, float, float] | None = bounded(None, -_FAR, _FAR)
    detected_class: str | None = None
    detected_at: tuple[float, float, float] | None = None
    """Two copies of a map that were driven on separately give the same ids to different things."""


def read_verdicts(path: Path, content: Map) -> list[Verdict]:
    """Return the file's verdicts. If any was not made for this map, the whole file is refused."""
    try:
        keys = json.loads(path.read_bytes())
        if not (isinstance(keys, dict) and isinstance(keys.get("verdicts"), list)):
            raise PdfnetError("it has no list of `verdicts`")
        check_version(keys, VERDICTS_VERSION)
        map_id = convert(str, keys.get("map_id"), "map_id")
        verdicts = [_verdict(own, index) for index, own in enumerate(keys["verdicts"])]
        for id_, count in Counter(own.id for own in verdicts).items():
            if count > 1:
                raise PdfnetError(f"it has {count} verdicts on landmark {id_!r}")
    except (PdfnetError, ValueError, RecursionError) as error:
        raise PdfnetError(
            f"{path} cannot be read as verdicts ({one_line(error)}), so nothing is changed; "
            "mend it, or save it again from map.html"
        ) from error
    if cause := _why_not_for(content, map_id, verdicts):
        raise PdfnetError(
            f"{path} is for another map ({cause}), so nothing is changed; "
            "give the folder whose map.html saved it"
        )
    return verdicts


def _verdict(entry: Any, index: int) -> Verdict:
    if isinstance(entry, dict):
        if "kind" in entry:
            entry["kind"] = "" if entry["kind"] is None else entry["kind"]
        if "class" in entry:
            entry["name"] = convert(str, entry.pop("class"), f"verdicts.{index}.class").strip()
            if not entry["name"]:
                raise PdfnetError(f"verdicts.{index}.class is empty")
    return convert(Verdict, entry, f"verdicts.{index}")


def _why_not_for(content: Map, map_id: str, verdicts: Sequence[Verdict]) -> str:
    if map_id != content.id:
        return f"its map_id is {reprlib.repr(map_id)}, and this map's is {content.id!r}"
    known = {own.id: own for own in (*content.landmarks, *content.rejected)}
    for own in verdicts:
        if own.id not in known:
            was_given = (
                own.id.isascii() and own.id.isdecimal() and int(own.id[:19]) < content.next_id
            )
            if not was_given:
                return f"this map has never had a landmark {reprlib.repr(own.id)}"
            continue
        name, _, _, position = known[own.id].detected or known[own.id].description
        is_elsewhere = math.dist(own.detected_at or position, position) > SAME_PLACE
        if is_elsewhere or own.detected_class not in (None, name):
            return f"landmark {reprlib.repr(own.id)} is another thing in this copy of the map"
    return ""


def apply_verdicts(content: Map, verdicts: Sequence[Verdict]) -> tuple[Map, list[Landmark]]:
    """Return the map that results, and the landmarks that the verdicts have changed."""
    known = {own.id: own for own in (*content.landmarks, *content.rejected)}
    if gone := [own.id for own in verdicts if own.id not in known]:
        _log.warning(
            "these landmarks have left the map since, and are skipped: %s", ", ".join(gone)
        )
    judged = (_judged(known[own.id], own) for own in verdicts if own.id in known)
    changed = [own for own in judged if own != known[own.id]]
    return with_reviewed(content, changed, content.reviews + bool(changed)), changed


def _judged(landmark: Landmark, own: Verdict) -> Landmark:
    if own.verdict == _UNREVIEWED:
        return landmark.reviewed(None, landmark.description)
    kind = landmark.kind if own.kind is None else own.kind.strip() or None
    stated = landmark.description._replace(
        name=own.name or landmark.name, kind=kind, position=own.position or landmark.position
    )
    if own.verdict != REJECTED or kind != landmark.kind:
        stated = stated._replace(kind_score=1.0 if kind else None)
    # Confirming a corrected landmark keeps the correction.
    is_corrected = own.verdict == CONFIRMED and landmark.review == CORRECTED
    return landmark.reviewed(CORRECTED if is_corrected else own.verdict, stated)


def with_reviewed(content: Map, reviewed: Sequence[Landmark], reviews: int) -> Map:
    """Return the map with the verdicts that these landmarks carry, and with that many `reviews`."""
    known = {own.id: own for own in (*content.landmarks, *content.rejected)}
    for own in reviewed:
        if own.id in known:
            known[own.id] = known[own.id].reviewed(own.review, own.description)
        elif own.review == REJECTED:
            known[own.id] = own
    return replace(
        content,
        landmarks=[own for own in known.values() if own.review != REJECTED],
        rejected=tuple(own for own in known.values() if own.review == REJECTED),
        reviews=reviews,
    )
