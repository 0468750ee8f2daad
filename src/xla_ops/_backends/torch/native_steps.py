"""Decides when the C++ kernels may run on tensors, and runs them with their derivatives."""

from typing import Any

from torch import Tensor

from xla_ops._backends.host.host_steps import HostSteps, may_be_native
from xla_ops._backends.torch import autograd
from xla_ops._backends.torch.caller import CALLER, PLAIN_TYPES, can_read
from xla_ops._backends.torch.torch_steps import TorchSteps, is_tracked
from xla_ops._core.formula import Job
from xla_ops._core.shapes import is_symbolic
from xla_ops._reference.steps import Step


def can_use_native(job: Job, beside: Tensor, *arrays: Any) -> bool:
    # The type is tested first, since comparing a symbolic length would tie a graph to its value.
    is_eager = type(beside) in PLAIN_TYPES and not is_symbolic(*(job.shape or ()))
    return is_eager and may_be_native(job, arrays[0].shape) and can_read(beside, *arrays)


class NativeSteps(HostSteps[Tensor], TorchSteps):
    caller = CALLER

    def gains_on_wide_rows(self, x: Tensor) -> bool:
        """Whether the kernel wins. PyTorch's copy has threads too, but its gradient is slow.

        That gradient is a scatter, so the kernel wins only if `x` is tracked.
        """
        return is_tracked(x)

    def gains_on_small_flips(self, x: Tensor) -> bool:
        return False

    def can_call(self, step: Step, x: Tensor, *operands: Any) -> bool:
        return super().can_call(step, x, *operands) and autograd.supports(step, x, *operands)

    def call(self, step: Step, x: Tensor, *operands: Any) -> Tensor:
        return autograd.run(step, x, *operands)
