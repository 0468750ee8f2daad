"""Checks counts that are not read at the call: under `torch.func.vmap`, or in a graph."""

from typing import Any

import torch
from torch import Tensor

from xla_ops._backends.host.checks import validate
from xla_ops._backends.torch.steps import XP
from xla_ops._core.checks import Check
from xla_ops._core.libraries import is_traced, to_host
from xla_ops._reference import checking


class _Checked(torch.autograd.Function):  # type: ignore[misc]
    """Reaches the integers of a whole batch under `torch.func.vmap`."""

    @staticmethod
    def forward(integers: Any, indices: Any, check: Check) -> Tensor:
        if not any(map(is_traced, (integers, indices))):
            counts, ids = (None if each is None else to_host(each) for each in (integers, indices))
            validate(check, counts, ids)
        elif not torch.jit.is_tracing():  # That records a call of this function.
            for fault, found in checking.findings(XP, check, integers, indices).items():
                torch._assert_async(~found.is_bad.any(), check.message(fault, shows_value=False))
        return (indices if integers is None else integers).clone()

    @staticmethod
    def setup_context(*_: Any) -> None:
        """Integers have no gradient, so there is nothing to save."""

    @staticmethod
    def vmap(batch: Any, mapped: Any, integers: Any, indices: Any, check: Check) -> Any:
        moved = (
            None
            if each is None
            else each.expand(batch.batch_size, *each.shape)
            if axis is None
            else each.movedim(axis, 0)
            for each, axis in zip((integers, indices), mapped, strict=False)
        )
        return checked(check, *moved), 0


def checked(check: Check, integers: Any, indices: Any) -> Tensor:
    """`integers`, or else `indices`, once they have passed `check`."""
    # The flags below are those of any thread.
    is_fake = any(each is not None and type(each) is not Tensor for each in (integers, indices))
    if is_fake and torch.compiler.is_compiling() and not torch.compiler.is_exporting():
        raise TypeError("`check=True` needs values, so the call must run outside the graph")
    return _Checked.apply(integers, indices, check)
