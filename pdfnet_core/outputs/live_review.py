"""Verdicts that `pdfnet review` has applied to a folder while a node goes on with its map."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.map import Map
from pdfnet_core.outputs.map_format import landmark_entry
from pdfnet_core.outputs.verdicts import with_reviewed


@dataclass(frozen=True)
class LiveReview:
    landmarks: Sequence[Landmark] = ()
    """Those whose verdicts have changed."""
    reviews: int = 0
    """The `reviews` of a map that has these verdicts already."""

    def applied_to(self, content: Map) -> Map:
        if content.reviews >= self.reviews:
            return content
        return with_reviewed(content, self.landmarks, self.reviews)

    def updated(self, saved: Map, on_disk: Map) -> "LiveReview | None":
        """Add the verdicts given since `saved`. Return None if more than verdicts has changed."""
        before = _entries(self.applied_to(saved))
        changed = {own.id: own for own in self.landmarks if saved.reviews < self.reviews}
        for own in (*on_disk.landmarks, *on_disk.rejected):
            if landmark_entry(own) != before.get(own.id):
                changed[own.id] = own
        review = LiveReview(list(changed.values()), on_disk.reviews)
        return review if _facts(review.applied_to(saved)) == _facts(on_disk) else None


def _entries(content: Map) -> dict[str, Any]:
    return {own.id: landmark_entry(own) for own in (*content.landmarks, *content.rejected)}


def _facts(content: Map) -> tuple[Any, ...]:
    """Return what a save would replace, rounded as it is in map.json."""
    places = list(content.path), list(content.fixes), content.grid.tiles
    return content.frame, _entries(content), places, content.user_keys
