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
from xla_ops._reference import filling, moving, ragged, repeating, reshaping
from xla_ops._reference.portable import PortableSteps
from xla_ops._reference.steps import Runs

# PyTorch can neither flip nor index these, but their bits move alike as signed integers.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
# PyTorch sums a run's gradient one by one, which in float32 is good to 1e-4 only up to this length.
_LONG_RUN = 4096
# The standard's namespace, but for an `arange` that asks nothing of a length that is a symbol.
_XP: Any = ModuleType(array_api_compat.torch.__name__)
vars(_XP).update(vars(array_api_compat.torch), arange=torch.arange)


class _TorchSteps(PortableSteps[Tensor]):
    """The steps for one call. They keep the host's counts, to read them without waiting."""

    def __init__(self, counts: Any = None) -> None:
        self.xp, self.counts = _XP, counts

    def repeat(self, runs: Runs[Tensor], x: Tensor, axis: int) -> Tensor:
        return x.repeat_interleave(runs.counts, axis, output_size=int(self.counts.sum()))

    def ended_runs(self, runs: Runs[Tensor]) -> Tensor:
        ends = self.bounds(runs)[..., 1:]
        endings = ends.new_zeros((*ends.shape[:-1], runs.size + 1))
        return endings.scatter_add(-1, ends, torch.ones_like(ends)).cumsum(-1)[..., :-1]

    def expand(self, runs: Runs[Tensor], x: Tensor, axis: int, padding: Tensor | None) -> Tensor:
        wide = self._wide_enough_to_sum(runs, x) if _tracked(x) else x
        padding = None if padding is None else padding.to(wide.dtype)
        return tied_to(padding, super().expand(runs, wide, axis, padding)).to(x.dtype)

    def pack(self, runs: Runs[Tensor], x: Tensor, padding: Tensor | None) -> Tensor:
        return tied_to(padding, super().pack(runs, x, padding))

    def reduce_nonempty(self, runs: Runs[Tensor], x: Tensor, axis: int, how: str) -> Tensor:
        ids = reshaping.along(_XP, self.ended_runs(runs), axis, x.ndim).expand(x.shape)
        length = runs.counts.shape[-1]
        shape = resized(tuple(x.shape), axis, length + 1)  # The last is for the padding.
        if how == "sum":
            x = self._wide_enough_to_sum(runs, x)
            reduced = x.new_zeros(shape).scatter_add(axis, ids, x)
        elif x.is_floating_point() and _tracked(x):  # The derivative sums over ties.
            reduced = _differentiable_extremes(
                how, axis, self._wide_enough_to_sum(runs, x), ids, shape
            )
        else:
            reduced = _extremes(how, axis, x, ids, shape)
        return reduced.narrow(axis, 0, length)

    def _wide_enough_to_sum(self, runs: Runs[Tensor], x: Tensor) -> Tensor:
        """`x` in double precision if a run may be long. Apple's GPUs have none."""
        is_inexact = x.is_floating_point() or x.is_complex()
        if x.is_mps or not is_inexact or not self._may_have_long_runs(runs.size):
            return x
        return x.to(torch.complex128 if x.is_complex() else torch.float64)

    def _may_have_long_runs(self, size: int) -> bool:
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
    has_counts = isinstance(plan, plans.Ragged) and not plan.from_offsets
    counts_at = 0 if isinstance(plan, plans.Numbering) else 1
    steps = _TorchSteps(arrays[counts_at] if has_counts else None)
    x, *operands = (None if array is None else _placed(array, beside.device) for array in arrays)
    function = functools.partial(_OVERRIDES.get(kernel, kernel.function), steps, plan)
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


def _reorient(steps: _TorchSteps, plan: plans.Reorient, x: Tensor) -> Tensor:
    return (x.flip(plan.flipped) if plan.flipped else x.clone()).permute(plan.order)


def _fill(
    steps: _TorchSteps, _: None, x: Tensor, value: Tensor | None, mask: Tensor | None
) -> Tensor:
    value = x.new_zeros(()) if value is None else value
    if mask is None and not _tracked(x, value):
        # PyTorch fills from a number twice as fast as from a tensor.
        plain = value.is_cpu and not is_traced(value)
        result = torch.empty_like(x)
        return result.fill_(value.item()) if plain and not value.ndim else result.copy_(value)
    # Where `x` is used, autograd gives it a gradient of zero instead of none.
    return torch.where(x.new_ones((), dtype=torch.bool) if mask is None else mask, value, x)


