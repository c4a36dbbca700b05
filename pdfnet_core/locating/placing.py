"""Placing detections in space, from the range points that fall on their own pixels.

Points are (3, N), in metres in the camera's optical frame.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import LARGE_VEHICLES, MOVABLE, among, class_table, spelling
from pdfnet_core.detection.detection import Detection
from pdfnet_core.frame import Frame, Placement
from pdfnet_core.geometry.camera_model import CameraModel
from pdfnet_core.geometry.view import PointsInView
from pdfnet_core.locating.settings import LocateSettings

_THINNEST = 0.05
# Points belong together while their ranges differ by less than this, in metres and as a share.
_GAP, _GAP_SHARE = 0.3, 0.01
# A cluster counts if it has this share of the largest one's points. A vehicle fills its mask, so a
# small cluster in front is of something that hides it.
_MIN_SHARE, _MIN_VEHICLE_SHARE = 0.2, 0.35
# In metres. Points that reach further are of a neighbour in the row, or of the ground.
_LONGEST = {"person": 2.0, "rider": 2.0, "bicycle": 2.5, "motorcycle": 3.0, "car": 6.0}
# Errors that more points do not average out: range bias in metres, and mounting error in radians.
_RANGE_SIGMA, _BEARING_SIGMA = 0.04, 0.002


def place_detections(frame: Frame, seen: PointsInView, settings: LocateSettings) -> list[Placement]:
    """Return a placement for each detection that enough points support, nearest first."""
    detections, labels, classes = frame.detections, frame.usable_labels, frame.classes
    # A detection's pixels may have several labels, so each point finds its box first.
    boxed = np.zeros(labels.shape, bool)
    for left, top, across, down in (detection.box for detection in detections):
        boxed[max(top, 0) : top + down, max(left, 0) : left + across] = True
    chosen = np.flatnonzero(boxed.take(seen.rows * labels.shape[1] + seen.columns))
    columns, rows = seen.columns[chosen], seen.rows[chosen]
    owned = [_own_points(found, columns, rows, labels, classes) for found in detections]
    are_vehicles = [among(found.name, LARGE_VEHICLES) for found in detections]
    people = [d for d in detections if among(d.name, MOVABLE) and not among(d.name, LARGE_VEHICLES)]
    for index in np.flatnonzero(are_vehicles).tolist():
        # Labels often take a cyclist in front of a car for a part of it.
        for person in (own for own in people if _bottom(own) > _bottom(detections[index])):
            own = owned[index]
            owned[index] = own.compress(~_is_in_box(person, columns[own], rows[own]))
    if not any(map(len, owned)):
        return []
    # Most of NumPy's time goes on each call's overhead, so all detections are processed together.
    owners = np.repeat(range(len(owned)), list(map(len, owned)))
    points = seen.points[:, chosen[np.concatenate(owned)]].astype(float)
    shares = [_MIN_VEHICLE_SHARE if is_vehicle else _MIN_SHARE for is_vehicle in are_vehicles]
    clusters = _nearest_clusters(points, owners, shares, settings)
    if not clusters:
        return []
    for owner, cluster in clusters.items():
        if longest := _LONGEST.get(spelling(detections[owner].name)):
            clusters[owner] = _densest(cluster, _lengths(points[:, cluster]), longest)
    placed, sizes = [detections[owner] for owner in clusters], list(map(len, clusters.values()))
    placements = _place(placed, points[:, np.concatenate([*clusters.values()])], sizes, seen.camera)
    return sorted(placements, key=lambda placement: placement.position[2])


def _unit_widths(detections: Sequence[Detection], camera: CameraModel) -> Array:
    """Return each box's width 1 m ahead or, for a fisheye, 1 m away."""
    left, top, width, height = np.reshape([found.box for found in detections], (-1, 4)).T
    row = top + height / 2
    rays = camera.camera_rays(*np.hstack([(left, row), (left + width, row)]) - 0.5)
    rays /= 1 if camera.is_fisheye else rays[2]
    return _lengths(rays[:, : len(left)] - rays[:, len(left) :])


def _bottom(detection: Detection) -> int:
    """Return the row of its lower edge. Of two things on the ground, the nearer ends lower."""
    return detection.box[1] + detection.box[3]


