"""Every way of running an op that the installed libraries allow."""

import functools

import numpy as np

from tests.differential import hosts, jax_ways
from tests.differential.trial import Way
from tests.support import backends


def plainly(backend, trial, arrange=lambda draw, array: array):
    def to_array(array):
        if backend.name == "dask":
            return in_chunks(trial.draw, array)
        return arrange(trial.draw, backend.asarray(array))

    def run(arguments, _):
        with np.errstate(over="ignore", invalid="ignore"):  # NumPy warns of sums that overflow.
            return backend.to_numpy(trial.call(*map(to_array, arguments))), []

    return run


def in_chunks(draw, array):
    """Up to three along each axis, of any lengths, which may be 0."""
    cuts = (np.sort(draw.rng.integers(0, n + 1, draw.choice([0, 1, 2]))) for n in array.shape)
    chunks = (np.diff([0, *own, n]).tolist() for own, n in zip(cuts, array.shape, strict=True))
    return backends.da.from_array(array, chunks=tuple(map(tuple, chunks)))


def plain_way(backend):
    return Way(
        backend.name,
        functools.partial(plainly, backend),
        traces="always" if backend.name == "dask" else "never",
        derivatives=(None,),
        lacks=backend.lacks,
        share=4 if backend.name == "numpy" else 2,
        is_on_gpu=backend.is_on_gpu,
    )


WAYS = dict(jax_ways.WAYS)
for name, backend in backends.ALL.items():
    if name == "torch":
        from tests.differential import torch_ways

        WAYS |= torch_ways.WAYS
    elif name not in ("jax", "torch-cuda"):
        WAYS[name] = plain_way(backend)
WAYS["numpy_native"] = hosts.native(
    WAYS["numpy"], functools.partial(plainly, backends.ALL["numpy"], arrange=hosts.laid_out)
)
WAYS["numpy_no_kernels"] = hosts.without_kernels(WAYS["numpy"])
for name in ("eager", "torch", "strict", "cuda", "cupy"):
    if name in WAYS:
        WAYS[f"{name}_summaries"] = hosts.summarized(WAYS[name])
if "dask" in WAYS:
    WAYS["dask_native"] = hosts.native(WAYS["dask"])._replace(share=1)
