"""The `cuda` engine: the whole path from frame to labels as one CUDA graph for each frame size."""

from functools import lru_cache, partial

import torch

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.box_maps import BoxMaps
from pdfnet_core.engines.blocks import FoldedNetwork, Operations
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.model_file import Model

_SIZES_KEPT = 4
_WARM_UP_RUNS = 2


class CudaEngine:
    on_gpu = True

    def __init__(
        self, model: Model, device: torch.device, operations: Operations, name: str
    ) -> None:
        self._device, self.box_head = device, model.boxes
        network = FoldedNetwork(model, device, torch.float16, operations)
        self._graph_for = lru_cache(_SIZES_KEPT)(partial(_Graph, network, device))
        self.description = f"cuda ({torch.cuda.get_device_name(device)}, fp16, {name})"

    @torch.inference_mode()
    def __call__(self, rgb: Pixels) -> Segmentation:
        with torch.cuda.device(self._device):
            (labels, confidence), *maps = self._graph_for(*rgb.shape[:2]).run(rgb)
        return Segmentation(
            labels, confidence, BoxMaps(self.box_head, maps[0]) if self.box_head else None
        )


class _Graph:
    def __init__(
        self, network: FoldedNetwork, device: torch.device, height: int, width: int
    ) -> None:
        self._host_frame = torch.zeros(height, width, 3, dtype=torch.uint8, pin_memory=True)
        self._host_planes = torch.zeros(2, height, width, dtype=torch.uint8, pin_memory=True)
        self._frame, self._planes = self._host_frame.to(device), self._host_planes.to(device)
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream(device))
        # Kernels are chosen and compiled on first use, which a capture forbids.
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_RUNS):
                maps = network(self._frame, self._planes)
        self._stream.synchronize()
        self._host_outputs = [self._host_planes]
        if maps is not None:
            self._host_outputs.append(torch.zeros(maps.shape, pin_memory=True))
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._frame.copy_(self._host_frame, non_blocking=True)
            maps = network(self._frame, self._planes)
            self._host_planes.copy_(self._planes, non_blocking=True)
            if maps is not None:
                self._host_outputs[1].copy_(maps, non_blocking=True)

    def run(self, rgb: Pixels) -> list[Array]:
        """Return the labels with the confidence, and then any box maps."""
        self._host_frame.numpy()[:] = rgb
        with torch.cuda.stream(self._stream):
            self._graph.replay()
        self._stream.synchronize()
        return [output.numpy().copy() for output in self._host_outputs]