def _is_in_box(detection: Detection, columns: Array, rows: Array) -> Array:
    left, top, width, height = detection.box
    return (columns >= left) & (columns < left + width) & (rows >= top) & (rows < top + height)


def _own_points(
    detection: Detection, columns: Array, rows: Array, labels: Pixels, classes: Sequence[str]
) -> Array:
    """Return the indices of the points on its mask or, without one, on its class in its box."""
    left, top = detection.box[:2]
    inside: Array = np.flatnonzero(_is_in_box(detection, columns, rows))
    if detection.mask is not None:
        return inside.compress(detection.mask[rows[inside] - top, columns[inside] - left])
    is_own = class_table(tuple(classes), (detection.name,))
    return inside.compress(is_own[labels[rows[inside], columns[inside]]])


def _nearest_clusters(
    points: Array, owners: Array, shares: Sequence[float], settings: LocateSettings
) -> dict[int, Array]:
    """Return, by detection, the indices of its nearest large cluster of ranges.

    A mask's edge also catches the background, and a few stray points in front. `owners` holds each
    point's detection, in ascending order. A large cluster has its detection's share of the points
    of the largest.
    """
    ranges = _lengths(points)
    order = np.lexsort((ranges, owners))
    ranges = ranges[order]
    is_gap = ranges[1:] - ranges[:-1] > _GAP + _GAP_SHARE * ranges[1:]
    starts = [0, *(np.flatnonzero(is_gap | (owners[1:] != owners[:-1])) + 1).tolist()]
    runs, clusters = map(slice, starts, [*starts[1:], len(order)]), {}
    for owner, group in groupby(runs, lambda run: int(owners[run.start])):
        own = [(run.stop - run.start, run) for run in group]
        enough = max(settings.min_points, shares[owner] * max(size for size, _ in own))
        nearest = next((run for size, run in own if size >= enough), None)
        if nearest and ranges[nearest.start] <= settings.max_range:
            clusters[owner] = order[nearest]
    return clusters


def _densest(cluster: Array, ranges: Array, metres: float) -> Array:
    """Return the stretch of that length which holds the most points. `ranges` ascend."""
    ends = np.searchsorted(ranges, ranges + metres, "right")
    start = int((ends - np.arange(len(ends))).argmax())
    return cluster[start : ends[start]]


def _place(
    detections: Sequence[Detection], points: Array, sizes: Sequence[int], camera: CameraModel
) -> list[Placement]:
    """Return each detection's position, size and covariance.

    `points` holds `sizes[i]` points for each detection in turn. The height comes from the points
    too, because a mask gains and loses its tip from frame to frame.
    """
    counts = np.array(sizes)
    starts = counts.cumsum() - counts
    ordered = np.hstack([np.sort(cluster) for cluster in np.split(points, starts[1:], axis=1)])
    positions = ordered[:, starts + counts // 2]
    distances, offsets = _lengths(positions), points - positions.repeat(counts, 1)
    spreads = (np.add.reduceat(offsets * offsets[:, None], starts, 2) / counts).T
    # Beams crowd near the horizon, so take the middle of the long side, however the camera is
    # turned. One that runs along the ray is more likely the ground behind the object.
    axes = np.linalg.eigh(spreads)[1][..., 2].T
    along = (axes.repeat(counts, 1) * offsets).sum(0)
    middles = (np.minimum.reduceat(along, starts) + np.maximum.reduceat(along, starts)) / 2
    positions += axes * middles * (abs((axes * positions).sum(0)) < 0.8 * distances)
    extents = ordered[:, starts + counts - 1] - ordered[:, starts]
    extents[0] = _unit_widths(detections, camera) * (
        distances if camera.is_fisheye else positions[2]
    )
    # The points may cover only a part of the object, which their spread stands for.
    floors = _RANGE_SIGMA**2 + (_BEARING_SIGMA * distances[:, None, None]) ** 2
    covariances = (spreads / 4 + np.eye(3) * floors).reshape(-1, 9)
    tables = positions.T, np.maximum(extents.T, _THINNEST), covariances
    return list(map(Placement, detections, *(map(tuple, table.tolist()) for table in tables)))


def _lengths(vectors: Array) -> Array:
    lengths: Array = np.sqrt((vectors * vectors).sum(0))
    return lengths
