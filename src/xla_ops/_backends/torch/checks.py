"""Checks integers that have no values at the call: in a graph, or under `torch.func.vmap`."""

import functools
import json
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from xla_ops._backends.host.checks import validate
from xla_ops._backends.torch.torch_steps import XP, same_bits
from xla_ops._backends.torch.tracking import is_tracked
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import is_inexact, poison
from xla_ops._core.formula import Formula
from xla_ops._core.libraries import dtype_of, require_torch_graphs, to_host
from xla_ops._reference import checking
from xla_ops._reference.reshaping import leading

require_torch_graphs()

# The fields of a check that may be symbols. The others go into the graph as text.
_LENGTHS = ("capacity", "longest", "runs_per_count", "stop")
_parsed = functools.cache(json.loads)


def can_raise(check: Check, beside: Tensor) -> bool:
    """Whether a fault may raise. Off the CPU that needs a sync, which only `check=True` allows."""
    return bool(beside.is_cpu or check.is_requested)


def passed(
    check: Check, subject: Tensor, integers: Tensor | None, indices: Tensor | None
) -> Tensor:
    """Return a copy of `subject` that is computed only after the integers have passed `check`."""
    if torch.compiler.is_exporting() or torch.jit.is_tracing():
        return _asserted(check, subject, integers, indices)
    lengths = {name: getattr(check, name) for name in _LENGTHS if getattr(check, name) is not None}
    fields = {name: value for name, value in check._asdict().items() if name not in lengths}
    text = json.dumps([fields, list(lengths)])
    return _check(subject, integers, indices, text, list(lengths.values()))


def _asserted(check: Check, subject: Tensor, *arrays: Tensor | None) -> Tensor:
    """Check with PyTorch's assertions, for a program that must run without this package.

    Their errors cannot show the bad value.
    """
    for fault, finding in checking.findings(XP, check, *arrays).items():
        is_good, message = ~finding.is_bad.any(), check.message(fault, shows_value=False)
        if torch.jit.is_tracing():  # A trace keeps only what leads to a result.
            token = torch._functional_assert_async(is_good, message, is_good)
            subject = torch.where(token, subject, subject)
        else:
            torch._assert_async(is_good, message)
    return subject


@torch.library.custom_op("xla_ops::check", mutates_args=())  # type: ignore[untyped-decorator]
def _check(
    subject: Tensor,
    integers: Tensor | None,
    indices: Tensor | None,
    text: str,
    lengths: Sequence[int],
) -> Tensor:
    """Raise in Python for a fault. An assertion could instead abort inside Inductor's threads."""
    fields, names = _parsed(text)
    check = Check(**fields | dict(zip(names, lengths, strict=True)))
    counts, entries = (None if each is None else to_host(each) for each in (integers, indices))
    validate(check, counts, entries)
    return subject.clone()


def _check_batch(batch: Any, mapped: Sequence[int | None], *arguments: Any) -> tuple[Tensor, Any]:
    def at_front(array: Tensor | None, axis: int | None) -> Tensor | None:
        if array is None:
            return None
        return (
            array.expand(batch.batch_size, *array.shape) if axis is None else array.movedim(axis, 0)
        )

    subject, integers, indices, *others = arguments
    arrays = at_front(integers, mapped[1]), at_front(indices, mapped[2])
    return _check(subject, *arrays, *others), mapped[0]


_check.register_fake(lambda subject, *_: subject.clone())
_check.register_vmap(_check_batch)
# An empty result does not use the counts, and the compiler would then drop their check.
torch.fx.node.has_side_effect(torch.ops.xla_ops.check.default)


def poisoned(
    formula: Formula,
    check: Check,
    integers: Tensor | None,
    indices: Tensor | None,
    arrays: tuple[Any, ...],
    result: Any,
) -> Any:
    """Poison each bad example in `result`, which came from `arrays`, and its gradients too."""
    ok = checking.are_valid(XP, check, integers, indices)[..., 0]
    if formula.gives_verdict:
        return *(_where_ok(ok, field, ()) for field in result[:-1]), ok
    data = [arrays[place] for place in formula.data_places(arrays)]
    return _where_ok(ok, result, [a for a in data if isinstance(a, Tensor) and is_tracked(a)])


def _where_ok(ok: Tensor, result: Tensor, tracked: Sequence[Tensor]) -> Tensor:
    dtype, mask = dtype_of(result), leading(XP, ok, result.ndim)
    if not is_inexact(dtype):
        # PyTorch's `where` takes no wide unsigned integers, but their highest has the bits of -1.
        if dtype.kind != "u" or dtype.itemsize == 1:
            return torch.where(mask, result, poison(dtype).item())
        signed = same_bits(result, getattr(torch, dtype.name[1:]))
        return same_bits(torch.where(mask, signed, -1), result.dtype)
    wide = result.float() if result.itemsize == 1 else result
    # `where` alone would give a bad example zero gradients. So its NaN is computed as a multiple of
    # each input.
    factor = torch.where(ok, 0, wide.new_full((), math.nan))
    spoilt = factor * (1 + sum(_example_sums(each, ok.ndim, factor) for each in tracked))
    return torch.where(mask, wide, leading(XP, spoilt, wide.ndim)).to(result.dtype)


def _example_sums(array: Tensor, batch_ndim: int, like: Tensor) -> Tensor:
    array = (array if like.is_complex() else array.real).to(like.device, like.dtype)
    return array[..., None].sum(tuple(range(min(batch_ndim, array.ndim), array.ndim + 1)))
