"""Defines PyTorch's derivatives for the steps that run a C++ kernel.

The derivatives are steps too, and go through autograd in turn. So every order of derivative works.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xla_ops._backends.torch.caller import CALLER, CPU, can_read
from xla_ops._backends.torch.torch_steps import TorchSteps, is_tracked
from xla_ops._core.libraries import to_host
from xla_ops._core.types import HostArray
from xla_ops._reference.gather_steps import GatherStep
from xla_ops._reference.run_steps import ExtremeStep, SumStep
from xla_ops._reference.steps import LinearStep, Step

_Integers = tuple[HostArray, ...]


def supports(step: Step, x: Tensor, *operands: Any) -> bool:
    """Whether `run` can give every derivative that may be asked of this call."""
    if isinstance(step, GatherStep | ExtremeStep):
        return True
    return not is_tracked(*filter(_is_data, operands), None if isinstance(step, LinearStep) else x)


def run(step: Step, x: Tensor, *operands: Any) -> Tensor:
    """Run the step's kernel, and record its derivatives if any tensor is tracked."""
    data = list(filter(_is_data, operands))
    if not is_tracked(x, *data):
        return CALLER.run(step, x, *operands)
    # The caller may change its own arrays before the backward pass, so this keeps copies.
    integers = [np.array(to_host(a)) for a in operands if a is not None and not _is_data(a)]
    return _recorded(step.for_tangents(), tuple(integers), x, *data)


def _is_data(operand: object) -> bool:
    """Whether the operand holds numbers that can have a gradient."""
    return isinstance(operand, Tensor) and (operand.is_floating_point() or operand.is_complex())


def _arrays(integers: Any, x: Tensor, second: Tensor | None) -> tuple[Any, ...]:
    """Put a step's arrays in the order in which it takes them."""
    return (x, *integers) if second is None else (x, *integers, second)


@functools.singledispatch
def _recorded(step: Step, integers: _Integers, x: Tensor, value: Any = None) -> Tensor:
    """Run the step through autograd. A step that registers no function here must be linear."""
    return _Linear.apply(x, value, step, integers)


@_recorded.register(GatherStep)
def _recorded_gather(
    step: GatherStep, integers: _Integers, table: Tensor, weights: Any = None
) -> Tensor:
    # Each gradient needs the other operand, which the caller may change before the backward pass.
    counts, indices = integers
    if is_tracked(weights) and step.rows > indices.shape[-1]:
        steps = TorchSteps()  # Copying only the indexed rows is cheaper than copying the table.
        table = steps.take(
            table, steps.clip(torch.from_numpy(indices), 0, step.rows - 1), step.axis
        )
        is_inside = (indices >= 0) & (indices < step.rows)
        indices = np.where(is_inside, np.arange(indices.shape[-1]), -1)
        step = replace(step, rows=indices.shape[-1])
    elif is_tracked(weights):
        table = table.clone()
    if weights is not None and is_tracked(table):
        weights = weights.clone()
    return _Bilinear.apply(table, weights, step, (counts, indices))


@_recorded.register(ExtremeStep)
def _recorded_extreme(step: ExtremeStep, integers: _Integers, x: Tensor) -> Tensor:
    constant, summing = x.detach(), step.partner(SumStep)
    extremes = CALLER.run(step, constant, *integers)
    is_tie = constant == CALLER.run(summing.transposed(), extremes, *integers)
    if extremes.isnan().any():
        is_tie = is_tie | constant.isnan()
    ties = CALLER.run(summing, is_tie.to(x.dtype), *integers).clamp(min=1)
    return _Extremes.apply(x, extremes, is_tie, ties, summing, integers)


def _derivative(step: Step, integers: Any, x: Tensor, second: Any = None) -> Tensor:
    """Run a step on a tangent or a gradient, which may be batched or traced by now."""
    if torch.compiler.is_dynamo_compiling():
        from xla_ops._backends.torch import recording

        return recording.recorded(step, *_arrays(integers, x, second))
    if not can_read(x, second):
        operands = [torch.tensor(each, dtype=torch.int64, device=CPU) for each in integers]
        return TorchSteps().apply(step, *_arrays(operands, x, second)).to(x.dtype)
    if isinstance(step, GatherStep):
        return _Bilinear.apply(x, second, step, integers)
    if is_tracked(x):
        return _Linear.apply(x, None, step, integers)
    return CALLER.run(step, x, *integers)


class _Linear(torch.autograd.Function):  # type: ignore[misc]
    # Batched tensors never come here, but an unbatched one may do so inside `torch.func.vmap`.
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, value: Tensor | None, step: LinearStep, integers: Any) -> Tensor:
        return CALLER.run(step, *_arrays(integers, x, value))

    @staticmethod
    def setup_context(context: Any, inputs: Any, _: Tensor) -> None:
        context.step, context.integers = inputs[2:]
        # An optimiser skips a parameter that has no gradient, but not one whose gradient is zero.
        context.set_materialize_grads(False)

    @staticmethod
    def jvp(context: Any, tangent: Tensor, *_: Any) -> Tensor:
        return _derivative(context.step, context.integers, tangent)

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> Any:
        if gradient is None:
            return (None,) * 4
        integers = context.step.transposed_operands(*context.integers)
        return _derivative(context.step.transposed(), integers, gradient), None, None, None


class _Bilinear(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(first: Tensor, second: Tensor | None, step: GatherStep, integers: Any) -> Tensor:
        return CALLER.run(step, *_arrays(integers, first, second))

    @staticmethod
    def setup_context(context: Any, inputs: Any, _: Tensor) -> None:
        first, second, context.step, context.integers = inputs
        # An operand's gradient needs only the other operand. The caller is free to change an
        # operand that is not saved.
        needs_first, needs_second = context.needs_input_grad[:2]
        context.save_for_backward(first if needs_second else None, second if needs_first else None)
        context.save_for_forward(first, second)
        context.set_materialize_grads(False)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Tensor:
        pairs = (tangents[0], context.saved_tensors[1]), (context.saved_tensors[0], tangents[1])
        one, *other = (
            _derivative(context.step, context.integers, *pair)
            for pair, tangent in zip(pairs, tangents, strict=False)
            if tangent is not None
        )
        return sum(other, one)

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> Any:
        gradients = [None] * 4
        transposes = context.step.transposes(*context.saved_tensors, gradient)
        for place, (step, first, second) in enumerate(transposes):
            if context.needs_input_grad[place] and gradient is not None:
                gradients[place] = _derivative(step, context.integers, first, second)
        return tuple(gradients)


class _Extremes(torch.autograd.Function):  # type: ignore[misc]
    """Passes on extremes that are already computed, and shares their derivative among ties."""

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
