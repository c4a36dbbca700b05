"""A traffic light's colour, from the hue of its glow and the place of that in the housing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import spelling
from pdfnet_core.detection.detection import Detection

RED, YELLOW, GREEN = "red", "yellow", "green"
LIGHT = "traffic light"

# A light is judged standing up, at this size. These rows hold its three lamps.
_WIDTH, _LENGTH = 12, 27
_FIRST, _MIDDLE, _LAST = slice(3, 9), slice(11, 16), slice(18, 24)
_AXIS = slice(4, 8)
# Sky and leaves show at the box's sides.
_ACROSS = np.minimum(1.5 * np.sin(np.linspace(0, np.pi, _WIDTH)) ** 2, 1).astype(np.float32)

# Down and across from a light's middle, in its lengths: what is behind it.
_AROUND = np.array([wave(np.arange(16) * np.pi / 8) for wave in (np.sin, np.cos)])

# In degrees. A lamp's green is nearly cyan, unlike that of leaves. OpenCV halves hues.
_HUES = ((-45, 18), (18, 64), (118, 192))
_ALIKE = 16
_HUE_TABLE = np.array(
    [[(2 * hue - low) % 360 < high - low for low, high in _HUES] for hue in range(256)], np.float32
)

# Glow and brightness run from 0 to 255.
_FAINT, _STRONGEST_TINT = 9, 35
_GREEN_LEAD, _GREENER = 2, 1.5
_HOUSING_RED = 0.4
_BRIGHTER, _OVEREXPOSED, _BURNT_OUT = 20, 170, 220


def with_colors(detections: Iterable[Detection], rgb: Pixels) -> list[Detection]:
    """Return the detections, each light with its colour."""
    return [
        replace(found, state=_color_in_frame(found, rgb))
        if spelling(found.name) == LIGHT
        else found
        for found in detections
    ]


def steady_color(readings: Sequence[str | None]) -> str | None:
    """Return the commonest of a track's last few colours, and of equals the more cautious."""
    color = max((RED, YELLOW, GREEN), key=readings.count)
    votes = readings.count(color)
    if color == GREEN and (2 * votes <= len(readings) or readings[-1] in (RED, YELLOW)):
        return None
    return color if votes else None


def light_color(crop: Pixels) -> str | None:
    """Return the colour of the light that fills an RGB picture, or None if unsure."""
    is_upright = crop.shape[0] >= crop.shape[1]
    size = (_WIDTH, _LENGTH) if is_upright else (_LENGTH, _WIDTH)
    small = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    hsv = cv2.cvtColor(small if is_upright else cv2.transpose(small), cv2.COLOR_RGB2HSV)
    reds, ambers, greens = _glow_by_row(hsv).T
    red, amber, green = _above_tint(reds), _above_tint(ambers), _above_tint(greens)
    lamp = _amber_lamp(hsv, ambers) if amber >= _FAINT else None
    if lamp == _MIDDLE and amber > max(red, green):
        return YELLOW
    if lamp == _FIRST and is_upright:
        # A camera turns an overexposed red to amber, but only red is at the top.
        red = max(red, amber)
    if green >= max(_FAINT, _GREEN_LEAD * red) and not _is_sky(hsv, greens, is_upright):
        return GREEN
    return RED if red >= max(_FAINT, green, _HOUSING_RED * amber) else None


def _color_in_frame(found: Detection, rgb: Pixels) -> str | None:
    """A dark light leaves room in its box for the sky, which some cameras tint as a green lamp."""
    if (color := light_color(crop := rgb[found.window])) != GREEN:
        return color
    (x, y), reach = found.center, max(found.box[2:])
    rows = np.clip(y + reach * _AROUND[0], 0, rgb.shape[0] - 1).astype(int)
    columns = np.clip(x + reach * _AROUND[1], 0, rgb.shape[1] - 1).astype(int)
    small = cv2.resize(crop, (_WIDTH, _WIDTH), interpolation=cv2.INTER_AREA)
    own, behind = (cv2.cvtColor(p, cv2.COLOR_RGB2HSV) for p in (small, rgb[None, rows, columns]))
    greens = _glow(own) * _HUE_TABLE[:, 2].take(own[..., 0].astype(int))
    is_alike = abs(behind[..., 0].astype(int) - own[..., 0].flat[greens.argmax()]) <= _ALIKE / 2
    sky = np.sort(_glow(behind) * is_alike, None)[len(rows) * 2 // 3]
    return GREEN if greens.max() > _GREENER * sky else None


def _glow(hsv: Array) -> Array:
    value = hsv[..., 2] / np.float32(255)
    return np.asarray(hsv[..., 1] * value * value)


def _is_sky(hsv: Array, greens: Array, is_upright: bool) -> bool:
    """Tinted sky is green at the red lamp's end too. So is a halo, but that has a bright core."""
    first, last = greens[: _FIRST.stop].max(), greens[_LAST.start :].max()
    is_at_one_end = greens.max() - 2 * (first if is_upright else min(first, last)) >= _FAINT
    core = cv2.mean(hsv[_FIRST.start : _LAST.stop, _AXIS])[2]
    has_core = core > min(cv2.mean(hsv)[2] + _BRIGHTER, _BURNT_OUT)
    return not (is_at_one_end or (has_core and greens.max() > _STRONGEST_TINT))


def _above_tint(glow: Array) -> float:
    """A windscreen or the sky tints every row, but only so much; a halo at night is stronger."""
    rows: list[float] = sorted(glow.tolist())
    return rows[-1] - min(1.5 * rows[_LENGTH // 3], _STRONGEST_TINT)


def _glow_by_row(hsv: Array) -> Array:
    """Return each row's strongest red, amber and green. A burnt-out lamp has them in its halo."""
    glow = _glow(hsv) * _ACROSS
    # NumPy finds the largest along the first axis many times faster.
    by_column = _HUE_TABLE.take(hsv[..., 0].T, 0) * glow.T[..., None]
    by_row: Array = cv2.blur(by_column, (3, 3)).max(0)
    return by_row


def _amber_lamp(hsv: Array, amber: Array) -> slice | None:
    """Return the rows of an amber lamp. A yellow housing is as bright and amber all along."""
    lamps = _FIRST, _MIDDLE, _LAST
    brightness = [cv2.mean(hsv[rows, _AXIS])[2] for rows in lamps]
    glow = [float(amber[rows].max()) for rows in lamps]
    lit = glow.index(max(glow))
    others = [index for index in range(3) if index != lit]
    is_brighter = all(brightness[lit] > brightness[i] + _BRIGHTER for i in others)
    is_alone = all(glow[lit] > 3 * glow[i] for i in others)
    is_lit = is_alone or (is_brighter and brightness[lit] >= _OVEREXPOSED)
    return lamps[lit] if is_lit else None
