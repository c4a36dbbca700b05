"""From the map's frame to latitude and longitude, by the satellite fixes along the path."""

import numpy as np
from scipy.spatial import KDTree

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.earth import EQUATOR_RADIUS

_FIXES_USED, _LEAST_SPREAD = 64, 1.0
_ECCENTRICITY_SQUARED = 0.00669438


def longitudes_and_latitudes(places: Array, fixes: Array) -> Array | None:
    """`places` is (N, 2), and a row of `fixes` is x, y, latitude and longitude.

    Odometry drifts, so each place goes by the fixes nearest to it. With fixes from one spot only,
    north is unknown, and the result is None.
    """
    if len(fixes) < 2 or np.linalg.norm(fixes[:, :2].std(0)) < _LEAST_SPREAD:
        return None
    nearest = KDTree(fixes[:, :2]).query(places, min(len(fixes), _FIXES_USED))[1]
    x, y, latitude, longitude = np.moveaxis(fixes[nearest], 2, 0)
    angle = np.radians(latitude[:, :1])
    bulge = 1 - _ECCENTRICITY_SQUARED * np.sin(angle) ** 2
    east = np.radians(EQUATOR_RADIUS) * np.cos(angle) / bulge**0.5
    north = np.radians(EQUATOR_RADIUS) * (1 - _ECCENTRICITY_SQUARED) / bulge**1.5
    # As complex numbers, a turn is a product.
    ours = x + 1j * y - (places[:, :1] + 1j * places[:, 1:])
    theirs = east * _wrapped(longitude - longitude[:, :1]) + 1j * north * (
        latitude - latitude[:, :1]
    )
    our_middle, their_middle = ours.mean(1, keepdims=True), theirs.mean(1, keepdims=True)
    turn = np.angle(((theirs - their_middle) * (ours - our_middle).conj()).sum(1, keepdims=True))
    offset = their_middle - our_middle * np.exp(1j * turn)
    return np.hstack(
        [_wrapped(longitude[:, :1] + offset.real / east), latitude[:, :1] + offset.imag / north]
    )


def _wrapped(degrees: Array) -> Array:
    return np.asarray((degrees + 180) % 360 - 180)
