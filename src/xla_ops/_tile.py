"""The public function that duplicates whole arrays."""

from xla_ops import _arguments as arguments
from xla_ops import _limits, _portable
from xla_ops import _plans as plans
from xla_ops._dispatch import as_source, run
from xla_ops._kinds import describe
from xla_ops._libraries import dtype_of
from xla_ops._types import ArrayT, Integers


def tile(x: ArrayT, reps: Integers, *, strict: bool = False) -> ArrayT:
    """Lay copies of the whole of `x` side by side.

    Parameters
    ----------
    reps
        The static number of copies along each axis. The shorter of `reps` and `x.shape` gains
        leading ones.
    strict
        Require a 1-d `reps` with exactly one count per axis, as Caffe2's NumpyTile does.

    Examples
    --------
    >>> tile(jnp.array([1, 2]), (2, 2))
    Array([[1, 2, 1, 2],
           [1, 2, 1, 2]], dtype=int32)
    """
    array = as_source("tile", x, reps=reps)
    counts = arguments.integers("tile", "reps", reps)
    if arguments.flag("tile", "strict", strict) and (
        arguments.is_scalar(reps) or len(counts) != array.ndim
    ):
        raise ValueError(
            f"tile: with `strict`, `reps` must be 1-d with one count for each of the "
            f"{array.ndim} axes, got {describe(reps)}"
        )
    if any(count < 0 for count in counts):
        raise ValueError(f"tile: `reps` must not be negative, got {counts}")
    extra_axes = len(counts) - array.ndim
    plan = plans.Tile((1,) * extra_axes + tuple(array.shape), (1,) * -extra_axes + counts)
    shape = tuple(length * count for length, count in zip(*plan, strict=True))
    _limits.check_result_size("tile", "reps", shape, dtype_of(array).itemsize)
    result: ArrayT = (
        run(_portable.tile, plan, array) if all(shape) else run(_portable.empty, shape, array)
    )
    return result
