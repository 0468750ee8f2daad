"""Checks counts or offsets, and finds the length that they give a result."""

from typing import NamedTuple

import numpy as np

from xla_ops._args import static
from xla_ops._args.inputs import Entries, is_scalar, shape_of
from xla_ops._args.integers import Known, is_known, largest_count, saturated
from xla_ops._args.wording import describe, first_where, way_to_know
from xla_ops._core.dtypes import integer_range, widest_integer
from xla_ops._core.libraries import dtype_of, is_array, is_numpy
from xla_ops._core.plans import Bound
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import Array, DType, HostArray, Shape

_OUTPUT_SIZE = "`output_size`"


class Request(NamedTuple):
    """What the caller asked of the counts in the argument `name`. `size` is `output_size`."""

    op: str
    name: str
    size: int | None
    may_pad: bool
    check: bool | None
    # The words for `size`, where it is no argument.
    room: str = _OUTPUT_SIZE
    longest: Bound | None = None

    @property
    def cause(self) -> str:
        """The argument that decides the result's length."""
        if self.size is None:
            return self.name
        return "output_size" if self.room == _OUTPUT_SIZE else "x"

    @property
    def from_offsets(self) -> bool:
        return self.name == "offsets"

    @property
    def reads_device(self) -> bool:
        return self.check is not False


def request(
    op: str, name: str, counts: object, output_size: object, check: object, *, may_pad: bool
) -> Request:
    """Read `output_size` and `check`, given the counts as the caller wrote them."""
    check = read_check(op, check)
    return Request(
        op, name, read_size(op, "output_size", output_size, counts, check), may_pad, check
    )


def read_check(op: str, check: object) -> bool | None:
    return None if check is None else static.flag(op, "check", check)


def read_size(
    op: str, name: str, written: object, counts: object, check: bool | None
) -> int | None:
    """A length of the result, which may be left out if the counts can be read."""
    if written is None:
        if check is False and (
            (is_array(counts) and not is_numpy(counts)) or not is_scalar(counts)
        ):
            raise TypeError(f"{op}: `check=False` does not read counts, so pass `{name}=`")
        return None
    size = static.length(op, name, written)
    if exceeds(0, size):
        raise ValueError(f"{op}: `{name}` must not be negative, got {size}")
    return size


def either(op: str, name: str, counts: object, offsets: object) -> tuple[str, object]:
    """The name and the value of the one that was given."""
    if (counts is None) == (offsets is None):
        found = "neither" if counts is None else "both"
        raise TypeError(f"{op}: pass either `{name}` or `offsets`, got {found}")
    return ("offsets", offsets) if counts is None else (name, counts)


def one_for_each_run(asked: Request, integers: int | Array, batch: Shape | None) -> Array:
    """Counts or offsets with one axis after `batch`, which may be any if it is None."""
    shape, extra = shape_of(integers), int(asked.from_offsets)
    if (
        isinstance(integers, int)
        or not shape
        or exceeds(extra, shape[-1])
        or (batch is not None and shape[:-1] != batch)
    ):
        lengths = [*(["..."] if batch is None else map(str, batch)), "n + 1" if extra else "n"]
        wanted = f"({', '.join(lengths)}{',' * (len(lengths) == 1)})"
        raise ValueError(f"{asked.op}: `{asked.name}` must have shape {wanted}, got {shape}")
    return integers


def result_length(
    asked: Request, integers: int | Array, length: int, *, equal_sums: bool = False
) -> int:
    """How many positions `length` runs have. Known integers are checked, unless `check=False`."""
    if asked.check is not False and is_known(integers):
        return checked_size(asked, integers, length, equal_sums=equal_sums)
    if asked.size is None:
        raise size_is_unknown(asked, integers, "output_size")
    return asked.size


def corrected(asked: Request, counts: Known, length: int) -> tuple[Known, int]:
    """For `check=False`: valid counts that mean what these would if traced, and their length."""
    counts = max(counts, 0) if isinstance(counts, int) else np.maximum(counts, 0)
    most = int(counts.max(initial=0)) if isinstance(counts, np.ndarray) else counts
    largest = _extreme_totals(counts, length, most)[1]
    if asked.size is None:
        return counts, largest
    too_many = not is_symbolic(largest, asked.size) and largest > asked.size
    return _cut(counts, asked.size, most) if too_many else counts, asked.size


def size_is_unknown(asked: Request, unread: object, way_out: str) -> TypeError:
    return TypeError(
        f"{asked.op}: `{asked.name}` is {describe(unread)}, so the result's length is unknown. "
        f"Pass `{way_out}=`{way_to_know(unread)}."
    )


