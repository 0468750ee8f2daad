"""Readers for fill values and masks. Values on the host must fit the dtype. Others are cast."""

import contextlib
import datetime
import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np

from xla_ops._args.inputs import SEQUENCES, foreign_arrays, is_scalar, joined
from xla_ops._args.integers import PER_EXAMPLE, first_outside
from xla_ops._args.wording import describe
from xla_ops._core.dtypes import dtype_kind, integer_range
from xla_ops._core.libraries import is_array, is_numpy, kind_of, symbol_as_array
from xla_ops._core.shapes import broadcasts_to, fixed, fixed_outside, is_symbolic, other_axes
from xla_ops._core.types import Array, Axes, DType, HostArray, Shape

_NUMBER_TYPES = frozenset(
    [bool, int, float, complex, *(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")]
)


def fill_value(op: str, name: str, value: Any, dtype: DType) -> Array:
    """Read a scalar into a 0-d NumPy array of `dtype`.

    Another library's 0-d array is returned unchanged, and the formula casts it.
    """
    if type(value) is not float and type(value) is not int and not is_scalar(value):
        raise ValueError(f"{op}: `{name}` must be a scalar or a 0-d array, got {describe(value)}")
    return fill_values(op, name, value, dtype)


def fill_values(op: str, name: str, value: Any, dtype: DType, *, must_fit: bool = True) -> Array:
    """Read a value as `fill_value` does, but allow any shape, and sequences of known numbers.

    With `must_fit=False`, a NumPy array is cast without a check.
    """
    converted: HostArray | None
    if type(value) is float or type(value) is int:
        low, high = _safe_range(dtype)
        if low <= value <= high:
            converted = np.array(value, dtype)
            return converted
    if isinstance(value, SEQUENCES):
        return _stacked(op, name, value, dtype)
    if is_symbolic(value) and is_symbolic(value := fixed_outside(value, *_safe_range(dtype))):
        value = symbol_as_array(value)
    if (
        dtype_kind(dtype) == "other"
        and (converted := _cast_exactly(op, name, value, dtype)) is not None
    ):
        return converted
    kind, target = _kind(op, name, value), dtype_kind(dtype)
    if target == "other" or ("key" in (kind, target) and getattr(value, "dtype", None) != dtype):
        raise TypeError(f"{op}: `{name}` cannot go into a {dtype} array, got {describe(value)}")
    if is_array(value) and not is_numpy(value):
        return value
    if isinstance(value, np.ndarray):
        if must_fit and value.dtype != dtype:
            return _cast_array(op, name, np.asarray(value), dtype)
        converted = np.asarray(value).astype(dtype, copy=False)
        return converted
    converted = _cast_number(value.item() if isinstance(value, np.generic) else value, dtype)
    if converted is None:
        raise ValueError(f"{op}: `{name}` does not fit in {dtype}, got {describe(value)}")
    return converted


def padding(op: str, value: Any, dtype: DType, shape: Shape, axes: Axes) -> Array:
    """Read a `fill_value`. Return it 0-d, or with the rank of `shape` and length 1 along `axes`."""
    converted = fill_values(op, "fill_value", value, dtype)
    if not converted.ndim:
        return converted
    value_shape, others = tuple(converted.shape), other_axes(axes, len(shape))
    full_shape = tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    outer_shape = tuple(shape[axis] for axis in others)
    if not broadcasts_to(
        value_shape, full_shape if len(value_shape) == len(shape) else outer_shape
    ):
        raise ValueError(
            f"{op}: `fill_value` must be a scalar, or broadcast to {outer_shape}, which leaves "
            f"out the op's axes, or with {len(shape)} axes to {full_shape}, got shape {value_shape}"
        )
    if not others:
        return converted[(0,) * converted.ndim + (...,)]
    if len(value_shape) == len(shape):
        return converted
    kept = others[len(others) - len(value_shape) :]
    return converted[tuple(slice(None) if axis in kept else None for axis in range(len(shape)))]


def entry_padding(op: str, value: Any, dtype: DType, entry: Shape) -> Array | None:
    """Read a `fill_value` that broadcasts to `entry`.

    The default, 0, becomes None so that it suits any dtype.
    """
    if is_default(value):
        return None
    converted = fill_values(op, "fill_value", value, dtype)
    if not broadcasts_to(tuple(converted.shape), entry):
        raise ValueError(
            f"{op}: `fill_value` must broadcast to the shape {entry} of one entry, "
            f"got shape {tuple(converted.shape)}"
        )
    return converted


def is_default(value: object) -> bool:
    return type(value) is int and value == 0


def addend(op: str, value: Any, dtype: DType) -> Array:
    """Read a value as `fill_values` does, but reject floats for an integer `dtype`."""
    if dtype_kind(dtype) == "integer" and _kinds(value) & {"floating", "complex"}:
        raise TypeError(f"{op}: `value` must hold integers, as `x` does, got {describe(value)}")
    return fill_values(op, "value", value, dtype)


def factors(op: str, name: str, argument: Any, dtype: DType, working: DType) -> Array:
    """Read weights or decays for an `x` of `dtype`. Known ones are cast to the `working` dtype."""
    kinds = _kinds(argument)
    wider = {"floating": ("complex",), "complex": ()}.get(
        dtype_kind(dtype), ("floating", "complex")
    )
    if unfit := next((kind for kind in wider if kind in kinds), None):
        raise TypeError(
            f"{op}: {unfit} `{name}` would change the dtype {dtype} of `x`. Convert `x` first."
        )
    if is_numpy(argument) and dtype_kind(working) == "integer" and kinds == {"integer"}:
        outlier = first_outside(argument, *integer_range(working))
        if outlier is not None:
            raise ValueError(f"{op}: `{name}` does not fit in {working}, got {outlier}")
    with np.errstate(over="ignore"):  # The padding may hold anything.
        return fill_values(op, name, argument, working, must_fit=False)


def _kinds(value: Any) -> set[str]:
    if isinstance(value, SEQUENCES):
        # Lists of weights are long, and one number of each type shows the kind of all.
        leaves = _innermost(value)
        samples = dict(zip(map(type, leaves), leaves, strict=True))
        return set().union(*map(_kinds, samples.values() if _are_numbers(samples) else leaves))
    value = symbol_as_array(value) if is_symbolic(value) else value
    if is_array(value):
        return {kind_of(value)}
    return {
        kind
        for base, kind in [(float, "floating"), (complex, "complex")]
        if isinstance(value, base)
    }


def switches(op: str, where: Any, batch: Shape) -> Array:
    """Read `where` as one boolean for each example."""
    booleans = booleans_in(op, where)
    if tuple(booleans.shape) != batch:
        expected = f"have the batch shape {batch}" if batch else "be a single boolean"
        raise ValueError(
            f"{op}: `where` must {expected}, got shape {tuple(booleans.shape)}"
            + ("" if batch else PER_EXAMPLE)
        )
    return booleans


def booleans_in(op: str, where: Any) -> Array:
    where = fixed(where)
    booleans = _from_python(where) if isinstance(where, (bool, list, tuple)) else where
    if not is_array(booleans) or kind_of(booleans) != "bool":
        raise TypeError(
            f"{op}: `where` must be one boolean array or Python booleans, got {describe(where)}"
        )
    return booleans


def mask(op: str, where: Any, shape: Shape) -> Array:
    """Read `where` as booleans that broadcast to `shape`."""
    booleans = booleans_in(op, where)
    if not broadcasts_to(booleans.shape, shape):
        raise ValueError(
            f"{op}: `where` must broadcast to the shape {shape} of `x`, "
            f"got shape {tuple(booleans.shape)}"
        )
    return booleans


def _from_python(booleans: Any) -> HostArray | None:
    """Convert to a NumPy array. Return None for uneven rows, or for another library's arrays."""
    if next(foreign_arrays(booleans), None) is not None:
        return None
    try:
        array = np.array(booleans)
    except ValueError:
        return None
    return array if array.size else array.astype(bool)


@functools.cache
def _safe_range(dtype: DType) -> tuple[float, float]:
    """Return a range in which Python numbers fit `dtype` without more checks. It may be empty."""
    kind = dtype_kind(dtype)
    if kind == "integer":
        return integer_range(dtype)
    if kind not in ("floating", "complex"):
        return 1, 0
    # A larger integer would be rounded twice.
    limits = jnp.finfo(dtype)
    return max(float(limits.min), -(2.0**24)), min(float(limits.max), 2.0**24)


def _stacked(op: str, name: str, entries: Any, dtype: DType) -> Array:
    if (array := _read_at_once(entries, dtype)) is not None:
        with contextlib.suppress(ValueError):  # The error below shows the entry as it was written.
            return _cast_array(op, name, array, dtype)
    rows = [fill_values(op, name, fixed(entry), dtype) for entry in entries]
    if not all(map(is_numpy, rows)):
        raise TypeError(
            f"{op}: a sequence as `{name}` takes Python or NumPy numbers, got {describe(entries)}. "
            "Stack its entries into one array."
        )
    shape = joined(op, name, rows).shape
    return np.array(rows, dtype).reshape(shape)


def _read_at_once(entries: Any, dtype: DType) -> HostArray | None:
    """Read nested sequences of numbers at once, or return None if that could round any."""
    types = set(map(type, _innermost(entries)))
    if not (types and _are_numbers(types)) or dtype_kind(dtype) in ("key", "other"):
        return None
    try:
        array = np.array(entries)
    except ValueError:  # The rows are uneven.
        return None
    if array.dtype == object:
        return None
    # Beside floats, or beside integers of another signedness, a large integer is rounded.
    has_integers = any(issubclass(each, int | np.integer) for each in types)
    may_be_rounded = has_integers and array.dtype.kind in "fc" and (abs(array) >= 2**24).any()
    return None if may_be_rounded else array


def _innermost(entries: Any) -> Any:
    """Flatten nested sequences, for as long as every entry is a sequence."""
    while entries and set(map(type, entries)).issubset(SEQUENCES):
        entries = list(itertools.chain.from_iterable(entries))
    return entries


def _are_numbers(types: Iterable[type]) -> bool:
    return _NUMBER_TYPES.issuperset(types)


def _kind(op: str, name: str, value: Any) -> str:
    if isinstance(value, int | float | complex):
        return "number"
    if not is_array(value) or kind_of(value) == "other":
        raise TypeError(f"{op}: `{name}` must be a number or an array, got {describe(value)}")
    return kind_of(value)


def _cast_exactly(op: str, name: str, value: Any, dtype: DType) -> HostArray | None:
    """Convert `value` without loss to a NumPy dtype for dates, strings and so on, or raise.

    Return None if `value` is of another kind than `dtype`.
    """
    if is_array(value) and not is_numpy(value):
        return None
    if dtype.kind == "O" and not isinstance(value, np.ndarray):
        return np.array([value, None], object)[0, ...]  # A cast would unbox a NumPy scalar.
    does_not_fit = ValueError(f"{op}: `{name}` does not fit in {dtype}, got {describe(value)}")
    given = np.asarray(value)
    if isinstance(value, datetime.date | datetime.timedelta):
        if hasattr(value, "to_numpy"):  # The pandas subclasses hold nanoseconds.
            given = np.asarray(value.to_numpy())
        else:
            with contextlib.suppress(OverflowError):
                given = given.astype("M8" if isinstance(value, datetime.date) else "m8")
            if given.dtype == object or given.item() != value:
                raise does_not_fit
    if dtype.kind == "O" or given.dtype == dtype:
        return given.astype(dtype)
    if dtype.kind == "V" or dtype.kind not in {"U": "UT"}.get(given.dtype.kind, given.dtype.kind):
        return None
    with contextlib.suppress(OverflowError):
        converted = given.astype(dtype)
        if np.array_equal(converted.astype(given.dtype), given, equal_nan=dtype.kind in "Mm"):
            return converted
    raise does_not_fit


def _cast_array(op: str, name: str, values: HostArray, dtype: DType) -> HostArray:
    """Cast `values` to `dtype`. Raise unless each would fit as a scalar."""
    for number in _hardest_to_fit(values, dtype):
        if _cast_number(number, dtype) is None:
            raise ValueError(f"{op}: `{name}` does not fit in {dtype}, got {describe(number)}")
    is_complex = dtype_kind(dtype) == "complex"
    return np.asarray(values if is_complex else values.real).astype(dtype)


def _hardest_to_fit(values: HostArray, dtype: DType) -> list[Any]:
    """Return a few Python numbers, such that all of `values` fit in `dtype` if these do."""
    if dtype_kind(values.dtype) == "complex":
        imaginary = [complex(0, part) for part in _hardest_to_fit(values.imag, dtype)]
        return _hardest_to_fit(values.real, dtype) + imaginary
    if values.dtype.isbuiltin == 2:  # NumPy's extension dtypes lack its reductions.
        values = values.astype(np.float32 if dtype_kind(values.dtype) == "floating" else np.int32)
    is_finite = np.isfinite(values)
    finite = values[is_finite]
    hardest = [
        *np.unique(values[~is_finite]),
        *([finite.min(), finite.max()] if finite.size else []),
    ]
    if dtype_kind(dtype) == "bool":
        hardest += list(finite[(finite != 0) & (finite != 1)][:1])
    return [number.item() for number in hardest]


def _cast_number(number: Any, dtype: DType) -> HostArray | None:
    """Cast `number` to a 0-d array of `dtype`. Return None if it does not fit, rounding aside."""
    kind = dtype_kind(dtype)
    if kind == "complex":
        result = np.zeros((), dtype)
        parts = [_cast_float(part, result.real.dtype) for part in (number.real, number.imag)]
        if parts[0] is None or parts[1] is None:
            return None
        result.real, result.imag = parts[0], parts[1]
        return result
    if number.imag != 0:
        return None
    if kind == "floating":
        return _cast_float(number.real, dtype)
    if kind == "bool":
        return np.asarray(bool(number)) if number in (0, 1) else None
    try:
        whole = int(number.real)
    except (OverflowError, ValueError):  # Infinity and NaN.
        return None
    low, high = integer_range(dtype)
    return np.asarray(whole, dtype) if low <= whole <= high else None


def _cast_float(number: Any, dtype: DType) -> HostArray | None:
    if isinstance(number, int) and abs(number) >= 2**63:
        try:
            number = float(number)
        except OverflowError:
            return None
    with np.errstate(all="ignore"):
        result = np.asarray(number).astype(dtype)
    if not np.isfinite(number):
        return result if np.array_equal(float(result), number, equal_nan=True) else None
    if not np.isfinite(result):
        return None
    if dtype.itemsize > 1:
        return result
    # The narrowest formats have neither infinity nor NaN, so overflow shows only as saturation.
    limits = jnp.finfo(dtype)
    half_step = 2.0 ** (math.floor(math.log2(limits.max)) - limits.nmant - 1)
    return result if abs(number) <= float(limits.max) + half_step else None
