"""The public functions that give arrays a minimum number of dimensions."""

from typing import Any, overload

import jax

from xla_ops._args.inputs import as_source
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.libraries import is_array
from xla_ops._core.plans import planner
from xla_ops._core.types import ArrayT, Shape
from xla_ops._ops.entry import public
from xla_ops._reference.reshaping import RESHAPE


@overload
def atleast_1d(x: ArrayT, /) -> ArrayT: ...
@overload
def atleast_1d(x: complex, /) -> jax.Array: ...
@overload
def atleast_1d(*arrays: Any) -> Any: ...
@public
def atleast_1d(*arrays: Any) -> Any:
    """Give each array at least one dimension.

    One array gives one array. Several arrays, or one list or tuple of arrays, give a tuple. A
    NumPy result may be a view of its input.

    Examples
    --------
    >>> atleast_1d(jnp.array(7)).shape
    (1,)
    """
    return _reshape_each("atleast_1d", 1, arrays)


@overload
def atleast_2d(x: ArrayT, /) -> ArrayT: ...
@overload
def atleast_2d(x: complex, /) -> jax.Array: ...
@overload
def atleast_2d(*arrays: Any) -> Any: ...
@public
def atleast_2d(*arrays: Any) -> Any:
    """Give each array at least two dimensions: `(n,)` becomes `(1, n)`.

    Arguments and results are as in `atleast_1d`.

    Examples
    --------
    >>> [x.shape for x in atleast_2d(jnp.zeros(3), jnp.zeros((4, 5)))]
    [(1, 3), (4, 5)]
    """
    return _reshape_each("atleast_2d", 2, arrays)


@overload
def atleast_3d(x: ArrayT, /) -> ArrayT: ...
@overload
def atleast_3d(x: complex, /) -> jax.Array: ...
@overload
def atleast_3d(*arrays: Any) -> Any: ...
@public
def atleast_3d(*arrays: Any) -> Any:
    """Give each array at least three dimensions.

    `(n,)` becomes `(1, n, 1)` and `(m, n)` becomes `(m, n, 1)`. Arguments and results are as in
    `atleast_1d`.

    Examples
    --------
    >>> atleast_3d(jnp.zeros(5)).shape
    (1, 5, 1)
    """
    return _reshape_each("atleast_3d", 3, arrays)


def _reshape_each(op: str, ndim: int, inputs: tuple[Any, ...]) -> Any:
    if len(inputs) == 1:
        # A list of numbers could mean one array or several, so only a list of arrays is unpacked.
        if not isinstance(inputs[0], (list, tuple)) or not all(map(is_array, inputs[0])):
            return _reshaped(as_source(op, inputs[0]), ndim)
        inputs = tuple(inputs[0])
    return tuple(_reshaped(as_source(op, x, arrays=inputs), ndim) for x in inputs)


def _reshaped(x: Any, ndim: int) -> Any:
    shape = tuple(x.shape)
    return x if len(shape) >= ndim else _plan(shape, ndim).run(x)


@planner
def _plan(shape: Shape, ndim: int) -> Call:
    grown = (1,) * (min(ndim, 2) - len(shape)) + shape + (1,) * (ndim == 3)
    return Call(RESHAPE, plans.Reshape(grown), grown)
