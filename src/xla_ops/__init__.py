"""Fast, strict array-rearranging ops for JAX, and for NumPy, PyTorch, Dask and CuPy arrays."""

from xla_ops._backends import dispatch as _dispatch
from xla_ops._ops.atleast import atleast_1d, atleast_2d, atleast_3d
from xla_ops._ops.compress import compress
from xla_ops._ops.diagonal import add_diagonal, fill_diagonal
from xla_ops._ops.fill import fill, fill_quantized, zero
from xla_ops._ops.flip import flip, fliplr, flipud, rot90
from xla_ops._ops.group import Groups, group
from xla_ops._ops.pack import pack, unpack
from xla_ops._ops.reduce import segment_reduce
from xla_ops._ops.repeat import repeat, repeat_interleave
from xla_ops._ops.roll import roll
from xla_ops._ops.scan import segment_cumprod, segment_cumsum
from xla_ops._ops.segments import Segments, segment_positions, segments
from xla_ops._ops.shift import shift
from xla_ops._ops.softmax import segment_softmax
from xla_ops._ops.tile import tile

__all__ = [
    "Groups",
    "Segments",
    "add_diagonal",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "compress",
    "fill",
    "fill_diagonal",
    "fill_quantized",
    "flip",
    "fliplr",
    "flipud",
    "group",
    "pack",
    "repeat",
    "repeat_interleave",
    "roll",
    "rot90",
    "segment_cumprod",
    "segment_cumsum",
    "segment_positions",
    "segment_reduce",
    "segment_softmax",
    "segments",
    "shift",
    "tile",
    "unpack",
    "zero",
]

# This comes last, because importing the ops has declared their kernels.
_dispatch.register_handlers()
