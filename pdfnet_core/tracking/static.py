"""Matching poles, signs and lights, by where an object that stands still would be.

A pole moves further between frames than it is wide. Seen from a vehicle, it streams away from the
vanishing point, faster the nearer it gets.
"""

import math
from collections.abc import Sequence

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.tracking.track import NOMINAL_PERIOD, Track, firm_move

GATE = 8.0
MEMORY_SECONDS = 0.65

_TENTATIVE_COST = 2.0
_MISS_COST = 2.0
_SHIFTS_TRIED = 16
# Lengths are in frame widths, so that they hold for any resolution; rates are for a second.
_POSITION_NOISE = 0.003
_UNKNOWN_SPEED = 0.02
_UNKNOWN_EXPANSION = 0.5
_SPEED_CHANGE = 0.03
_MAX_TURN = 0.6


def costs(
    tracks: Sequence[Track], now: float, groups: Sequence[str], centers: Array, sizes: Array
) -> Array:
    """Return the cost of each track (row) taking each detection. From `GATE` on, it may not."""
    expected, spread = _predict(tracks, now)
    known = np.array([track.size for track in tracks])[:, None]
    offsets = firm_move(centers - expected[:, None], sizes - known)
    growth = np.log((sizes + _POSITION_NOISE) / (known + _POSITION_NOISE))
    total = 2 * (growth**2).sum(2) + _TENTATIVE_COST * np.array([[not t.id] for t in tracks])
    total[np.array([[track.group] for track in tracks]) != np.array(groups)] = GATE
    total += [[_miss_cost(track, now)] for track in tracks]
    total += (offsets[..., 1] / spread[:, 1:]) ** 2
    reach = _MAX_TURN * (now - max(track.seen_at for track in tracks))
    return _add_lateral_cost(total, offsets[..., 0], spread[:, :1], reach)


def velocity(track: Track, elapsed: float, center: Array, size: Array) -> Array:
    """Return the track's velocity, now that it is seen at `center`."""
    measured = (center - track.center) / elapsed
    # The mean velocity since the last sighting lags behind that of an approaching object.
    measured = measured * (1 + elapsed * _expansion_rate(track.center[None], measured[None])[0])
    weight = max(1 / track.hits, elapsed / (elapsed + 0.05))
    updated: Array = track.velocity + weight * (measured - track.velocity)
    return updated


def _miss_cost(track: Track, now: float) -> float:
    """Return the cost of a track's missed frames, which is higher if it had few hits."""
    periods = max((now - track.seen_at) / NOMINAL_PERIOD - 1, 0)
    return _MISS_COST * min(track.misses, periods) / math.sqrt(track.hits)


def _add_lateral_cost(total: Array, sideways: Array, spread: Array, reach: float) -> Array:
    """Add the cost of sideways offsets, less the shift that the camera's yaw gives to all."""
    suggested = sideways[(total < GATE / 2) & (abs(sideways) < reach)]
    steps, counts = np.unique(np.round(suggested / _POSITION_NOISE), return_counts=True)
    shifts = np.append(0, steps[np.argsort(-counts)[:_SHIFTS_TRIED]] * _POSITION_NOISE)
    trials: Array = total + ((sideways - shifts[:, None, None]) / spread) ** 2
    trials = np.minimum(trials, GATE)
    # Two objects must agree on a shift before it wins against none.
    best: Array = trials[np.argmin(trials.min(2).sum(1) + 1.5 * GATE * (shifts != 0))]
    return best


def _predict(tracks: Sequence[Track], now: float) -> tuple[Array, Array]:
    """Return each track's predicted centre and its standard deviation."""
    centers = np.array([track.center for track in tracks])
    velocities = np.array([track.velocity for track in tracks])
    elapsed = now - np.array([[track.seen_at] for track in tracks])
    nearing = np.minimum(_expansion_rate(centers, velocities)[:, None] * elapsed, 0.6)
    ahead = velocities * elapsed / (1 - nearing)
    is_new = np.array([[not track.is_velocity_known] for track in tracks])
    unknown = _UNKNOWN_SPEED + _UNKNOWN_EXPANSION * abs(centers)
    drift = np.where(is_new, unknown, _SPEED_CHANGE) * elapsed
    sizes = np.array([track.size for track in tracks])
    return centers + ahead, _POSITION_NOISE + drift + 0.25 * abs(ahead) + 0.1 * sizes


def _expansion_rate(centers: Array, velocities: Array) -> Array:
    """Return each object's inverse time to contact, in 1/s. It is near 0 at the image's centre."""
    rates: Array = centers[:, 0] * velocities[:, 0] / (centers[:, 0] ** 2 + 0.05**2)
    return rates.clip(0, 2.5)
