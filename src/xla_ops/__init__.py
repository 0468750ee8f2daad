"""Fast, strict array-rearranging ops for JAX and NumPy arrays."""

from xla_ops._atleast import atleast_1d, atleast_2d, atleast_3d
from xla_ops._fill import fill, fill_diagonal, fill_quantized, zero
from xla_ops._rearrange import flip, fliplr, flipud, roll, rot90
from xla_ops._repeat import repeat, repeat_interleave, tile

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "fill",
    "fill_diagonal",
    "fill_quantized",
    "flip",
    "fliplr",
    "flipud",
    "repeat",
    "repeat_interleave",
    "roll",
    "rot90",
    "tile",
    "zero",
]
