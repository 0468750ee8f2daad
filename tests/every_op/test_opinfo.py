"""PyTorch's own samples and error inputs for these ops, with its results as the oracle."""

import warnings

import pytest
import torch

import xla_ops as xo
from tests.support.backends import from_torch
from tests.support.helpers import assert_same

pytestmark = pytest.mark.sampled

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

# PyTorch's name for each op, and ours.
NAMES = {
    **{name: name for name in ("repeat_interleave", "tile", "flip", "fliplr", "flipud", "roll")},
    **{name: name for name in ("rot90", "atleast_1d", "atleast_2d", "atleast_3d", "fill")},
    "repeat": "tile",
    "zero_": "zero",
}
INFOS = {info.name: info for info in op_db if info.name in NAMES}


def ours(name, sample, backend):
    def converted(value):
        if isinstance(value, torch.Tensor):
            return backend.asarray(from_torch(value))
        return type(value)(map(converted, value)) if isinstance(value, list | tuple) else value

    renamed = {"dim": "axis", "dims": "axes" if name == "rot90" else "axis"}
    kwargs = {renamed.get(key, key): converted(value) for key, value in sample.kwargs.items()}
    if backend.name == "dask" and isinstance(counts := sample.kwargs.get("repeats"), torch.Tensor):
        kwargs["output_size"] = int(counts.sum())
    return getattr(xo, NAMES[name])(converted(sample.input), *converted(sample.args), **kwargs)


@pytest.mark.thinned("dtype")
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_samples(name, dtype, backend):
    torch.manual_seed(0)
    samples = list(INFOS[name].sample_inputs("cpu", dtype))
    assert samples
    for sample in samples:
        results = ours(name, sample, backend)
        expected = INFOS[name](sample.input, *sample.args, **sample.kwargs)
        if isinstance(expected, torch.Tensor):
            results, expected = (results,), (expected,)
        for result, tensor in zip(results, expected, strict=True):
            assert_same(backend.to_numpy(result), from_torch(tensor))


def test_error_inputs(backend):
    cases = [
        (name, case.sample_input)
        for name, info in INFOS.items()
        if info.error_inputs_func
        for case in info.error_inputs("cpu")
    ]
    assert len(cases) >= 9
    for name, sample in cases:
        with pytest.raises(ValueError, match=f"^{NAMES[name]}: "):
            ours(name, sample, backend)
