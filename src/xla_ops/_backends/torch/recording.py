"""Puts a step into the graph when compiled autograd records an eager call's backward pass.

As in `_ops/dynamo.py`, importing this module tells Dynamo to run the step and not to trace into it.
"""

import dataclasses
import sys
from typing import Any

import torch
from torch import Tensor

from xla_ops._backends.torch.torch_steps import TorchSteps
from xla_ops._reference.steps import Step


def recorded(step: Step, x: Tensor, *operands: Any) -> Tensor:
    # A graph cannot hold the step itself, but it can hold the name of its class, and its fields.
    fields = {field.name: getattr(step, field.name) for field in dataclasses.fields(step)}
    tensors = [a if isinstance(a, Tensor) else torch.as_tensor(a).long() for a in operands]
    return _run(type(step).__module__, type(step).__name__, fields, x, *tensors)


def _run(module: str, name: str, fields: dict[str, Any], x: Tensor, *operands: Tensor) -> Tensor:
    step = getattr(sys.modules[module], name)(**fields)
    return TorchSteps().apply(step, x, *operands).to(x.dtype)


torch.compiler.allow_in_graph(_run)
