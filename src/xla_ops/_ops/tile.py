"""The public function that duplicates whole arrays."""

from xla_ops._args import results, static
from xla_ops._args.inputs import as_source, is_scalar
from xla_ops._args.wording import describe
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.libraries import dtype_of
from xla_ops._core.plans import planner
from xla_ops._core.shapes import exceeds, is_empty
from xla_ops._core.types import ArrayT, Integers, OutSharding, Shape
from xla_ops._ops.entry import public
from xla_ops._reference.repeating import TILE
from xla_ops._reference.reshaping import EMPTY


@public
def tile(
    x: ArrayT, reps: Integers, *, strict: bool = False, out_sharding: OutSharding | None = None
) -> ArrayT:
    """Lay copies of the whole of `x` side by side.

    Parameters
    ----------
    reps
        The static number of copies along each axis. The shorter of `reps` and `x.shape` gains
        leading ones.
    strict
        Require a 1-d `reps` with exactly one count per axis, as Caffe2's NumpyTile does.
    out_sharding
        As in `repeat`.

    Examples
    --------
    >>> tile(jnp.array([1, 2]), (2, 2))
    Array([[1, 2, 1, 2],
           [1, 2, 1, 2]], dtype=int32)
    """
    array = as_source("tile", x, reps=reps, out_sharding=out_sharding)
    counts = static.lengths("tile", "reps", reps)
    if static.flag("tile", "strict", strict) and (is_scalar(reps) or len(counts) != array.ndim):
        raise ValueError(
            f"tile: with `strict`, `reps` must be 1-d with one count for each of the "
            f"{array.ndim} axes, got {describe(reps)}"
        )
    call, shape = _plan((*array.shape, *counts), len(counts), dtype_of(array).itemsize)
    result: ArrayT = call.sharded(results.sharding("tile", out_sharding, array, shape)).run(array)
    return result


@planner
def _plan(lengths: Shape, count: int, itemsize: int) -> tuple[Call, Shape]:
    """Return the call and the result's shape.

    `lengths` holds the shape of `x` and then `count` reps, since either may be symbolic.
    """
    shape, reps = lengths[: len(lengths) - count], lengths[len(lengths) - count :]
    if any(exceeds(0, copies) for copies in reps):
        raise ValueError(f"tile: `reps` must not be negative, got {reps}")
    extra_axes = len(reps) - len(shape)
    plan = plans.Tile((1,) * extra_axes + shape, (1,) * -extra_axes + reps)
    shape = tuple(length * copies for length, copies in zip(plan.shape, plan.reps, strict=True))
    results.check_size("tile", "reps", shape, itemsize)
    return Call(TILE, plan, shape) if not is_empty(shape) else Call(
        EMPTY, plans.Reshape(shape), shape
    ), shape
