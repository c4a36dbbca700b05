from pdfnet_core.arrays import Array

HAS_VNNI: int

class Network:
    def __init__(
        self,
        kernels: str,
        strided: bool,
        depth: int,
        classes: int,
        threads: int,
        weights: Array,
        bits: int = ...,
        box_planes: int = ...,
        /,
    ) -> None: ...
    def run(
        self,
        size: tuple[int, ...],
        rgb: Array,
        labels: Array,
        confidence: Array,
        box_maps: Array = ...,
        /,
    ) -> None: ...

def instruction_sets() -> list[str]: ...
def convolve(
    shape: tuple[int, ...],
    images: tuple[int, int],
    narrow: bool,
    dilation: int,
    outputs_and_inputs: tuple[int, int],
    source: Array,
    activation: Array,
    weight: Array,
    output: Array,
    sums: Array,
    scratch: Array,
    output_grad: Array = ...,
    norm_terms: Array = ...,
    source_grad: Array = ...,
    weight_grad: Array = ...,
    accumulate: bool = ...,
    /,
) -> None: ...
def patches(
    size: tuple[int, ...], strided: bool, narrow: bool, planes: Array, output: Array, /
) -> None: ...
def moments(narrow: bool, values: Array, others: Array, sums: Array, /) -> None: ...
def join(
    narrow: bool, mixed: Array, refined: Array, activations: Array, output: Array, /
) -> None: ...
def pool(
    size: tuple[int, ...], narrow: bool, fine: Array, coarse: Array, backward: bool, /
) -> None: ...
def tally(
    size: tuple[int, ...],
    lattice: tuple[int, int],
    stride: int,
    vote_size: tuple[int, ...],
    narrow: bool,
    classes: int,
    learn_void: bool,
    backward: bool,
    labels: Array,
    emphasis: Array,
    covers: Array,
    mistakes: Array,
    sums: Array,
    probabilities: Array,
    scratch: Array,
    /,
    *votes: Array,
) -> None: ...
def regions(
    size: tuple[int, ...], mask: Array, min_area: float, budget: float, /
) -> list[tuple[int, int, int, bytearray]]: ...
def neck(mask: Array, fills_holes: bool, least_side: float, /) -> tuple[float, int]: ...
