"""The engine for a user's own segmentation network, as an ONNX file."""

import itertools
import json
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.box_maps import BoxHead, BoxMaps, parse_box_head
from pdfnet_core.engines.cpu import CHECK_FRAME
from pdfnet_core.engines.onnx_card import read_card
from pdfnet_core.engines.onnx_output import Output, check_finite, refuse_instance_task
from pdfnet_core.engines.onnx_session import TENSORRT, open_session
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.engines.tensorrt import TensorRt
from pdfnet_core.errors import PdfnetError, one_line, suggest
from pdfnet_core.images import read_rgb

_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32, "tensor(float16)": np.float16}
_MULTIPLES = (1, 8, 16, 32, 64, 128)
_TRIAL_SIZE = (131, 157)


class OnnxEngine:
    def __init__(self, path: Path, device: str, threads: int, has_gpu: bool) -> None:
        self._session, gpu = open_session(path, device, threads, has_gpu)
        self._path, self.on_gpu = path, gpu is not None
        self._tensorrt: TensorRt | None = None
        metadata = self._session.get_modelmeta().custom_metadata_map
        refuse_instance_task(path, metadata)
        layouts = self._read_input()
        self._card = card = read_card(path, metadata, self._type is np.uint8)
        outputs = [output.name for output in self._session.get_outputs()]
        if card.output and card.output not in outputs:
            raise PdfnetError(
                f"{path} has no output '{card.output}'; {suggest(card.output, outputs)}"
            )
        self._outputs = [card.output or outputs[0], *{"confidence"}.intersection(outputs[1:])]
        self.box_head = _box_head(path, metadata) if "box_maps" in outputs[1:] else None
        self._outputs += ["box_maps"] * bool(self.box_head)
        levels = np.arange(256)[:, None, None] / card.byte_levels
        self._scaled = ((levels - card.mean) / card.std).astype(np.float32)
        frames = _trial_frames(self._find_input_form(layouts))
        height, width = self._input_size(frames[0])
        trials = [self._run(frame) for frame in frames]
        self._output = Output(
            path,
            card,
            outputs,
            [trial[0] for trial in trials],
            width / height,
            self._channels_first,
        )
        self.classes = self._output.classes
        for frame, results in zip(frames, trials, strict=True):
            self._read(results, frame.shape)
        # After the trials, so that TensorRT's engine is built for the camera's size.
        if gpu is not None and TENSORRT in onnxruntime.get_available_providers():
            self._tensorrt = TensorRt(path, self._session, gpu, threads)

    @property
    def description(self) -> str:
        if self._tensorrt and self._tensorrt.is_running:
            return "onnx (TensorRT)"
        return "onnx (CUDA)" if self.on_gpu else "onnx (CPU)"

    def __call__(self, rgb: Pixels) -> Segmentation:
        height, width = rgb.shape[:2]
        padded = cv2.copyMakeBorder(
            rgb, 0, -height % self._multiple, 0, -width % self._multiple, cv2.BORDER_REPLICATE
        )
        found = self._read(self._run(padded), padded.shape)
        labels, confidence = (np.ascontiguousarray(plane[:height, :width]) for plane in found[:2])
        return Segmentation(labels, confidence, found.box_maps)

    def _read(self, results: list[Array], shape: tuple[int, ...]) -> Segmentation:
        maps = self._box_maps(results.pop(), shape) if self.box_head else None
        confidence = results[1] if len(results) > 1 else None
        labels, sureness = self._output.decide(results[0], confidence, shape[1::-1])
        return Segmentation(labels, sureness, maps)

    def _box_maps(self, planes: Array, shape: tuple[int, ...]) -> BoxMaps:
        assert self.box_head
        if planes.ndim != 3 or len(planes) != self.box_head.planes:
            raise PdfnetError(
                f"{self._path} gives box_maps of shape {planes.shape}, not of "
                f"{self.box_head.planes} planes; export it again"
            )
        check_finite(self._path, "box_maps", planes)
        down, across = (
            side / (fixed or side) for fixed, side in zip(self._fixed_size, shape, strict=False)
        )
        return BoxMaps(self.box_head, planes.astype(np.float32, copy=False)).scaled(across, down)

    def _read_input(self) -> list[bool]:
        """Return the layouts that its shape allows: True for channels first, False for last."""
        self._input, *others = self._session.get_inputs() or [None]
        # An exporter may leave out the shape, or give any axis a name instead of a length.
        stated = getattr(self._input, "shape", [0]) or [None] * 4
        self._shape = shape = [n if isinstance(n, int) and n > 0 else None for n in stated]
        channels = {True: shape[-3], False: shape[-1]} if len(shape) in (3, 4) else {}
        layouts = [
            is_first
            for length in (3, None)
            for is_first in channels
            if channels[is_first] == length
        ]
        is_image = layouts and self._input.type in _TYPES
        if others or not is_image or shape[:-3] not in ([], [1], [None]):
            found = ", ".join(f"{i.name}: {i.type} {i.shape}" for i in self._session.get_inputs())
            raise PdfnetError(
                f"{self._path} takes {found or 'nothing'}; export it with one input, a single "
                "three-channel image of floats or bytes"
            )
        self._type, self._batched = _TYPES[self._input.type], len(shape) == 4
        return layouts[:1] if 3 in channels.values() else layouts

    def _find_input_form(self, layouts: list[bool]) -> tuple[int, int]:
        """Find a layout and a size that it runs on, and return the height and width.

        Many networks join features of different sizes, and fail unless the sides divide.
        """
        failures = []
        for self._channels_first, self._multiple in itertools.product(layouts, _MULTIPLES):
            self._fixed_size = self._shape[-2:] if self._channels_first else self._shape[-3:-1]
            height, width = ((side // self._multiple | 1) * self._multiple for side in _TRIAL_SIZE)
            try:
                self._run(np.zeros((height, width, 3), np.uint8))
                return height, width
            except PdfnetError as error:
                failures.append(error)
                if all(self._fixed_size):
                    break
        raise failures[0]

    def _input_size(self, rgb: Pixels) -> list[int]:
        return [fixed or side for fixed, side in zip(self._fixed_size, rgb.shape, strict=False)]

    def _run(self, rgb: Pixels) -> list[Array]:
        height, width = self._input_size(rgb)
        image: Array = cv2.resize(rgb, (width, height))
        if self._card.channel_order == "bgr":
            image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        if self._type is not np.uint8:
            image = cv2.LUT(image, self._scaled)
        image = image.transpose(2, 0, 1) if self._channels_first else image
        given = np.ascontiguousarray(image[None] if self._batched else image, self._type)
        session = self._tensorrt or self._session
        try:
            return list(map(np.asarray, session.run(self._outputs, {self._input.name: given})))
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise PdfnetError(
                f"{self._path} fails on a frame of {width}x{height} ({one_line(error)[:200]}); "
                f"export it with a fixed size{', or try the device cpu' * self.on_gpu}"
            ) from error


def _trial_frames(shape: tuple[int, int]) -> list[Pixels]:
    """Return a street, and squares of saturated colours that drive logits outside 0 to 1."""
    squares = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (8, 8, 3))
    return [
        cv2.resize(frame, shape[::-1], interpolation=cv2.INTER_NEAREST)
        for frame in (read_rgb(CHECK_FRAME), squares)
    ]


def _box_head(path: Path, metadata: dict[str, str]) -> BoxHead:
    try:
        return parse_box_head(json.loads(metadata["boxes"]))
    except (KeyError, TypeError, ValueError) as error:
        raise PdfnetError(
            f"{path} gives box_maps, but its metadata does not describe them; export it again"
        ) from error
