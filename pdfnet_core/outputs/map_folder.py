"""A map's files. map.json names the others, so that saving replaces none of the user's."""

import hashlib
import logging
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import yaml

from pdfnet_core.drawing.plan import draw_plan
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import write_atomically
from pdfnet_core.images import encode_image
from pdfnet_core.mapping.grid import FREE, OCCUPIED, Raster
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.level import is_mirrored
from pdfnet_core.mapping.map import Map
from pdfnet_core.outputs.inventory import OnEarth, encode_changes, encode_csv, encode_geojson
from pdfnet_core.outputs.map_format import encode_map, read_map, with_ids
from pdfnet_core.outputs.map_page import WHOLE_PAGE, PageLimits, encode_page
from pdfnet_core.signals import uninterrupted

MAP, CROPS, PAGE = "map.json", "crops", "map.html"
_CSV, _CHANGES = "landmarks.csv", "changes.json"
_PLAN, _GEOJSON, _GRID = "map.png", "map.geojson", "drivable"
BESIDE = _PLAN, _GEOJSON, _CSV, PAGE, _CHANGES, f"{_GRID}.yaml", f"{_GRID}.png"

_log = logging.getLogger(__name__)
_CROP = re.compile(r"crops/([0-9]{1,40}|id_[0-9a-f]{16})\.jpg")
_LEVEL = re.compile(r"drivable_[0-9]+\.(yaml|png)")
_FURTHER = re.compile(r"map_[0-9]+")
_MAX_GRID_SIDE = 8192


class NotOursError(PdfnetError):
    """Saving would replace a file that is somebody else's."""

    def __init__(self, what: str, fix: str) -> None:
        self.cause = f"{what}, and is kept"
        super().__init__(f"{self.cause}; {fix}")


def map_files(folder: Path) -> list[Path]:
    """Return the files of the map in a folder, map.json last. A damaged one is refused."""
    return _paths(folder, read_map(folder / MAP)[1]) if (folder / MAP).exists() else []


def further_maps(folder: Path) -> list[Path]:
    """Return the folders of the other maps that were made from the same recording."""
    names = read_map(folder / MAP)[1] if (folder / MAP).exists() else ()
    return [folder / name for name in names if _FURTHER.fullmatch(name)]


def _paths(folder: Path, names: Iterable[str]) -> list[Path]:
    ours = (own for own in names if own in BESIDE or _CROP.fullmatch(own) or _LEVEL.fullmatch(own))
    return [folder / name for name in (*ours, MAP)]


def load_map(folder: Path) -> Map:
    return load_map_and_files(folder)[0]


def load_map_and_files(folder: Path) -> tuple[Map, list[Path]]:
    content, names = read_map(folder / MAP)
    listed = set(names)

    def with_crop(own: Landmark) -> Landmark:
        name = _crop_name(own.id)
        is_there = name in listed and (folder / name).is_file()
        return replace(own, crop=(folder / name).read_bytes()) if is_there else own

    changes = content.changes
    content = replace(
        content,
        landmarks=list(map(with_crop, content.landmarks)),
        rejected=tuple(map(with_crop, content.rejected)),
        changes=changes and replace(changes, gone=list(map(with_crop, changes.gone))),
    )
    return content, _paths(folder, names)


def _crop_name(id_: str) -> str:
    """A user's own id can be any text, so only a number goes into a file's name as it is."""
    if id_.isdecimal() and _CROP.fullmatch(name := f"{CROPS}/{id_}.jpg"):
        return name
    return f"{CROPS}/id_{hashlib.sha256(ascii(id_).encode()).hexdigest()[:16]}.jpg"


