"""A grid of models, subset sizes and seeds, each trained and scored."""

import copy
import itertools
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pdfnet_core.architecture import ARCHITECTURES
from pdfnet_core.errors import PdfnetError, suggest
from pdfnet_core.evaluation.study_report import write_report
from pdfnet_core.models.baselines import BASELINES
from pdfnet_core.settings import apply_overrides, check_version, convert, read_yaml, set_key
from pdfnet_core.training.loop import train
from pdfnet_core.training.recipe import Recipe, parse_recipe, shipped_or_own
from pdfnet_core.training.run_folder import RunFolder

FORMAT_VERSION = 1
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    output: str
    recipe: str
    """Relative to the study's file."""
    models: tuple[str, ...]
    version: int = FORMAT_VERSION
    subsets: tuple[int | None, ...] = (None,)
    seeds: tuple[int, ...] = (0,)
    set: dict[str, Any] = field(default_factory=dict)
    set_for_baselines: dict[str, Any] = field(default_factory=dict)
    pretrained: tuple[str, ...] = ()


def read_study(path: Path, overrides: Sequence[str] = ()) -> tuple[Study, list[Recipe]]:
    """Return a study and its runs, all checked. Overrides with `set.` in front go to the recipe."""
    path = shipped_or_own(path, "studies")
    for_recipe = [text.removeprefix("set.") for text in overrides if text.startswith("set.")]
    document = read_yaml(path, [text for text in overrides if not text.startswith("set.")])
    try:
        check_version(document, FORMAT_VERSION)
        study = convert(Study, document)
        base = read_yaml(path.parent / study.recipe)
        grid = itertools.product(study.subsets, study.models, study.seeds)
        if not (recipes := [_recipe(study, base, for_recipe, *cell) for cell in grid]):
            raise PdfnetError("it has no runs; list models, subsets and seeds")
    except PdfnetError as error:
        raise PdfnetError(f"{path}: {error}") from error
    return study, recipes


def _recipe(
    study: Study,
    base: dict[str, Any],
    overrides: list[str],
    subset: int | None,
    model: str,
    seed: int,
) -> Recipe:
    if model not in (known := [*ARCHITECTURES, *BASELINES]):
        raise PdfnetError(f"unknown model '{model}'; {suggest(model, known)}")
    cell = {
        "output": str(Path(study.output) / f"{model}-{subset or 'all'}-seed{seed}"),
        "architecture": model,
        "pretrained": model in study.pretrained,
        "train.0.subset": subset,
        "seed": seed,
    }
    document, special = copy.deepcopy(base), study.set_for_baselines if model in BASELINES else {}
    for key, value in copy.deepcopy(study.set | special | cell).items():
        set_key(document, str(key), value)
    apply_overrides(document, overrides)
    recipe = parse_recipe(document)
    if not (recipe.validate or recipe.test):
        raise PdfnetError("its recipe scores nothing; add data to validate or test")
    return recipe


def run_study(study: Study, recipes: Sequence[Recipe]) -> None:
    """Train what is not finished yet, bringing the tables up to date after each run."""
    finished = []
    for number, recipe in enumerate(recipes, 1):
        folder = RunFolder(recipe)
        _log.info("run %d of %d: %s", number, len(recipes), folder.path)
        if not folder.results.exists():
            train(recipe)
        results = json.loads(folder.results.read_bytes())
        folder.check_recipe(results["recipe"], finished=True)
        finished.append(results)
        write_report(Path(study.output).expanduser(), finished)
    _log.info("tables and plots: %s", study.output)
