"""The C++ kernels on eager CPU tensors, and their derivatives.

A linear step is its own forward derivative, and another step is its transpose. Those go through
autograd too, so every order works.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xla_ops._backends.host.kernels import Kernels
from xla_ops._backends.host.steps import HostSteps, by_stride, may_be_native
from xla_ops._backends.torch.steps import TorchSteps, is_tracked
from xla_ops._core import plans
from xla_ops._core.kernel import Job
from xla_ops._core.libraries import is_traced, is_wrapped_tensor
from xla_ops._core.plans import RunStep
from xla_ops._core.shapes import is_symbolic
from xla_ops._core.types import Axes, DType, HostArray, Shape

_Plan = RunStep | plans.Along
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_CPU = torch.device("cpu")


class _TorchKernels(Kernels[Tensor]):
    def dense(self, x: Tensor) -> Tensor:
        if x.is_contiguous() and not (x.is_conj() or x.is_neg() or x.data_ptr() % x.itemsize):
            return x
        return self.empty(x.shape, x.dtype).copy_(x)

    def address(self, x: Tensor) -> int:
        return int(x.data_ptr())

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=_CPU)

    def zeros(self, shape: Shape, dtype: DType) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=_CPU)

    def threads(self) -> int:
        return int(torch.get_num_threads())


_KERNELS = _TorchKernels()


def serves(job: Job, beside: Tensor, *arrays: Any) -> bool:
    """The type comes first, since a question about a symbolic length would tie a graph to it."""
    is_eager = type(beside) in _PLAIN_TYPES and not is_symbolic(*(job.shape or ()))
    return is_eager and may_be_native(job, arrays[0].shape) and _can_read(beside, *arrays)


def _can_read(first: Tensor, *others: object) -> bool:
    """Whether the tensors among these are plain memory, whose use nothing records."""
    if not _is_plain(first) or is_traced(first):
        return False
    # Under `torch.func` or a fake mode, even a plain tensor gives results that are not.
    tensors = [_KERNELS.empty((1,), None), *(each for each in others if isinstance(each, Tensor))]
    return all(_is_plain(tensor) for tensor in tensors if tensor is not first)


def _is_plain(tensor: Tensor) -> bool:
    if type(tensor) not in _PLAIN_TYPES or not tensor.is_cpu:
        return False
    # Autograd has tensors of zeros that own no memory.
    return not is_wrapped_tensor(tensor) and bool(tensor.data_ptr())


class NativeSteps(HostSteps[Tensor], TorchSteps):
    kernels = _KERNELS

    def memory_order(self, x: Tensor) -> Axes:
        return tuple(range(x.ndim)) if x.is_contiguous() else by_stride(x.stride())

    def gains_on_wide_rows(self, x: Tensor) -> bool:
        """PyTorch's own copy has threads too, but its gradient is a slow scatter."""
        return is_tracked(x)

    def can_copy(self, x: Tensor, value: Tensor | None = None) -> bool:
        return super().can_copy(x) and not (value is not None and is_tracked(value))

    def apply(self, plan: _Plan, x: Tensor, value: Tensor | None, *integers: HostArray) -> Tensor:
        if not is_tracked(x):
            return _KERNELS.run(plan, x, value, *integers)
        # The caller may change its own arrays before the backward pass.
        integers = tuple(map(np.array, integers))
        if isinstance(plan, RunStep) and plan.name in ("max", "min"):
            return _extremes(plan, x, *integers)
        return _Linear.apply(x, value, plan, integers)


def _derivative(plan: _Plan, x: Tensor, integers: tuple[HostArray, ...]) -> Tensor:
    """A linear step on a tangent or a gradient, which may be batched or traced by now."""
    if not _can_read(x):
        operands = (torch.tensor(each, dtype=torch.int64, device=x.device) for each in integers)
        return TorchSteps().linear(plan, x, *operands)
    if is_tracked(x):
        return _Linear.apply(x, None, plan, integers)
    return _KERNELS.run(plan, x, None, *integers)


def _transposed(plan: _Plan, integers: tuple[HostArray, ...]) -> tuple[_Plan, Any]:
    if isinstance(plan, RunStep):
        return plan.transposed(), integers
    if isinstance(plan, plans.FlipWhere):
        return plan, integers
    if isinstance(plan, plans.EdgeShiftTranspose):
        return plans.Shift(plan.axes, edge=True), integers
    if isinstance(plan, plans.Shift) and plan.edge:
        return plans.EdgeShiftTranspose(plan.axes), integers
    return plan, tuple(-each for each in integers)


class _Linear(torch.autograd.Function):  # type: ignore[misc]
    # Batched tensors never come here, but a plain one may do so inside `torch.func.vmap`.
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, value: Tensor | None, plan: _Plan, integers: Any) -> Tensor:
        return _KERNELS.run(plan, x, value, *integers)

    @staticmethod
    def setup_context(context: Any, inputs: Any, _: Tensor) -> None:
        context.plan, context.integers = inputs[2:]

    @staticmethod
    def jvp(context: Any, tangent: Tensor, *_: Any) -> Tensor:
        return _derivative(context.plan, tangent, context.integers)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        plan, integers = _transposed(context.plan, context.integers)
        return _derivative(plan, gradient, integers), None, None, None


def _extremes(plan: RunStep, x: Tensor, counts: HostArray) -> Tensor:
    constant, summing = x.detach(), replace(plan, name="sum")
    extremes = _KERNELS.run(plan, constant, None, counts)
    is_tie = _KERNELS.run(summing.transposed(), extremes, None, counts).eq_(constant)
    if extremes.isnan().any():
        is_tie.masked_fill_(constant.isnan(), 1)
    ties = _KERNELS.run(summing, is_tie, None, counts).clamp_(min=1)
    return _Extremes.apply(x, extremes, is_tie.bool(), ties, summing, (counts,))


class _Extremes(torch.autograd.Function):  # type: ignore[misc]
    """The derivative of an extreme is the mean of those of the entries that tie for it."""

    generate_vmap_rule = True

    @staticmethod
    def forward(_: Tensor, extremes: Tensor, *__: Any) -> Tensor:
        return extremes.clone()

    @staticmethod
    def setup_context(context: Any, inputs: Any, _: Tensor) -> None:
        context.save_for_backward(*inputs[2:4])
        context.save_for_forward(*inputs[2:4])
        context.summing, context.integers = inputs[4:]

    @staticmethod
    def jvp(context: Any, tangent: Tensor, *_: Any) -> Tensor:
        is_tie, ties = context.saved_tensors
        chosen = torch.where(is_tie, tangent, 0)
        return _derivative(context.summing, chosen, context.integers) / ties

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        is_tie, ties = context.saved_tensors
        shares = _derivative(context.summing.transposed(), gradient / ties, context.integers)
        return torch.where(is_tie, shares, 0), *[None] * 5
