"""The one reader of counts, lengths, offsets, indices and ids.

It checks at once what is known, and says what is left to check when the values exist.
"""

from typing import Any, NamedTuple, TypedDict, cast

import jax
import numpy as np

from xla_ops._args import counting, results
from xla_ops._args.counting import Counts, Indices, Limit
from xla_ops._args.inputs import is_scalar
from xla_ops._args.integers import first_outside, is_known, saturated
from xla_ops._args.wording import describe, way_to_know
from xla_ops._backends.dispatch import Call, validate
from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import INT32_MAX, integer_range, is_x64
from xla_ops._core.kernel import Kernel
from xla_ops._core.libraries import JAX, Library, dtype_of, is_array, is_numpy, is_traced, to_host
from xla_ops._core.shapes import exceeds, fixed, is_symbolic, is_torch_symbol
from xla_ops._core.types import Array, DType, HostArray, Shape
from xla_ops._ops import operands
from xla_ops._reference.reshaping import EMPTY


class RaggedFields(TypedDict):
    """The fields that every `plans.Ragged` has."""

    size: int
    from_offsets: bool
    counts_validated: bool
    is_unchecked: bool


class Runs(NamedTuple):
    """What was read."""

    # The operands: counts or offsets, and indices or ids. None is one that the op does not take.
    counts: Any
    indices: Any
    # They describe the operands, and have the lengths that followed from known counts.
    limits: Check
    # The argument that decides `size`.
    cause: str
    # Whether the limits are still to be checked, once the operands have values.
    is_pending: bool
    # These two are as in `plans.Ragged`.
    counts_validated: bool
    is_unchecked: bool
    on_jax: bool

    @property
    def length(self) -> int:
        """The number of runs."""
        return _number_of_runs(self.limits, self.counts)

    @property
    def size(self) -> int:
        """The number of positions that the runs lie in."""
        assert self.limits.capacity is not None
        return self.limits.capacity

    @property
    def fields(self) -> RaggedFields:
        return {
            "size": self.size,
            "from_offsets": self.limits.from_offsets,
            "counts_validated": self.counts_validated,
            "is_unchecked": self.is_unchecked,
        }

    def call(
        self,
        kernel: Kernel,
        plan: object,
        shape: Shape | None = None,
        fields: tuple[tuple[Shape, DType], ...] = (),
    ) -> Call:
        """A call that takes these operands, and checks what is pending."""
        if self.on_jax and kernel is not EMPTY:
            results.check_jax_can_index(self.limits.op, self.cause, self.size)
            if self.counts is not None:
                results.check_jax_can_index(self.limits.op, "x", self.length)
        check = self.limits if self.is_pending else None
        return Call(kernel, plan, shape, results=fields, check=check)

    def empty_call(self, shape: Shape) -> Call:
        """For a result with no elements. It takes `x` and the counts."""
        return self.call(EMPTY, plans.Reshape(shape), shape)


def read(
    op: str,
    library: Library | None,
    check: object,
    counts: Counts | None = None,
    indices: Indices | None = None,
    *,
    has_x: bool = True,
) -> Runs:
    """Read what an op asks for, for a call on `library`. `check` is as the caller wrote it.

    Unless the op `has_x`, its result lies where these integers do.
    """
    flag, on_jax = counting.read_check(op, check), library is JAX
    is_checked = flag is not False
    limits, cause, integers, entries = Check(op), "", None, None
    if indices:
        (limits, entries), cause = _parse_indices(limits, indices, is_checked), indices.name
    if counts:
        limits, integers = _parse_counts(limits, counts, is_checked, on_jax)
        if counts.capacity:
            is_given = counts.capacity.most is not None
            cause = counts.capacity.argument if is_given else counts.argument.name

    is_unread = not all(each is None or is_known(each) for each in (integers, entries))
    counts_validated = False
    if counts and is_known(integers):
        # Indices are checked with their counts, which say what is padding.
        checked_too = entries if is_known(entries) else None
        limits, integers, counts_validated = _known_counts(
            limits, counts, integers, checked_too, is_checked, on_jax
        )
    elif is_checked and not counts and is_known(entries):
        validate(limits, None, entries)

    if indices and entries is not None:
        limits, entries = _held_indices(limits, indices.value, entries, on_jax)
    if on_jax and not has_x:
        if counts and integers is not None:
            integers = operands.placed(integers, counts.argument.value)
            if integers is counts.argument.value:
                limits = limits._replace(from_offsets=counts.argument.is_offsets)
        elif indices and entries is not None:
            entries = operands.placed(entries, indices.value)

    is_pending, is_requested = (
        is_checked and (is_unread or limits.is_symbolic),
        bool(flag) and is_unread,
    )
    if is_pending:
        # Counts that fall short lose nothing, so by default they are padded.
        limits = limits._replace(
            is_requested=is_requested, must_fill=limits.must_fill and is_requested
        )
    return Runs(
        counts=integers,
        indices=entries,
        limits=limits,
        cause=cause,
        is_pending=is_pending,
        counts_validated=counts_validated,
        # A call under `checkify` gives a result beside its error.
        is_unchecked=not is_checked or (is_requested and on_jax),
        on_jax=on_jax,
    )


