"""Runs kernels on PyTorch tensors, in dtypes for which it has kernels and accurate gradients."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import array_api_compat.torch as xp
import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._kinds import is_numpy
from xla_ops._libraries import is_traced, to_host
from xla_ops._portable.filling import diagonal_indices
from xla_ops._types import Array, Kernel

# PyTorch can neither flip nor index these, but their bits move alike as signed integers.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
# PyTorch sums a run's gradient one by one, which in float32 is good to 1e-4 only up to this length.
_LONG_RUN = 4096


def run(kernel: Kernel, plan: Hashable, beside: Array, *arrays: Array) -> Array:
    x, *operands = (None if array is None else _placed(array, beside.device) for array in arrays)
    lowering = _LOWERINGS.get(kernel) or functools.partial(kernel, xp)
    if beside.is_meta:
        plan = plans.unsettled(plan)  # Counts on the meta device have lost their sum.
    if kernel in _portable.INDEX_KERNELS or kernel is _portable.reshape:
        return lowering(plan, *_portable.with_value_cast(kernel, plan, (x, *operands), _cast))
    return _in_working_dtype(kernel, lowering, plan, x, *operands)


def _in_working_dtype(kernel: Kernel, lowering: Kernel, plan: Hashable, *arrays: Array) -> Array:
    x = arrays[0]
    if (wider := _working_dtype(plan, *arrays)) != x.dtype:
        arrays = _portable.with_value_cast(kernel, plan, (x.to(wider), *arrays[1:]), _cast)
        return lowering(plan, *arrays).to(x.dtype)
    if x.dtype not in _SIGNED:
        return lowering(plan, *_portable.with_value_cast(kernel, plan, arrays, _cast))
    signed = _SIGNED[x.dtype]
    arrays = _portable.with_value_cast(
        kernel, plan, arrays, lambda value, *_: value.to(x.dtype).view(signed)
    )
    return lowering(plan, x.view(signed), *arrays[1:]).view(x.dtype)


def _working_dtype(plan: Hashable, x: Array, *operands: Array) -> Any:
    """Gradients are summed in the dtype that the kernel runs in, and float8 has few kernels."""
    if isinstance(plan, plans.RaggedRepeat) and plan.size > _LONG_RUN and _tracked(x):
        counts, is_inexact = operands[0], x.is_floating_point() or x.is_complex()
        are_short = (
            counts.is_cpu and not is_traced(counts) and not (counts.long() > _LONG_RUN).any()
        )
        if is_inexact and not are_short and not x.is_mps:  # Apple's GPUs have no float64.
            return torch.complex128 if x.is_complex() else torch.float64
    if x.is_floating_point() and (x.itemsize == 1 or (x.itemsize == 2 and _tracked(x, *operands))):
        return torch.float32
    return x.dtype


def _tracked(*tensors: Array) -> bool:
    """Whether a gradient may be asked for. The wrappers of `torch.func` can hide that it is."""
    return any(
        tensor.requires_grad or torch.func.debug_unwrap(tensor) is not tensor
        for tensor in tensors
        if tensor is not None
    )


def _placed(array: Array, device: torch.device) -> Array:
    if not is_numpy(array):
        return array.to(device)
    dtype = getattr(torch, array.dtype.name)
    # PyTorch reads neither NumPy's extension dtypes, nor read-only or reversed memory.
    readable = array.dtype.name if array.dtype.isbuiltin != 2 else np.float32
    return torch.from_numpy(np.array(array, readable, order="C").view(readable)).to(device, dtype)


def _cast(value: Array, dtype: str | None, x: Array) -> Array:
    return value.to(getattr(torch, dtype) if dtype else x.dtype)


def _reorient(plan: plans.Reorient, x: Array) -> Array:
    return (x.flip(plan.flipped) if plan.flipped else x.clone()).permute(plan.order)


def _fill(_: None, x: Array, value: Array, mask: Array | None) -> Array:
    if mask is None and not _tracked(x, value):
        # PyTorch fills from a number twice as fast as from a tensor.
        plain = value.is_cpu and not is_traced(value) and unpack_dual(value).tangent is None
        result = x.new_empty(x.shape)
        return result.fill_(value.item()) if plain and not value.ndim else result.copy_(value)
    # Where `x` is used, autograd gives it a gradient of zero instead of none.
    return torch.where(x.new_ones((), dtype=torch.bool) if mask is None else mask, value, x)


def _fill_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    if len(plan.axes) == 2 and not plan.wrap and not _tracked(x, value):
        result = x.clone()
        result.diagonal(plan.offset, *plan.axes).copy_(value)
        return result
    return x.index_put(diagonal_indices(xp, plan, x), value.expand(plan.cells(x.shape)))


def _repeat(kernel: Kernel, plan: Hashable, x: Array, *operands: Array) -> Array:
    result, padding = kernel(xp, plan, x, *operands), operands[-1]
    if padding is None or not padding.requires_grad:
        return result
    # A learned padding must stay in the graph on the batches that happen to need none.
    return torch.where(x.new_ones((), dtype=torch.bool), result, padding)


_LOWERINGS: dict[Kernel, Kernel] = {
    _portable.copy: lambda _, x: x.clone(),
    _portable.fill: _fill,
    _portable.fill_diagonal: _fill_diagonal,
    _portable.reorient: _reorient,
    _portable.repeat_ragged: functools.partial(_repeat, _portable.repeat_ragged),
    _portable.repeat_uniform: functools.partial(_repeat, _portable.repeat_uniform),
}


class _Checked(torch.autograd.Function):  # type: ignore[misc]
    """Reaches the integers of a whole batch under `torch.func.vmap`."""

    @staticmethod
    def forward(integers: Array, validate: Callable[[Array], object]) -> Array:
        if not is_traced(integers):
            validate(to_host(integers))
        return integers.clone()

    @staticmethod
    def setup_context(*_: Any) -> None:
        """Integers have no gradient, so there is nothing to save."""

    @staticmethod
    def vmap(_: Any, mapped: Any, integers: Array, validate: Any) -> tuple[Array, int]:
        return checked(validate, integers.movedim(mapped[0], 0)), 0


def checked(validate: Callable[[Array], object], integers: Array) -> Array:
    """`integers`, once `validate` has accepted them as a NumPy array with any batch axes."""
    return _Checked.apply(integers, validate)
