"""Records the derivatives of a native step in an eager call.

The custom ops cannot do this. They have no forward mode, and would add 15 microseconds to a step.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from xla_ops._backends.torch import derivatives
from xla_ops._backends.torch.caller import CALLER, can_read
from xla_ops._backends.torch.derivatives import Residuals
from xla_ops._backends.torch.torch_steps import TorchSteps
from xla_ops._backends.torch.tracking import is_tracked
from xla_ops._reference.gather_steps import GatherStep, IndexedStep
from xla_ops._reference.row_steps import TakeStep
from xla_ops._reference.steps import NonlinearStep, Step


def run(step: Step, x: Tensor, *operands: Tensor | None) -> Any:
    """Run the step's kernel, and record its derivatives if any tensor is tracked."""
    has_second = isinstance(step, (GatherStep, NonlinearStep))
    if not (is_tracked(x) or (has_second and is_tracked(operands[-1]))):
        return _forward(step, x, *operands)
    # The caller may change its own arrays before the backward pass, so this keeps copies.
    integers, second = derivatives.split([each for each in operands if each is not None])
    integers = [each.clone() for each in integers]
    if isinstance(step, GatherStep) and second is not None:
        # Each gradient needs the other array.
        second = second.clone() if is_tracked(x) else second
        if is_tracked(second):
            step, x, integers[1] = _with_own_table(step, x, integers[1])
    if not isinstance(step, NonlinearStep):
        return _Step.apply(step.for_tangents(), x, *derivatives.joined(integers, second))
    second = None if second is None else second.clone()
    if isinstance(step, IndexedStep):
        step, x, integers[1] = _with_own_table(step, x, integers[1])
    elif step.derives_from_x:
        x = x.clone()
    # The caller may change the result too.
    return _Step.apply(step.for_tangents(), x, *derivatives.joined(integers, second)).clone()


def _with_own_table(
    step: IndexedStep, table: Tensor, indices: Tensor
) -> tuple[Step, Tensor, Tensor]:
    """Copy the table, or only its indexed rows if those are fewer."""
    if step.rows <= (size := indices.shape[-1]):
        return step, table.clone(), indices
    rows = run(TakeStep(step.axis, step.rows), table, indices.clamp(0, step.rows - 1))
    is_inside = (indices >= 0) & (indices < step.rows)
    places = torch.arange(size, device=indices.device)
    return replace(step, rows=size), rows, torch.where(is_inside, places, -1)


def _forward(step: Step, x: Tensor, *operands: Tensor | None) -> Any:
    if step.kernel is None:
        return TorchSteps().apply(step, x, *operands)
    return CALLER.run(step, x, *operands)


def _derivative(step: Step, x: Tensor, *operands: Tensor | None) -> Tensor:
    """Run a step on a tangent or a gradient, which may be batched or traced by now."""
    given = [each for each in operands if each is not None]
    if step.does_arithmetic and step.result_dtype(x).itemsize < 4:
        return _derivative(step, x.float(), *given).to(x.dtype)
    if torch.compiler.is_dynamo_compiling():  # This is compiled autograd.
        from xla_ops._backends.torch import custom_ops

        return custom_ops.run(step, x, *given)
    if not can_read(x, *given):
        integers, second = derivatives.split(given)
        arrays = derivatives.joined([each.long() for each in integers], second)
        return TorchSteps().apply(step, x, *arrays).to(step.result_dtype(x))
    return _Step.apply(step, x, *given) if is_tracked(x, *given) else _forward(step, x, *given)


def _steps_for(*tensors: Tensor | None) -> TorchSteps:
    is_readable = not torch.compiler.is_dynamo_compiling() and can_read(*tensors)
    return derivatives.StepsThrough(_derivative) if is_readable else TorchSteps()


class _Step(torch.autograd.Function):  # type: ignore[misc]
    # Batched tensors never come here, but an unbatched one may do so inside `torch.func.vmap`.
    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return _forward(*inputs)

    @staticmethod
    def setup_context(context: Any, inputs: Any, result: Tensor) -> None:
        context.step, x, *operands = inputs
        kept = derivatives.residuals(_forward, context.step, result, x, operands)
        context.save_for_backward(*kept.saved(context.step, *_needs(context)))
        context.save_for_forward(*kept.saved(context.step, True, True))
        # An optimiser skips a parameter that has no gradient, but not one whose gradient is zero.
        context.set_materialize_grads(False)

    @staticmethod
    def jvp(context: Any, _: None, of_x: Tensor | None, *others: Tensor | None) -> Tensor:
        kept, of_second = Residuals.of(context.saved_tensors), others[-1] if others else None
        if isinstance(step := context.step, NonlinearStep):
            steps = _steps_for(of_x, of_second, kept.result)
            return step.tangent(steps, kept.point(steps), of_x, of_second)
        return derivatives.tangent(_derivative, context.step, kept, of_x, of_second)

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> Any:
        found: list[Tensor | None] = [None] * len(context.needs_input_grad)
        if gradient is not None:
            kept = Residuals.of(context.saved_tensors)
            arguments = context.step, kept, gradient, _needs(context)
            if isinstance(context.step, NonlinearStep):
                steps = _steps_for(gradient, kept.result)
                found[1], of_second = derivatives.stated_gradients(steps, *arguments)
            else:
                found[1], of_second = derivatives.gradients(_derivative, *arguments)
            if of_second is not None:
                found[-1] = of_second
        return tuple(found)


def _needs(context: Any) -> tuple[bool, bool]:
    """Return whether `x` needs a gradient, and whether the last operand does."""
    needs = context.needs_input_grad
    return needs[1], len(needs) > 2 and needs[-1]
