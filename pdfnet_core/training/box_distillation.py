"""Keeping a model's boxes while it learns from data that has none.

The starting model sees each crop too, and its maps stand in for the targets that the data lacks.
This is learning without forgetting (Li and Hoiem, arXiv 1606.09282).
"""

from collections.abc import Collection

import numpy as np
from scipy.special import expit

from pdfnet_core.arrays import Array
from pdfnet_core.box_maps import EGO, GEOMETRY, HEAT, PRIOR, SIZE, UNIT_CELLS, BoxHead
from pdfnet_core.engines.segmentation import Engine
from pdfnet_core.training.box_targets import BoxTargets, cell_weight, gaussian_area

_LEAST_HEAT = 0.1


class BoxDistiller:
    """Fills in targets from `engine`, for the box classes that no source has boxes for.

    `head` is the new model's, and begins with the engine's classes. `taught` has the indices of
    those that the data has boxes for.
    """

    def __init__(
        self, engine: Engine, head: BoxHead, taught: Collection[int], keeps_ego: bool
    ) -> None:
        assert engine.box_head
        known = len(engine.box_head.classes)
        self._engine, self._keeps_ego, self._taught = engine, keeps_ego, list(taught)
        self._kept = {
            group: np.array([k for k in members if k < known])
            for group, members in enumerate(head.groups)
            if any(k < known and k not in taught for k in members)
        }
        self._partly_taught = {
            group for group in self._kept if not set(taught).isdisjoint(head.groups[group])
        }

    def fill(self, targets: BoxTargets, images: Array) -> None:
        """Change a batch's targets in place. `images` is uint8 (N, H, W, 3), before recolouring."""
        for index, rgb in enumerate(images if self._kept or self._keeps_ego else ()):
            maps = self._engine(rgb).box_maps
            assert maps
            self._fill_crop(BoxTargets(*(field[index] for field in targets)), maps.planes)

    def _fill_crop(self, targets: BoxTargets, planes: Array) -> None:
        if self._keeps_ego:
            targets.ego[:], targets.ego_weight[:] = expit(planes[EGO] + PRIOR), 1
        cells = gaussian_area(UNIT_CELLS * np.exp(planes[SIZE].clip(-4, 4)))
        for group, members in self._kept.items():
            logits = planes[HEAT][members]
            heat, labels = expit(logits.max(0) + PRIOR), members[logits.argmax(0)]
            is_object, is_used = heat > _LEAST_HEAT, np.ones(heat.shape, bool)
            if group in self._partly_taught:
                # The data's boxes rule, so add only objects of other classes that lie outside them.
                is_used = is_object & ~np.isin(labels, self._taught) & (targets.heat[group] == 0)
            targets.heat[group][is_used] = heat[is_used]
            targets.heat_weight[group][is_used] = np.where(is_object, cell_weight(cells), 1)[
                is_used
            ]
            share = (is_object & is_used) * heat / cells
            wins = share > targets.object_weight
            np.copyto(targets.object_weight, share, where=wins)
            np.copyto(targets.label, labels, where=wins)
            np.copyto(targets.geometry, planes[GEOMETRY], where=wins)
