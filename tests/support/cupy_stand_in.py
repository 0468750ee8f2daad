"""NumPy behind CuPy's names, with the habits that CuPy's source shows and NumPy lacks.

An operation refuses an array that is not on the current device, `isdtype` is NumPy's own,
arithmetic flushes subnormal float32s, and whatever would wait for the GPU raises. This is no
substitute for a run on one.
"""

import operator
import sys
from types import ModuleType

import jax
import numpy as np

ARITHMETIC = {"add", "sub", "mul", "truediv", "rtruediv", "sum", "maximum", "minimum", "exp"}


class Device:
    entered = (0,)

    def __init__(self, device=None):
        self.id = Device.entered[-1] if device is None else getattr(device, "id", device)

    def __enter__(self):
        Device.entered += (self.id,)

    def __exit__(self, *_):
        Device.entered = Device.entered[:-1]


class Array:
    def __init__(self, values):
        self.values, self.device = np.asarray(values), Device()
        self.shape, self.ndim, self.dtype = self.values.shape, self.values.ndim, self.values.dtype

    def get(self):
        return self.values.copy()

    def __bool__(self):
        raise AssertionError("reading a value waits for the device")

    def __getitem__(self, key):
        assert getattr(key, "dtype", None) != np.bool_, "boolean indexing waits for the device"
        with self.device:  # A view launches nothing.
            return on_device(operator.getitem)(self, key)


def flushed(value):
    if getattr(value, "dtype", None) != np.float32:
        return value
    return np.where(abs(value) < np.finfo(np.float32).tiny, np.copysign(0, value), value)


def on_device(function):
    def unwrapped(value):
        if not isinstance(value, Array):
            return value
        assert value.device.id == Device().id, "the array is not on the current device"
        return value.values

    def call(*args, **kwargs):
        args = jax.tree.map(unwrapped, args)
        if getattr(function, "__name__", "").strip("_") in ARITHMETIC:
            result = flushed(function(*map(flushed, args), **kwargs))
        else:
            result = function(*args, **kwargs)
        return Array(result) if isinstance(result, np.ndarray | np.generic) else result

    return call


def uploading(function):
    """A scalar that equals 0 is uploaded by clearing its memory, which loses the sign."""

    def call(value, *args, **kwargs):
        is_zero = not isinstance(value, Array) and not np.ndim(value) and value == 0
        return function(np.zeros_like(value) if is_zero else value, *args, **kwargs)

    return call


def install():
    """Makes `import cupy` find the stand-in, for the rest of this process."""
    operators = (
        "add sub rsub mul truediv rtruediv floordiv mod rpow neg "
        "invert and or xor lt le gt ge eq ne setitem"
    )
    for name in ("astype", "copy", *(f"__{name}__" for name in operators.split())):
        setattr(Array, name, on_device(getattr(np.ndarray, name)))
    cupy = ModuleType("cupy")
    for name in np.__all__:
        value = getattr(np, name)
        is_function = callable(value) and not isinstance(value, type)
        setattr(cupy, name, on_device(value) if is_function else value)
    cupy.array, cupy.asarray = map(uploading, (cupy.array, cupy.asarray))
    cupy.ndarray, cupy.cuda = Array, ModuleType("cupy.cuda")
    cupy.cuda.Device = Device
    device = ModuleType("cupy.cuda.device")
    device.Device = Device
    sys.modules.update({"cupy": cupy, "cupy.cuda": cupy.cuda, "cupy.cuda.device": device})
    sys.modules.update({"cupy.linalg": np.linalg, "cupy.fft": np.fft})
    return cupy
