"""Whether a tensor may be differentiated, and the wider dtype that some derivatives need."""

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from xla_ops._core.libraries import is_wrapped_tensor

_DISCRETE = {torch.bool, torch.uint8, torch.int32, torch.int64}


def is_tracked(*tensors: Tensor | None) -> bool:
    """Whether a derivative may be asked for. A `torch.func` wrapper can hide that, so it counts."""
    for tensor in tensors:
        if tensor is None:
            continue
        if type(tensor) is Tensor and is_wrapped_tensor(tensor):
            return True
        if tensor.dtype not in _DISCRETE and (
            (tensor.requires_grad and torch.is_grad_enabled())
            or unpack_dual(tensor).tangent is not None
        ):
            return True
    return False


def in_double(x: Tensor) -> Tensor:
    """Cast to double precision, except for integers and on Apple's GPUs, which lack it."""
    if x.is_mps or not (x.is_floating_point() or x.is_complex()):
        return x
    return x.to(torch.complex128 if x.is_complex() else torch.float64)
