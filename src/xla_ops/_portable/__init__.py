"""Every op as a pure function over an array API namespace: the definition of what it computes.

A kernel takes `(xp, plan, *arrays)` and validates nothing. An integer operand whose shape leads
`x.shape` gives each example its own value.
"""

from xla_ops._portable.filling import fill, fill_diagonal
from xla_ops._portable.integers import clipped, modulo, stack
from xla_ops._portable.moving import flip_head, reorient, roll, shift, turn
from xla_ops._portable.operands import INDEX_KERNELS, with_value_cast
from xla_ops._portable.quantizing import quantize
from xla_ops._portable.repeating import repeat_ragged, repeat_uniform, tile
from xla_ops._portable.runs import repeat_indices, segments
from xla_ops._portable.shapes import copy, empty, reshape

__all__ = [
    "INDEX_KERNELS",
    "clipped",
    "copy",
    "empty",
    "fill",
    "fill_diagonal",
    "flip_head",
    "modulo",
    "quantize",
    "reorient",
    "repeat_indices",
    "repeat_ragged",
    "repeat_uniform",
    "reshape",
    "roll",
    "segments",
    "shift",
    "stack",
    "tile",
    "turn",
    "with_value_cast",
]
