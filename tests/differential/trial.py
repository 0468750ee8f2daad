"""Runs one drawn case in one way, on several sets of values, and checks what it gives."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from tests.differential import oracle
from tests.differential.drawing import Draw
from tests.differential.oracle import Sums
from tests.differential.values import (
    JAX_DTYPES,
    KEY,
    draw_values,
    has_nan,
    has_zero,
    jax_can_add,
    jax_can_run,
    kind_of,
)
from tests.support.helpers import jax_can_raise

# Compiling is the cost, so each program gets several sets of values. True ones may have faults.
VALUE_SETS = (False, True, False, True)
# A batch repeats this many different examples.
EXAMPLES = 3


class Batch(NamedTuple):
    """The example at each place of a batch, and which operands differ between examples."""

    examples: np.ndarray
    mapped: frozenset = frozenset()

    def stacked(self, arrays):
        if isinstance(arrays[0], Sums):
            fields = zip(*(np.broadcast_arrays(*sums) for sums in arrays), strict=True)
            return Sums(*map(self.stacked, fields))
        return np.stack(arrays)[self.examples, ...]

    def summed(self, gradients):
        copies = np.bincount(self.examples.ravel(), minlength=len(gradients))
        pairs = [(int(n), sums) for n, sums in zip(copies, gradients, strict=True) if n]
        return Sums(
            *(
                sum((_scaled(sums[field], n) for n, sums in pairs), np.zeros_like(first))
                for field, first in enumerate(gradients[0])
            )
        )


def _scaled(array, factor):
    """Part by part, since a complex product would spread an infinity."""
    array = np.array(array, order="C")
    parts = array.reshape(-1).view(array.real.dtype)
    parts *= factor
    return array


UNBATCHED = Batch(np.array(0))


class Way(NamedTuple):
    """A way of running an op.

    `build(trial)` gives a function of the `trial.arguments` and the seeds of the derivative, which
    returns the result and a list of derivatives. All of these are NumPy arrays.
    """

    library: str
    build: Callable
    # Whether the library's own arrays are traced: "always", "sometimes" or "never".
    traces: str = "always"
    forms: tuple = ("python", "numpy", "own", "own")
    derivatives: tuple = (None, None, "vjp", "vjp", "vjp", "jvp", "transpose")
    batch: Callable = lambda trial: UNBATCHED
    lacks: Callable = lambda dtype: not jax_can_run(dtype)
    lengths: tuple = (1, 2, 2, 3, 3, 4, 5, 8)
    # "wide" passes the thresholds of the native moves, and "long" those of the sums.
    scales: tuple = ("small",) * 6 + ("wide",) * 2 + ("long",) * 2
    # Its number of cases for each op, as a multiple of `--cases`.
    share: float = 1
    # What a fault in traced integers does with default arguments: "raises" or "poisons". None is
    # JAX on one device, which raises if it is a CPU with the kernels.
    on_fault: str | None = "raises"
    # Whether a fault in constants gives our own error. A whole torch graph gives Dynamo's.
    words_known_faults: bool = True
    # Whether it can run a call whose arguments are all empty.
    takes_only_empty: bool = True
    # The most entries that a case's constants may have.
    largest_constants: float = np.inf
    # Whether it runs on a GPU where there is one.
    is_on_gpu: bool = False

    @property
    def raises(self):
        return self.on_fault == "raises" if self.on_fault else jax_can_raise()

    @property
    def flushes(self):
        """Whether arithmetic turns subnormal numbers into zero, as CUDA's atomic additions do."""
        return self.library in ("jax", "cupy") or self.is_on_gpu


