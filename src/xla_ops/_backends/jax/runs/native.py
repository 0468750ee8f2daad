"""Expands and sums runs with the C++ kernels, for one CPU device."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax import library, tuning
from xla_ops._backends.jax.casts import unsigned
from xla_ops._backends.jax.mesh.constraints import varying_alike
from xla_ops._backends.jax.runs import loop_free
from xla_ops._backends.jax.runs.totals import Expand
from xla_ops._backends.jax.targets import Target
from xla_ops._core.dtypes import bit_width, dtype_kind, index_dtype
from xla_ops._core.shapes import resized
from xla_ops._core.types import DType, Shape

library.register_early()


def serves(target: Target) -> bool:
    return target.is_one("cpu") and not target.is_exported and library.is_available()


def expand(plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    rows = _as_rows(x, counts, plan.axis)
    examples, lines, length, width = rows.shape
    has_plain_bytes = dtype_kind(x.dtype) != "key" and bit_width(x.dtype) >= 8
    if not has_plain_bytes or tuning.gathers_runs(
        lines, length, plan.size, width * x.dtype.itemsize
    ):
        past_end = jnp.full(counts.shape[:-1], length, index_dtype(length))
        return loop_free.take_runs(x, ids(plan.size, counts, past_end), padding, plan.axis)
    padding = jnp.broadcast_to(padding.reshape(examples, 1), (examples, width))
    shape = resized(rows.shape, 2, plan.size)
    expanded = _call(library.EXPAND, shape, x.dtype, rows, _by_example(counts), padding)
    return expanded.reshape(resized(x.shape, plan.axis, plan.size))


def sum_runs(plan: Expand, expanded: Array, counts: Array) -> Array:
    rows, length = _as_rows(expanded, counts, plan.axis), counts.shape[-1]
    shape = resized(rows.shape, 2, length)
    sums = _call(library.SUM_RUNS, shape, expanded.dtype, rows, _by_example(counts))
    return sums.reshape(resized(expanded.shape, plan.axis, length))


def ids(size: int, counts: Array, padding: Array) -> Array:
    table = _by_example(counts)
    numbered = _call(library.IDS, (table.shape[0], size), padding.dtype, table, padding.ravel())
    return numbered.reshape(*counts.shape[:-1], size)


def positions(size: int, counts: Array) -> Array:
    table = _by_example(counts)
    numbered = _call(library.POSITIONS, (table.shape[0], size), index_dtype(size), table)
    return numbered.reshape(*counts.shape[:-1], size)


def total(size: int, counts: Array) -> Array:
    table = _by_example(counts)
    sums = _call(library.TOTAL, table.shape[:1], unsigned(index_dtype(size)), table, size=size)
    return sums.reshape(*counts.shape[:-1], 1)


def _by_example(counts: Array) -> Array:
    return counts.reshape(-1, counts.shape[-1])


def _as_rows(data: Array, counts: Array, axis: int) -> Array:
    """`data` as the handlers take it: examples, the lines of each, `axis`, and a row."""
    width = math.prod(data.shape[axis + 1 :])
    return data.reshape(math.prod(counts.shape[:-1]), -1, data.shape[axis], width)


def _call(handler: str, shape: Shape, dtype: DType, *operands: Array, **attributes: int) -> Array:
    call = jax.ffi.ffi_call(handler, jax.ShapeDtypeStruct(shape, dtype))
    result = call(*operands, **{name: np.int64(value) for name, value in attributes.items()})
    return varying_alike(result, *operands)[0]
