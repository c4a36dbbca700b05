"""Names for the array types that cross module boundaries."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Pixels = NDArray[Any]
"""uint8: HxWx3 in RGB order for a picture, HxW for labels and confidence."""