class Trial:
    def __init__(self, row, way, rng):
        x64 = way.library != "jax" or bool(rng.random() < 0.4)
        dtype = _draw_dtype(rng, row, way, x64)
        derivative = way.derivatives[rng.integers(len(way.derivatives))]
        self.derivative = derivative if _has_derivative(derivative, row, dtype) else None
        self.draw = Draw(rng, way, dtype, x64, self.derivative)
        self.way, self.row = way, row
        while True:
            self.case = row.draw(self.draw)
            self.draw.spoils = (
                bool(self.case.faults) and way.words_known_faults and self.draw.chance(0.15)
            )
            self.first = [operand.sample() for operand in self.case.operands]
            pairs = zip(self.case.operands, self.first, strict=True)
            sizes = [array.size for operand, array in pairs if operand.form == "own"]
            constants = sum(array.size for array in self.first) - sum(sizes)
            is_runnable = (
                way.takes_only_empty or any(sizes)
            ) and constants <= way.largest_constants
            if is_runnable and (not self.draw.is_fragile or all(self.sizes())):
                break
        operands = list(enumerate(self.case.operands))
        # The places among the operands of the arguments, and of those that are differentiated.
        self.arguments = [place for place, operand in operands if operand.form == "own"]
        self.variables = [place for place in self.arguments if operands[place][1].is_data]
        self.constants = {
            place: _written(self.first[place], operand.form)
            for place, operand in operands
            if operand.form != "own"
        }
        self.notes = {"dtype": "key" if dtype is KEY else dtype, "x64": x64}
        self.notes |= {"derivative": self.derivative, "axes": self.case.axes}
        self.batch = UNBATCHED

    def sizes(self):
        """Those of one example's operands and result."""
        with np.errstate(all="ignore"):
            result = oracle.result(self.case, self.first)
        return [a.size for a in (*self.first, result.values if self.case.jacobian else result)]

    def call(self, *arguments, **options):
        """The op, as a function of its arguments alone."""
        remaining, places = iter(arguments), range(len(self.first))
        operands = [self.constants[i] if i in self.constants else next(remaining) for i in places]
        return self.case.call(*operands, **options)

    def check(self):
        with jax.enable_x64(self.draw.x64):
            self.batch = self.way.batch(self)
            run = self.way.build(self)
            for spoils in VALUE_SETS[
                : 1 + bool(self.case.faults) if self.draw.scale == "huge" else None
            ]:
                self.draw.spoils = spoils and bool(self.case.faults)
                self._check_new_values(run)

    def _check_new_values(self, run):
        case, batch, count = self.case, self.batch, EXAMPLES if self.batch.mapped else 1
        columns = [self._samples(place, count) for place in range(len(self.first))]
        examples = list(zip(*columns, strict=True))
        with np.errstate(all="ignore"):
            expected = batch.stacked([oracle.result(case, arrays) for arrays in examples])
            shape = (expected.values if case.jacobian else expected).shape[batch.examples.ndim :]
            seeds, derivatives = self._derivatives(examples, shape)
        arguments = [self._batched(place, columns[place]) for place in self.arguments]
        self.notes |= {"operands": examples[0], "constants": self.constants}
        faults = [case.faults(*arrays) if case.faults else np.array(False) for arrays in examples]
        self.notes["faults"] = faults
        is_bad = batch.stacked(faults)
        try:
            result, found = run(arguments, seeds)
        except (ValueError, jax.errors.JaxRuntimeError) as error:
            # A batch of no examples may still share bad integers.
            has_fault = np.any(faults if not is_bad.size else is_bad)
            if not (has_fault and self._may_raise() and "`check=False`" in str(error)):
                raise
            return
        assert not is_bad.any() or not self.way.raises, "a fault raised no error"
        with np.errstate(all="ignore"):
            self._compare(result, expected, found, derivatives, is_bad)

    def _may_raise(self):
        has_known_integers = any(not self.case.operands[place].is_data for place in self.constants)
        return self.way.raises or self.way.traces != "always" or has_known_integers

    def _compare(self, result, expected, found, derivatives, is_bad):
        case, flushes = self.case, self.way.flushes
        is_poisoned = _leading(is_bad, result.shape) & (not case.is_verdict)
        oracle.assert_poisoned(result, is_poisoned)
        if case.jacobian:
            computed = np.array(case.computed)
            where = computed & ~is_poisoned
            oracle.assert_summed(result, expected, case.dtype, flushes=flushes, where=where)
            oracle.assert_moved(result, expected.values.astype(case.dtype), ~computed)
        else:
            oracle.assert_moved(result, expected, ~is_poisoned)
        for number, (actual, sums) in enumerate(zip(found, derivatives, strict=True)):
            self.notes["failing derivative"] = number
            is_shared = self.derivative != "jvp" and self.variables[number] not in self.batch.mapped
            batch_axes = tuple(range(self.batch.examples.ndim * is_shared))
            is_poisoned = _leading(is_bad.any(batch_axes), actual.shape)
            if result.size and self._keeps_poison(actual.dtype):
                oracle.assert_poisoned(actual, is_poisoned)
            options = {"flushes": flushes, "rounds_terms": True, "where": ~is_poisoned}
            oracle.assert_summed(actual, sums, self.draw.dtype, **options)
        self.notes.pop("failing derivative", None)

    def _keeps_poison(self, dtype):
        """Only NaN survives the sum of a gradient across devices."""
        if kind_of(dtype) == "integer" or not has_nan(dtype):
            return "mesh" not in self.notes and kind_of(dtype) == "integer"
        return True

    def _samples(self, place, count):
        sample = self.case.operands[place].sample
        if place in self.batch.mapped:
            return [sample() for _ in range(count)]
        return [self.first[place] if place in self.constants else sample()] * count

    def _batched(self, place, arrays):
        return self.batch.stacked(arrays) if place in self.batch.mapped else arrays[0]

    def _derivatives(self, examples, shape):
        """The tangents or the cotangent to pass, and the derivatives that they must give."""
        if self.derivative is None:
            return [], []
        jacobians = [oracle.jacobian(self.case, arrays) for arrays in examples]
        if self.derivative == "jvp":
            return self._pushed_forward(jacobians, shape)
        return self._pulled_back(jacobians, shape)

    def _seeds(self, shape, dtype, count):
        tame = self.draw.chance(0.7) or self.row.has_tame_derivatives
        return [draw_values(self.draw.rng, shape, dtype, tame=tame) for _ in range(count)]

    def _pushed_forward(self, jacobians, shape):
        count, tangents = len(jacobians), {}
        for place, operand in enumerate(self.case.operands):
            if place in self.variables:
                seeds = self._seeds(self.first[place].shape, self.draw.dtype, count)
                tangents[place] = seeds if place in self.batch.mapped else seeds[:1] * count
            elif operand.is_data:
                tangents[place] = [np.zeros_like(self.first[place])] * count
        results = [
            jacobian.times(oracle.end_to_end(arrays), shape)
            for jacobian, *arrays in zip(jacobians, *tangents.values(), strict=True)
        ]
        seeds = [self._batched(place, tangents[place]) for place in self.variables]
        return seeds, [self.batch.stacked(results)]

    def _pulled_back(self, jacobians, shape):
        cotangents = self._seeds(shape, self.case.dtype or self.draw.dtype, len(jacobians))
        size = sum(array.size for array in oracle.data_of(self.case, self.first))
        flat = [
            jacobian.transposed.times(oracle.end_to_end([cotangent]), (size,))
            for jacobian, cotangent in zip(jacobians, cotangents, strict=True)
        ]
        gradients, start = [], 0
        for place, (operand, array) in enumerate(zip(self.case.operands, self.first, strict=True)):
            span = slice(start, start := start + array.size * operand.is_data)
            if place in self.variables:
                own = [
                    Sums(
                        *(field[span].reshape(array.shape) for field in np.broadcast_arrays(*sums))
                    )
                    for sums in flat
                ]
                is_mapped = place in self.batch.mapped
                gradients.append(self.batch.stacked(own) if is_mapped else self.batch.summed(own))
        return [self.batch.stacked(cotangents)], gradients


