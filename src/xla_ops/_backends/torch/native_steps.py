"""The steps that run the C++ kernels on tensors, in an eager call or in a compiled graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from xla_ops._backends.host.host_steps import HostSteps
from xla_ops._backends.torch import autograd, derivatives
from xla_ops._backends.torch.caller import CALLER, CPU
from xla_ops._backends.torch.torch_steps import TorchSteps
from xla_ops._backends.torch.tracking import is_tracked
from xla_ops._native import calling
from xla_ops._reference.row_steps import TakeStep
from xla_ops._reference.steps import Step


class _UntrackedSteps(HostSteps[Tensor], TorchSteps):
    caller = CALLER


class _TrackedSteps(_UntrackedSteps):
    def can_call(self, step: Step, x: Tensor, *operands: Any) -> bool:
        return super().can_call(step, x, *operands) and derivatives.exist_for(step, x, *operands)


class _EagerSteps(_TrackedSteps):
    def call(self, step: Step, x: Tensor, *operands: Any) -> Any:
        return autograd.run(step, x, *operands)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        """Sum the gradient natively, which is accurate without a wider copy of `x`."""
        if x.is_floating_point() and is_tracked(x) and indices.numel() and x.numel():
            return autograd.run(TakeStep(axis, x.shape[axis]), x, indices)
        return super().take(x, indices, axis)


class _GraphSteps(_TrackedSteps):
    def can_call(self, step: Step, x: Tensor, *operands: Any) -> bool:
        from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

        from xla_ops._backends.torch import custom_ops  # Defining them needs a recent PyTorch.

        try:
            return type(step) in custom_ops.OPS and super().can_call(step, x, *operands)
        except GuardOnDataDependentSymNode:
            return False  # A length depends on the data, and may turn out to be 0.

    def call(self, step: Step, x: Tensor, *operands: Any) -> Any:
        from xla_ops._backends.torch import custom_ops

        given = [each for each in operands if each is not None]
        if is_tracked(x, *given):
            # The caller may change its arrays before the backward pass. Autograd would notice that
            # for a tensor with a gradient, but not for memory that NumPy shares.
            given = [each if each.requires_grad else custom_ops.snapshot(each) for each in given]
        return custom_ops.run(step, x, *given)

    def would_copy(self, x: Tensor) -> bool:
        """The compiler chooses the layout later, so no copy can be foreseen."""
        return False

    # The compiler fuses a uniform repeat with its neighbours.
    repeat_each = TorchSteps.repeat_each


def steps_for(
    beside: Tensor, tensors: Sequence[Any], is_eager: bool, has_derivatives: bool
) -> type[TorchSteps]:
    """Return the fastest class of steps for a call. `is_eager` is what `can_read` said of it."""
    if is_eager and calling.is_available():
        return _EagerSteps if has_derivatives else _UntrackedSteps
    given = beside, *(each for each in tensors if each is not None)
    return _GraphSteps if _suit_custom_ops(given) and calling.is_available() else TorchSteps


def _suit_custom_ops(tensors: Sequence[Tensor]) -> bool:
    """Whether `torch.compile` is tracing these tensors, in a way that the custom ops support."""
    # An exported program must run without this package.
    if not all(map(_is_compiled_on_cpu, tensors)) or torch.compiler.is_exporting():
        return False
    # A new tensor shows what else is going on. `torch.func` wraps it, and in forward mode it
    # unpacks to a view.
    new = torch.empty(1, device=CPU)
    if not _is_compiled_on_cpu(new) or unpack_dual(new).primal is not new:
        return False
    # Forward mode that starts inside the graph shows only on its own tensors.
    return all(
        unpack_dual(each, level=0).tangent is None for each in filter(derivatives.is_data, tensors)
    )


def _is_compiled_on_cpu(tensor: Tensor) -> bool:
    name = type(tensor).__name__
    is_compiled = name == "FunctionalTensor" or (
        name == "FakeTensor" and torch.compiler.is_compiling()
    )
    return bool(is_compiled and tensor.is_cpu)
