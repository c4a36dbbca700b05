"""The folder of a training run: its checkpoint, model and results."""

import dataclasses
import io
import json
from pathlib import Path
from typing import Any

import torch
import yaml

from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import write_atomically
from pdfnet_core.training.recipe import Recipe, parse_recipe

CHECKPOINT_VERSION = 1
_INCIDENTAL = {
    *("output", "validate_every", "checkpoint_every"),
    *("device", "threads", "workers", "precision"),
}
_FREE_UNTIL_FINISHED = {
    *("steps", "epochs", "minutes"),
    *("validate", "test", "variance_floor", "calibrate"),
}


class RunFolder:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.path = Path(recipe.output).expanduser()
        self.model = self.path / "model.safetensors"
        self.results = self.path / "results.json"
        self._checkpoint = self.path / "checkpoint.pt"

    def resume(self) -> dict[str, Any] | None:
        """Return the state to go on from, or None for a new run. Refuse to overwrite a run."""
        if self.results.exists() or (self.model.exists() and not self._checkpoint.exists()):
            raise PdfnetError(
                f"{self.path} holds a finished run; choose another output, or delete the folder"
            )
        if not self._checkpoint.exists():
            return None
        state = self._read_checkpoint()
        self.check_recipe(state["recipe"])
        return state

    def check_recipe(self, stored: dict[str, Any], finished: bool = False) -> None:
        """Refuse a stored recipe that would have learnt something other than this one."""
        free = _INCIDENTAL if finished else _INCIDENTAL | _FREE_UNTIL_FINISHED
        before, now = _without_roots(parse_recipe(stored)), _without_roots(self._recipe)
        if changed := [key for key in now if now[key] != before[key] and key not in free]:
            raise PdfnetError(
                f"{self.path} holds a run with another {', '.join(changed)}; choose another "
                f"output, or go on with {self.path / 'recipe.yaml'}"
            )

    def begin(self) -> None:
        recipe = json.loads(json.dumps(dataclasses.asdict(self._recipe)))
        text = yaml.safe_dump(recipe, sort_keys=False, default_flow_style=None, allow_unicode=True)
        write_atomically(self.path / "recipe.yaml", text.encode())

    def save(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()
        stamp = {"version": CHECKPOINT_VERSION, "recipe": dataclasses.asdict(self._recipe)}
        torch.save(stamp | state, content)
        try:
            write_atomically(self._checkpoint, content.getvalue())
        except OSError as error:
            raise PdfnetError(
                f"cannot write {self._checkpoint} ({error.strerror}); the earlier checkpoint is "
                "whole, so put that right and run the same command again"
            ) from error

    def finish(self, results: dict[str, Any]) -> None:
        write_atomically(
            self.results,
            json.dumps(results | {"recipe": dataclasses.asdict(self._recipe)}).encode(),
        )

    def _read_checkpoint(self) -> dict[str, Any]:
        try:
            state: dict[str, Any] = torch.load(self._checkpoint, "cpu", weights_only=True)
            version = state["version"]
        except Exception as error:  # What the unpickler raises depends on the damage.
            raise PdfnetError(
                f"{self._checkpoint} is damaged; restore it, or choose another output"
            ) from error
        if version != CHECKPOINT_VERSION:
            raise PdfnetError(
                f"{self._checkpoint} is in format {version}, and this release reads format "
                f"{CHECKPOINT_VERSION}; update pdfnet_ros"
            )
        return state


def _without_roots(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe without its paths, so that a run can resume after its data has moved."""
    keys = dataclasses.asdict(recipe)
    for source in (*keys["train"], *keys["validate"], *keys["test"]):
        source.update({key: bool(source.get(key)) for key in ("root", "boxes", "ego_masks")})
    return keys
