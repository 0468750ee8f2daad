"""Defines a custom op for each class of native step, through which compiled graphs call kernels.

An op takes `x`, a list of the other arrays, and then the step's fields, whose lengths may be
symbols.
"""

import dataclasses
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xla_ops._backends.torch import derivatives
from xla_ops._backends.torch.caller import CALLER, CPU, TorchCaller, torch_dtype
from xla_ops._backends.torch.derivatives import Residuals
from xla_ops._backends.torch.torch_steps import TorchSteps
from xla_ops._core.kernels import Kernel, Output
from xla_ops._core.libraries import require_torch_graphs
from xla_ops._core.types import DType, HostArray, Shape
from xla_ops._reference.steps import NonlinearStep, Step

require_torch_graphs()

# A field of any other type is for JAX, and keeps its default.
_SCHEMA_TYPES: dict[object, str] = {
    int: "SymInt",
    bool: "bool",
    Shape: "SymInt[]",
    DType: "ScalarType?",
}


class _FakeCaller(TorchCaller):
    """A `Caller` that only makes the results, and so shows their shapes and strides."""

    def _unread(self, *_: Any, **__: Any) -> Any:
        return None

    data = filled = integers = pairs = _unread

    def readable(self, integers: Any) -> HostArray:
        return np.zeros((1,) * integers.ndim, np.int32)

    def call(
        self, kernel: Kernel, inputs: Sequence[Any], outputs: Sequence[Output], integers: Shape = ()
    ) -> list[Tensor]:
        return [
            torch.empty(shape, dtype=torch_dtype(dtype), device=CPU) for shape, dtype, _ in outputs
        ]


class _Op:
    """The custom op for one class of step."""

    def __init__(self, kind: type[Step]) -> None:
        fields = [field for field in dataclasses.fields(kind) if field.type in _SCHEMA_TYPES]
        self.kind, self.names = kind, [field.name for field in fields]
        statics = "".join(f", {_SCHEMA_TYPES[field.type]} {field.name}" for field in fields)
        results = ", ".join(["Tensor"] * kind.result_count)
        op = torch.library.custom_op(
            f"xla_ops::{kind.name()}",
            functools.partial(self._run, CALLER),
            mutates_args=(),
            device_types="cpu",
            schema=f"(Tensor x, Tensor[] operands{statics}) -> ({results})",
        )
        op.register_fake(functools.partial(self._run, _FakeCaller()))
        op.register_autograd(self._backward, setup_context=self._setup_context)
        self.overload = getattr(torch.ops.xla_ops, kind.name()).default

    def fields(self, step: Step) -> list[Any]:
        return [getattr(step, name) for name in self.names]

    def _step(self, values: Sequence[Any]) -> Step:
        hashable = (tuple(each) if isinstance(each, list) else each for each in values)
        return self.kind(**dict(zip(self.names, hashable, strict=True)))

    def _run(self, caller: TorchCaller, x: Tensor, operands: list[Tensor], *fields: Any) -> Any:
        result = caller.run(self._step(fields), x, *operands)
        return tuple(result) if self.kind.result_count > 1 else result

    def _setup_context(self, ctx: Any, inputs: Any, output: Tensor) -> None:
        x, operands, *fields = inputs
        ctx.step, ctx.operand_count = self._step(fields), len(operands)
        ctx.needs = x.requires_grad, bool(operands) and operands[-1].requires_grad
        kept = derivatives.residuals(run, ctx.step, output, x, operands)
        ctx.save_for_backward(*kept.saved(ctx.step, *ctx.needs))

    def _backward(self, ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        kept = Residuals.of(ctx.saved_tensors)
        arguments = ctx.step, kept, gradient, ctx.needs
        if isinstance(ctx.step, NonlinearStep):
            of_x, of_last = derivatives.stated_gradients(derivatives.StepsThrough(run), *arguments)
        else:
            of_x, of_last = derivatives.gradients(run, *arguments)
        of_operands = [*[None] * (ctx.operand_count - 1), of_last][: ctx.operand_count]
        # PyTorch takes an empty list of lengths for one of tensors, which needs a list in return.
        of_fields: Iterator[Any] = (
            [] if isinstance(each, tuple) and not each else None for each in self.fields(ctx.step)
        )
        return of_x, of_operands, *of_fields


def _native_kinds(base: type[Step]) -> Iterator[type[Step]]:
    for kind in base.__subclasses__():
        if kind.kernel is not None and not inspect.isabstract(kind):
            yield kind
        yield from _native_kinds(kind)


OPS = {kind: _Op(kind) for kind in set(_native_kinds(Step))}


def run(step: Step, x: Tensor, *operands: Tensor | None) -> Any:
    given = [each for each in operands if each is not None]
    if (op := OPS.get(type(step))) is None:  # The transpose of a native step need not be native.
        return TorchSteps().apply(step, x, *given)
    return op.overload(x, given, *op.fields(step))


@torch.library.custom_op("xla_ops::snapshot", mutates_args=())  # type: ignore[untyped-decorator]
def snapshot(tensor: Tensor) -> Tensor:
    """Copy a tensor. The compiler would put off a plain `clone` until the backward pass."""
    return tensor.clone()


snapshot.register_fake(torch.clone)
