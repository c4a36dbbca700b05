"""Keeping a model's boxes while it learns from data that has none.

The starting model sees each crop too, and its maps stand in for the targets that the data lacks.
This is learning without forgetting (Li and Hoiem, arXiv 1606.09282).
"""

from collections.abc import Collection

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.box_maps import EGO, GEOMETRY, HEAT, PRIOR, SIZE, UNIT_CELLS, BoxHead
from pdfnet_core.engines import Engine
from pdfnet_core.training.box_targets import BoxTargets, bell_cells, cell_weight

_LEAST_HEAT = 0.1


class BoxKeeper:
    """`head` is the new model's, whose first classes are the engine's."""

    def __init__(
        self, engine: Engine, head: BoxHead, taught_groups: Collection[int], keeps_ego: bool
    ) -> None:
        assert engine.box_head
        known = len(engine.box_head.classes)
        self._engine, self._keeps_ego = engine, keeps_ego
        self._kept = {
            group: np.array([k for k in members if k < known])
            for group, members in enumerate(head.groups)
            if group not in taught_groups and members[0] < known
        }

    def fill(self, targets: BoxTargets, images: Array) -> None:
        """Add to a batch's targets. `images` are its crops, before any change of colour."""
        for index, rgb in enumerate(images if self._kept or self._keeps_ego else ()):
            maps = self._engine(rgb).box_maps
            assert maps
            self._fill_crop(BoxTargets(*(field[index] for field in targets)), maps.planes)

    def _fill_crop(self, targets: BoxTargets, planes: Array) -> None:
        if self._keeps_ego:
            targets.ego[:], targets.ego_weight[:] = _chance(planes[EGO]), 1
        cells = bell_cells(UNIT_CELLS * np.exp(planes[SIZE].clip(-4, 4)))
        for group, members in self._kept.items():
            logits = planes[HEAT][members]
            heat = targets.heat[group] = _chance(logits.max(0))
            is_object = heat > _LEAST_HEAT
            targets.heat_weight[group] = np.where(is_object, cell_weight(cells), 1)
            share = is_object * heat / cells
            own = share > targets.object_weight
            np.copyto(targets.object_weight, share, where=own)
            np.copyto(targets.member, members[logits.argmax(0)], where=own)
            np.copyto(targets.geometry, planes[GEOMETRY], where=own)


def _chance(plane: Array) -> Array:
    chance: Array = 0.5 + 0.5 * np.tanh((plane + PRIOR) / 2)
    return chance
