"""Each array library, behind the few conversions that the tests need."""

import importlib.util
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest


class Backend(NamedTuple):
    name: str
    asarray: Callable
    # Also asserts that the array is this library's, and lies where `asarray` puts arrays.
    to_numpy: Callable
    lacks: Callable = lambda dtype: False
    is_on_gpu: bool = False


def is_extension(dtype):
    return np.dtype(dtype).isbuiltin == 2


def checked(kind, convert):
    def to_numpy(array):
        assert isinstance(array, kind)
        return convert(array)

    return to_numpy


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("a Dask array was computed implicitly")


def to_dask(array):
    """In uneven chunks, with an empty one among them."""
    array = np.asarray(array)
    chunks = [
        (1, 0, *[2] * ((n - 1) // 2), *[1] * ((n - 1) % 2)) if n else (0,) for n in array.shape
    ]
    return da.from_array(array, chunks=tuple(chunks))


def from_dask(array):
    """Each block must be what the array declares, or later operations would go wrong."""
    delayed = array.to_delayed(optimize_graph=False).ravel()
    whole, *blocks = dask.compute(array, *delayed, scheduler="synchronous")
    for index, block in zip(np.ndindex(array.numblocks), blocks, strict=True):
        shape = tuple(lengths[place] for lengths, place in zip(array.chunks, index, strict=True))
        assert (block.shape, block.dtype) == (shape, array.dtype)
    return np.asarray(whole)


def from_strict(array):
    assert array.device == STRICT_DEVICE
    return np.from_dlpack(array.to_device(array_api_strict.Device("CPU_DEVICE")))


def to_strict(array):
    return array_api_strict.asarray(np.array(array), device=STRICT_DEVICE)


BACKENDS = [
    Backend("numpy", np.array, checked(np.ndarray, np.asarray)),
    Backend("jax", jnp.asarray, checked(jax.Array, np.asarray), is_on_gpu=True),
]
LEFT_OUT = []

if importlib.util.find_spec("dask"):
    import dask
    import dask.array as da

    dask.config.set(scheduler=refuse_to_compute)
    BACKENDS.append(Backend("dask", to_dask, checked(da.Array, from_dask)))
else:
    LEFT_OUT.append("the Dask backend, which needs `pip install dask[array]`")

if importlib.util.find_spec("array_api_strict"):
    import array_api_strict

    STRICT_DEVICE = array_api_strict.Device("device1")
    BACKENDS.append(
        Backend("strict", to_strict, from_strict, lambda t: is_extension(t) or t == np.float16)
    )
else:
    LEFT_OUT.append("the standard backend, which needs `pip install array-api-strict`")

if importlib.util.find_spec("torch"):
    import torch

    def to_torch(array):
        array = np.array(array, order="C")
        if not is_extension(array.dtype):
            return torch.from_numpy(array)
        bits = torch.from_numpy(array.view(f"int{8 * array.itemsize}"))
        return bits.view(getattr(torch, array.dtype.name))

    def from_torch(tensor):
        tensor = tensor.cpu()
        dtype = np.dtype(getattr(jnp, str(tensor.dtype).removeprefix("torch.")))
        if not is_extension(dtype):
            return tensor.numpy(force=True)
        return tensor.detach().view(getattr(torch, f"int{8 * dtype.itemsize}")).numpy().view(dtype)

    def torch_lacks(dtype):
        name = np.dtype(dtype).name
        is_usable = hasattr(torch, name) and name.startswith(("bfloat", "float8"))
        return is_extension(dtype) and not is_usable

    BACKENDS.append(Backend("torch", to_torch, checked(torch.Tensor, from_torch), torch_lacks))
    if torch.cuda.is_available():

        def from_cuda(tensor):
            assert tensor.is_cuda
            return from_torch(tensor)

        BACKENDS.append(
            Backend(
                "torch-cuda", lambda a: to_torch(a).cuda(), from_cuda, torch_lacks, is_on_gpu=True
            )
        )
    else:
        LEFT_OUT.append("CUDA tensors, which need a GPU")
else:
    LEFT_OUT.append("the PyTorch backend and its OpInfo samples, which need `pip install torch`")

cupy = importlib.import_module("cupy") if importlib.util.find_spec("cupy") else None
if cupy and cupy.is_available():

    def to_cupy(array):
        """CuPy would upload a 0-d -0.0 as 0.0."""
        return cupy.array(np.atleast_1d(array)).reshape(np.shape(array))

    from_cupy = checked(cupy.ndarray, cupy.asnumpy)
    BACKENDS.append(Backend("cupy", to_cupy, from_cupy, is_extension, is_on_gpu=True))
else:
    LEFT_OUT.append("the CuPy backend, which needs CuPy and a GPU")

ALL = {backend.name: backend for backend in BACKENDS}
needs_dask = pytest.mark.skipif("dask" not in ALL, reason="Dask is not installed")


def marks_for(name):
    """One JAX version is enough for the other libraries. NumPy's dtypes come with JAX's."""
    return [] if name in ("jax", "numpy") else [pytest.mark.independent_of_jax]
