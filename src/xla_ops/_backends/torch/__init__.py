"""Runs formulas on PyTorch tensors, in dtypes for which it has kernels and accurate gradients."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xla_ops._backends.torch.caller import CPU, can_read
from xla_ops._backends.torch.native_steps import steps_for
from xla_ops._backends.torch.torch_steps import (
    SIGNED,
    XP,
    TorchSteps,
    same_bits,
    tied_to,
)
from xla_ops._backends.torch.tracking import is_tracked
from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.formula import Formula, Job
from xla_ops._core.libraries import is_numpy, is_traced
from xla_ops._core.shapes import is_symbolic, resized
from xla_ops._core.types import DType, HostArray
from xla_ops._reference import filling, flipping, reducing, repeating, reshaping

__all__ = ["run", "tied_to"]

# PyTorch has few kernels for these, so they run in float32.
_FLOAT8 = {dtype for name, dtype in vars(torch).items() if name.startswith("float8_")}
_AWKWARD = {*SIGNED, *_FLOAT8}
# A Python number holds any value of these dtypes, and every kind of PyTorch graph takes one.
_NUMBER_DTYPES = {
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
}
# NumPy's names for the common dtypes that `torch.from_numpy` takes.
_PLAIN_CHARACTERS = "?Bilfd"


def run(job: Job, beside: Tensor, *arrays: Any) -> Tensor:
    formula, plan = job.formula, job.plan
    if formula is filling.FILL and _fills_from_number(*arrays):
        return torch.full_like(beside, 0 if arrays[1] is None else arrays[1].item())
    if job.check:
        return _run_checked(job, beside, *arrays)
    has_counts = isinstance(plan, plans.Ragged) and not plan.from_offsets
    counts = arrays[formula.runs_at] if has_counts and formula.runs_at is not None else None
    may_be_native = job.has_native_steps
    if is_eager := may_be_native and can_read(beside, *arrays):
        tensors = [*arrays]
        for place, array in enumerate(arrays):
            if type(array) is np.ndarray:
                may_share = place == formula.runs_at or place == formula.indices_at
                tensors[place] = _on_cpu(array, may_share=may_share)
            elif not (array is None or isinstance(array, Tensor)):
                tensors[place] = _placed(array, CPU)
    else:
        device = beside.device
        tensors = [
            each if each is None or each is beside else _placed(each, device) for each in arrays
        ]
    has_derivatives = is_tracked(*tensors)
    kind = steps_for(beside, tensors, is_eager, has_derivatives) if may_be_native else TorchSteps
    steps = kind(counts)
    function = _OVERRIDES.get(formula, formula.function)
    if formula.like_x and not formula.is_view and (has_derivatives or tensors[0].dtype in _AWKWARD):
        return _in_working_dtype(job, function, steps, has_derivatives, *tensors)
    return function(steps, plan, *formula.with_value_cast(plan, (*tensors,), _cast))


def _run_checked(job: Job, beside: Tensor, *arrays: Any) -> Any:
    from xla_ops._backends.torch import checks  # Defining its op needs a recent PyTorch.

    formula, check = job.formula, job.check
    assert check is not None
    checked = formula.checked_arrays(check, arrays)
    integers, indices = (None if each is None else _placed(each, beside.device) for each in checked)
    unchecked = functools.partial(run, replace(job, check=None), beside)
    if not checks.can_raise(check, beside):
        # The poison gives the data a second gradient, and PyTorch cannot add two in float8.
        wide = tuple(each.float() if _is_float8(each) else each for each in arrays)
        result = checks.poisoned(formula, check, integers, indices, wide, unchecked(*wide))
        return result.to(arrays[0].dtype) if formula.like_x and _is_float8(arrays[0]) else result
    # The formula uses what the check returns, so that no compiler drops the check.
    uses_indices = isinstance(checked[1], Tensor) and not isinstance(checked[0], Tensor)
    place = formula.indices_at if uses_indices or integers is None else formula.runs_at
    assert place is not None
    passed = checks.passed(
        check, indices if place == formula.indices_at else integers, integers, indices
    )
    return unchecked(*resized(arrays, place, passed))


def _fills_from_number(x: Tensor, value: Any, mask: Any) -> bool:
    """Whether `full_like` can do the whole fill. Up to a few megabytes, it takes half the time."""
    is_known = value is None or (is_numpy(value) and not value.ndim)
    return mask is None and is_known and x.dtype in _NUMBER_DTYPES and not is_tracked(x)


def _in_working_dtype(
    job: Job,
    function: Callable[..., Tensor],
    steps: TorchSteps,
    has_derivatives: bool,
    x: Tensor,
    *operands: Tensor,
) -> Tensor:
    formula, plan, dtype = job.formula, job.plan, x.dtype
    if has_derivatives:
        # Autograd keeps a mask for the backward pass, and the caller may change the original.
        operands = tuple(each.clone() if _is_mask(each) else each for each in operands)
    # PyTorch sums gradients in the dtype that the formula runs in. A formula that does arithmetic
    # widens what it needs by itself.
    is_summed_narrow = has_derivatives and dtype.itemsize == 2 and not formula.does_arithmetic
    if dtype in _FLOAT8 or (dtype.is_floating_point and is_summed_narrow):
        arrays = formula.with_value_cast(plan, (x.float(), *operands), _cast)
        return function(steps, plan, *arrays).to(dtype)
    if dtype not in SIGNED:
        return function(steps, plan, *formula.with_value_cast(plan, (x, *operands), _cast))
    signed = SIGNED[dtype]
    arrays = formula.with_value_cast(
        plan,
        (same_bits(x, signed), *operands),
        lambda value, *_: same_bits(value.to(dtype), signed),
    )
    return same_bits(function(steps, plan, *arrays), dtype)


def _is_float8(array: object) -> bool:
    return isinstance(array, Tensor) and array.dtype in _FLOAT8


def _is_mask(operand: Tensor | None) -> bool:
    return operand is not None and operand.dtype is torch.bool


def _on_cpu(array: HostArray, *, may_share: bool) -> Tensor:
    """Make a tensor for an eager call, whose steps copy any counts or indices that they save."""
    if array.dtype.char not in _PLAIN_CHARACTERS or not array.dtype.isnative:
        return _placed(array, CPU)
    # The flags ignore the stride of an axis of length 1, but PyTorch does not.
    if may_share and array.strides == (array.itemsize,) and array.flags.carray:
        return torch.from_numpy(array)
    return torch.from_numpy(np.array(array, order="C"))


def _placed(array: Any, device: torch.device) -> Tensor:
    if not is_numpy(array):
        return array if array.device == device else array.to(device)
    readable, dtype = _dtypes_for(array.dtype)
    # In a graph, `full` takes no bool, and mangles some complex numbers.
    if not array.ndim and dtype_kind(array.dtype) in ("integer", "floating"):
        return torch.full((), array.item(), dtype=dtype, device=device)
    # PyTorch reads neither read-only nor reversed memory.
    copy = torch.from_numpy(np.array(array, readable, order="C").view(readable))
    # CUDA has read the copy when this returns. Other devices may read it after it is freed.
    return copy.to(device, dtype, non_blocking=device.type in ("cuda", "meta"))


@functools.cache
def _dtypes_for(dtype: DType) -> tuple[DType, torch.dtype]:
    """Return a NumPy dtype that PyTorch can read, and PyTorch's equivalent of `dtype`.

    PyTorch cannot read NumPy's extension dtypes, so those go through float32.
    """
    return np.dtype(dtype.name if dtype.isbuiltin != 2 else np.float32), getattr(torch, dtype.name)


def _cast(value: Tensor, dtype: str | None, x: Tensor) -> Tensor:
    target = getattr(torch, dtype) if dtype else x.dtype
    return value if value.dtype == target else value.to(target)


def _reorient(steps: TorchSteps, plan: plans.Reorient, x: Tensor) -> Tensor:
    return (x.flip(plan.flipped) if plan.flipped else x.clone()).permute(plan.order)


def _fill(
    steps: TorchSteps, _: None, x: Tensor, value: Tensor | None, mask: Tensor | None
) -> Tensor:
    value = x.new_zeros(()) if value is None else value
    if mask is None and not is_tracked(x, value):
        # PyTorch fills from a number twice as fast as from a tensor.
        is_readable = value.is_cpu and not is_traced(value)
        result = torch.empty_like(x)
        return result.fill_(value.item()) if is_readable and not value.ndim else result.copy_(value)
    # Using `x` makes autograd give it a gradient of zero instead of none.
    return torch.where(x.new_ones((), dtype=torch.bool) if mask is None else mask, value, x)


def _fill_diagonal(steps: TorchSteps, plan: plans.Diagonal, x: Tensor, value: Tensor) -> Tensor:
    if plan.adds and is_symbolic(*x.shape):  # PyTorch would tie a graph to the diagonal's length.
        return filling.fill_diagonal(steps, plan, x, value)
    if len(plan.axes) == 2 and not plan.wrap and not is_tracked(x, value):
        result = x.clone()
        diagonal = result.diagonal(plan.offset, *plan.axes)
        (diagonal.add_ if plan.adds else diagonal.copy_)(value)
        return result
    cells = filling.diagonal_indices(XP, plan, x)
    return x.index_put(cells, x[cells] + value if plan.adds else value.expand(plan.cells(x.shape)))


def _segment_extreme(
    steps: TorchSteps,
    plan: plans.Reduce,
    x: Tensor,
    integers: Tensor,
    value: Tensor,
    *others: Tensor,
) -> Tensor:
    if getattr(torch, plan.dtype) not in SIGNED:
        return reducing.segment_reduce(steps, plan, x, integers, value, *others)
    # Unsigned values arrive viewed as signed integers. Flipping the top bit restores their order.
    top, plan = torch.iinfo(x.dtype).min, replace(plan, working="int64")
    return reducing.segment_reduce(steps, plan, x ^ top, integers, value ^ top, *others) ^ top


def _reduce_to_integers(steps: TorchSteps, plan: plans.Reduce, x: Tensor, *others: Any) -> Tensor:
    if plan.is_position and x.dtype in SIGNED:
        signed = SIGNED[x.dtype]
        x, plan = same_bits(x, signed) ^ torch.iinfo(signed).min, replace(plan, working="int64")
    return reducing.segment_reduce(steps, plan, x.float() if _is_float8(x) else x, *others)


def _repeat_uniform(
    steps: TorchSteps, plan: plans.UniformRepeat, x: Tensor, padding: Tensor | None
) -> Tensor:
    return tied_to(padding, repeating.repeat_uniform(steps, plan, x, padding))


_OVERRIDES: dict[Formula, Callable[..., Tensor]] = {
    filling.FILL: _fill,
    filling.FILL_DIAGONAL: _fill_diagonal,
    filling.ADD_DIAGONAL: _fill_diagonal,
    flipping.REORIENT: _reorient,
    **dict.fromkeys(reducing.EXTREMES, _segment_extreme),
    **dict.fromkeys(reducing.TO_INTEGERS, _reduce_to_integers),
    repeating.REPEAT_UNIFORM: _repeat_uniform,
    reshaping.COPY: lambda _steps, _plan, x, unused=None: tied_to(unused, x.clone()),
}
