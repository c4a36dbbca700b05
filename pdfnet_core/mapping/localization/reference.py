"""A map's landmarks, indexed so that a frame costs the same in a map of any size."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from pdfnet_core.arrays import Array
from pdfnet_core.classes import spelling
from pdfnet_core.mapping.landmark import Landmark

LONGEST_PAIR = 30.0
# The tree's third axis is the class, with so many metres between classes that they never mix.
_CLASS_GAP = 1e4
# Seen from another side, an object's measured position moves by this share of its width.
_WIDTH_SIGMA = 0.1


class Reference:
    """The arrays have an entry for each landmark, in metres in the map's level axes."""

    def __init__(self, landmarks: Sequence[Landmark], level: Array) -> None:
        x, y, z = level[:3, :3] @ np.reshape([own.position for own in landmarks], (-1, 3)).T
        widths, _, heights = np.reshape([own.size for own in landmarks], (-1, 3)).T
        self.places, self.middles, self.heights = x + 1j * y, z, heights
        self.sigmas = np.hypot([own.sigma for own in landmarks], _WIDTH_SIGMA * widths)
        self._codes: dict[str, int] = {}
        self.classes = self.codes(own.name for own in landmarks)
        self.kinds = self.codes(own.kind for own in landmarks)
        self._tree = KDTree(np.c_[x, y])
        self._tree_by_class = KDTree(np.c_[x, y, self.classes * _CLASS_GAP])

    def __len__(self) -> int:
        return len(self.places)

    def codes(self, names: Iterable[str | None]) -> Array:
        """Return a number for each name of a class or a kind, and 0 for None."""
        known = self._codes
        numbers = [known.setdefault(spelling(own), len(known) + 1) if own else 0 for own in names]
        return np.array(numbers, int)

    def agrees(self, indices: Array, classes: Array, kinds: Array) -> Array:
        """Say whether those landmarks have these classes, and no kind that contradicts these."""
        own = self.kinds[indices]
        return np.asarray(
            (self.classes[indices] == classes) & ((own == kinds) | (own * kinds == 0))
        )

    def around(self, place: complex, metres: float) -> Array:
        """Return the indices of the landmarks within that distance."""
        return np.array(self._tree.query_ball_point((place.real, place.imag), metres), int)

    def nearest(self, places: Array, classes: Array) -> Array:
        """Return for each place the index of the nearest landmark, of its class if there is one."""
        asked = np.stack(np.broadcast_arrays(places.real, places.imag, classes * _CLASS_GAP), -1)
        return np.asarray(self._tree_by_class.query(asked)[1])

    def pairs(self, metres: float, tolerance: float) -> Array:
        """Return the indices (2, N) of the landmarks that are so far apart, in both orders."""
        lengths, pairs = self._pairs
        found = pairs[:, slice(*np.searchsorted(lengths, (metres - tolerance, metres + tolerance)))]
        return np.hstack([found, found[::-1]])

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        pairs = self._tree.query_pairs(LONGEST_PAIR + 1, output_type="ndarray").T.astype(np.int32)
        lengths = abs(self.places[pairs[0]] - self.places[pairs[1]])
        order = lengths.argsort()
        return lengths[order], pairs[:, order]
