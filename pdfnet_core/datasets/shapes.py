"""Polygons and run lengths as pixels."""

from collections.abc import Sequence

import numpy as np

from pdfnet_core.arrays import Array


def polygon(points: Array | Sequence[float], shape: tuple[int, ...]) -> Array:
    """Return the pixels whose middles are inside, as CVAT and COCO have it."""
    from pycocotools import mask

    corners = np.reshape(points, (-1, 2)).astype(float)
    if not (abs(corners) < 4 * max(shape) + 1000).all():
        raise ValueError("a shape lies far outside its image")
    if len(corners) < 3:
        return np.zeros(shape, bool)
    return np.asarray(
        mask.decode(mask.frPyObjects([corners.ravel().tolist()], *shape))[..., 0], bool
    )


def runs(lengths: Sequence[int], pixels: int) -> Array:
    """Decode run lengths, which begin with a run of unset pixels."""
    if min(lengths) < 0 or sum(lengths) != pixels:
        raise ValueError("a mask's run lengths do not add up to its size")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
