"""`Segmenter`, which turns an RGB frame into labels and confidence."""

import logging
import math
from pathlib import Path
from queue import SimpleQueue

import cv2
import numpy as np

from pdfnet_core.architecture import MIN_SIDE
from pdfnet_core.arrays import Pixels
from pdfnet_core.engines import Choice, open_model
from pdfnet_core.engines.cpu import CpuEngine
from pdfnet_core.engines.segmentation import Engine, Segmentation
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import Model

_log = logging.getLogger(__name__)
CPU_MAX_PIXELS = 524_288
GPU_MAX_PIXELS = 2_097_152
_MAX_SIDE = 16_384


class Segmenter:
    """Labels every pixel of a frame. Several threads may share one; they take turns.

    `model` is a shipped model's name or a file's path, and `engine` one of `auto`, `cpu`, `cuda`
    and `torch`. `threads` defaults to the cores that the process may use, up to 8. `device` is
    torch's, such as `cuda:1`. Frames above `max_pixels` are scaled down for the network.
    `precision` is `auto`, `fp32`, `int16` or `int8`.
    """

    def __init__(
        self,
        model: str | Path | Model = "default",
        engine: str = "auto",
        threads: int | None = None,
        *,
        device: str = "auto",
        max_pixels: int | None = None,
        precision: str = "auto",
    ) -> None:
        if max_pixels is not None and max_pixels < MIN_SIDE**2:
            raise PdfnetError(f"max_pixels is {max_pixels}; make it at least {MIN_SIDE**2}")
        choice = Choice(engine, device, threads, precision)
        self._engine, classes, network, checksum = open_model(model, choice)
        self.checksum = checksum
        """Identifies the model's weights. It is empty for an ONNX file."""
        self.classes, self.palette = classes.names, classes.palette
        boxed = self._engine.box_head.classes if self._engine.box_head else ()
        self.detectable = tuple(dict.fromkeys((*self.classes, *boxed)))
        """The classes of the labels, and any others that the model has boxes for."""
        self.max_pixels = max_pixels or (GPU_MAX_PIXELS if self._engine.on_gpu else CPU_MAX_PIXELS)
        self.threads = choice.thread_count
        self._idle: SimpleQueue[Engine] = SimpleQueue()
        self._idle.put(self._engine)
        self._scaling_logged = False
        if not isinstance(model, Model):
            _log.info("model %s (%s), engine %s", model, network, self.engine)

    @property
    def engine(self) -> str:
        """The engine and device in use, for people to read."""
        return self._engine.description

    def work_side_by_side(self) -> None:
        """Give each of the `cpu` engine's threads a frame of its own, from as many callers.

        A frame then takes longer, but no thread waits for another.
        """
        if isinstance(self._engine, CpuEngine) and self._engine.threads > 1:
            self._idle.get()
            for _ in range(self.threads):
                self._engine = self._engine.on_one_thread()
                self._idle.put(self._engine)

    def __call__(self, rgb: Pixels) -> Segmentation:
        rgb = checked_rgb(rgb)
        size = rgb.shape[1], rgb.shape[0]
        working = self._working_size(*size)
        if working != size:
            rgb = _resize(rgb, working)
        engine = self._idle.get()
        try:
            found = engine(np.ascontiguousarray(rgb))
        finally:
            self._idle.put(engine)
        if working == size:
            return found
        labels, confidence = (
            cv2.resize(plane, size, interpolation=cv2.INTER_NEAREST_EXACT)
            for plane in (found.labels, found.confidence)
        )
        maps = found.box_maps and found.box_maps.scaled(size[0] / working[0], size[1] / working[1])
        return Segmentation(labels, confidence, maps)

    def _working_size(self, width: int, height: int) -> tuple[int, int]:
        scale = min(1, math.sqrt(self.max_pixels / (width * height)))
        longest = min(_MAX_SIDE, self.max_pixels // MIN_SIDE)
        across, down = (min(max(int(side * scale), MIN_SIDE), longest) for side in (width, height))
        if scale < 1 and not self._scaling_logged:
            self._scaling_logged = True
            _log.info(
                "frames of %dx%d are above max_pixels (%d), so the network sees them at %dx%d",
                *(width, height, self.max_pixels, across, down),
            )
        return across, down


def checked_rgb(rgb: Pixels) -> Pixels:
    """Return a user's frame as an array, or refuse it."""
    rgb = np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        raise PdfnetError(
            f"the frame is {rgb.dtype} of shape {rgb.shape}; give a uint8 RGB array of HxWx3"
        )
    return rgb


def _resize(rgb: Pixels, size: tuple[int, int]) -> Pixels:
    """Halve repeatedly, then interpolate. Area averaging would take as long as the network."""
    if rgb.size == 3:  # OpenCV 4.5 mistakes a single pixel for a scalar.
        rgb = rgb.repeat(2, axis=1)
    while rgb.shape[1] >= 2 * size[0] and rgb.shape[0] >= 2 * size[1]:
        rgb = cv2.resize(rgb, (rgb.shape[1] // 2, rgb.shape[0] // 2))
    return cv2.resize(rgb, size)