def _number_of_runs(limits: Check, integers: Array) -> int:
    return (integers.shape[-1] - int(limits.from_offsets)) * limits.runs_per_count


def _parse_indices(limits: Check, request: Indices, from_device: bool) -> tuple[Check, Array]:
    found = operands.read(limits.op, request.name, request.value, from_device=from_device)
    entries = counting.one_for_each_entry(limits.op, request, found)
    return Check(
        limits.op,
        capacity=entries.shape[-1],
        capacity_words=f"the length of `{request.name}`, {{}}",
        indices_name=request.name,
        stop=request.stop,
        padding_index=request.padding_index,
    ), entries


def _parse_counts(
    limits: Check, request: Counts, from_device: bool, on_jax: bool
) -> tuple[Check, Array]:
    """The counts as `(*batch, n)`, or the offsets."""
    op, (name, written, is_offsets) = limits.op, request.argument
    capacity, longest = request.capacity, request.longest
    if from_device and is_torch_symbol(written):
        written = _fixed_if_bad(written, request)
    if is_symbolic(written) and capacity and capacity.most is None and request.elements is not None:
        capacity = capacity._replace(most=written * request.elements)
    unknown = next((each for each in (capacity, longest) if each and each.most is None), None)
    is_host_scalar = is_scalar(written) and (is_numpy(written) or not is_array(written))
    if unknown and not from_device and (request.is_mask or not is_host_scalar):
        raise TypeError(
            f"{op}: `check=False` does not read `{name}`, so pass `{unknown.argument}=`"
        )
    if request.is_mask:
        found: int | Array = _mask_as_counts(request, from_device, on_jax)
    else:
        found = operands.read(op, name, written, from_device=from_device)
    if request.fit:
        found = request.fit(found)
    else:
        found = counting.one_for_each_run(op, request.argument, found, request.batch)
    integers: Any = np.array([found]) if isinstance(found, int) else found
    if unknown and not is_known(integers):
        raise _size_is_unknown(op, name, written if request.is_mask else found, unknown)
    is_shared = request.elements is not None and integers.shape[-1] != request.elements
    return Check(
        op,
        runs_name=name,
        from_offsets=is_offsets,
        capacity=capacity.most if capacity else limits.capacity,
        capacity_words=capacity.words if capacity else limits.capacity_words,
        longest=longest.most if longest else None,
        longest_words=longest.words if longest else "",
        runs_per_count=request.elements if is_shared and request.elements is not None else 1,
        must_fill=request.must_fill,
        indices_name=limits.indices_name,
        stop=limits.stop,
        padding_index=limits.padding_index,
    ), integers


def _fixed_if_bad(count: Any, request: Counts) -> Any:
    """One of PyTorch's symbols stands for a Python integer, and so is checked like one."""
    size, total = request.capacity and request.capacity.most, count * (request.elements or 0)
    misses = size is not None and (
        exceeds(total, size) or (request.must_fill and exceeds(size, total))
    )
    return fixed(count) if misses or exceeds(0, count) else count


