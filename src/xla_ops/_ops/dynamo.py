"""Puts a call into the graph that `torch.compile` is tracing.

Dynamo cannot trace the argument readers, so `allow_in_graph` has it run them and record only what
they call. That must be set up before Dynamo reaches them. It happens when this module is imported,
because an import is the one thing that Dynamo executes while it traces.
"""

from typing import Any

import numpy as np
import torch

from xla_ops._core.libraries import is_traced, require_torch_graphs
from xla_ops._ops import entry

require_torch_graphs()

_GRAPH_BREAK_REASON = (
    "xla_ops cannot put this call into a graph. There, counts in a tensor need `output_size=`, "
    "axes, `reps` and flags must be Python values, and `float8_e5m2` must be on the CPU. "
    "If the call is in error, run it outside `torch.compile` to see why"
)


def traced(op_index: int, *args: Any, **kwargs: Any) -> Any:
    """Call `entry.OPS[op_index]` inside the graph if possible, and else after a graph break."""
    is_numpy_call = len(args) > 0 and isinstance(args[0], np.ndarray)
    tensors = _tensors_in([*args, *kwargs.values()])
    if not is_numpy_call and len(tensors) > 0 and not any(_is_gpu_float8(t) for t in tensors):
        for result in _attempt(op_index, *args, **kwargs):
            return result
    return _call_outside_graph(op_index, *args, **kwargs)


def _tensors_in(value: object) -> list[torch.Tensor]:
    if isinstance(value, (list, tuple)):
        return [tensor for entry in value for tensor in _tensors_in(entry)]
    return [value] if isinstance(value, torch.Tensor) else []


def _is_gpu_float8(tensor: torch.Tensor) -> bool:
    """We move float8 as float32, and compiled GPU code makes an infinity finite on the way back."""
    return not tensor.is_cpu and tensor.dtype is torch.float8_e5m2


def _call(op_index: int, *args: Any, **kwargs: Any) -> Any:
    return entry.OPS[op_index](*args, **kwargs)


def _attempt(op_index: int, *args: Any, **kwargs: Any) -> list[Any]:
    """Return `[result]`, or `[]` on an error. Dynamo would not break the graph for an exception."""
    try:
        return [_call(op_index, *args, **kwargs)]
    except (TypeError, ValueError):
        # On real tensors the graph is running, and so cannot break any more.
        if not any(map(is_traced, _tensors_in([*args, *kwargs.values()]))):
            raise
        return []


torch.compiler.allow_in_graph(_attempt)
_call_outside_graph = torch.compiler.disable(_call, reason=_GRAPH_BREAK_REASON)