def checked_size(asked: Request, counts: Known, length: int, *, equal_sums: bool = True) -> int:
    """The result's length for known counts or offsets, unless they are in error."""
    op, name, size, may_pad, _, room, longest = asked
    if not isinstance(counts, np.ndarray):
        if exceeds(0, counts):
            raise _negative(asked, np.array([counts]))
        most = counts
    else:
        counts = _counts_between(op, counts) if asked.from_offsets else counts
        if (found := largest_count(counts)) is None:
            raise _negative(asked, counts)
        most = found
    if longest and np.size(counts) and exceeds(most, longest.most):
        raise ValueError(
            f"{op}: `{name}` gives run {np.argmax(counts) % length} a length of {most}, more than "
            f"{longest.name} {longest.most}{longest.advice}"
        )
    smallest, largest = _extreme_totals(counts, length, most)
    if size is None:
        if equal_sums and smallest != largest:
            raise ValueError(
                f"{op}: `{name}` sums to {smallest} in one example and {largest} in another. "
                "Pass `output_size=` and `fill_value=` to pad them."
            )
        return largest
    if exceeds(largest, size):
        raise ValueError(f"{op}: `{name}` sums to {largest}, more than {room} {size}")
    if (
        not may_pad
        and exceeds(size, smallest)
        and (not isinstance(counts, np.ndarray) or all(counts.shape[:-1]))
    ):
        raise ValueError(
            f"{op}: `{name}` sums to {smallest}, less than `output_size` {size}. "
            "Pass `fill_value=` to pad."
        )
    return size


def unchecked_operand(asked: Request, integers: HostArray, *, on_jax: bool) -> HostArray:
    """Known counts or offsets in the backend's widest integers, where they mean the same runs."""
    held = saturated(integers, on_jax=on_jax)
    if not asked.from_offsets or held is integers or (held == integers).all():
        return held
    # Only the differences of offsets matter, so they restart at 0, or at -1 if they are invalid.
    counts = np.diff(integers.astype(object))
    is_bad = (integers[..., :1] != 0) | (counts < 0).any(axis=-1, keepdims=True)
    steps = np.concat([-is_bad.astype(int), np.maximum(counts, 0)], axis=-1, dtype=object)
    return saturated(np.cumsum(steps, axis=-1), on_jax=on_jax)


def stacking_dtype(op: str, offsets: Entries, widest: DType) -> DType:
    """A dtype for a sequence of offsets with unread entries, in which no difference is lost."""
    known = [leaf for leaf in offsets.leaves if is_known(leaf)]
    unread = {dtype_of(leaf) for leaf in offsets.leaves if not is_known(leaf)}
    unsigned = np.dtype(f"u{widest.name}")
    dtype = unsigned if unread == {unsigned} and all(np.all(n >= 0) for n in known) else widest
    low, high = integer_range(dtype)
    # Clipping an offset is harmless if its distance from the others stays beyond any size.
    numbers = [int(number) for leaf in known for number in np.ravel(leaf)]
    near = [n for n in numbers if not low <= n <= high and 2 * low <= n <= 2 * high]
    if near and not any(abs(number) <= high // 2 for number in numbers):
        raise ValueError(
            f"{op}: beside traced entries, `offsets` must fit in {dtype}, got {near[0]}. "
            "Subtract the first offset from all of them."
        )
    return dtype


def id_dtype(asked: Request, written: object, length: int, *, on_jax: bool) -> DType:
    """The dtype that numbers `length` runs: that of the counts, if it is int32 or int64."""
    is_int32 = is_array(written) and dtype_of(written) == np.int32
    dtype = np.dtype(np.int32) if is_int32 else widest_integer(on_jax=on_jax)
    if exceeds(length, integer_range(dtype)[1]):
        raise ValueError(
            f"{asked.op}: the {length} indices of `{asked.name}` do not fit in {dtype}. Pass it as "
            "int64, which on JAX needs `jax_enable_x64`."
        )
    return dtype


def _negative(asked: Request, counts: HostArray) -> ValueError:
    index = first_where(counts == counts.min())
    return ValueError(
        f"{asked.op}: `{asked.name}` must not be negative, got {counts[index]} at index {index}"
    )


def _counts_between(op: str, offsets: HostArray) -> HostArray:
    first, before, after = offsets[..., :1], offsets[..., :-1], offsets[..., 1:]
    if first.any():
        found = first[first != 0][0]
        hint = (
            ". If the data was sliced with them, subtract the first offset. If not, put a 0 in "
            "front and drop that run."
        )
        raise ValueError(f"{op}: `offsets` must start at 0, got {found}{hint if found > 0 else ''}")
    if (decreases := after < before).any():
        index = first_where(decreases)
        raise ValueError(
            f"{op}: `offsets` must not decrease, got {before[index]} at index {index} "
            f"and then {after[index]}"
        )
    return np.diff(offsets)


def _extreme_totals(counts: Known, length: int, most: int) -> tuple[int, int]:
    """The smallest and the largest sum among the examples, exactly."""
    if not isinstance(counts, np.ndarray):
        return counts * length, counts * length
    if not counts.size:
        return 0, 0
    totals = counts.sum(axis=-1, dtype=_summing_dtype(counts, most), keepdims=True)
    shared_by = length // counts.shape[-1]
    if totals.size == 1:
        return totals.item() * shared_by, totals.item() * shared_by
    return int(totals.min()) * shared_by, int(totals.max()) * shared_by


def _cut(counts: Known, size: int, most: int) -> Known:
    """Drop whatever lies past the first `size` copies."""
    if isinstance(counts, int):
        return min(counts, size)
    ends = np.cumsum(counts, axis=-1, dtype=_summing_dtype(counts, most))
    return np.asarray(np.diff(np.minimum(ends, min(size, int(ends.max()))), prepend=0))


def _summing_dtype(counts: HostArray, most: int) -> DType:
    """`most` is the largest count."""
    return np.int64 if most * counts.shape[-1] < 2**63 else object
