"""The shipped reader's kinds, and which of GTSRB's classes and Mapillary's drawings show each."""

import re
import zlib
from typing import Literal

SPEEDS = (*range(5, 90, 5), 90, 100, 110, 120, 130)

GTSRB_KINDS = (
    *(f"speed limit {speed}" for speed in (20, 30, 50, 60, 70, 80)),
    "end of speed limit",
    "speed limit 100",
    "speed limit 120",
    "no overtaking",
    "no overtaking by trucks",
    "priority at next intersection",
    "priority road",
    "yield",
    "stop",
    "no vehicles",
    "no trucks",
    "no entry",
    "danger",
    "curve left",
    "curve right",
    "double curve",
    "uneven road",
    "slippery road",
    "road narrows",
    "road works",
    "traffic signals",
    "pedestrian crossing",
    "children",
    "bicycle crossing",
    "ice or snow",
    "wild animals",
    "end of restrictions",
    "turn right",
    "turn left",
    "go straight",
    "go straight or right",
    "go straight or left",
    "keep right",
    "keep left",
    "roundabout",
    "end of no overtaking",
    "end of no overtaking by trucks",
)
"""In the order of GTSRB's class numbers."""

# Patterns of file names, in which "regulatory--" is cut to "r ", and so on.
_DRAWINGS = {
    **{f"speed limit {n}": f"r maximum-speed-limit-({n}--g.|led-{n}--g[13])" for n in SPEEDS},
    "end of speed limit": r"r end-of-(maximum-speed-limit-\d+|speed-limit-zone)--.*",
    "no overtaking": "r no-overtaking--g[1245]",
    "no overtaking by trucks": "r no-overtaking-by-heavy-goods-vehicles--g1",
    "priority at next intersection": "w crossroads--g1",
    "priority road": "r priority-road--g1",
    "yield": "r yield--g1",
    "stop": "r stop--g(1|2|10)",
    "no vehicles": "r road-closed-to-vehicles--g3",
    "no trucks": "r no-heavy-goods-vehicles--g[124]",
    "no entry": "r no-entry--g1",
    "danger": "w other-danger--g[13]",
    "curve left": "w (curve-left--g[12]|turn-left--g1)",
    "curve right": "w (curve-right--g[12]|turn-right--g1)",
    "double curve": "w double-(curve|turn)-first-.*",
    "uneven road": "w uneven-road--.*",
    "slippery road": "w slippery-road-surface--.*",
    "road narrows": "w road-narrows(-left|-right)?--.*",
    "road works": "w roadworks--g[12356]",
    "traffic signals": "w traffic-signals--g[1-4]",
    "pedestrian crossing": (
        # The drawing named for children is Japan's sign at a crossing.
        "i (pedestrians-crossing--g[12]|children--g1)|w pedestrians-crossing--g(1|4|5|9|10)"
    ),
    "children": "w (children--g[1246]|school-zone--g2)",
    "bicycle crossing": "w bicycles-crossing--.*",
    "ice or snow": "w icy-road--g1",
    "wild animals": "w wild-animals--g[1-5]",
    "end of restrictions": "r end-of-prohibition--g1",
    "turn right": "r turn-right(-ahead--g1|--g[12])",
    "turn left": "r turn-left(-ahead--g1|--g[12])",
    "go straight": "r go-straight--g[13]",
    "go straight or right": "r go-straight-or-turn-right--g[12]",
    "go straight or left": "r go-straight-or-turn-left--g[12]",
    "keep right": "r keep-right--g[14]",
    "keep left": "r keep-left--g[13]",
    "roundabout": "r roundabout--g1",
    "end of no overtaking": "r end-of-no-overtaking--g[15]",
    "end of no overtaking by trucks": "r end-of-no-overtaking-by-heavy-goods-vehicles--.*",
    "no parking": "r no-parking--g[12]",
    "no stopping": "r no-stopping--g1",
    "no u-turn": "r no-u-turn--.*",
    "no left turn": "r no-left-turn--g[12]",
    "no right turn": "r no-right-turn--g[12]",
    "one way": "r one-way-((left|right)--g.|straight--g1)",
    "stop ahead": "w stop-ahead--g1",
    "railway crossing": "w railroad-crossing(--g[14]|-without-barriers--g[1-5])",
}
# These mean much the same as one of the kinds, so no answer to them is right or wrong.
_UNDECIDED = re.compile(
    "r (dual-speed-limits|speed-limit-zone|end-of-maximum-speed-limit|maximum-speed-limit-.*"
    "|no-parking.*|no-overtaking-atvs"
    "|in-street-pedestrian-crossing|circular-intersection|no-left-or-u-turn)"
    "|w (railroad-.*|winding-road.*|.*-reverse-curve.*|roundabout|playground|trail-crossing"
    "|road-narrows-.*|uneven-roads-ahead|horizontal-alignment-.*|flaggers-in-road)"
    "|c (one-direction-.*|railroad)"
)
KINDS = tuple(_DRAWINGS)


def sort_drawings(stems: list[str]) -> dict[str, str]:
    """Return each drawing's kind, or "nothing". Rare designs of a kind are left out."""
    short = {stem: re.sub(r"^(.)[a-z]+--", r"\1 ", stem) for stem in stems}
    answers = {
        stem: kind
        for kind, pattern in _DRAWINGS.items()
        for stem in stems
        if re.fullmatch(pattern, short[stem])
    }
    named = {meaning(stem) for stem in answers}
    for stem in stems:
        if meaning(stem) not in named and not _UNDECIDED.fullmatch(short[stem].split("--")[0]):
            answers[stem] = "nothing"
    return answers


def meaning(stem: str) -> str:
    """Return a drawing's name without its category and its design's number."""
    return stem.rpartition("--")[0].partition("--")[2]


def split_of_other(stem: str) -> Literal["train", "val", "test"]:
    """Hold out a quarter of the other signs, each with all its designs, numbers and sides."""
    if meaning(stem) == "end-of-priority-road":
        # It is common, and says the opposite of the kind that it looks like.
        return "train"
    family = re.sub(r"-?(\d+|left|right)", "", meaning(stem))
    lot = zlib.crc32(family.encode()) % 8
    return "val" if lot == 0 else "test" if lot == 1 else "train"
