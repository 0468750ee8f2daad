"""The C++ kernels on eager CPU tensors, and their derivatives.

A linear step is its own forward derivative, and another step is its transpose. Those go through
autograd too, so every order works.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xla_ops._backends.host.caller import Kernels
from xla_ops._backends.host.host_steps import HostSteps, may_be_native
from xla_ops._backends.torch.torch_steps import TorchSteps, is_tracked
from xla_ops._core import plans
from xla_ops._core.formula import Job
from xla_ops._core.libraries import is_traced, is_wrapped_tensor
from xla_ops._core.plans import GatherStep, RunStep
from xla_ops._core.shapes import is_symbolic
from xla_ops._core.types import Axes, DType, HostArray, Shape

_Plan = RunStep | plans.Along
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_CPU = torch.device("cpu")


class _TorchKernels(Kernels[Tensor]):
    """Nothing here works in place, which a selective checkpoint would refuse."""

    def dense(self, x: Tensor) -> Tensor:
        if x.is_contiguous() and not (x.is_conj() or x.is_neg() or x.data_ptr() % x.itemsize):
            return x
        return x.clone(memory_format=torch.contiguous_format)

    def address(self, x: Tensor) -> int:
        return int(x.data_ptr())

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=_CPU)

    def full(self, shape: Shape, value: Tensor | int | None, dtype: DType) -> Tensor:
        if isinstance(value, Tensor):
            return self.dense(value.expand(shape))
        return torch.full(shape, value or 0, dtype=dtype, device=_CPU)

    def strides(self, x: Tensor) -> Shape | None:
        return None if x.is_contiguous() else x.stride()

    def permuted(self, x: Tensor, order: Axes) -> Tensor:
        return x.permute(order).detach()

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

    def gains_on_wide_rows(self, x: Tensor) -> bool:
        """PyTorch's own copy has threads too, but its gradient is a slow scatter."""
        return is_tracked(x)

    def gains_on_small_flips(self, x: Tensor) -> bool:
        return False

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

    def apply_gather(
        self, plan: GatherStep, x: Tensor, weights: Tensor | None, *integers: HostArray
    ) -> Tensor:
        if not is_tracked(x, weights):
            return _KERNELS.gather_step(plan, x, weights, *integers)
        # The caller may change its own arrays before the backward pass, so that keeps copies.
        counts, indices = map(np.array, integers)
        if weights is not None and is_tracked(weights):
            if plan.rows > indices.shape[-1]:  # The rows that are named are then the smaller copy.
                x = self.take(x, self.clip(torch.from_numpy(indices), 0, plan.rows - 1), plan.axis)
                is_inside = (indices >= 0) & (indices < plan.rows)
                indices = np.where(is_inside, np.arange(indices.shape[-1]), -1)
                plan = replace(plan, rows=indices.shape[-1])
            else:
                x = x.clone()
        if weights is not None and is_tracked(x):
            weights = weights.clone()
        return _Bilinear.apply(x, weights, plan, (counts, indices))


def _derivative(plan: _Plan | GatherStep, integers: Any, x: Tensor, second: Any = None) -> Tensor:
    """A step on a tangent or a gradient, which may be batched or traced by now."""
    if torch.compiler.is_dynamo_compiling():
        from xla_ops._backends.torch import recording

        return recording.step(plan, integers, x, second)
    if not _can_read(x, second):
        operands = (torch.tensor(each, dtype=torch.int64, device=_CPU) for each in integers)
        return TorchSteps().linear(plan, x, second, *operands)
    if isinstance(plan, GatherStep):
        return _Bilinear.apply(x, second, plan, integers)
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
        # An optimiser skips a parameter that has no gradient, but not one that has zeros.
        context.set_materialize_grads(False)

    @staticmethod
    def jvp(context: Any, tangent: Tensor, *_: Any) -> Tensor:
        return _derivative(context.plan, context.integers, tangent)

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> Any:
        if gradient is None:
            return (None,) * 4
        return _derivative(*_transposed(context.plan, context.integers), gradient), None, None, None


class _Bilinear(torch.autograd.Function):  # type: ignore[misc]
    """A gather step. Its transpose in either operand is one of the other two steps."""

    generate_vmap_rule = True

    @staticmethod
    def forward(first: Tensor, second: Tensor | None, plan: GatherStep, integers: Any) -> Tensor:
        return _KERNELS.gather_step(plan, first, second, *integers)

    @staticmethod
    def setup_context(context: Any, inputs: Any, _: Tensor) -> None:
        first, second, context.plan, context.integers = inputs
        # A gradient needs only the other operand, so the rest may be changed in place.
        needs_first, needs_second = context.needs_input_grad[:2]
        context.save_for_backward(first if needs_second else None, second if needs_first else None)
        context.save_for_forward(first, second)
        context.set_materialize_grads(False)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Tensor:
        pairs = (tangents[0], context.saved_tensors[1]), (context.saved_tensors[0], tangents[1])
        one, *other = (
            _derivative(context.plan, context.integers, *pair)
            for pair, tangent in zip(pairs, tangents, strict=False)
            if tangent is not None
        )
        return sum(other, one)

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> Any:
        saved, gradients = context.saved_tensors, [None] * 4
        for place in (0, 1):
            if context.needs_input_grad[place] and gradient is not None:
                plan, operands = context.plan.transposed(place, saved, gradient)
                gradients[place] = _derivative(plan, context.integers, *operands)
        return tuple(gradients)


def _extremes(plan: RunStep, x: Tensor, counts: HostArray) -> Tensor:
    constant, summing = x.detach(), replace(plan, name="sum")
    extremes = _KERNELS.run(plan, constant, None, counts)
    is_tie = constant == _KERNELS.run(summing.transposed(), extremes, None, counts)
    if extremes.isnan().any():
        is_tie = is_tie | constant.isnan()
    ties = _KERNELS.run(summing, is_tie.to(x.dtype), None, counts).clamp(min=1)
    return _Extremes.apply(x, extremes, is_tie, ties, summing, (counts,))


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
        context.set_materialize_grads(False)

    @staticmethod
    def jvp(context: Any, tangent: Tensor, *_: Any) -> Tensor:
        is_tie, ties = context.saved_tensors
        chosen = torch.where(is_tie, tangent, 0)
        return _derivative(context.summing, context.integers, chosen) / ties

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> Any:
        if gradient is None:
            return (None,) * 6
        is_tie, ties = context.saved_tensors
        shares = _derivative(context.summing.transposed(), context.integers, gradient / ties)
        return torch.where(is_tie, shares, 0), *[None] * 5
