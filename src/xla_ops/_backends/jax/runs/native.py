"""Expands, reduces and packs runs with the C++ kernels, for one CPU device."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax import library, tuning
from xla_ops._backends.jax.calling import call, has_plain_bytes
from xla_ops._backends.jax.casts import unsigned
from xla_ops._backends.jax.runs import loop_free
from xla_ops._backends.jax.runs.totals import Expand, Extreme, Slots
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.shapes import resized


def expand(plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    rows = _as_rows(x, counts, plan.axis)
    examples, lines, length, width = rows.shape
    if not has_plain_bytes(x.dtype) or tuning.gathers_runs(
        lines, length, plan.size, width * x.dtype.itemsize
    ):
        past_end = jnp.full(counts.shape[:-1], length, index_dtype(length))
        return loop_free.take_runs(x, ids(plan.size, counts, past_end), padding, plan.axis)
    padding = jnp.broadcast_to(padding.reshape(examples, 1), (examples, width))
    shape = resized(rows.shape, 2, plan.size)
    expanded = call(library.EXPAND, shape, x.dtype, rows, _by_example(counts), padding)
    return expanded.reshape(resized(x.shape, plan.axis, plan.size))


def sum_runs(plan: Expand, expanded: Array, counts: Array) -> Array:
    return _reduced(library.SUM_RUNS, plan, expanded, counts)


def extremes(plan: Extreme, x: Array, counts: Array) -> Array:
    handler = library.MAX_RUNS if plan.largest else library.MIN_RUNS
    if x.dtype.kind != "u":
        return _reduced(handler, plan, x, counts)
    # With the top bit turned over, unsigned numbers keep their order as signed ones.
    top = np.asarray(1 << 8 * x.dtype.itemsize - 1, x.dtype)
    signed = (x ^ top).view(f"i{x.dtype.itemsize}")
    return _reduced(handler, plan, signed, counts).view(x.dtype) ^ top


def _reduced(handler: str, plan: Expand, expanded: Array, counts: Array) -> Array:
    rows, length = _as_rows(expanded, counts, plan.axis), counts.shape[-1]
    shape = resized(rows.shape, 2, length)
    reduced = call(handler, shape, expanded.dtype, rows, _by_example(counts))
    return reduced.reshape(resized(expanded.shape, plan.axis, length))


def slotted(plan: Slots, x: Array, counts: Array, padding: Array) -> Array:
    *batch, length = counts.shape
    shape = plan.result_shape(x.shape, length)
    lines = math.prod(batch), math.prod(x.shape[len(batch) : plan.axis])
    row = math.prod(x.shape[plan.axis + (1 if plan.unpacks else 2) :])
    slots, line = (*lines, length, plan.width, row), (*lines, plan.size, row)
    handler, source, target, layout = (
        (library.UNPACK, line, slots, bounds(plan.size, counts))
        if plan.unpacks
        else (library.PACK, slots, line, counts)
    )
    operands = x.reshape(source), _by_example(layout), padding.ravel()
    return call(handler, target, x.dtype, *operands).reshape(shape)


def ids(size: int, counts: Array, padding: Array) -> Array:
    table = _by_example(counts)
    numbered = call(library.IDS, (table.shape[0], size), padding.dtype, table, padding.ravel())
    return numbered.reshape(*counts.shape[:-1], size)


def positions(size: int, counts: Array) -> Array:
    table = _by_example(counts)
    numbered = call(library.POSITIONS, (table.shape[0], size), index_dtype(size), table)
    return numbered.reshape(*counts.shape[:-1], size)


def total(size: int, counts: Array) -> Array:
    table = _by_example(counts)
    sums = call(library.TOTAL, table.shape[:1], unsigned(index_dtype(size)), table, size=size)
    return sums.reshape(*counts.shape[:-1], 1)


def bounds(size: int, counts: Array) -> Array:
    examples, length = (table := _by_example(counts)).shape
    found = call(library.BOUNDS, (examples, length + 1), index_dtype(size), table, size=size)
    return found.reshape(*counts.shape[:-1], length + 1)


def _by_example(counts: Array) -> Array:
    return counts.reshape(-1, counts.shape[-1])


def _as_rows(data: Array, counts: Array, axis: int) -> Array:
    """`data` as the handlers take it: examples, the lines of each, `axis`, and a row."""
    width = math.prod(data.shape[axis + 1 :])
    return data.reshape(math.prod(counts.shape[:-1]), -1, data.shape[axis], width)
