"""Rows for calls on small JAX arrays outside `jit`."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import xla_ops
from benchmarks import dense
from benchmarks.work import Work

# Small calls go round this many sets of arguments, so that each differs from the one before.
TURNS = 12


class Small(NamedTuple):
    """`ours` takes `x` and what `arguments` makes of a number; `theirs` takes a namespace first."""

    ours: Callable
    theirs: Callable
    arguments: Callable
    # How many of the arguments are data to the kernel. The rest decide which kernel runs.
    operands: int = 0


def like_numpy(name, arguments, operands=0):
    def theirs(xp, *arguments):
        return getattr(xp, name)(*arguments)

    return Small(getattr(xla_ops, name), theirs, arguments, operands)


def some_counts(n):
    return np.random.default_rng(n).multinomial(12, [1 / 8] * 8).astype(np.int32)


SMALL = {
    "repeat": like_numpy("repeat", lambda n: (2 + n % 3, n % 2)),
    "ragged": like_numpy("repeat", lambda n: (some_counts(n), n % 2), 1),
    "tile": like_numpy("tile", lambda n: ((1 + n % 3, 2 + n % 2),)),
    "flip": like_numpy("flip", lambda n: (n % 2,)),
    "roll": like_numpy("roll", lambda n: (1 + n % 7, n % 2), 1),
    "shift": Small(
        lambda x, steps, value: xla_ops.shift(x, steps, 1, fill_value=value),
        dense.shifted,
        lambda n: (1 + n % 7, n / 4),
        2,
    ),
    "rot90": like_numpy("rot90", lambda n: (1 + n % 3,)),
    "atleast_3d": like_numpy("atleast_3d", lambda n: ()),
    "fill": Small(xla_ops.fill, lambda xp, x, value: xp.full_like(x, value), lambda n: (n / 4,), 1),
    "zero": Small(xla_ops.zero, lambda xp, x: xp.zeros_like(x), lambda n: ()),
    "fill_diagonal": Small(xla_ops.fill_diagonal, dense.diagonal_filled, lambda n: (n / 4,), 1),
}


def in_turn(function, calls):
    turns = itertools.cycle(calls)
    return lambda: function(*next(turns))


def small(rng, case):
    """The limit for so small an array is a bare jitted function that takes the same operands."""
    hosts = rng.random((TURNS, 8, 8), np.float32)
    calls = [(jnp.asarray(x), *case.arguments(n)) for n, x in enumerate(hosts)]
    theirs = functools.partial(case.theirs, jnp)
    for host, call in zip(hosts, calls, strict=True):
        for function in (case.ours, theirs):
            np.testing.assert_array_equal(function(*call), case.theirs(np, host, *call[1:]))
    bare = jax.jit(lambda x, *operands: x + 1, keep_unused=True)
    limit = in_turn(bare, [call[: 1 + case.operands] for call in calls])
    contenders = {"xla_ops": in_turn(case.ours, calls), "jax.numpy": in_turn(theirs, calls)}
    return Work(contenders, case.theirs(np, hosts[0], *calls[0][1:]), limit)


ROWS = {f"eager_{name}": functools.partial(small, case=case) for name, case in SMALL.items()}
