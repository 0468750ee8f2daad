"""Applies the size limit to a whole batch under `vmap`, where an op sees only one example."""

from collections.abc import Sequence
from typing import Any

from jax import Array

from xla_ops._backends.jax import primitives
from xla_ops._core.shapes import MAX_RESULT_BYTES, exceeds

# Smaller results are left unmarked, so that most programs hold no primitive for this. They reach
# the limit only in a batch of over a million, and the size at which XLA aborts in none.
_MARKED_BYTES = 2**28


def marked(op: str, result: Array) -> Array:
    """`result`, with a mark that compiles to nothing."""
    if not exceeds(result.size * result.dtype.itemsize, _MARKED_BYTES):
        return result
    return primitives.bind(_limit_p, op, result)


def _batch(operands: Sequence[Array], mapped: Sequence[int], *, plan: str) -> tuple[Array, int]:
    (results,) = operands
    if exceeds(results.size * results.dtype.itemsize, MAX_RESULT_BYTES):
        raise ValueError(
            f"{plan}: under `vmap`, the batch asks for a result of shape {results.shape}, beyond "
            "the limit of 2**48 bytes"
        )
    return marked(plan, results), mapped[0]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: str) -> tuple[Array, Any]:
    return marked(plan, *primals), tangents[0]


_limit_p = primitives.define(
    "batch_limit",
    lambda _, result: result,
    lambda _target, _op, result: result,
    batch=_batch,
    jvp=_jvp,
    transpose=lambda cotangent, _, plan: [cotangent],
    sparse=lambda *_: lambda result: result,
)
