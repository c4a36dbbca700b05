"""The engine for a user's own segmentation network, as an ONNX file."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.box_maps import BoxHead, BoxMaps, parse_box_head
from pdfnet_core.engines.onnx_card import read_card
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.errors import PdfnetError, one_line, suggest

_GPU_PROVIDERS = ("TensorrtExecutionProvider", "CUDAExecutionProvider")
_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32, "tensor(float16)": np.float16}
_MULTIPLES = (1, 8, 16, 32, 64, 128)
_TRIAL_SIZE = (131, 157)
_FATAL_ONLY = 4


class OnnxEngine:
    def __init__(self, path: Path, device: str, threads: int) -> None:
        self._path, self._session = path, _open_session(path, device, threads)
        provider = self._session.get_providers()[0]
        self.on_gpu = provider in _GPU_PROVIDERS
        self.description = f"onnx ({provider.removesuffix('ExecutionProvider')})"
        self._read_input()
        metadata = self._session.get_modelmeta().custom_metadata_map
        self._card = card = read_card(path, metadata, self._type is np.uint8)
        self.classes = card.label_set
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
        self._find_multiple()

    def __call__(self, rgb: Pixels) -> Segmentation:
        height, width = rgb.shape[:2]
        padded = cv2.copyMakeBorder(
            rgb, 0, -height % self._multiple, 0, -width % self._multiple, cv2.BORDER_REPLICATE
        )
        size = padded.shape[1::-1]
        result, *confidence = self._run(padded)
        maps = self._box_maps(confidence.pop(), padded.shape) if self.box_head else None
        if (scores := self._scores(result)) is not None:
            planes = _decide(scores, size)
        else:
            planes = [_resized(own, size) for own in self._labels(result, *confidence)]
        labels, sureness = (np.ascontiguousarray(plane[:height, :width]) for plane in planes)
        return Segmentation(labels, sureness, maps)

    def _box_maps(self, planes: Array, shape: tuple[int, ...]) -> BoxMaps:
        assert self.box_head
        if planes.ndim != 3 or len(planes) != self.box_head.planes:
            raise PdfnetError(
                f"{self._path} gives box_maps of shape {planes.shape}, not of "
                f"{self.box_head.planes} planes; export it again"
            )
        down, across = (
            side / (own or side) for own, side in zip(self._fixed_size, shape, strict=False)
        )
        return BoxMaps(self.box_head, planes.astype(np.float32, copy=False)).scaled(across, down)

    def _read_input(self) -> None:
        self._input, *others = self._session.get_inputs() or [None]
        shape = [
            n if isinstance(n, int) and n > 0 else None for n in getattr(self._input, "shape", [])
        ]
        is_image = (
            len(shape) in (3, 4) and 3 in (shape[-3], shape[-1]) and self._input.type in _TYPES
        )
        if others or not is_image or shape[:-3] not in ([], [1], [None]):
            found = ", ".join(f"{i.name}: {i.type} {i.shape}" for i in self._session.get_inputs())
            raise PdfnetError(
                f"{self._path} takes {found or 'nothing'}; export it with one input, a single "
                "three-channel image of floats or bytes"
            )
        self._type, self._batched = _TYPES[self._input.type], len(shape) == 4
        self._channels_first = shape[-3] == 3
        self._fixed_size = shape[-2:] if self._channels_first else shape[-3:-1]

    def _find_multiple(self) -> None:
        """Many networks join features of different sizes, and fail unless the sides divide."""
        for self._multiple in _MULTIPLES:
            sides = [(side // self._multiple | 1) * self._multiple for side in _TRIAL_SIZE]
            frame = np.zeros((*sides, 3), np.uint8)
            try:
                self._run(frame)
                break
            except PdfnetError:
                if self._multiple == _MULTIPLES[-1] or all(self._fixed_size):
                    raise
        self(frame)

    def _run(self, rgb: Pixels) -> list[Array]:
        height, width = (
            own or side for own, side in zip(self._fixed_size, rgb.shape, strict=False)
        )
        image: Array = cv2.resize(rgb, (width, height))
        if self._card.channel_order == "bgr":
            image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        if self._type is not np.uint8:
            image = cv2.LUT(image, self._scaled)
        image = image.transpose(2, 0, 1) if self._channels_first else image
        given = np.ascontiguousarray(image[None] if self._batched else image, self._type)
        try:
            return list(
                map(np.asarray, self._session.run(self._outputs, {self._input.name: given}))
            )
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise PdfnetError(
                f"{self._path} fails on a frame of {width}x{height} ({one_line(error)[:200]}); "
                "export it with a fixed size"
            ) from error

    def _scores(self, result: Array) -> Array | None:
        """Return a plane for each class, or None if the network gives labels."""
        classes, planes = len(self.classes.names), result.squeeze()
        if planes.ndim == 2 and (result.dtype.kind != "f" or classes > 2):
            return None
        if planes.ndim == 2 and classes == 2:
            is_probability = 0 <= planes.min() <= planes.max() <= 1
            return np.stack([1 - planes if is_probability else 0 * planes, planes])
        axes = [axis for axis in (0, 2) if planes.ndim == 3 and planes.shape[axis] == classes]
        if not axes:
            raise PdfnetError(
                f"{self._path} gives {self._outputs[0]} of shape {result.shape}, which is neither "
                f"labels nor the scores of {classes} classes; correct classes or output in "
                f"{self._path.with_suffix('.yaml')}"
            )
        return np.moveaxis(planes, axes[0 if self._channels_first else -1], 0)

    def _labels(self, result: Array, confidence: Array | None = None) -> list[Pixels]:
        labels, classes = result.squeeze(), len(self.classes.names)
        if not 0 <= labels.min() <= labels.max() < classes:
            raise PdfnetError(
                f"{self._path} gives labels from {labels.min()} to {labels.max()}, but has "
                f"{classes} classes; list them all in {self._path.with_suffix('.yaml')}"
            )
        if confidence is None:
            confidence = np.ones(1, np.float32)
        levels = confidence.squeeze() * (255 if confidence.dtype.kind == "f" else 1)
        return [plane.astype(np.uint8) for plane in np.broadcast_arrays(labels, levels)]


def _box_head(path: Path, metadata: dict[str, str]) -> BoxHead:
    try:
        return parse_box_head(json.loads(metadata["boxes"]))
    except (KeyError, TypeError, ValueError) as error:
        raise PdfnetError(
            f"{path} gives box_maps, but its metadata does not describe them; export it again"
        ) from error


def _open_session(path: Path, device: str, threads: int) -> Any:
    kind, _, index = device.partition(":")
    if kind not in ("auto", "cpu", "cuda") or not (index or "0").isdecimal():
        raise PdfnetError(f"unknown device '{device}'; choose from auto, cpu, cuda and cuda:N")
    present = onnxruntime.get_available_providers() if kind != "cpu" else []
    providers = [
        (name, {"device_id": int(index or 0)}) for name in _GPU_PROVIDERS if name in present
    ]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    # Spinning between frames would take the cores from the other nodes.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = onnxruntime.InferenceSession(path, options, [*providers, "CPUExecutionProvider"])
    except Exception as error:
        raise PdfnetError(
            f"ONNX Runtime cannot load {path} ({one_line(error)[:200]}); export it again"
        ) from error
    if kind == "cuda" and session.get_providers()[0] not in _GPU_PROVIDERS:
        raise PdfnetError(
            "ONNX Runtime finds no GPU; install onnxruntime-gpu, or use the device cpu"
        )
    return session


def _resized(plane: Pixels, size: tuple[int, ...]) -> Pixels:
    return cv2.resize(np.ascontiguousarray(plane), size, interpolation=cv2.INTER_NEAREST_EXACT)


def _decide(scores: Array, size: tuple[int, ...]) -> list[Pixels]:
    """Resize logits or probabilities bilinearly, a class at a time, which bounds the memory."""
    scores = np.nan_to_num(np.ascontiguousarray(scores, np.float32), copy=False)
    are_shares = scores.min() >= 0 and np.allclose(scores.sum(0), 1, atol=0.02)
    labels, best = np.zeros(size[::-1], np.uint8), cv2.resize(scores[0], size)
    for label in range(1, len(scores)):
        plane = cv2.resize(scores[label], size)
        np.copyto(labels, label, where=plane > best)
        np.maximum(best, plane, out=best)
    if not are_shares:
        terms = (cv2.exp(cv2.resize(own, size) - best) for own in scores)
        best = 1 / sum(terms, np.zeros_like(best))
    return [labels, cv2.convertScaleAbs(best, alpha=255)]
