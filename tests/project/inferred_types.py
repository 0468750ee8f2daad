"""Checked by `make lint`, not run: arrays keep their types, outside and inside."""

from typing import assert_type

import jax
import numpy as np
from numpy.typing import NDArray

import xla_ops as xo
from xla_ops._backends.jax import layout
from xla_ops._backends.jax.casts import XP
from xla_ops._core.types import A, Namespace
from xla_ops._reference.reshaping import along


def results_are_like_x(x: jax.Array, host: NDArray[np.float32]) -> None:
    assert_type(xo.repeat(x, [[1], [2]], 1, batch_dims=1), jax.Array)
    assert_type(xo.repeat_interleave(host, 2), NDArray[np.float32])
    assert_type(xo.repeat_interleave([1, 2]), jax.Array)
    assert_type(xo.segments(x).ids, jax.Array)
    assert_type(xo.segments(offsets=[0, 2]).mask, jax.Array)
    assert_type(xo.group(x, 3).order, jax.Array)
    assert_type(xo.group([0, 1], 3).counts, jax.Array)
    assert_type(xo.segment_softmax(xo.segment_cumsum(x, counts=x), offsets=x), jax.Array)
    assert_type(xo.compress(host, where=[True]), NDArray[np.float32])
    assert_type(xo.segment_positions([1, 1]), jax.Array)
    assert_type(xo.segment_reduce(xo.pack(host, x), "max", counts=[1]), NDArray[np.float32])
    assert_type(xo.add_diagonal(xo.unpack(x, [1, 2], fill_value=[0.5]), 1), jax.Array)
    assert_type(xo.tile(host, (2, 2)), NDArray[np.float32])
    assert_type(xo.flip(xo.fliplr(xo.flipud(xo.rot90(x, x)))), jax.Array)
    assert_type(xo.shift(xo.roll(host, 1), 1, 0), NDArray[np.float32])
    assert_type(xo.atleast_1d(xo.atleast_2d(xo.atleast_3d(x))), jax.Array)
    assert_type(xo.fill_diagonal(xo.fill(xo.zero(x), 1.5, where=x), [1, 2]), jax.Array)
    assert_type(xo.fill_quantized(x, 1.0, scale=0.5, zero_point=0), jax.Array)


def misspellings_are_caught(xp: Namespace[A], x: A, on_jax: jax.Array) -> None:
    """Strict mypy reports an `ignore` that is not needed, so each of these must be an error."""
    _ = x.shpae  # type: ignore[attr-defined]
    _ = xp.reshape(x, (1,)).ndin  # type: ignore[attr-defined]
    _ = along(XP, on_jax, 0, 1).astpye  # type: ignore[attr-defined]
    _ = layout.runs_of(on_jax, 1, from_offsets=False, may_decrease=False).counts.dtpye  # type: ignore[attr-defined]