def _leading(is_bad, shape):
    """A mask of `shape`, from one of its examples. What several share is bad if any of them is."""
    shared = tuple(axis for axis in range(is_bad.ndim) if shape[axis : axis + 1] in [(), (1,)])
    is_bad = is_bad.any(shared, keepdims=True)
    return np.broadcast_to(is_bad.reshape((is_bad.shape + (1,) * len(shape))[: len(shape)]), shape)


def check_case(row, way, seed, name):
    """Draw and check the case of this name. A failure shows what was drawn."""
    trial = Trial(row, way, np.random.default_rng([seed, zlib.crc32(name.encode())]))
    try:
        trial.check()
    except Exception as error:
        with np.printoptions(threshold=50, edgeitems=2):
            error.add_note("\n".join(f"{key}: {note!r:.900}" for key, note in trial.notes.items()))
        raise


def _has_derivative(derivative, row, dtype):
    if derivative is None:
        return True
    if not row.has_derivatives or (derivative == "transpose" and not row.is_linear):
        return False
    if dtype == jax.numpy.float8_e5m2 and jax.default_backend() == "gpu":
        return False  # XLA may turn an infinite sum into a finite one, as docs/limits.md says.
    kinds = ["floating", "complex", *["integer"] * (derivative == "transpose")]
    return kind_of(dtype) in kinds and has_zero(dtype) and jax_can_add(dtype)


def _draw_dtype(rng, row, way, x64):
    """Half are the dtypes that people use most."""
    usual = list(map(np.dtype, ["float32"] * 4 + ["int32", "int64", "bfloat16"]))
    every = [*JAX_DTYPES, *[KEY] * 2 * (way.library == "jax")]
    while True:
        dtypes = usual if rng.random() < 0.5 else every
        dtype = dtypes[rng.integers(len(dtypes))]
        with jax.enable_x64(x64):
            is_held = dtype is KEY or jax.dtypes.canonicalize_dtype(dtype) == dtype
            if kind_of(dtype) not in row.kinds or not is_held or way.lacks(dtype):
                continue
            if row.needs_zero and not has_zero(dtype):
                continue
            if any(_has_derivative(each, row, dtype) for each in way.derivatives):
                return dtype


def _written(array, form):
    # A list cannot show the shape of an empty matrix.
    return array.tolist() if form == "python" and (array.size or array.ndim == 1) else array
