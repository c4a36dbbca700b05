"""The reader's network in torch, and its tensors in the form that the reader's file holds."""

import torch
from torch import Tensor, nn

from pdfnet_core.arrays import Array
from pdfnet_core.detection.crops import INPUT_CHANNELS
from pdfnet_core.detection.reader_network import FEATURES, FLAT_SIZE, LAYERS


class ReaderNetwork(nn.Module):
    def __init__(self, heads: dict[str, int]) -> None:
        """`heads` gives each head's number of outputs."""
        super().__init__()
        inputs = INPUT_CHANNELS, *(layer.channels for layer in LAYERS)
        self.convs = nn.ModuleList(
            nn.Conv2d(count, layer.channels, layer.kernel, layer.stride, layer.padding, bias=False)
            for count, layer in zip(inputs, LAYERS, strict=False)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(layer.channels) for layer in LAYERS)
        self.dense = nn.Linear(FLAT_SIZE, FEATURES, bias=False)
        self.dense_norm = nn.BatchNorm1d(FEATURES)
        self.heads = nn.ModuleDict({name: nn.Linear(FEATURES, n) for name, n in heads.items()})
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        """Return each head's logits for the crops of `network_input`."""
        maps = inputs.permute(0, 3, 1, 2)
        for layer, conv, norm in zip(LAYERS, self.convs, self.norms, strict=True):
            result = norm(conv(maps))
            maps = (result + maps if layer.residual else result).relu_()
        features = self.dense_norm(self.dense(maps.permute(0, 2, 3, 1).flatten(1))).relu()
        return {name: head(features).float() for name, head in self.heads.items()}

    @torch.no_grad()
    def tensors(self, heads: tuple[str, ...]) -> dict[str, Array]:
        """Return the trunk, with its batch norms folded in, and the named heads."""
        layers = {"features": _folded(self.dense.weight, self.dense_norm)}
        for index, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            kernel = conv.get_parameter("weight").permute(0, 2, 3, 1).flatten(1)
            layers[f"conv{index}"] = _folded(kernel, norm)
        for name in heads:
            head = self.heads[name]
            layers[name] = head.get_parameter("weight").T, head.get_parameter("bias")
        return {
            f"{name}.{part}": tensor.detach().numpy().copy()
            for name, pair in layers.items()
            for part, tensor in zip(("weight", "bias"), pair, strict=True)
        }


def _folded(weight: Tensor, norm: nn.Module) -> tuple[Tensor, Tensor]:
    assert isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d)
    state = norm.state_dict()
    gain = state["weight"] / (state["running_var"] + norm.eps).sqrt()
    return weight.T * gain, state["bias"] - state["running_mean"] * gain
