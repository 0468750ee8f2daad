"""Gives the C++ kernels access to the memory of eager CPU tensors."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xla_ops._backends.host.caller import HostCaller
from xla_ops._backends.torch import threads
from xla_ops._backends.torch.torch_steps import PLAIN_TYPES
from xla_ops._core.kernels import Kernel, Output
from xla_ops._core.libraries import is_torch_recording, numpy_dtype
from xla_ops._core.types import Axes, DType, Shape
from xla_ops._native import calling
from xla_ops._native.calling import Buffer

_ONE_BYTE = np.zeros(1, np.uint8)
CPU = torch.device("cpu")


@functools.cache
def _item_code(dtype: torch.dtype) -> int:
    return calling.item_code(numpy_dtype(dtype))


@functools.lru_cache(maxsize=None, typed=True)
def torch_dtype(dtype: DType) -> torch.dtype:
    """Take one of PyTorch's dtypes or of NumPy's."""
    return dtype if isinstance(dtype, torch.dtype) else getattr(torch, dtype.name)


class TorchCaller(HostCaller[Tensor]):
    """The `Caller` for tensors. It avoids in-place ops, which a selective checkpoint refuses."""

    item_code = staticmethod(_item_code)

    def data(self, x: Tensor, shape: Shape) -> Buffer:
        address, dtype = x.data_ptr(), x.dtype
        if not x.is_contiguous() or x.is_conj() or x.is_neg() or address % dtype.itemsize:
            x = x.clone(memory_format=torch.contiguous_format)
            address = x.data_ptr()
        return (address, _item_code(dtype), len(shape), *shape), x

    def call(
        self, kernel: Kernel, inputs: Sequence[Any], outputs: Sequence[Output], integers: Shape = ()
    ) -> list[Tensor]:
        results, buffers = [], [*inputs]
        for shape, dtype, kernel_shape in outputs:
            results.append(result := torch.empty(*shape, dtype=torch_dtype(dtype), device=CPU))
            words = result.data_ptr(), _item_code(result.dtype), len(kernel_shape), *kernel_shape
            buffers.append((words, result))
            if result.nbytes >= calling.HUGE_RESULT_BYTES:
                calling.ask_for_huge_pages(result.data_ptr(), result.nbytes)
        calling.call(kernel.function, buffers, integers, torch.get_num_threads(), threads.team())
        return results

    def full(self, shape: Shape, value: Tensor | int, dtype: DType) -> Tensor:
        if isinstance(value, Tensor):
            return value.expand(shape)
        return torch.full(shape, value, dtype=dtype, device=CPU)

    def strides(self, x: Tensor) -> Shape | None:
        return None if x.is_contiguous() else x.stride()

    def permuted(self, x: Tensor, order: Axes) -> Tensor:
        return x.permute(order).detach()


CALLER = TorchCaller()


def can_read(*arrays: Any) -> bool:
    """Whether every tensor given is plain CPU memory, and no compiler is recording its use."""
    try:
        for array in arrays:
            if array is None or type(array) is np.ndarray:
                continue
            if type(array) in PLAIN_TYPES:
                if not (array.is_cpu and array.data_ptr()):  # Autograd has zeros with no memory.
                    return False
            elif isinstance(array, Tensor):
                return False
        if is_torch_recording():
            return False
        # Under `torch.func` or a fake mode, even plain tensors give results that are not plain.
        return type(new := torch.from_numpy(_ONE_BYTE)) is Tensor and bool(new.data_ptr())
    except RuntimeError:  # `torch.func` has wrapped a tensor.
        return False
