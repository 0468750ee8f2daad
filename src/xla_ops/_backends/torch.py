"""Runs kernels on PyTorch tensors, in dtypes for which it has kernels and accurate gradients."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import array_api_compat.torch
import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind, is_inexact
from xla_ops._core.kernel import Job, Kernel
from xla_ops._core.libraries import dtype_of, is_numpy, is_traced, is_wrapped_tensor, to_host
from xla_ops._core.shapes import exceeds, is_symbolic, resized
from xla_ops._core.types import DType, Validate
from xla_ops._reference import (
    filling,
    numbering,
    packing,
    reducing,
    reordering,
    repeating,
    reshaping,
)

# PyTorch can neither flip nor index these, but their bits move alike as signed integers.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
# PyTorch sums a run's gradient one by one, which in float32 is good to 1e-4 only up to this length.
_LONG_RUN = 4096
# The place among its arrays where each of these kernels takes its counts or offsets.
_COUNTS_AT = {numbering.REPEAT_INDICES: 0, repeating.REPEAT_RAGGED: 1, packing.PACK: 1}
_COUNTS_AT |= dict.fromkeys(reducing.KERNELS, 1)
# The standard's namespace, but for an `arange` that asks nothing of a length that is a symbol.
_XP: Any = ModuleType(array_api_compat.torch.__name__)
vars(_XP).update(vars(array_api_compat.torch), arange=torch.arange)


class _WithCounts:
    """The namespace for one ragged call, which uses what the host can tell of its counts."""

    def __init__(self, plan: object, integers: Any) -> None:
        self.counts: Any = None if getattr(plan, "from_offsets", False) else integers

    def __getattr__(self, name: str) -> Any:
        return getattr(_XP, name)

    def repeat(self, x: Tensor, counts: Tensor, axis: int) -> Tensor:
        """For settled counts. Without their sum, PyTorch would wait for the device to read it."""
        return x.repeat_interleave(counts, axis, output_size=int(self.counts.sum()))

    def may_have_long_runs(self, size: int) -> bool:
        if exceeds(_LONG_RUN + 1, size):
            return False
        if is_numpy(self.counts):
            return bool(self.counts.max(initial=0) > _LONG_RUN)
        if self.counts is None or not self.counts.is_cpu:
            return True
        is_long = (self.counts.double() > _LONG_RUN).any()
        return is_traced(is_long) or bool(is_long)


def run(job: Job, beside: Tensor, *arrays: Any) -> Tensor:
    kernel, plan = job.kernel, job.plan
    xp = _WithCounts(plan, arrays[_COUNTS_AT[kernel]]) if kernel in _COUNTS_AT else _XP
    x, *operands = (None if array is None else _placed(array, beside.device) for array in arrays)
    function = functools.partial(_OVERRIDES.get(kernel, kernel.reference), xp, plan)
    if kernel.like_x and not kernel.is_view:
        return _in_working_dtype(job, function, x, *operands)
    return function(*kernel.with_value_cast(plan, (x, *operands), _cast))


def _in_working_dtype(
    job: Job, function: Callable[..., Tensor], x: Tensor, *operands: Tensor
) -> Tensor:
    with_value = functools.partial(job.kernel.with_value_cast, job.plan)
    # Gradients are summed in the dtype that the kernel runs in, and float8 has few kernels.
    if x.is_floating_point() and (x.itemsize == 1 or (x.itemsize == 2 and _tracked(x, *operands))):
        return function(*with_value((x.float(), *operands), _cast)).to(x.dtype)
    if x.dtype not in _SIGNED:
        return function(*with_value((x, *operands), _cast))
    signed = _SIGNED[x.dtype]
    arrays = with_value(
        (x.view(signed), *operands), lambda value, *_: value.to(x.dtype).view(signed)
    )
    return function(*arrays).view(x.dtype)


def _tracked(*tensors: Tensor) -> bool:
    """Whether a gradient may be asked for. The wrappers of `torch.func` can hide that it is."""
    return any(
        tensor.requires_grad or is_wrapped_tensor(tensor) or unpack_dual(tensor).tangent is not None
        for tensor in tensors
        if tensor is not None
    )


def _placed(array: Any, device: torch.device) -> Tensor:
    if not is_numpy(array):
        return array.to(device)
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
    """One that PyTorch can read, unlike NumPy's extension dtypes, and its own name for `dtype`."""
    return np.dtype(dtype.name if dtype.isbuiltin != 2 else np.float32), getattr(torch, dtype.name)


def _cast(value: Tensor, dtype: str | None, x: Tensor) -> Tensor:
    return value.to(getattr(torch, dtype) if dtype else x.dtype)


