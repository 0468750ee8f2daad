"""The public functions that give arrays a minimum number of dimensions."""

from collections.abc import Callable
from typing import Any, overload

import jax

from xla_ops import _portable
from xla_ops._dispatch import run
from xla_ops._inputs import as_source
from xla_ops._kinds import is_array
from xla_ops._replay import replayable
from xla_ops._types import Array, ArrayT, Shape


@overload
def atleast_1d(x: ArrayT, /) -> ArrayT: ...
@overload
def atleast_1d(x: complex, /) -> jax.Array: ...
@overload
def atleast_1d(*arrays: Any) -> Any: ...
@replayable
def atleast_1d(*arrays: Any) -> Any:
    """Give each array at least one dimension.

    One array gives one array. Several arrays, or one list or tuple of arrays, give a tuple. A
    NumPy result may be a view of its input.

    Examples
    --------
    >>> atleast_1d(jnp.array(7)).shape
    (1,)
    """
    return _reshape_each("atleast_1d", arrays, lambda shape: shape or (1,))


@overload
def atleast_2d(x: ArrayT, /) -> ArrayT: ...
@overload
def atleast_2d(x: complex, /) -> jax.Array: ...
@overload
def atleast_2d(*arrays: Any) -> Any: ...
@replayable
def atleast_2d(*arrays: Any) -> Any:
    """Give each array at least two dimensions: `(n,)` becomes `(1, n)`.

    Arguments and results are as in `atleast_1d`.

    Examples
    --------
    >>> [x.shape for x in atleast_2d(jnp.zeros(3), jnp.zeros((4, 5)))]
    [(1, 3), (4, 5)]
    """
    return _reshape_each("atleast_2d", arrays, _at_least_matrix)


@overload
def atleast_3d(x: ArrayT, /) -> ArrayT: ...
@overload
def atleast_3d(x: complex, /) -> jax.Array: ...
@overload
def atleast_3d(*arrays: Any) -> Any: ...
@replayable
def atleast_3d(*arrays: Any) -> Any:
    """Give each array at least three dimensions.

    `(n,)` becomes `(1, n, 1)` and `(m, n)` becomes `(m, n, 1)`. Arguments and results are as in
    `atleast_1d`.

    Examples
    --------
    >>> atleast_3d(jnp.zeros(5)).shape
    (1, 5, 1)
    """
    return _reshape_each(
        "atleast_3d",
        arrays,
        lambda shape: shape if len(shape) > 2 else (*_at_least_matrix(shape), 1),
    )


def _at_least_matrix(shape: Shape) -> Shape:
    return (1,) * (2 - len(shape)) + shape


def _reshape_each(op: str, inputs: tuple[Any, ...], grown: Callable[[Shape], Shape]) -> Any:
    single = len(inputs) == 1
    # A list of numbers could mean one array or several, so only a list of arrays is unpacked.
    if single and isinstance(inputs[0], list | tuple) and all(map(is_array, inputs[0])):
        inputs, single = tuple(inputs[0]), False

    def reshaped(x: object) -> Array:
        array = as_source(op, x, arrays=inputs)
        shape = grown(tuple(array.shape))
        return array if shape == array.shape else run(_portable.reshape, shape, array)

    return reshaped(inputs[0]) if single else tuple(map(reshaped, inputs))
