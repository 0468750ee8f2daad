"""The steps that run the C++ kernels on tensors, in an eager call or in a compiled graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from xla_ops._backends.host.host_steps import HostSteps
from xla_ops._backends.torch import autograd, derivatives
from xla_ops._backends.torch.caller import CALLER, CPU
from xla_ops._backends.torch.torch_steps import TorchSteps, is_tracked
from xla_ops._native import calling
from xla_ops._reference.gather_steps import TakeStep
from xla_ops._reference.steps import Step


class _UntrackedSteps(HostSteps[Tensor], TorchSteps):
    caller = CALLER


class _TrackedSteps(_UntrackedSteps):
    def can_call(self, step: Step, x: Tensor, *operands: Any) -> bool:
        return super().can_call(step, x, *operands) and derivatives.exist_for(step, x, *operands)


class _EagerSteps(_TrackedSteps):
    def call(self, step: Step, x: Tensor, *operands: Any) -> Tensor:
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
        except (
            GuardOnDataDependentSymNode
        ):  # A length depends on the data, and may turn out to be 0.
            return False

    def call(self, step: Step, x: Tensor, *operands: Any) -> Tensor:
        from xla_ops._backends.torch import custom_ops

        return custom_ops.run(step, x, *operands)

    def is_dense(self, x: Tensor) -> bool:
        """Leave the layout to the compiler."""
        return True

    # The compiler fuses a uniform repeat with its neighbours.
    repeat_each = TorchSteps.repeat_each


def steps_for(
    beside: Tensor, tensors: Sequence[Any], is_eager: bool, has_derivatives: bool
) -> type[TorchSteps]:
    """Return the fastest class of steps for a call. `is_eager` is what `can_read` said of it."""
    if is_eager and calling.is_available():
        return _EagerSteps if has_derivatives else _UntrackedSteps
    is_compiled = _is_compiled_for_cpu(beside, *(each for each in tensors if each is not None))
    return _GraphSteps if is_compiled and calling.is_available() else TorchSteps


def _is_compiled_for_cpu(*tensors: Tensor) -> bool:
    """Whether `torch.compile` is tracing these. An exported program must run without this package.

    Under `torch.func` inside the graph, a new tensor has another class than the compiler's.
    """
    classes = ["FunctionalTensor", *["FakeTensor"] * torch.compiler.is_compiling()]
    return (
        all(each.is_cpu and type(each).__name__ in classes for each in tensors)
        and not torch.compiler.is_exporting()
        and type(torch.empty(1, device=CPU)).__name__ in classes
    )
