"""Checks lazy counts, offsets, indices and ids when they are computed."""

import functools
from typing import Any

import dask.array as da

from xla_ops._backends.dask import blocks
from xla_ops._backends.dask.blocks import Index, assemble, key
from xla_ops._backends.host.checks import validate
from xla_ops._core.checks import Check
from xla_ops._core.formula import Formula
from xla_ops._core.shapes import resized
from xla_ops._core.types import HostArray, Shape


def checked(formula: Formula, check: Check, *arrays: Any) -> tuple[Any, ...]:
    """Replace one of `arrays` by a copy that raises for a fault when it is computed.

    Each block of examples is checked by itself.
    """
    integers, indices = formula.checked_arrays(check, arrays)
    has_lazy_runs = isinstance(integers, da.Array)
    leader = blocks.lazy(integers if has_lazy_runs else indices)
    leader = blocks.whole_along(leader, [leader.ndim - 1])
    batch = leader.chunks[:-1]
    inputs = [blocks.chunked_like(each, batch) for each in (integers, indices)]
    spans = [blocks.spans(lengths) for lengths in batch]

    def task(index: Index) -> tuple[Any, ...]:
        origin = tuple(ranges[place][0] for ranges, place in zip(spans, index, strict=False))
        function = functools.partial(_validated, check, origin, has_lazy_runs)
        return function, *(key(each, index) for each in inputs)

    place = formula.runs_at if has_lazy_runs else formula.indices_at
    assert place is not None
    return resized(arrays, place, assemble(leader.chunks, leader.dtype, task, inputs, check))


def _validated(
    check: Check, origin: Shape, has_lazy_runs: bool, integers: HostArray, indices: HostArray
) -> HostArray:
    validate(check, integers, indices, origin)
    return integers if has_lazy_runs else indices
