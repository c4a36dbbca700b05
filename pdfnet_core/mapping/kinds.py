"""A landmark's kind, by a vote over its latest sightings that named one."""

from collections import defaultdict

Votes = tuple[tuple[str, float], ...]
"""A kind and its chance for each sighting, oldest first."""
VOTES_KEPT = 25
_MIN_VOTES, _MIN_SHARE = 2, 2 / 3


def leading_kind(votes: Votes) -> str | None:
    """Return the kind that is ahead, however narrowly."""
    totals: dict[str, float] = defaultdict(float)
    for kind, score in votes:
        totals[kind] += score
    return max(totals, key=totals.__getitem__, default=None)


def elected_kind(votes: Votes, sightings: int) -> tuple[str | None, float | None]:
    """Return the kind and its mean chance over all votes, or None twice if the vote is unsure."""
    kind = leading_kind(votes)
    scores = [score for own, score in votes if own == kind]
    if len(scores) < max(min(_MIN_VOTES, sightings), _MIN_SHARE * len(votes), 1):
        return None, None
    return kind, sum(scores) / len(votes)
