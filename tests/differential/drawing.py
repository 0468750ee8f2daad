"""Draws the shapes and arguments of one call."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tests.differential.values import KEY, draw_values, has_zero, kind_of
from tests.support.helpers import are_bad, counts_between

INTEGER_DTYPES = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
# Around the widths of the kernels' stores.
COUNTS = (0, 0, 0, 1, 1, 2, 2, 3, 7, 8, 9, 31, 33, 127, 128, 129, 265)
DISTANCES = (*range(-7, 8), -33, 40, 3001)


class Operand(NamedTuple):
    """An argument that may be traced. `sample` gives new values in one shape and dtype."""

    sample: Callable
    # "python" and "numpy" are constants of the call, and "own" is the library's own array.
    form: str
    # It has the dtype of `x`, and takes a gradient.
    is_data: bool = False


class Runs(NamedTuple):
    """Counts or offsets, with the keywords that pass them and the counts that they stand for."""

    operand: Operand
    keywords: Callable
    counts: Callable
    # Which examples have a fault. None if the call passes `check=False`.
    faults: Callable | None


class Draw:
    """The random choices of one case. What is drawn here is valid for `way`."""

    def __init__(self, rng, way, dtype, x64, derivative):
        self.rng, self.way, self.dtype, self.x64, self.derivative = rng, way, dtype, x64, derivative
        self.form = self.choice(way.forms)
        self.is_known = self.form != "own" or way.traces == "never"
        self.is_traced = self.form == "own" and way.traces == "always"
        # XLA crashes on empty arrays and on constant arrays of this dtype, whoever makes them.
        self.is_fragile = way.library == "jax" and dtype.name.startswith("float6_")
        self.scale = self.choice(way.scales)
        # While this is set, integers that are checked may be given a fault.
        self.spoils = False

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def length(self):
        return 0 if self.chance(0.04) else self.choice(self.way.lengths)

    def size(self):
        """The length of a result's axis."""
        sizes = {"wide": (128, 264, 1032), "long": (4104, 60_000, 240_000)}
        sizes["huge"] = (600_000,)
        return self.choice(sizes[self.scale]) if self.scale in sizes else 2 * self.length()

    def shape(self, min_ndim=0, *, grows=False):
        """With `grows`, the result is what may be large."""
        ndim = max(min_ndim, self.choice([0, 1, 1, 1, 2, 2, 2, 3, 3, 4][: 9 if grows else 10]))
        shape = [self.length() for _ in range(ndim)]
        large = self.rng.permutation(ndim)
        if self.scale == "wide":
            for axis in large[: 1 if grows else 2]:
                shape[axis] = self.choice([32, 36, 68, 100])
        if self.scale == "long" and ndim:
            shape = [min(length, 4 if ndim < 3 else 2) for length in shape]
            if not grows:
                shape[large[0]] = self.choice([1032, 4104, 20_000])
        if self.scale == "huge" and ndim:
            shape = [min(length, 2) for length in shape]
            share = 700_000 // max(math.prod(shape), 1)
            for axis in (long := large[: 0 if grows else self.choice([1, 2])]):
                shape[axis] *= int(share ** (1 / len(long)))
        return tuple(shape)

    def batch_dims(self, shape, needed=1):
        most = len(shape) - needed if 0 not in shape else 0
        counts = [count for count in range(most + 1) if math.prod(shape[:count]) <= 400]
        return self.choice([0, *counts])

    def axes(self, shape, count, first=0):
        """Up to `count` different axes from `first` on. The longest is the likeliest."""
        axes = self.rng.permutation(range(first, len(shape))).tolist()
        if self.scale != "small" and self.chance(0.7):
            axes.sort(key=lambda axis: -shape[axis])
        return tuple(axes[:count])

    def written(self, axes, shape):
        """Axes as a caller may write them, from either end."""
        return tuple(axis - self.choice([0, len(shape)]) for axis in axes)

    def data(self, shape, *, subnormal=True):
        # On processors with AVX512-BF16, an older XLA flushes these even when it only broadcasts.
        if self.way.flushes and self.dtype == jnp.bfloat16 and jax.__version_info__ < (0, 12):
            subnormal = False

        def sample():
            return draw_values(self.rng, shape, self.dtype, subnormal=subnormal)

        return Operand(sample, "own", is_data=True)

    @property
    def sums_subnormals(self):
        """XLA flushes them to zero when it computes, and some dtypes have no zero."""
        return has_zero(self.dtype) or not self.way.flushes

    def broadcast_shape(self, shape):
        """A shape that broadcasts to `shape`."""
        tail = shape[self.rng.integers(len(shape) + 1) :]
        return tuple(self.choice([length, length, 1]) for length in tail)

    def value(self, shape=(), *, subnormal=True):
        """A fill value."""
        forms = ["own"] if self.dtype is KEY or (self.is_fragile and shape) else self.way.forms
        if self.derivative == "transpose" or (self.derivative and self.chance(0.7)):
            forms = ["own"]
        form = self.choice(forms)
        # XLA can take a subnormal constant for the zero that stands in its place in a derivative.
        is_mistaken = form != "own" and self.derivative and self.way.flushes
        return self.data(shape, subnormal=subnormal and not is_mistaken)._replace(form=form)

    def optional_value(self, shape=()):
        """No operand for the default of zero, or one for a fill value."""
        return [] if has_zero(self.dtype) and self.chance(0.35) else [self.value(shape)]

    def padding_shape(self, shape, axes):
        """That of a `fill_value` for the repeats or `shift`."""
        if self.chance(0.6):
            return ()
        return tuple(1 if axis in axes else self.choice([n, 1]) for axis, n in enumerate(shape))

    def mask(self, shape):
        return Operand(lambda: np.asarray(self.rng.random(shape) < 0.5), self.form)

    def integer_dtype(self, largest=0, form=None):
        has_64_bits = self.x64 or (form or self.form) != "own"
        return self.choice(
            [
                dtype
                for dtype in [*INTEGER_DTYPES, np.dtype(np.int32), np.dtype(np.int32)]
                if np.iinfo(dtype).max >= largest and (has_64_bits or dtype.itemsize < 8)
            ]
        )

    def integers(self, shape, usual, *, extremes=True, form=None):
        """Integers from `usual`, and with `extremes` a few from the ends of their dtype."""
        dtype = self.integer_dtype(0 if extremes else max(usual), form)
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        usual = np.array([number for number in usual if low <= number <= high], dtype)
        ends = np.array([low, low + 1, high // 2 + 1, high - 1, high], dtype)

        def sample():
            share = self.choice([0, 0, 0.1, 0.5]) * extremes
            is_extreme = self.rng.random(shape) < share
            return np.where(is_extreme, self.rng.choice(ends, shape), self.rng.choice(usual, shape))

        return Operand(sample, form or self.form)

    def runs(self, name, shape, room, *, longest=None, exact=False, wild=False, form=None):
        """Counts of `shape`, or with the name "offsets" their boundaries.

        `wild` ones go with `check=False`. Unless they are spoiled, others sum to at most `room`, or
        to `exact`ly that.
        """
        is_offsets, form = name == "offsets", form or self.form
        if wild:
            usual = (*COUNTS[: 8 if self.scale == "small" else None], -1, room // 3, room)
            operand = self.integers(shape, usual, form=form)
            operand = self._wild_offsets(operand, room) if is_offsets else operand
        else:
            dtype = self.integer_dtype(room, form)
            line = functools.partial(self._line, shape[-1], room, longest, exact, is_offsets, dtype)
            whole = (*shape[:-1], shape[-1] + is_offsets)
            lines = range(math.prod(shape[:-1]))
            operand = Operand(lambda: np.array([line() for _ in lines], dtype).reshape(whole), form)

        def faults(integers):
            lines = integers.reshape(math.prod(shape[:-1]), integers.shape[-1])
            found = [are_bad(line, room, longest, is_offsets=is_offsets) for line in lines]
            return np.array(found, bool).reshape(shape[:-1])

        return Runs(
            operand,
            lambda integers: {name: integers, **({"check": False} if wild else {})},
            lambda integers: counts_between(integers, room) if is_offsets else integers.tolist(),
            None if wild else faults,
        )

    def _line(self, length, room, longest, exact, is_offsets, dtype):
        """One example's counts or offsets, as Python integers."""
        start = self.choice([0, 0, min(1, room), room // 3, room * 7 // 8]) if is_offsets else 0
        counts = np.zeros(0, int)
        if length:
            total = room - start if exact or self.chance(0.67) else (room - start) * 2 // 3
            shares = self.rng.dirichlet(np.full(length, self.choice([0.1, 1, 10])))
            counts = np.minimum(
                self.rng.multinomial(total, shares), room if longest is None else longest
            )
        line = np.cumsum([start, *counts]).tolist() if is_offsets else counts.tolist()
        if not (line and self.spoils and self.chance(0.6)):
            return line
        # Each value is just past one of the limits, or at an end of the dtype.
        place, limits = (
            self.choice([0, self.rng.integers(len(line)), len(line) - 1]),
            np.iinfo(dtype),
        )
        before = line[place - 1] if is_offsets and place else 0
        values = [-1, before - 1, int(limits.min) or -1, int(limits.max)]
        values.append(room + 1 if is_offsets else line[place] + room - sum(line) + 1)
        values += [] if longest is None else [before + longest + 1]
        line[place] = self.choice([n for n in values if limits.min <= n <= limits.max])
        return line

    def spoiled(self, operand, outside):
        """An operand whose integers, while spoiled, may have one of `outside` among them."""

        def sample():
            integers = operand.sample()
            limits = np.iinfo(integers.dtype)
            if self.spoils and integers.size:
                values = [*outside, int(limits.min), int(limits.max)]
                value = self.choice([n for n in values if limits.min <= n <= limits.max])
                integers.flat[self.choice([0, self.rng.integers(integers.size), -1])] = value
            return integers

        return operand._replace(sample=sample)

    def _wild_offsets(self, counts, room):
        def sample():
            steps = counts.sample()
            low, high = int(np.iinfo(steps.dtype).min), int(np.iinfo(steps.dtype).max)
            first = self.choice([0, 0, 3, 3, room // 2, -4, low, high - 30])
            firsts = np.full((*steps.shape[:-1], 1), first, object)
            offsets = np.cumsum(np.concat([firsts, steps.astype(object)], -1), -1)
            return np.clip(offsets, low, high).astype(steps.dtype)

        return counts._replace(sample=sample)

    def default_integer(self, like=None):
        """The dtype of ids and positions, for counts in the dtype `like`."""
        return np.dtype(np.int64 if self.x64 and like != np.int32 else np.int32)

    def sum_dtype(self):
        """That of the library's own `sum`."""
        if kind_of(self.dtype) not in ("bool", "integer"):
            return self.dtype
        is_unsigned = self.dtype.name.startswith("u") and self.way.library != "torch"
        return np.dtype(f"{'u' * is_unsigned}{self.default_integer()}")
