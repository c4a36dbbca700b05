"""The objects in a true mask."""

import itertools
from collections.abc import Sequence

from pdfnet_core.arrays import Pixels
from pdfnet_core.detection.objects import category_of
from pdfnet_core.detection.regions import Region, connected_regions, join
from pdfnet_core.evaluation.matching import Truth


def true_objects(mask: Pixels, names: Sequence[str]) -> list[Truth]:
    """Return the regions of poles, signs and lights, with the pieces of a pole joined."""
    truths = []
    for label, name in enumerate(names):
        if category_of(name) != "other":
            regions = list(connected_regions(mask == label))
            whole = _join_stacked(regions) if category_of(name) == "pole" else regions
            truths += [Truth(name, region.box) for region in whole]
    return truths


def _join_stacked(regions: Sequence[Region]) -> list[Region]:
    """Join regions that lie above one another.

    This shares no rule with the detector, so that tuning the detector cannot move the truth.
    """
    groups = list(range(len(regions)))
    for (i, a), (j, b) in itertools.combinations(enumerate(regions), 2):
        gap = max(a.top - b.bottom, b.top - a.bottom)
        if a.left < b.right and b.left < a.right and 0 <= gap <= max(a.height, b.height):
            groups = [groups[i] if group == groups[j] else group for group in groups]
    return [
        join([region for region, member in zip(regions, groups, strict=True) if member == group])
        for group in sorted(set(groups))
    ]
