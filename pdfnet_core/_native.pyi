from pdfnet_core.arrays import Array

class Network:
    def __init__(
        self, kernels: str, strided: bool, depth: int, classes: int, threads: int, weights: Array, /
    ) -> None: ...
    def run(
        self, size: tuple[int, ...], rgb: Array, labels: Array, confidence: Array, /
    ) -> None: ...

def instruction_sets() -> list[str]: ...
def convolve(
    shape: tuple[int, ...],
    images: tuple[int, int],
    dilation: int,
    source: Array,
    activation: Array,
    weight: Array,
    output: Array,
    sums: Array,
    output_grad: Array = ...,
    norm_terms: Array = ...,
    source_grad: Array = ...,
    weight_grad: Array = ...,
    accumulate: bool = ...,
    /,
) -> None: ...
def moments(values: Array, others: Array, sums: Array, /) -> None: ...
def join(mixed: Array, refined: Array, activations: Array, output: Array, /) -> None: ...
def pool(size: tuple[int, ...], fine: Array, coarse: Array, backward: bool, /) -> None: ...
