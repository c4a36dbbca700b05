"""Mask files as labelling tools save them: ids of 8 or 16 bits, palettes, or colours."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID, Color
from pdfnet_core.errors import PdfnetError, one_line

_log = logging.getLogger(__name__)
_MAX_STRAY_SHARE = 0.02
_UNKNOWN = -1


@dataclass(frozen=True)
class MaskCode:
    """The label that each id, and each colour, stands for."""

    ids: Mapping[int, int]
    colors: Mapping[Color, int] = field(default_factory=dict)
    advice: str = "check the data set's name and the mask"
    shared: Mapping[Color, Mapping[int, str]] = field(default_factory=dict)
    """Colours that several labels have, with those labels' names."""
    _warned: set[Path] = field(default_factory=set)

    def read(self, path: Path) -> Pixels:
        """Return the labels of a mask file. Transparent pixels are void."""
        ids, rgba = read_mask(path)
        if rgba is not None:
            labels = self._by_color(rgba)
            # Editors renumber palettes, so known colours count for more than the ids behind them.
            if ids is None or (labels.min() != _UNKNOWN and (labels != VOID).any()):
                return self._without_strays(self._told_apart(labels, ids, rgba, path), rgba, path)
        assert ids is not None
        labels = self._by_id(ids)
        if rgba is not None and rgba[..., 3].any():
            labels[(rgba[..., 3] == 0) & (labels == _UNKNOWN)] = VOID
        if labels.min() == _UNKNOWN:
            raise PdfnetError(
                f"{path} holds the value {ids[labels == _UNKNOWN].max()}, which is no class; "
                f"{self.advice}"
            )
        return labels.astype(np.uint8)

    def _by_id(self, ids: Array) -> Array:
        table = np.full(1 << 16, _UNKNOWN, np.int16)
        table[list(self.ids)] = list(self.ids.values())
        labels: Array = table[ids]
        return labels

    def _told_apart(self, labels: Array, ids: Array | None, rgba: Array, path: Path) -> Array:
        """Classes that share a colour are told apart by ids, if those agree with the colours."""
        found = {
            color: pixels
            for color in self.shared
            if (pixels := (rgba[..., :3] == color).all(2) & (rgba[..., 3] > 0)).any()
        }
        if not found:
            return labels
        by_id = np.full_like(labels, _UNKNOWN) if ids is None else self._by_id(ids)
        for color, pixels in found.items():
            labels[pixels] = np.where(
                np.isin(by_id[pixels], list(self.shared[color])), by_id[pixels], VOID
            )
        if ids is None or (labels != by_id)[rgba[..., 3] > 0].any():
            color = next(iter(found))
            raise PdfnetError(
                f"{path} has the colour {color}, which could be "
                f"{' or '.join(map(repr, self.shared[color].values()))}; give each class its own "
                "colour and save the masks again, or export shapes in place of masks"
            )
        return labels

    def _by_color(self, rgba: Array) -> Array:
        packed = rgba.view("<u4")[..., 0] & 0xFFFFFF
        labels = np.full(packed.shape, _UNKNOWN, np.int16)
        for (red, green, blue), label in ({(0, 0, 0): VOID} | dict(self.colors)).items():
            labels[packed == red | green << 8 | blue << 16] = label
        labels[rgba[..., 3] == 0] = VOID
        return labels

    def _without_strays(self, labels: Array, rgba: Array, path: Path) -> Pixels:
        stray = labels == _UNKNOWN
        if stray.mean() > _MAX_STRAY_SHARE:
            colors, counts = np.unique(rgba[stray][:, :3], axis=0, return_counts=True)
            raise PdfnetError(
                f"{stray.mean():.0%} of {path} is in colours of no class, most of all "
                f"{tuple(colors[counts.argmax()].tolist())}; give each class its colour in the "
                "class list, and save masks as PNG without smoothing"
            )
        if stray.any() and path not in self._warned:
            self._warned.add(path)
            _log.warning("%s: %d pixels in stray colours count as void", path, stray.sum())
        return np.where(stray, VOID, labels).astype(np.uint8)


def shared_colors(classes: Iterable[tuple[int, str, Color]]) -> dict[Color, dict[int, str]]:
    """Return `MaskCode.shared` for classes given as their label, name and colour."""
    by_color: dict[Color, dict[int, str]] = {}
    for label, name, color in classes:
        by_color.setdefault(color, {})[label] = name
    return {color: names for color, names in by_color.items() if len(names) > 1}


def read_mask(path: Path) -> tuple[Array | None, Array | None]:
    """Return a file's ids and its RGBA colours. A palette, or grey saved as colour, has both."""
    try:
        with Image.open(path) as image:
            if image.format == "JPEG":
                raise PdfnetError(f"{path} is a JPEG, which blurs class ids; save masks as PNG")
            if image.mode in ("1", "L") or image.mode.startswith("I"):
                return np.asarray(image).clip(0).astype(np.uint16), None
            rgba = np.array(image.convert("RGBA"))
            if image.mode == "P":
                return np.asarray(image), rgba
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise PdfnetError(
            f"{path} is not a readable mask ({one_line(error)}); replace it"
        ) from error
    grey = (rgba[..., :1] == rgba[..., 1:3]).all()
    return (np.where(rgba[..., 3], rgba[..., 0], VOID) if grey else None), rgba