def _reorient(xp: Any, plan: plans.Reorient, x: Tensor) -> Tensor:
    return (x.flip(plan.flipped) if plan.flipped else x.clone()).permute(plan.order)


def _fill(xp: Any, _: None, x: Tensor, value: Tensor | None, mask: Tensor | None) -> Tensor:
    value = x.new_zeros(()) if value is None else value
    if mask is None and not _tracked(x, value):
        # PyTorch fills from a number twice as fast as from a tensor.
        plain = value.is_cpu and not is_traced(value)
        result = torch.empty_like(x)
        return result.fill_(value.item()) if plain and not value.ndim else result.copy_(value)
    # Where `x` is used, autograd gives it a gradient of zero instead of none.
    return torch.where(x.new_ones((), dtype=torch.bool) if mask is None else mask, value, x)


def _fill_diagonal(xp: Any, plan: plans.Diagonal, x: Tensor, value: Tensor) -> Tensor:
    if plan.adds and is_symbolic(*x.shape):  # PyTorch would tie a graph to the diagonal's length.
        return filling.fill_diagonal(xp, plan, x, value)
    if len(plan.axes) == 2 and not plan.wrap and not _tracked(x, value):
        result = x.clone()
        diagonal = result.diagonal(plan.offset, *plan.axes)
        (diagonal.add_ if plan.adds else diagonal.copy_)(value)
        return result
    cells = filling.diagonal_indices(xp, plan, x)
    return x.index_put(cells, x[cells] + value if plan.adds else value.expand(plan.cells(x.shape)))


def _pack(xp: Any, plan: plans.Pack, x: Tensor, integers: Tensor, padding: Tensor | None) -> Tensor:
    return tied_to(padding, packing.pack(xp, plan, x, integers, padding))


def _segment_reduce(
    xp: Any, plan: plans.Reduce, x: Tensor, integers: Tensor, value: Tensor
) -> Tensor:
    if getattr(torch, plan.dtype) not in _SIGNED:
        return reducing.reduced_by(_scatter_runs, xp, plan, x, integers, value)
    # These came as signed integers, which with the top bit turned over are in the same order.
    top, plan = torch.iinfo(x.dtype).min, replace(plan, working="int64")
    return reducing.reduced_by(_scatter_runs, xp, plan, x ^ top, integers, value ^ top) ^ top


def _scatter_runs(xp: Any, plan: plans.Reduce, x: Tensor, bounds: Tensor) -> Tensor:
    axis, size, runs = plan.axis, x.shape[plan.axis], bounds.shape[-1] - 1
    endings = bounds.new_zeros((*bounds.shape[:-1], size + 1))
    endings = endings.scatter_add(-1, bounds[..., 1:], torch.ones_like(bounds[..., 1:]))
    ids = reshaping.along(xp, endings.cumsum(-1)[..., :-1], axis, x.ndim)
    shape = resized(tuple(x.shape), axis, runs + 1)  # The last is for the padding.
    if plan.how in ("sum", "mean"):
        x = _in_double_precision(x) if xp.may_have_long_runs(size) else x
        reduced = x.new_zeros(shape).scatter_add(axis, ids.expand(x.shape), x)
    elif x.is_floating_point() and _tracked(x):
        x = _in_double_precision(x) if xp.may_have_long_runs(size) else x  # Ties are summed.
        reduced = _differentiable_extremes(plan, x, ids.expand(x.shape), shape)
    else:
        reduced = _extremes(plan, x, ids.expand(x.shape), shape)
    return reduced.narrow(axis, 0, runs)


def _extremes(plan: plans.Reduce, x: Tensor, ids: Tensor, shape: tuple[int, ...]) -> Tensor:
    # PyTorch would count a start that equals an extreme among its ties, but NaN equals nothing.
    start = x.new_full(shape, math.nan if x.is_floating_point() else 0)
    return start.scatter_reduce(plan.axis, ids, x, f"a{plan.how}", include_self=False)


def _differentiable_extremes(
    plan: plans.Reduce, x: Tensor, ids: Tensor, shape: tuple[int, ...]
) -> Tensor:
    """PyTorch's own derivative multiplies by a mask, so a NaN would reach all of its run."""
    constant = x.detach()
    is_extreme = constant == _extremes(plan, constant, ids, shape).gather(plan.axis, ids)
    is_nan, summed = x.isnan(), functools.partial(x.new_zeros(shape).scatter_add, plan.axis, ids)
    nans = summed(is_nan.to(x.dtype))
    spoilt = summed(torch.where(is_nan, x, 0)) / nans.clamp(min=1)
    candidates = torch.where(is_extreme, x, torch.where(is_nan, 0, constant))
    return torch.where(nans > 0, spoilt, _extremes(plan, candidates, ids, shape))


