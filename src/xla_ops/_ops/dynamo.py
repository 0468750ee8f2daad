"""Puts a call into the graph that `torch.compile` is tracing.

Dynamo cannot follow the readers, so it is told to run them, and to record only what they call. It
must hear that before it meets them, and an import is the one thing that it runs while it traces.
"""

from typing import Any

import numpy as np
import torch

from xla_ops._core.libraries import require_torch_graphs
from xla_ops._ops import entry

require_torch_graphs()

_WHY_NOT = (
    "xla_ops cannot put this call into a graph. There, counts in a tensor need `output_size=`, "
    "and axes, `reps` and flags must be Python values. If the "
    "call is in error, run it outside `torch.compile` to see why"
)


def traced(number: int, *args: Any, **kwargs: Any) -> Any:
    """The op of that number, in the graph if it can be, and else after a break in it."""
    is_numpy_call = bool(args) and isinstance(args[0], np.ndarray)
    if not is_numpy_call and _holds_tensor([*args, *kwargs.values()]):
        for result in _attempt(number, *args, **kwargs):
            return result
    return _outside(number, *args, **kwargs)


def _holds_tensor(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return any(_holds_tensor(entry) for entry in value)
    return isinstance(value, torch.Tensor)


def _call(number: int, *args: Any, **kwargs: Any) -> Any:
    return entry.OPS[number](*args, **kwargs)


def _attempt(number: int, *args: Any, **kwargs: Any) -> list[Any]:
    """The result in a list, or no result: Dynamo would not break the graph for an exception."""
    try:
        return [_call(number, *args, **kwargs)]
    except (TypeError, ValueError):
        if not torch.compiler.is_compiling():
            raise
        return []


torch.compiler.allow_in_graph(_attempt)
_outside = torch.compiler.disable(_call, reason=_WHY_NOT)
