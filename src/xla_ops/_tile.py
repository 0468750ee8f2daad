"""The public function that duplicates whole arrays."""

from xla_ops import _arguments as arguments
from xla_ops import _limits, _portable, _sharding
from xla_ops import _plans as plans
from xla_ops._dims import exceeds
from xla_ops._dispatch import run
from xla_ops._inputs import as_source
from xla_ops._kinds import describe
from xla_ops._libraries import dtype_of
from xla_ops._replay import replayable
from xla_ops._types import ArrayT, Integers, OutSharding


@replayable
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
    counts = arguments.lengths("tile", "reps", reps)
    if arguments.flag("tile", "strict", strict) and (
        arguments.is_scalar(reps) or len(counts) != array.ndim
    ):
        raise ValueError(
            f"tile: with `strict`, `reps` must be 1-d with one count for each of the "
            f"{array.ndim} axes, got {describe(reps)}"
        )
    if any(exceeds(0, count) for count in counts):
        raise ValueError(f"tile: `reps` must not be negative, got {counts}")
    extra_axes = len(counts) - array.ndim
    plan = plans.Tile((1,) * extra_axes + tuple(array.shape), (1,) * -extra_axes + counts)
    shape = tuple(length * count for length, count in zip(*plan, strict=True))
    _limits.check_result_size("tile", "reps", shape, dtype_of(array).itemsize)
    sharding = _sharding.for_result("tile", out_sharding, array, shape)
    kernel, static = (_portable.tile, plan) if all(shape) else (_portable.empty, shape)
    result: ArrayT = run(kernel, static, array, sharding=sharding)
    return result
