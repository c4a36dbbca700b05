"""What a model file says about where it came from."""

from collections.abc import Sequence
from typing import Any

from pdfnet_core.training.frames import Frames


def describe(
    inherited: dict[str, Any], sources: Sequence[Frames], steps: int, scores: dict[str, Any]
) -> dict[str, Any]:
    """Return a model's `about`. `inherited` is that of the model from which the run started."""

    def with_inherited(key: str, added: list[str]) -> list[str]:
        return list(dict.fromkeys([*inherited.get(key, []), *added]))

    data = [f"{frames.dataset.name} ({len(frames)} frames)" for frames in sources]
    terms = [line for frames in sources for line in (frames.dataset.terms or "").splitlines()]
    return {
        "training_data": with_inherited("training_data", data),
        "terms": with_inherited("terms", terms),
        "steps": inherited.get("steps", 0) + steps,
        "scores": {
            name: {key: score[key] for key in ("miou", "class_iou")}
            for name, score in scores.items()
        },
    }
