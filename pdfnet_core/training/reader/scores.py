"""How often a reader's answers are right, wrong or withheld."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdfnet_core.detection.reader import LEAST_SIGN, Reader, Reading
from pdfnet_core.detection.reader_file import NOTHING
from pdfnet_core.training.reader.patches import Patches


@dataclass(frozen=True)
class Scores:
    """Counts of crops."""

    named: int
    """Those that have a kind or a colour, of which some are read `right` and some `wrong`."""
    right: int
    wrong: int
    others: int
    """Those that have neither, of which some are `given` one."""
    given: int
    false_greens: int

    def __str__(self) -> str:
        parts = []
        if self.named:
            right, wrong = self.right / self.named, self.wrong / self.named
            parts.append(f"of {self.named} crops, {right:.2%} right and {wrong:.2%} wrong")
        if self.others:
            parts.append(
                f"of {self.others} with no answer, {self.given / self.others:.2%} given one"
            )
        if self.false_greens:
            parts.append(f"{self.false_greens} falsely green")
        return "; ".join(parts) or "no crop has a known answer"


def answer_of(reading: Reading | None) -> str:
    return (reading.kind or reading.state or NOTHING) if reading else NOTHING


def score(truths: Sequence[str], readings: Sequence[Reading | None]) -> Scores:
    """An empty truth is unknown, and is not counted."""
    truth, said = np.array(truths), np.array([answer_of(reading) for reading in readings])
    others, spoke = truth == NOTHING, said != NOTHING
    named, wrong = ~others & (truth != ""), spoke & (said != truth) & (truth != "")
    counts = named, named & (said == truth), named & wrong, others, others & spoke
    return Scores(*(int(own.sum()) for own in (*counts, wrong & (said == "green"))))


def read_all(reader: Reader, patches: Patches) -> list[Reading]:
    """Read patches as the reader would have read their frames."""
    real, kinds, states = reader.checked_chances(patches.crops(), patches.is_light)
    kinds *= patches.size.max(1, keepdims=True) >= LEAST_SIGN
    return [
        reader.light_reading(float(real[i, 1]), states[i])
        if is_light
        else reader.sign_reading(float(real[i, 0]), kinds[i])
        for i, is_light in enumerate(patches.is_light)
    ]


def score_patches(reader: Reader, patches: Patches) -> Scores:
    return score(patches.answer.tolist(), read_all(reader, patches))
