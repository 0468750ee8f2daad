"""Gives a portable product or decay the derivatives that its step states.

Autograd would go back through every pass of the scan. It would store them all, and scale the
gradient by the product of a whole run, which may be out of range.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from xla_ops._backends.torch import recorded_scans
from xla_ops._core.libraries import is_torch_recording
from xla_ops._reference.scan_steps import CumprodStep, RecurrenceStep
from xla_ops._reference.steps import Point, Steps


def run(
    scan: Callable[..., Tensor],
    steps: Steps[Tensor],
    step: CumprodStep | RecurrenceStep,
    *arrays: Tensor,
) -> Tensor:
    """Return `scan(*arrays)`, whose derivatives `steps` will compute."""
    try:
        constants = [each.detach() for each in arrays]
    except RuntimeError:
        # This is a batch of `is_grads_batched`, which would also lose its graph in `_Stated`.
        return recorded_scans.tie(steps, step, scan(*map(steps.constant, arrays)), *arrays)
    result = scan(*constants)
    if keeps_only_forward_ops():
        return recorded_scans.tie(steps, step, result, *arrays)
    try:
        # The caller may change its own arrays before the backward pass, and the result too.
        return _Stated.apply(steps, step, result, *(each.clone() for each in arrays)).clone()
    except RuntimeError:  # `torch.func.functionalize` takes no `autograd.Function`.
        return recorded_scans.tie(steps, step, result, *arrays)


def keeps_only_forward_ops() -> bool:
    """Whether PyTorch is recording a program that it may later differentiate op by op."""
    is_compiling = torch.compiler.is_compiling()
    return torch.compiler.is_exporting() or (is_torch_recording() and not is_compiling)


class _Stated(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(_steps: Any, _step: Any, result: Tensor, *_: Tensor) -> Tensor:
        return result.clone()

    @staticmethod
    def setup_context(context: Any, inputs: Any, result: Tensor) -> None:
        context.steps, context.step, _, x, counts, *factors = inputs
        x = x if context.step.derives_from_x else None
        kept = counts, x, factors[0] if factors else None, result
        context.save_for_backward(*kept)
        context.save_for_forward(*kept)
        context.set_materialize_grads(False)  # A tangent of zeros would be NaN beside an infinity.

    @staticmethod
    def vmap(info: Any, axes: Any, steps: Any, step: Any, *tensors: Tensor) -> Any:
        """A generated rule would hand `jvp` batched tensors, which it cannot unpack."""
        batched = (
            each.expand(info.batch_size, *each.shape) if axis is None else each.movedim(axis, 0)
            for each, axis in zip(tensors, axes[2:], strict=True)
        )
        return _Stated.apply(steps, step.batched(), *batched), 0

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Tensor:
        _steps, _step, _result, of_x, _counts, *of_factors = tangents
        counts, *floats = context.saved_tensors
        is_grad_enabled = torch.is_grad_enabled()
        # PyTorch turns forward mode off here, so an enclosing `jvp` would see a constant. Leaving
        # inference mode is the public way to turn it on again.
        with torch.inference_mode(False), torch.set_grad_enabled(is_grad_enabled):
            x, factors, result = (
                None if each is None else unpack_dual(each, level=0).primal for each in floats
            )
            at: Point[Tensor] = Point(x, [counts], factors, result)
            return context.step.tangent(
                context.steps, at, of_x, of_factors[0] if of_factors else None
            )

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> Any:
        if gradient is None:
            return (None,) * len(context.needs_input_grad)
        steps, step = context.steps, context.step
        counts, x, factors, result = context.saved_tensors
        at = Point(x, [counts], factors, result)
        # PyTorch's gradient of a complex function is the conjugate of the transpose.
        of_x = step.gradient(steps, at, gradient.conj())
        of_factors = [
            step.second_gradient(steps, at, of_x).conj() if is_needed else None
            for is_needed in context.needs_input_grad[5:]
        ]
        return None, None, None, of_x.conj(), None, *of_factors
