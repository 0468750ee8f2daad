"""Runs the steps along runs with the C++ kernels, for one CPU device."""

import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import library, tuning
from xla_ops._backends.jax.casts import unsigned
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs.portable import run_sources, take_or_pad
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.plans import GatherStep, RunStep
from xla_ops._core.types import DType, Shape
from xla_ops._native.layouts import flags_of
from xla_ops._reference.steps import Runs


def expand(plan: RunStep, x: Array, counts: Array, padding: Array) -> Array:
    rows = x.reshape(plan.as_rows(x.shape, counts.ndim - 1))
    examples, lines, length, width = rows.shape
    if not library.has_plain_bytes(x.dtype) or tuning.gathers_runs(
        lines, length, plan.size, width * x.dtype.itemsize
    ):
        after_last = jnp.full(counts.shape[:-1], counts.shape[-1], index_dtype(counts.shape[-1]))
        ended = ids(Runs(counts, plan.size), after_last)
        return take_or_pad(x, plan.axis, *run_sources(ended, length, plan.has_lead), padding)
    padding = jnp.broadcast_to(padding.reshape(examples, 1), (examples, width))
    return _along_runs("expand_v2", plan, x, counts, _by_example(counts), padding)


def reduce(plan: RunStep, x: Array, counts: Array) -> Array:
    return _along_runs(f"{plan.name}_runs_v2", plan, x, counts, _by_example(counts))


def cumsum(plan: RunStep, x: Array, counts: Array) -> Array:
    return _along_runs("cumsum_v2", plan, x, counts, _by_example(counts))


def pack_or_unpack(plan: RunStep, x: Array, counts: Array, padding: Array) -> Array:
    runs = Runs(counts, plan.size, has_lead=plan.has_lead)
    table = _by_example(counts if plan.name == "pack" else bounds(runs))
    return _along_runs(f"{plan.name}_v2", plan, x, counts, table, padding.ravel())


def _along_runs(handler: str, plan: RunStep, x: Array, counts: Array, *operands: Array) -> Array:
    """The handler takes `x` as rows, and then `operands`."""
    shape, batch_ndim = plan.result_shape(x.shape, counts.shape), counts.ndim - 1
    rows = x.reshape(plan.as_rows(x.shape, batch_ndim, padded=plan.name == "pack"))
    result = plan.as_rows(shape, batch_ndim, padded=plan.name == "unpack"), x.dtype
    (found,) = library.call(handler, [result], rows, *operands, integers=flags_of(plan))
    return found.reshape(shape)


def can_gather(target: Target, data: Array) -> bool:
    return data.dtype.name in ("float32", "float64") and library.serves(target)


def gather_step(
    plan: GatherStep, first: Array, counts: Array, indices: Array, second: Array | None = None
) -> Array:
    first_shape, second_shape, shape = plan.as_heads(first.shape, counts.shape, indices.shape)
    second = jnp.ones((), first.dtype) if second is None else second.reshape(second_shape)
    operands = first.reshape(first_shape), second, _by_example(counts), _by_example(indices)
    (result,) = library.call(
        f"{plan.name}_v2", [(shape, first.dtype)], *operands, integers=(plan.has_lead,)
    )
    return result.reshape(plan.result_shape(first.shape, counts.shape, indices.shape))


def ids(runs: Runs[Array], padding: Array) -> Array:
    flags = (runs.has_lead,)
    return _from_counts("ids_v2", (runs.size,), padding.dtype, flags, runs.counts, padding.ravel())


def positions(runs: Runs[Array]) -> Array:
    dtype = index_dtype(runs.size)
    return _from_counts("positions_v2", (runs.size,), dtype, (runs.has_lead,), runs.counts)


def total(runs: Runs[Array]) -> Array:
    dtype = unsigned(index_dtype(runs.size))
    return _from_counts("total_v2", (), dtype, (runs.size,), runs.counts)[..., None]


def bounds(runs: Runs[Array]) -> Array:
    dtype, integers = index_dtype(runs.size), (runs.has_lead, runs.size)
    return _from_counts("bounds_v2", (runs.length + 1,), dtype, integers, runs.counts)


def counts_between(offsets: Array, size: int) -> Array:
    return _from_counts("counts_between_v1", offsets.shape[-1:], offsets.dtype, (size,), offsets)


def _from_counts(
    handler: str, shape: Shape, dtype: DType, integers: Shape, counts: Array, *others: Array
) -> Array:
    """A result of `shape` for each example."""
    table = _by_example(counts)
    result = (table.shape[0], *shape), dtype
    (found,) = library.call(handler, [result], table, *others, integers=integers)
    return found.reshape(*counts.shape[:-1], *shape)


def _by_example(counts: Array) -> Array:
    return counts.reshape(-1, counts.shape[-1])