def _mask_as_counts(request: Counts, from_device: bool, on_jax: bool) -> Array:
    mask: Any = request.argument.value
    assert request.batch is not None
    assert request.elements is not None
    shape = (*request.batch, request.elements)
    if is_numpy(mask) or (from_device and not is_traced(mask)):
        counts: HostArray = to_host(mask).astype(np.int32 if on_jax else np.int64).reshape(shape)
        return counts
    return operands.stacked(plans.Stack(shape, "int32"), [mask])


def _size_is_unknown(op: str, name: str, unread: object, limit: Limit) -> TypeError:
    return TypeError(
        f"{op}: `{name}` is {describe(unread)}, so the result's length is unknown. "
        f"Pass `{limit.argument}=`{way_to_know(unread)}."
    )


def _known_counts(
    limits: Check,
    request: Counts,
    integers: HostArray,
    indices: HostArray | None,
    is_checked: bool,
    on_jax: bool,
) -> tuple[Check, HostArray, bool]:
    """Check known counts or offsets, and find the lengths that the caller left out.

    Returns the limits with those lengths, the operand, and `counts_validated`.
    """
    if is_checked:
        smallest, largest = validate(limits, integers, indices)
        if limits.capacity is None and request.is_repeat and smallest != largest:
            raise ValueError(
                f"{limits.op}: `{limits.runs_name}` sums to {smallest} in one example and "
                f"{largest} in another. Pass `output_size=` and `fill_value=` to pad them."
            )
    elif request.is_repeat:
        integers, largest = _corrected(limits, integers)
    else:
        return limits, saturated(integers, on_jax=on_jax), False
    if limits.capacity is None:
        limits = limits._replace(capacity=largest)
    if limits.from_offsets and not integers[..., :1].any():  # Counts have the quicker steps.
        limits, integers = limits._replace(from_offsets=False), np.diff(integers)
    if request.longest and limits.longest is None:
        lengths = np.diff(integers) if limits.from_offsets else integers
        limits = limits._replace(longest=int(lengths.max(initial=0)))
    if limits.is_symbolic:
        return limits, saturated(integers, on_jax=on_jax), False
    if not limits.runs_per_count or largest > (INT32_MAX if on_jax else 2**63 - 1):
        return limits, saturated(integers, on_jax=False), False
    if on_jax:
        return limits, integers.astype(np.int32, copy=False), False
    has_one_count_each = limits.runs_per_count == 1 and not limits.from_offsets
    return limits, integers.astype(np.int64, copy=False), has_one_count_each


def _corrected(limits: Check, counts: HostArray) -> tuple[HostArray, int]:
    """Valid counts that mean what these do with `check=False`, and their largest sum.

    Valid counts let a repeat take its cheaper kernels.
    """
    counts, size = np.maximum(counts, 0), limits.capacity
    largest = validate(limits._replace(capacity=None), counts).largest
    if size is None or is_symbolic(largest, size) or largest <= size:
        return counts, largest
    ends = np.cumsum(counts, axis=-1, dtype=np.int64 if largest < 2**63 else object)
    return np.diff(np.minimum(ends, min(size, int(ends.max()))), prepend=0), size


def _held_indices(
    limits: Check, written: object, found: Array, on_jax: bool
) -> tuple[Check, Array]:
    """Narrow indices to what the backend can hold. Those that are out of range stay so."""
    padding = limits.padding_index
    if is_known(found) and (is_numpy(written) or not is_array(written)):
        held = found if found.dtype == np.int32 else saturated(found, on_jax=on_jax)
        lowest, highest = integer_range(held.dtype)
        if padding is not None and held is not found and not lowest < padding < highest:
            # Narrowing may have made other indices equal to the padding, so that gets a new value.
            held = np.where(found == padding, held.dtype.type(lowest), np.maximum(held, lowest + 1))
            return limits._replace(padding_index=lowest), held
    else:
        held = cast(Any, written if is_known(found) else found)
        if on_jax and held.dtype.itemsize == 8 and not is_x64():
            with jax.enable_x64(True):  # It was made with x64 on, and would now wrap.
                narrowing = plans.Stack(held.shape, "int32", integer_range(np.dtype(np.int32)))
                held = cast(Any, operands.stacked(narrowing, [held]))
    if padding is not None and first_outside(padding, *integer_range(dtype_of(held))) is not None:
        limits = limits._replace(padding_index=None)
    return limits, held
