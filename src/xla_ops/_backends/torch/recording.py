"""Puts a step into the graph that compiled autograd records of an eager call's backward pass.

As in `_ops/dynamo.py`, importing this tells Dynamo to run the step and not to follow it.
"""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from xla_ops._backends.torch.torch_steps import TorchSteps
from xla_ops._core import plans


def step(plan: Any, integers: Any, x: Tensor, second: Tensor | None) -> Tensor:
    """A graph can hold a plan's name and fields, but no plan."""
    fields = tuple(getattr(plan, field.name) for field in dataclasses.fields(plan))
    operands = (torch.as_tensor(each).long() for each in integers)
    return _run(type(plan).__name__, fields, x, second, *operands)


def _run(kind: str, fields: tuple[Any, ...], *tensors: Any) -> Tensor:
    return TorchSteps().linear(getattr(plans, kind)(*fields), *tensors)


torch.compiler.allow_in_graph(_run)