def _in_double_precision(x: Tensor) -> Tensor:
    """Apple's GPUs have none, and integers need none."""
    if x.is_mps or not (x.is_floating_point() or x.is_complex()):
        return x
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


def _repeat_uniform(
    xp: Any, plan: plans.UniformRepeat, x: Tensor, padding: Tensor | None
) -> Tensor:
    return tied_to(padding, repeating.repeat_uniform(xp, plan, x, padding))


def _repeat_ragged(
    xp: Any, plan: plans.RaggedRepeat, x: Tensor, counts: Tensor, padding: Tensor | None
) -> Tensor:
    dtype = x.dtype
    if _tracked(x) and xp.may_have_long_runs(plan.size):
        x = _in_double_precision(x)
        padding = None if padding is None else padding.to(x.dtype)
    return tied_to(padding, repeating.repeat_ragged(xp, plan, x, counts, padding)).to(dtype)


def tied_to(padding: Tensor | None, result: Tensor) -> Tensor:
    """A learned padding must stay in the graph on the batches that happen to need none."""
    if padding is None or not _tracked(padding) or not is_inexact(dtype_of(result)):
        return result
    wide = result.float() if result.itemsize == 1 else result  # float8 has no sums.
    nothing = padding.real.float().flatten()[:0].sum().to(wide.device, wide.dtype)
    return torch.where(wide.new_ones((), dtype=torch.bool), wide, nothing).to(result.dtype)


_OVERRIDES: dict[Kernel, Callable[..., Tensor]] = {
    filling.FILL: _fill,
    filling.FILL_DIAGONAL: _fill_diagonal,
    filling.ADD_DIAGONAL: _fill_diagonal,
    packing.PACK: _pack,
    **dict.fromkeys(reducing.KERNELS, _segment_reduce),
    reordering.REORIENT: _reorient,
    repeating.REPEAT_RAGGED: _repeat_ragged,
    repeating.REPEAT_UNIFORM: _repeat_uniform,
    reshaping.COPY: lambda _xp, _plan, x, unused=None: tied_to(unused, x.clone()),
}


class _Checked(torch.autograd.Function):  # type: ignore[misc]
    """Reaches the integers of a whole batch under `torch.func.vmap`."""

    @staticmethod
    def forward(integers: Tensor, check: plans.CountCheck, validate: Validate) -> Tensor:
        if not is_traced(integers):
            validate(to_host(integers))
        elif not torch.jit.is_tracing():  # That records a call of this function.
            _assert_in_graph(check, integers)
        return integers.clone()

    @staticmethod
    def setup_context(*_: Any) -> None:
        """Integers have no gradient, so there is nothing to save."""

    @staticmethod
    def vmap(_: Any, mapped: Any, integers: Tensor, *how: Any) -> tuple[Tensor, int]:
        return checked(how[0], how[1], integers.movedim(mapped[0], 0)), 0


def checked(check: plans.CountCheck, validate: Validate, integers: Tensor) -> Tensor:
    """`integers`, once `validate` has accepted them as a NumPy array with any batch axes."""
    is_fake = type(integers) is not Tensor  # The flags below are those of any thread.
    if is_fake and torch.compiler.is_compiling() and not torch.compiler.is_exporting():
        raise TypeError("`check=True` needs values, so the call must run outside the graph")
    return _Checked.apply(integers, check, validate)


def _assert_in_graph(check: plans.CountCheck, integers: Tensor) -> None:
    if not check.from_offsets:
        integers = integers.expand(*integers.shape[:-1], check.length)
    layout = plans.Segments(check.size, "int64", check.from_offsets)
    bounds, ok = numbering.layout(_XP, layout, integers)
    name = f"{check.op}: `{check.name}`"
    if check.longest:
        counts = numbering.counts_in(_XP, integers, check.from_offsets)
        message = f"{name} gives a run more than {check.longest.name}".rstrip(",")
        torch._assert_async((counts <= check.longest.most).all(), message)
    valid = (
        "start at 0, not decrease and end at"
        if check.from_offsets
        else "not be negative, and sum to"
    )
    # Unlike `torch._check`, this keeps its message, and `make_fx` records it.
    torch._assert_async(
        (ok if check.may_pad else ok & (bounds[..., -1] == check.size)).all(),
        f"{name} must {valid} {'at most ' * check.may_pad}{check.room}".rstrip(","),
    )
