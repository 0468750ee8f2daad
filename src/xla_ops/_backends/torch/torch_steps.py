"""The steps in PyTorch's own functions, for any device and inside any graph."""

import functools
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import array_api_compat.torch
import torch
from torch import Tensor

from xla_ops._backends.torch import scan_gradients
from xla_ops._backends.torch.tracking import in_double, is_tracked
from xla_ops._core.dtypes import is_inexact
from xla_ops._core.libraries import dtype_of, is_numpy, is_traced, is_wrapped_tensor
from xla_ops._core.shapes import exceeds, is_empty, resized
from xla_ops._reference import reshaping
from xla_ops._reference.gather_steps import GatherSumStep, ScatterSumStep
from xla_ops._reference.portable import PortableSteps
from xla_ops._reference.row_steps import SumByIdStep, TakeTransposeStep, rows_or_spare
from xla_ops._reference.scan_steps import CumprodStep, RecurrenceStep
from xla_ops._reference.shifting import EdgeShiftTransposeStep
from xla_ops._reference.steps import Runs, Step

# PyTorch sums a run's gradient term by term. In float32, that is accurate to 1e-4 only up to this
# length.
_LONG_RUN = 4096
# Fewer columns than this would not fill a vector.
_FEW_COLUMNS = 8
# The array API namespace, with PyTorch's own `arange`, which does not inspect a symbolic length.
XP: Any = ModuleType(array_api_compat.torch.__name__)
vars(XP).update(vars(array_api_compat.torch), arange=torch.arange)
# A batched backward pass has a rule for `cat`, but none for its alias `concat`.
XP.concat = torch.cat
# PyTorch can neither flip nor index these dtypes, so their bits are moved as signed integers.
SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
PLAIN_TYPES = (Tensor, torch.nn.Parameter)


