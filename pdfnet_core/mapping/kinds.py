"""A landmark's kind, by a vote over its latest sightings that named one."""

from collections import defaultdict

Votes = tuple[tuple[str, float], ...]
"""A kind and its chance for each sighting, oldest first."""
VOTES_KEPT = 25
_MIN_VOTES, _MIN_SHARE = 2, 2 / 3
# Two doubtful readings can name a street lamp, so it takes two sure ones or three doubtful ones.
_SURE_CHANCE = 0.75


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
    needed = max(min(_MIN_VOTES, sightings), 1)
    if len(scores) < max(needed, _MIN_SHARE * len(votes)) or sum(scores) < _SURE_CHANCE * needed:
        return None, None
    return kind, sum(scores) / len(votes)
