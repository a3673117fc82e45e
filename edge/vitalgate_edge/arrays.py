"""Names for the array types that cross module borders."""

from array import array
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

Array = NDArray[Any]

if TYPE_CHECKING:
    PackedFloats = array[float]
    PackedInts = array[int]
else:  # a checkpoint's decoder reads the annotations, and Python 3.11 cannot subscript these
    PackedFloats = PackedInts = array
