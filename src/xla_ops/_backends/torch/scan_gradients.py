"""Gives a portable product or decay the gradients that its step states.

Autograd would go back through every pass of the scan. It would store them all, and scale the
gradient by the product of a whole run, which may be out of range.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from xla_ops._core.dtypes import is_inexact
from xla_ops._core.libraries import dtype_of, is_torch_recording, is_wrapped_tensor
from xla_ops._reference.steps import NonlinearStep, Point, Steps


def run(
    scan: Callable[..., Tensor],
    scan_in_double: Callable[..., Tensor],
    steps: Steps[Tensor],
    step: NonlinearStep,
    *arrays: Tensor,
) -> Tensor:
    """Return `scan(*arrays)`, whose gradients `steps` will compute.

    Where autograd may still go through the passes, `scan_in_double` leaves it more range.
    """
    # A recorded program keeps only the ops of the forward pass.
    if torch.compiler.is_exporting() or (
        is_torch_recording() and not torch.compiler.is_compiling()
    ):
        return scan_in_double(*arrays)
    # The caller may change its own arrays before the backward pass, and the result too.
    arrays = tuple(each.clone() for each in arrays)
    # Tangents do go through the passes, and may need a gradient in turn.
    if any(map(_may_have_tangent, arrays)):
        result = scan_in_double(*arrays)
    else:
        with torch.no_grad():
            result = scan(*arrays)
    try:
        return _Stated.apply(steps, step.for_tangents(), result, *arrays).clone()
    except RuntimeError:  # `torch.func.functionalize` takes no `autograd.Function`.
        return scan_in_double(*arrays)


def _may_have_tangent(tensor: Tensor) -> bool:
    """Only a plain tensor shows its tangent. A wrapped or traced one may hide it."""
    if type(tensor) is not Tensor or is_wrapped_tensor(tensor):
        return True
    return is_inexact(dtype_of(tensor)) and unpack_dual(tensor, level=0).tangent is not None


class _Stated(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(_steps: Any, _step: Any, result: Tensor, *_: Tensor) -> Tensor:
        return result.clone()

    @staticmethod
    def setup_context(context: Any, inputs: Any, result: Tensor) -> None:
        context.steps, context.step, _, x, *operands = inputs
        kept = result, x if context.step.derives_from_x else None, *operands
        context.save_for_backward(*kept)
        context.save_for_forward(*kept)  # The generated rule for `vmap` fails without this.

    @staticmethod
    def jvp(_context: Any, _steps: None, _step: None, of_result: Tensor, *_: Any) -> Tensor:
        """Compute nothing here: an enclosing `jvp` would take it for a constant."""
        return of_result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        steps, step = context.steps, context.step
        result, x, counts, *factors = context.saved_tensors
        at = Point(x, [counts], factors[0] if factors else None, result)
        # PyTorch's gradient of a complex function is the conjugate of the transpose.
        of_x = step.gradient(steps, at, gradient.conj())
        of_factors = [
            step.second_gradient(steps, at, of_x).conj() if is_needed else None
            for is_needed in context.needs_input_grad[5:]
        ]
        return None, None, None, of_x.conj(), None, *of_factors
