"""Fast, strict array-rearranging ops for JAX, and for NumPy, PyTorch, Dask and CuPy arrays."""

from xla_ops._atleast import atleast_1d, atleast_2d, atleast_3d
from xla_ops._diagonal import fill_diagonal
from xla_ops._fill import fill, fill_quantized, zero
from xla_ops._flip import flip, fliplr, flipud, rot90
from xla_ops._repeat import repeat, repeat_interleave
from xla_ops._roll import roll, shift
from xla_ops._segments import Segments, segments
from xla_ops._tile import tile

__all__ = [
    "Segments",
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
    "segments",
    "shift",
    "tile",
    "zero",
]
