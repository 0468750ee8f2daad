"""Checks counts that are not read at the call: under `torch.func.vmap`, or in a graph."""

from typing import Any

import torch
from torch import Tensor

from xla_ops._backends.torch.steps import TorchSteps
from xla_ops._core import plans
from xla_ops._core.libraries import is_traced, to_host
from xla_ops._core.types import Validate
from xla_ops._reference.gathering import is_inside

_Check = plans.CountCheck | plans.RangeCheck


class _Checked(torch.autograd.Function):  # type: ignore[misc]
    """Reaches the integers of a whole batch under `torch.func.vmap`."""

    @staticmethod
    def forward(integers: Tensor, check: _Check, validate: Validate) -> Tensor:
        if not is_traced(integers):
            validate(to_host(integers))
        elif not torch.jit.is_tracing():  # That records a call of this function.
            _assert_in_graph(check, integers)
        return integers.clone()

    @staticmethod
    def setup_context(*_: Any) -> None:
        """Integers have no gradient, so there is nothing to save."""

    @staticmethod
    def vmap(_: Any, mapped: Any, integers: Tensor, *how: Any) -> tuple[Tensor, int]:
        return checked(how[0], how[1], integers.movedim(mapped[0], 0)), 0


def checked(check: _Check, validate: Validate, integers: Tensor) -> Tensor:
    """`integers`, once `validate` has accepted them as a NumPy array with any batch axes."""
    is_fake = type(integers) is not Tensor  # The flags below are those of any thread.
    if is_fake and torch.compiler.is_compiling() and not torch.compiler.is_exporting():
        raise TypeError("`check=True` needs values, so the call must run outside the graph")
    return _Checked.apply(integers, check, validate)


def _assert_in_graph(check: _Check, integers: Tensor) -> None:
    if isinstance(check, plans.RangeCheck):
        torch._assert_async(is_inside(TorchSteps(), integers, check.high + 1).all(), check.message)
        return
    if not check.from_offsets:
        integers = integers.expand(*integers.shape[:-1], check.length)
    steps, plan = TorchSteps(), plans.Ragged(check.size, check.from_offsets, False)
    runs, ok = steps.runs(plan, integers), steps.are_valid(plan, integers)
    name = f"{check.op}: `{check.name}`"
    if check.longest:
        message = f"{name} gives a run more than {check.longest.name}".rstrip(",")
        torch._assert_async((runs.counts <= check.longest.most).all(), message)
    valid = (
        "start at 0, not decrease and end at"
        if check.from_offsets
        else "not be negative, and sum to"
    )
    # Unlike `torch._check`, this keeps its message, and `make_fx` records it.
    torch._assert_async(
        (ok if check.may_pad else ok & (steps.total(runs)[..., 0] == check.size)).all(),
        f"{name} must {valid} {'at most ' * check.may_pad}{check.room}".rstrip(","),
    )
