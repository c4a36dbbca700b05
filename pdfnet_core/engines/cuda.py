"""The `cuda` engine: the whole path from frame to labels as one CUDA graph for each frame size."""

from functools import lru_cache, partial

import torch

from pdfnet_core.arrays import Pixels
from pdfnet_core.engines.blocks import FoldedNetwork, Operations
from pdfnet_core.model_file import Model

_SIZES_KEPT = 4
_WARM_UP_RUNS = 2


class CudaEngine:
    on_gpu = True

    def __init__(
        self, model: Model, device: torch.device, operations: Operations, name: str
    ) -> None:
        self._device = device
        network = FoldedNetwork(model, device, torch.float16, operations)
        self._graph_for = lru_cache(_SIZES_KEPT)(partial(_Graph, network, device))
        self.description = f"cuda ({torch.cuda.get_device_name(device)}, fp16, {name})"

    @torch.inference_mode()
    def __call__(self, rgb: Pixels) -> tuple[Pixels, Pixels]:
        with torch.cuda.device(self._device):
            return self._graph_for(*rgb.shape[:2]).run(rgb)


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
                network(self._frame, self._planes)
        self._stream.synchronize()
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._frame.copy_(self._host_frame, non_blocking=True)
            network(self._frame, self._planes)
            self._host_planes.copy_(self._planes, non_blocking=True)

    def run(self, rgb: Pixels) -> tuple[Pixels, Pixels]:
        self._host_frame.numpy()[:] = rgb
        with torch.cuda.stream(self._stream):
            self._graph.replay()
        self._stream.synchronize()
        labels, confidence = self._host_planes.numpy().copy()
        return labels, confidence
