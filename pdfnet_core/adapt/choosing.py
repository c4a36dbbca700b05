"""Choosing what to hand over: the trained model, a blend with its start, or the old model.

Blending weights keeps what the site's frames do not show (Wortsman et al., arXiv 2109.01903).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from pdfnet_core.adapt.blending import blend
from pdfnet_core.adapt.job import ADAPTED, EARLIER, Job
from pdfnet_core.adapt.judging import class_iou
from pdfnet_core.adapt.material import TAUGHT
from pdfnet_core.adapt.site import Site
from pdfnet_core.adapt.student import inherited_model
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.model_file import Model, read_model, write_model

SHARES = (1, 0.75, 0.5, 0.25, 0)
"""The share of the trained weights in each blend that is tried."""
_COST_OF_FALLING, _NOTABLE_FALL = 2, 5
_ENOUGH_OF_THE_GAIN = 0.7
_LEARNT = "labelled"

Scores = Mapping[str, float]


def choose(job: Job, site: Site, start: Model | None, trained: Model) -> Model | None:
    """Return the best model of the site's classes, or None if the starting model is better."""
    candidates = dict(_candidates(job, site, start, trained))
    datasets, path = _to_judge_by(job, site), job.work / ADAPTED
    is_partial = bool(start) and site.is_partial

    def scores(model: Model) -> list[Scores]:
        segmenter = job.segmenter(model)
        return [class_iou(dataset, is_partial, segmenter) for dataset in datasets.values()]

    found = {name: scores(model) for name, model in candidates.items()}
    before = scores(start) if start else [{} for _ in datasets]
    merits = {name: _merit(after, before) for name, after in found.items()}
    best = max(merits, key=merits.__getitem__)
    if next(iter(datasets)) == _LEARNT and start:
        best = _least_changed(merits, best)
    write_model(candidates[best], path)
    for kind, old, new in zip(datasets, before, found[best], strict=True):
        if _mean(new) < _mean(old):
            job.note(
                f"The adapted model is worse on the {kind} frames, at {_mean(new):.1f} mIoU "
                f"against {_mean(old):.1f}. So the result is the model that you started from, with "
                f"its own classes. The adapted one is {path}. Give more frames, or more --minutes."
            )
            return None
    if candidates[best] is not trained:
        job.note(f"The result is {best}.")
    for name, old_iou in before[0].items():
        if (new_iou := found[best][0][name]) < old_iou - _NOTABLE_FALL:
            job.note(
                f"'{name}' is worse than before on the {next(iter(datasets))} frames, at IoU "
                f"{new_iou:.0f} against {old_iou:.0f}. Paint it in more frames."
            )
    return candidates[best]


def _least_changed(merits: Mapping[str, tuple[bool, float]], best: str) -> str:
    """Return the least-trained blend that still has most of the best one's gain.

    Training frames cannot show what was forgotten, so their best score is not trusted. `merits`
    ends with the blends, from the most trained to the least.
    """
    is_no_worse, most = merits[best]
    least = list(merits.values())[-1][1]
    enough = is_no_worse, most - (1 - _ENOUGH_OF_THE_GAIN) * max(most - least, 0)
    return [name for name, merit in merits.items() if merit >= enough][-1]


def _candidates(
    job: Job, site: Site, start: Model | None, trained: Model
) -> Iterator[tuple[str, Model]]:
    if (job.work / EARLIER).exists():
        yield "the model of the earlier minutes", read_model(job.work / EARLIER)
    yield "the trained model", trained
    if start and not site.only_adds_to(start.classes):
        first = inherited_model(job, site, start)
        for share in SHARES[1:]:
            name = f"a blend of {share:.0%} trained weights and {1 - share:.0%} inherited ones"
            yield name, blend([first, trained], [1 - share, share])


def _to_judge_by(job: Job, site: Site) -> dict[str, Dataset]:
    """Return the data sets on which models are compared, the most reliable first."""
    if site.held_back:
        return {"held-back": site.held_back}
    if not job.state.get("set_aside"):
        return {_LEARNT: site.learnt}
    taught = replace(open_dataset("folder", job.work / TAUGHT, "val"), broader=site.broader)
    return {"model-labelled": taught, _LEARNT: site.learnt}


def _merit(after: Sequence[Scores], before: Sequence[Scores]) -> tuple[bool, float]:
    """Return a sort key: whether no set of frames got worse, then the mIoU less a penalty for each
    class that fell.
    """
    is_no_worse = all(_mean(new) >= _mean(old) for new, old in zip(after, before, strict=True))
    falls = {name: max(0, before[0].get(name, 0) - iou) for name, iou in after[0].items()}
    return is_no_worse, _mean(after[0]) - _COST_OF_FALLING * _mean(falls)


def _mean(scores: Scores) -> float:
    return fmean(scores.values()) if scores else 0