class TorchSteps(PortableSteps[Tensor]):
    """The steps for one call. They keep the counts as given, which may be on another device."""

    def __init__(self, counts: Any = None) -> None:
        self.xp, self.counts = XP, counts

    def repeat(self, runs: Runs[Tensor], x: Tensor, axis: int) -> Tensor:
        # On a GPU, PyTorch's repeat spends a whole warp on each count, which is slow for a mask.
        are_counts_on_gpu = not is_numpy(self.counts)
        if are_counts_on_gpu and self._largest_count() <= 1:
            return x.index_select(axis, self.counts.nonzero()[:, 0].to(x.device))
        return x.repeat_interleave(runs.counts, axis, output_size=int(self.counts.sum()))

    def clamp(self, signed: Tensor, low: int, high: int) -> Tensor:
        return signed.clamp(low, high)

    def cast(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return x if x.dtype is dtype else x.to(dtype)

    def fill(self, mask: Tensor, value: Tensor, x: Tensor) -> Tensor:
        return torch.where(mask, value, x)

    def running_maximum(self, vectors: Tensor) -> Tensor:
        return vectors.cummax(-1).values

    def ended_runs(self, runs: Runs[Tensor]) -> Tensor:
        ends = self.bounds(runs)[..., 1:]
        endings = ends.new_zeros((*ends.shape[:-1], runs.size + 1))
        return endings.scatter_add(-1, ends, torch.ones_like(ends)).cumsum(-1)[..., :-1]

    def expand(self, runs: Runs[Tensor], x: Tensor, axis: int, padding: Tensor | None) -> Tensor:
        wide = self._wide_enough_to_sum(runs, x) if is_tracked(x) else x
        is_gathered = not (runs.counts_validated and runs.counts.ndim == 1)
        if is_gathered and is_tracked(padding) and not exceeds(_LONG_RUN + 1, runs.size):
            wide = in_double(x)  # The padding is then gathered like one more run.
        padding = None if padding is None else padding.to(wide.dtype)
        return tied_to(padding, super().expand(runs, wide, axis, padding)).to(x.dtype)

    def tally(self, keys: Tensor, length: int) -> Tensor:
        zeros = keys.new_zeros((*keys.shape[:-1], length))
        return zeros.scatter_add(-1, keys, torch.ones_like(keys))

    def longest_run(self, runs: Runs[Tensor]) -> int:
        return self._largest_count() if runs.counts_validated else runs.size

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        """Gather in double precision if need be, as PyTorch sums a row's gradient term by term."""
        if x.dtype in SIGNED:
            return same_bits(self.take(same_bits(x, SIGNED[x.dtype]), indices, axis), x.dtype)
        wide = x
        if is_tracked(x) and not exceeds(_LONG_RUN + 1, indices.shape[-1]):
            wide = in_double(x)
        elif x.is_floating_point() and x.itemsize < 4 and is_tracked(x):
            wide = x.float()
        # `index_select` may first copy all of a strided table.
        if type(wide) in PLAIN_TYPES and not wide.is_contiguous():
            return reshaping.indexed(XP, wide, indices, axis).to(x.dtype)
        return super().take(wide, indices, axis).to(x.dtype)

    def divide(self, dividend: Tensor, divisor: Tensor) -> Tensor:
        if not divisor.is_cuda:
            return dividend / divisor
        # Compiled for CUDA, a float32 division is approximate. This rounds to the right float32.
        return (dividend.double() * divisor.double().reciprocal()).float()

    def constant(self, x: Tensor) -> Tensor:
        try:
            return x.detach()
        except RuntimeError:  # A batch of `is_grads_batched` has no rule for `detach`.
            with torch.no_grad():
                return x.clone()

    def pack(self, runs: Runs[Tensor], x: Tensor, padding: Tensor | None) -> Tensor:
        return tied_to(padding, super().pack(runs, x, padding))

    def reduce_nonempty(self, runs: Runs[Tensor], x: Tensor, axis: int, how: str) -> Tensor:
        ids = reshaping.along(XP, self.ended_runs(runs), axis, x.ndim).expand(x.shape)
        length = runs.counts.shape[-1]
        shape = resized(tuple(x.shape), axis, length + 1)  # The extra entry is for the padding.
        if how == "sum":
            x = self._wide_enough_to_sum(runs, x)
            reduced = x.new_zeros(shape).scatter_add(axis, ids, x)
        elif x.is_floating_point() and is_tracked(x):  # The derivative sums over ties.
            reduced = _differentiable_extremes(
                how, axis, self._wide_enough_to_sum(runs, x), ids, shape
            )
        else:
            reduced = _extremes(how, axis, x, ids, shape)
        return reduced.narrow(axis, 0, length)

    def apply(self, step: Step, x: Tensor, *operands: Any) -> Tensor:
        if scatter := _SCATTERS.get(type(step)):
            return scatter(self, step, x, *operands)
        run = functools.partial(super().apply, step)
        if isinstance(step, GatherSumStep):
            counts, indices, *_ = operands
            sums_of, runs = (lambda part: run(part, *operands)), step.runs(counts, indices)
            return _by_columns(sums_of, runs, x, step.axis + step.head_axes, operands)
        if (
            isinstance(step, (CumprodStep, RecurrenceStep))
            and is_inexact(dtype_of(x))
            and (is_tracked(x, *operands[1:]) or scan_gradients.keeps_only_forward_ops())
            and not is_empty(x.shape)
        ):
            backward = _BackwardSteps(self.longest_run(step.runs(operands[0])))
            return scan_gradients.run(run, backward, step.for_tangents(), x, *operands)
        return run(x, *operands)

    def weighted_sum(self, runs: Runs[Tensor], x: Tensor, weights: Tensor, axis: int) -> Tensor:
        sums_of = functools.partial(super().weighted_sum, runs, weights=weights, axis=axis)
        last_head = axis + weights.ndim - runs.counts.ndim
        return _by_columns(sums_of, runs, x, last_head, (runs.counts, weights))

    def _wide_enough_to_sum(self, runs: Runs[Tensor], x: Tensor) -> Tensor:
        is_inexact = x.is_floating_point() or x.is_complex()
        return in_double(x) if is_inexact and self._may_have_long_runs(runs) else x

    def _largest_count(self) -> int:
        """Counts that were validated on a GPU are still there, and the call may wait for them."""
        return int(self.counts.max(initial=0) if is_numpy(self.counts) else self.counts.max())

    def _may_have_long_runs(self, runs: Runs[Tensor]) -> bool:
        if exceeds(_LONG_RUN + 1, runs.size):
            return False
        if runs.counts_validated or is_numpy(self.counts):
            return self._largest_count() > _LONG_RUN
        if self.counts is None or not self.counts.is_cpu:
            return True
        is_long = (self.counts.double() > _LONG_RUN).any()
        return is_traced(is_long) or bool(is_long)


class _BackwardSteps(TorchSteps):
    """The steps for a backward pass. By then, the caller may have changed its counts."""

    def __init__(self, longest: int) -> None:
        super().__init__()
        self._longest = longest

    def longest_run(self, runs: Runs[Tensor]) -> int:
        return self._longest


def _by_columns(
    sums_of: Callable[[Tensor], Tensor],
    runs: Runs[Tensor],
    x: Tensor,
    last_head: int,
    operands: Sequence[Tensor | None],
) -> Tensor:
    """Sum a few columns at a time if a `vmap` shares `x`, since each example stores its terms.

    A piece's terms take about as much memory as the example's own operands and result. No weight
    varies along the axes after `last_head`.
    """
    is_mapped = any(
        type(each) is Tensor and is_wrapped_tensor(each) and is_traced(each) for each in operands
    )
    if not is_mapped or last_head == x.ndim - 1 or is_traced(x) or not runs.size:
        return sums_of(x)
    columns = max(_FEW_COLUMNS, x.shape[-1] * runs.length // runs.size)
    return torch.cat([sums_of(part) for part in x.split(columns, -1)], -1)


def _scatter_sum(steps: TorchSteps, step: ScatterSumStep, sums: Tensor, *operands: Any) -> Tensor:
    return _scattered(step.axis, step.rows, *step.terms(steps, sums, *operands))


def _sum_by_id(steps: TorchSteps, step: TakeTransposeStep, terms: Tensor, ids: Tensor) -> Tensor:
    terms = terms.to(step.result_dtype(terms))
    return _scattered(step.axis, step.rows, terms, rows_or_spare(steps, ids, step.rows))


def _scattered(axis: int, length: int, terms: Tensor, rows: Tensor) -> Tensor:
    """Return `length` rows, each the sum of its `terms`. Terms for row `length` are left out."""
    wide, shape = in_double(terms), resized(tuple(terms.shape), axis, length + 1)
    rows = reshaping.along(XP, rows, axis, terms.ndim).expand(terms.shape)
    table = wide.new_zeros(shape).scatter_add(axis, rows, wide)
    return table.narrow(axis, 0, length).to(terms.dtype, copy=True)


def _edge_shift_transpose(
    steps: TorchSteps, step: EdgeShiftTransposeStep, x: Tensor, *distances: Tensor
) -> Tensor:
    sums = in_double(x)
    for axis, distance in zip(step.axes, distances, strict=True):
        length = x.shape[axis]
        sources = (steps.arange(x, length) - distance[..., None]).clamp(0, length - 1)
        sources = reshaping.along(XP, sources, axis, x.ndim).expand(x.shape)
        sums = torch.zeros_like(sums).scatter_add(axis, sources, sums)
    return sums.to(x.dtype)


# These steps need a scatter, which the array API lacks.
_SCATTERS: dict[type[Step], Callable[..., Tensor]] = {
    ScatterSumStep: _scatter_sum,
    SumByIdStep: _sum_by_id,
    TakeTransposeStep: _sum_by_id,
    EdgeShiftTransposeStep: _edge_shift_transpose,
}


def same_bits(integers: Tensor, dtype: torch.dtype) -> Tensor:
    """Switch between signed and unsigned. In PyTorch 2.11, `vmap` has no rule for the view."""
    return integers.to(dtype) if is_wrapped_tensor(integers) else integers.view(dtype)


def _extremes(how: str, axis: int, x: Tensor, ids: Tensor, shape: tuple[int, ...]) -> Tensor:
    # PyTorch would count an initial value that equals the extreme as a tie. NaN equals nothing.
    start = x.new_full(shape, math.nan if x.is_floating_point() else 0)
    return start.scatter_reduce(axis, ids, x, f"a{how}", include_self=False)


def _differentiable_extremes(
    how: str, axis: int, x: Tensor, ids: Tensor, shape: tuple[int, ...]
) -> Tensor:
    """Compute extremes such that a NaN does not spread to the derivative of its whole run.

    It would in PyTorch's own derivative, which multiplies by a mask.
    """
    constant = x.detach()
    is_extreme = constant == _extremes(how, axis, constant, ids, shape).gather(axis, ids)
    is_nan, summed = x.isnan(), functools.partial(x.new_zeros(shape).scatter_add, axis, ids)
    nans = summed(is_nan.to(x.dtype))
    spoilt = summed(torch.where(is_nan, x, 0)) / nans.clamp(min=1)
    candidates = torch.where(is_extreme, x, torch.where(is_nan, 0, constant))
    return torch.where(nans > 0, spoilt, _extremes(how, axis, candidates, ids, shape))


def tied_to(padding: Tensor | None, result: Tensor) -> Tensor:
    """Make `result` depend on a learned `padding`, so that it stays in the autograd graph.

    Otherwise it would drop out on the batches that happen to need no padding.
    """
    if padding is None or not is_tracked(padding) or not is_inexact(dtype_of(result)):
        return result
    wide = result.float() if result.itemsize == 1 else result  # float8 has no sums.
    nothing = padding.real.float().flatten()[:0].sum().to(wide.device, wide.dtype)
    return torch.where(wide.new_ones((), dtype=torch.bool), wide, nothing).to(result.dtype)