def _fill_diagonal(steps: _TorchSteps, plan: plans.Diagonal, x: Tensor, value: Tensor) -> Tensor:
    if plan.adds and is_symbolic(*x.shape):  # PyTorch would tie a graph to the diagonal's length.
        return filling.fill_diagonal(steps, plan, x, value)
    if len(plan.axes) == 2 and not plan.wrap and not _tracked(x, value):
        result = x.clone()
        diagonal = result.diagonal(plan.offset, *plan.axes)
        (diagonal.add_ if plan.adds else diagonal.copy_)(value)
        return result
    cells = filling.diagonal_indices(_XP, plan, x)
    return x.index_put(cells, x[cells] + value if plan.adds else value.expand(plan.cells(x.shape)))


def _segment_extreme(
    steps: _TorchSteps, plan: plans.Reduce, x: Tensor, integers: Tensor, value: Tensor
) -> Tensor:
    if getattr(torch, plan.dtype) not in _SIGNED:
        return ragged.segment_reduce(steps, plan, x, integers, value)
    # These came as signed integers, which are in the same order once the top bit is flipped.
    top, plan = torch.iinfo(x.dtype).min, replace(plan, working="int64")
    return ragged.segment_reduce(steps, plan, x ^ top, integers, value ^ top) ^ top


def _extremes(how: str, axis: int, x: Tensor, ids: Tensor, shape: tuple[int, ...]) -> Tensor:
    # PyTorch would count a start that equals an extreme among its ties, but NaN equals nothing.
    start = x.new_full(shape, math.nan if x.is_floating_point() else 0)
    return start.scatter_reduce(axis, ids, x, f"a{how}", include_self=False)


def _differentiable_extremes(
    how: str, axis: int, x: Tensor, ids: Tensor, shape: tuple[int, ...]
) -> Tensor:
    """PyTorch's own derivative multiplies by a mask, so a NaN would reach all of its run."""
    constant = x.detach()
    is_extreme = constant == _extremes(how, axis, constant, ids, shape).gather(axis, ids)
    is_nan, summed = x.isnan(), functools.partial(x.new_zeros(shape).scatter_add, axis, ids)
    nans = summed(is_nan.to(x.dtype))
    spoilt = summed(torch.where(is_nan, x, 0)) / nans.clamp(min=1)
    candidates = torch.where(is_extreme, x, torch.where(is_nan, 0, constant))
    return torch.where(nans > 0, spoilt, _extremes(how, axis, candidates, ids, shape))


def _repeat_uniform(
    steps: _TorchSteps, plan: plans.UniformRepeat, x: Tensor, padding: Tensor | None
) -> Tensor:
    return tied_to(padding, repeating.repeat_uniform(steps, plan, x, padding))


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
    moving.REORIENT: _reorient,
    ragged.SEGMENT_EXTREME: _segment_extreme,
    repeating.REPEAT_UNIFORM: _repeat_uniform,
    reshaping.COPY: lambda _steps, _plan, x, unused=None: tied_to(unused, x.clone()),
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
    steps, plan = _TorchSteps(), plans.Ragged(check.size, check.from_offsets, False)
    runs, ok = steps.runs(plan, integers), steps.are_valid(plan, integers)
    name = f"{check.op}: `{check.name}`"
    if check.longest:
        message = f"{name} gives a run more than {check.longest.name}".rstrip(",")
        torch._assert_async((runs.counts <= check.longest.most).all(), message)
    valid = (
        "start at 0, not decrease and end at"
        if check.from_offsets
        else "not be negative, and sum to"
    )
    # Unlike `torch._check`, this keeps its message, and `make_fx` records it.
    torch._assert_async(
        (ok if check.may_pad else ok & (steps.total(runs)[..., 0] == check.size)).all(),
        f"{name} must {valid} {'at most ' * check.may_pad}{check.room}".rstrip(","),
    )