def save_map(
    folder: Path,
    content: Map,
    earlier: Sequence[Path] | None = None,
    further: Sequence[str] = (),
    said: set[str] | None = None,
    page: PageLimits = WHOLE_PAGE,
) -> list[Path]:
    """Replace the folder's map, if it has one, and return the new one's files.

    `earlier` are the old one's, if they are known. `further` are the folders of `further_maps`.
    `said` gathers the warnings, so that the next save of the same map does not repeat them.
    """
    said = set() if said is None else said
    content, gone = with_ids(content), content.changes.gone if content.changes else ()
    pictures = {
        own.id: own.crop for own in (*content.landmarks, *content.rejected, *gone) if own.crop
    }
    crops = {id_: _crop_name(id_) for id_ in pictures}
    files = {crops[id_]: picture for id_, picture in pictures.items()}
    raster = content.grid.raster(_MAX_GRID_SIDE)
    files[_PLAN] = encode_image(draw_plan(content, raster), ".png")
    if raster:
        files |= _for_map_server(raster, _GRID)
    if not content.grid.fits_in(raster):
        _warn_once(
            said,
            "%s leaves out ground that is kilometres from the rest; %s has all of it",
            folder / f"{_GRID}.yaml",
            MAP,
        )
    for level in range(1, content.grid.level_count()):
        if further_level := content.grid.raster(_MAX_GRID_SIDE, level):
            files |= _for_map_server(further_level, f"{_GRID}_{level + 1}")
    if (on_earth := _on_earth(content, said)) is None:
        on_earth = [(math.nan, math.nan)] * len(content.landmarks)
    else:
        files[_GEOJSON] = encode_geojson(content, on_earth)
    files[_CSV] = encode_csv(content, on_earth, crops)
    files[PAGE] = encode_page(content, raster, on_earth, crops, page)
    if content.changes:
        files[_CHANGES] = encode_changes(content)
    known = set(map_files(folder) if earlier is None else earlier)
    paths = {folder / name: own for name, own in files.items()}
    for path in paths.keys() - known:
        if path.exists():
            raise NotOursError(f"{path} is not known as a part of the map", "move it away")
    text = encode_map(content, [*files, *further])
    with uninterrupted():
        # First, so that whatever happens, no file is removed that the map on the disk names.
        write_atomically(folder / MAP, text)
        for path in known - {*paths, folder / MAP}:
            path.unlink(missing_ok=True)
        for path, own in paths.items():
            if not (path.is_file() and path.read_bytes() == own):
                write_atomically(path, own)
    return [*paths, folder / MAP]


def _warn_once(said: set[str], message: str, *values: object) -> None:
    if message not in said:
        said.add(message)
        _log.warning(message, *values)


def _for_map_server(raster: Raster, name: str) -> dict[str, bytes]:
    shades = np.full(256, 205, np.uint8)
    shades[FREE], shades[OCCUPIED] = 254, 0
    about = {
        "image": f"{name}.png",
        "mode": "trinary",
        "resolution": raster.resolution,
        "origin": [round(metres, 3) for metres in (*raster.origin, 0.0)],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    return {
        f"{name}.png": encode_image(cv2.LUT(raster.cells[::-1].view(np.uint8), shades), ".png"),
        f"{name}.yaml": yaml.safe_dump(about, default_flow_style=None, sort_keys=False).encode(),
    }


def _on_earth(content: Map, said: set[str]) -> OnEarth | None:
    """Return None if the map has no place on the earth."""
    if not content.fixes:
        return None
    from pdfnet_core.mapping.georeference import longitudes_and_latitudes

    places, fixes = content.landmark_places(), np.array(content.fixes, float)
    if is_mirrored(content.up):
        places[:, 1], fixes[:, 1] = -places[:, 1], -fixes[:, 1]
    on_earth = longitudes_and_latitudes(places, fixes)
    if on_earth is None:
        _warn_once(
            said, "no %s: the satellite fixes are all from one spot; drive further", _GEOJSON
        )
        return None
    if lost := int(np.isnan(on_earth[:, 0]).sum()):
        _warn_once(
            said,
            "%s lacks %d landmarks, near which most satellite fixes disagree with the path; "
            "check the receiver",
            _GEOJSON,
            lost,
        )
    return list(on_earth.round(8).tolist())
