"""From the map's frame to latitude and longitude, by the satellite fixes along the path."""

import numpy as np
from scipy.spatial import KDTree

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.earth import EQUATOR_RADIUS

_FIXES_USED, _MIN_SPREAD = 64, 1.0
_ECCENTRICITY_SQUARED = 0.00669438
_PAIRS_TRIED, _PLACES_AT_ONCE = 16, 500
# A fix is bad if it is off by several times what most are. In metres: what is always good enough,
# and what most must be within.
_OUTLIER, _GOOD, _WORST = 3.0, 0.1, 25.0


def longitudes_and_latitudes(places: Array, fixes: Array) -> Array | None:
    """Return WGS 84 longitude and latitude, in degrees, for places (N, 2) in the level axes.

    A row of `fixes` is x and y in metres, then latitude and longitude. Odometry drifts, so each
    place is fitted to the fixes nearest to it, and is NaN if most of those disagree with the path.
    If all fixes are from one spot, north is unknown and the result is None.
    """
    fixes = fixes[fixes[:, 2:].any(1)]
    if len(fixes) < 2 or np.linalg.norm(fixes[:, :2].std(0)) < _MIN_SPREAD:
        return None
    tree, count = KDTree(fixes[:, :2]), min(len(fixes), _FIXES_USED)
    parts = np.array_split(places, len(places) // _PLACES_AT_ONCE + 1)
    return np.vstack([_on_earth(own, fixes[np.sort(tree.query(own, count)[1])]) for own in parts])


def _on_earth(places: Array, fixes: Array) -> Array:
    """`fixes` has a table for each place, in the order of the path."""
    x, y, latitude, longitude = np.moveaxis(fixes, 2, 0)
    middle = fixes.shape[1] // 2
    parallel, meridian = (np.sort(own)[:, middle, None] for own in (latitude, longitude))
    angle = np.radians(parallel)
    bulge = 1 - _ECCENTRICITY_SQUARED * np.sin(angle) ** 2
    east = np.radians(EQUATOR_RADIUS) * np.cos(angle) / bulge**0.5
    north = np.radians(EQUATOR_RADIUS) * (1 - _ECCENTRICITY_SQUARED) / bulge**1.5
    # With positions as complex numbers, a rotation is a multiplication.
    ours = x + 1j * y - (places[:, :1] + 1j * places[:, 1:])
    theirs = east * _wrapped(longitude - meridian) + 1j * north * (latitude - parallel)
    errors = _errors_by_the_best_pair(ours, theirs)
    for _ in range(2):
        usual = np.sort(errors)[:, middle, None]
        rotation, offset = _fit(ours, theirs, errors <= np.maximum(_OUTLIER * usual, _GOOD))
        errors = abs(ours * rotation + offset - theirs)
    found = np.hstack([_wrapped(meridian + offset.real / east), parallel + offset.imag / north])
    return np.where(usual < _WORST, found, np.nan)


def _errors_by_the_best_pair(ours: Array, theirs: Array) -> Array:
    """Return each fix's residual, in metres, under a least-median-of-squares fit to pairs."""
    count = ours.shape[1]
    first = np.linspace(0, count - 1, _PAIRS_TRIED).astype(int)
    strides = np.maximum(count // (2 + np.arange(_PAIRS_TRIED) % 3), 1)
    pairs = np.stack([first, (first + strides) % count], 1)
    rotation, offset = _fit(ours[:, pairs], theirs[:, pairs], np.ones(2))
    errors = abs(ours[:, None] * rotation + offset - theirs[:, None])
    best = np.sort(errors)[..., count // 2].argmin(1)
    return np.asarray(errors[np.arange(len(errors)), best])


def _fit(ours: Array, theirs: Array, weights: Array) -> tuple[Array, Array]:
    """Return the rotation and translation, as complex numbers, that best take ours to theirs."""
    weights = weights / weights.sum(-1, keepdims=True)
    our_middle, their_middle = ((own * weights).sum(-1, keepdims=True) for own in (ours, theirs))
    products = weights * (theirs - their_middle) * (ours - our_middle).conj()
    rotation = np.exp(1j * np.angle(products.sum(-1, keepdims=True)))
    return rotation, their_middle - our_middle * rotation


def _wrapped(degrees: Array) -> Array:
    return np.asarray((degrees + 180) % 360 - 180)
