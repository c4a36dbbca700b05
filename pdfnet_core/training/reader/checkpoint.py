"""Saving a run as it goes, so that the same command carries on after a stop."""

import io
import json
import pickle
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from torch import nn

from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import write_atomically
from pdfnet_core.training.optimizers import load_optimizer
from pdfnet_core.training.reader.recipe import ReaderRecipe

FORMAT_VERSION = 1
# A run may carry on with other values of these.
_FREE_KEYS = ("output", "validate", "checkpoint_every", "thresholds", "threads", "bfloat16")
_NOTES = ("training_data", "terms")
_UNREADABLE = RuntimeError, LookupError, EOFError, OSError, pickle.UnpicklingError


def load_weights(path: str, module: nn.Module) -> None:
    """Give the module the weights that another run saved."""
    try:
        module.load_state_dict(torch.load(Path(path).expanduser(), weights_only=True)["module"])
    except _UNREADABLE as error:
        raise PdfnetError(
            f"{path} is missing, damaged or from a run with other kinds; "
            "set start_checkpoint to the checkpoint.pt of a like run, or to null"
        ) from error


class Checkpoint:
    def __init__(
        self,
        recipe: ReaderRecipe,
        data: object,
        module: nn.Module,
        optimizers: Sequence[torch.optim.Optimizer],
    ) -> None:
        """`data` is any JSON that changes when the training crops do."""
        self._path = Path(recipe.output).expanduser() / "checkpoint.pt"
        self._module, self._optimizers = module, optimizers
        keys = {k: v for k, v in asdict(recipe).items() if k not in _FREE_KEYS + _NOTES}
        self._run = json.dumps([keys, data], sort_keys=True)

    def save(self, steps_done: int) -> None:
        saved = {
            "version": FORMAT_VERSION,
            "run": self._run,
            "steps": steps_done,
            "module": self._module.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self._optimizers],
        }
        torch.save(saved, content := io.BytesIO())
        write_atomically(self._path, content.getvalue())

    def resume(self) -> int:
        """Load what was saved, if anything, and return the number of steps done."""
        if not self._path.exists():
            return 0
        fix = "remove it to start again, or set another output"
        try:
            saved = torch.load(self._path, weights_only=True)
            if saved["version"] != FORMAT_VERSION:
                raise PdfnetError(f"{self._path} is from a newer release; upgrade pdfnet_ros")
            if saved["run"] != self._run:
                raise PdfnetError(f"{self._path} is from another recipe or other crops; {fix}")
            self._module.load_state_dict(saved["module"])
            for optimizer, state in zip(self._optimizers, saved["optimizers"], strict=True):
                load_optimizer(optimizer, state)
        except _UNREADABLE as error:
            raise PdfnetError(f"{self._path} is damaged or is not a reader's; {fix}") from error
        return int(saved["steps"])
