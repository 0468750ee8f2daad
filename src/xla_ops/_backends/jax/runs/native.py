"""Runs the steps along runs with the C++ kernels, for one CPU device."""

import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import library, tuning
from xla_ops._backends.jax.casts import unsigned
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs.portable import take_or_pad
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.plans import GatherStep, RunStep
from xla_ops._core.shapes import resized
from xla_ops._core.types import DType


def expand(plan: RunStep, x: Array, counts: Array, padding: Array) -> Array:
    rows = x.reshape(plan.as_rows(x.shape, counts.ndim - 1))
    examples, lines, length, width = rows.shape
    if not library.has_plain_bytes(x.dtype) or tuning.gathers_runs(
        lines, length, plan.size, width * x.dtype.itemsize
    ):
        sources = ids(plan.size, counts, jnp.full(counts.shape[:-1], length, index_dtype(length)))
        return take_or_pad(x, plan.axis, sources, sources < length, padding)
    padding = jnp.broadcast_to(padding.reshape(examples, 1), (examples, width))
    result = resized(rows.shape, 2, plan.size), x.dtype
    (expanded,) = library.call("expand_v1", [result], rows, _by_example(counts), padding)
    return expanded.reshape(plan.result_shape(x.shape, length))


def reduce(plan: RunStep, x: Array, counts: Array) -> Array:
    rows, length = x.reshape(plan.as_rows(x.shape, counts.ndim - 1)), counts.shape[-1]
    result = resized(rows.shape, 2, length), x.dtype
    (reduced,) = library.call(f"{plan.name}_runs_v1", [result], rows, _by_example(counts))
    return reduced.reshape(plan.result_shape(x.shape, length))


def cumsum(plan: RunStep, x: Array, counts: Array) -> Array:
    rows, flags = x.reshape(plan.as_rows(x.shape, counts.ndim - 1)), [plan.exclusive, plan.reverse]
    operands = rows, _by_example(counts)
    (sums,) = library.call("cumsum_v1", [(rows.shape, x.dtype)], *operands, integers=flags)
    return sums.reshape(x.shape)


def can_gather(target: Target, data: Array) -> bool:
    return data.dtype.name in ("float32", "float64") and library.serves(target)


def gather_step(
    plan: GatherStep, first: Array, counts: Array, indices: Array, second: Array | None = None
) -> Array:
    sums = resized(first.shape, plan.axis, counts.shape[-1])
    first_shape, second_shape, shape = plan.as_heads(sums, indices.shape)
    second = jnp.ones((), first.dtype) if second is None else second.reshape(second_shape)
    operands = first.reshape(first_shape), second, _by_example(counts), _by_example(indices)
    (result,) = library.call(f"{plan.name}_v1", [(shape, first.dtype)], *operands)
    return result.reshape(plan.result_shape(first.shape, counts.shape, indices.shape))


def pack_or_unpack(plan: RunStep, x: Array, counts: Array, padding: Array) -> Array:
    shape, packs = plan.result_shape(x.shape, counts.shape[-1]), plan.name == "pack"
    source = plan.as_rows(x.shape, counts.ndim - 1, padded=packs)
    target = plan.as_rows(shape, counts.ndim - 1, padded=not packs)
    runs = _by_example(counts if packs else bounds(plan.size, counts))
    operands = x.reshape(source), runs, padding.ravel()
    (result,) = library.call(f"{plan.name}_v1", [(target, x.dtype)], *operands)
    return result.reshape(shape)


def ids(size: int, counts: Array, padding: Array) -> Array:
    return _from_counts("ids_v1", (size,), padding.dtype, counts, padding.ravel())


def positions(size: int, counts: Array) -> Array:
    return _from_counts("positions_v1", (size,), index_dtype(size), counts)


def total(size: int, counts: Array) -> Array:
    return _from_counts("total_v1", (), unsigned(index_dtype(size)), counts, size=size)[..., None]


def bounds(size: int, counts: Array) -> Array:
    return _from_counts("bounds_v1", (counts.shape[-1] + 1,), index_dtype(size), counts, size=size)


def _from_counts(
    handler: str, shape: tuple[int, ...], dtype: DType, counts: Array, *others: Array, **size: int
) -> Array:
    """A result of `shape` for each example."""
    table = _by_example(counts)
    (result,) = library.call(handler, [((table.shape[0], *shape), dtype)], table, *others, **size)
    return result.reshape(*counts.shape[:-1], *shape)


def _by_example(counts: Array) -> Array:
    return counts.reshape(-1, counts.shape[-1])
