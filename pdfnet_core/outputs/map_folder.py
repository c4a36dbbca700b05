"""A map's files. map.json names the others, so that saving replaces none of the user's."""

import json
import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import write_atomically
from pdfnet_core.mapping.grid import FREE, OCCUPIED, Raster
from pdfnet_core.mapping.mapper import Map
from pdfnet_core.media.images import encode_image
from pdfnet_core.outputs.map_format import encode_map, read_map
from pdfnet_core.outputs.plan import draw_plan
from pdfnet_core.signals import uninterrupted

MAP = "map.json"
BESIDE = _PLAN, _GEOJSON, _GRID_YAML, _GRID_IMAGE = (
    "map.png",
    "map.geojson",
    "drivable.yaml",
    "drivable.png",
)

_log = logging.getLogger(__name__)
_CROP = re.compile(r"crops/[0-9]+\.jpg")
_MAX_GRID_SIDE = 8192


def map_files(folder: Path) -> list[Path]:
    """Return the files of the map in a folder, map.json last. A damaged one is refused."""
    if not (folder / MAP).exists():
        return []
    names = read_map(folder / MAP)[1]
    return [folder / name for name in names if name in BESIDE or _CROP.fullmatch(name)] + [
        folder / MAP
    ]


def load_map(folder: Path) -> Map:
    content, names = read_map(folder / MAP)
    crops = {
        Path(name).stem: (folder / name).read_bytes()
        for name in names
        if _CROP.fullmatch(name) and (folder / name).is_file()
    }
    return replace(
        content, landmarks=[replace(own, crop=crops.get(own.id)) for own in content.landmarks]
    )


def save_map(folder: Path, content: Map) -> None:
    """Replace the folder's map, if it has one."""
    files = {f"crops/{own.id}.jpg": own.crop for own in content.landmarks if own.crop}
    raster = content.grid.raster(_MAX_GRID_SIDE)
    files[_PLAN] = encode_image(draw_plan(content, raster), ".png")
    if raster:
        files |= _for_map_server(raster)
    if content.fixes:
        files |= _geojson(content)
    earlier, paths = set(map_files(folder)), {folder / name: own for name, own in files.items()}
    for path in paths.keys() - earlier:
        if path.exists():
            raise PdfnetError(
                f"{path} is not known as a part of the map, and is kept; move it away"
            )
    with uninterrupted():
        for path in earlier - {*paths, folder / MAP}:
            path.unlink(missing_ok=True)
        write_atomically(folder / MAP, encode_map(content, list(files)))
        for path, own in paths.items():
            write_atomically(path, own)


def _for_map_server(raster: Raster) -> dict[str, bytes]:
    shades = np.full(256, 205, np.uint8)
    shades[FREE], shades[OCCUPIED] = 254, 0
    about = {
        "image": _GRID_IMAGE,
        "mode": "trinary",
        "resolution": raster.resolution,
        "origin": [round(metres, 3) for metres in (*raster.origin, 0.0)],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    return {
        _GRID_IMAGE: encode_image(shades[raster.cells[::-1]], ".png"),
        _GRID_YAML: yaml.safe_dump(about, default_flow_style=None, sort_keys=False).encode(),
    }


def _geojson(content: Map) -> dict[str, bytes]:
    from pdfnet_core.mapping.georeference import longitudes_and_latitudes

    places = np.reshape([own.position[:2] for own in content.landmarks], (-1, 2))
    on_earth = longitudes_and_latitudes(places, np.array(content.fixes))
    if on_earth is None:
        _log.warning("no %s: the satellite fixes are all from one spot; drive further", _GEOJSON)
        return {}
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": place},
            "properties": {
                "id": own.id,
                "class": own.name,
                "width": round(own.size[0], 2),
                "height": round(own.size[2], 2),
                "sigma": round(own.sigma, 3),
                "sightings": own.sightings,
            },
        }
        for own, place in zip(content.landmarks, on_earth.round(8).tolist(), strict=True)
    ]
    return {_GEOJSON: json.dumps({"type": "FeatureCollection", "features": features}).encode()}
