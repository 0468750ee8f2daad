"""Gives the C++ kernels access to the memory of eager CPU tensors."""

import torch
from torch import Tensor

from xla_ops._backends.host.caller import HostCaller
from xla_ops._core.libraries import is_traced, is_wrapped_tensor
from xla_ops._core.types import Axes, DType, Shape

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
CPU = torch.device("cpu")


class _TorchCaller(HostCaller[Tensor]):
    """The `Caller` for tensors. It avoids in-place ops, which a selective checkpoint refuses."""

    def dense(self, x: Tensor) -> Tensor:
        if x.is_contiguous() and not (x.is_conj() or x.is_neg() or x.data_ptr() % x.itemsize):
            return x
        return x.clone(memory_format=torch.contiguous_format)

    def address(self, x: Tensor) -> int:
        return int(x.data_ptr())

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        torch_dtype = dtype if isinstance(dtype, torch.dtype) else getattr(torch, dtype.name)
        return torch.empty(shape, dtype=torch_dtype, device=CPU)

    def full(self, shape: Shape, value: Tensor | int | None, dtype: DType) -> Tensor:
        if isinstance(value, Tensor):
            return self.dense(value.expand(shape))
        return torch.full(shape, value or 0, dtype=dtype, device=CPU)

    def strides(self, x: Tensor) -> Shape | None:
        return None if x.is_contiguous() else x.stride()

    def permuted(self, x: Tensor, order: Axes) -> Tensor:
        return x.permute(order).detach()

    def threads(self) -> int:
        return int(torch.get_num_threads())


CALLER = _TorchCaller()


def can_read(first: Tensor, *others: object) -> bool:
    """Whether every tensor given is plain CPU memory, and no compiler is recording its use."""
    if not _is_plain(first) or is_traced(first):
        return False
    # Under `torch.func` or a fake mode, even plain tensors give results that are not plain.
    tensors = [torch.empty(1, device=CPU), *(each for each in others if isinstance(each, Tensor))]
    return all(_is_plain(tensor) for tensor in tensors if tensor is not first)


def _is_plain(tensor: Tensor) -> bool:
    if type(tensor) not in PLAIN_TYPES or not tensor.is_cpu:
        return False
    # Autograd has tensors of zeros that own no memory.
    return not is_wrapped_tensor(tensor) and bool(tensor.data_ptr())
