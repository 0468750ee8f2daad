"""Calls outside `jit`: they compile once whatever their values, and none affects another."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
    numbered,
    run_python,
)


@pytest.fixture
def compilations():
    events = []

    def record(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            events.append(details)

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(record)
    yield events
    jax.monitoring.unregister_event_duration_listener(record)


def counts(n):
    return np.random.default_rng(n).multinomial(20, [0.2] * 5)


CALLS = {
    "roll": lambda x, n: xo.roll(x, n - 10, 0),
    "roll-flat": xo.roll,
    "roll-axes": lambda x, n: xo.roll(x, (n, 2**70 - n), (0, 1)),
    "roll-batch": lambda x, n: xo.roll(x, counts(n), 1, batch_dims=1),
    "shift": lambda x, n: xo.shift(x, n - 10, 1, fill_value=n / 2, segment_ids=counts(n)),
    "flip": lambda x, n: xo.flip(x, 0, lengths=n % 6),
    "fill": lambda x, n: xo.fill(x, n if n % 2 else n / 3, where=counts(n) > 4),
    "fill_diagonal": lambda x, n: xo.fill_diagonal(x, counts(n)),
    "repeat": lambda x, n: xo.repeat(x, counts(n) if n else [4] * 5, 0),
    "repeat-one-count": lambda x, n: xo.repeat(x, n, 0, output_size=99, fill_value=n),
    "repeat-batch": lambda x, n: xo.repeat(x, [counts(n)] * 5, 1, batch_dims=1),
    "indices": lambda x, n: xo.repeat_interleave(jax.device_put(counts(n))),
    "segments": lambda x, n: xo.segments(jax.device_put(counts(n))),
}


@pytest.mark.parametrize("name", CALLS)
def test_new_values_compile_nothing(name, compilations):
    x = jax.device_put(np.ones((5, 5), np.float32))
    for n in range(20):
        CALLS[name](x, n)
    assert len(compilations) == 1


def test_equal_values_are_told_apart():
    x = jnp.ones(2)
    for _ in range(2):
        assert np.signbit(xo.fill(x, 0.0)).tolist() == [False] * 2
        assert np.signbit(xo.fill(x, -0.0)).tolist() == [True] * 2
        assert xo.roll(jnp.arange(4).reshape(2, 2), shift=1, axis=0).tolist() == [[2, 3], [0, 1]]
        assert xo.roll(jnp.arange(4).reshape(2, 2), axis=1, shift=0).tolist() == [[0, 1], [2, 3]]
        assert xo.repeat(x, (1, 1)).shape == (2,)
        with pytest.raises(TypeError, match="True"):
            xo.repeat(x, (1, True))
        assert xo.fill(x, 300).tolist() == [300] * 2
        with pytest.raises(ValueError, match="does not fit"):
            xo.fill(x.astype(np.uint8), 300)


def test_no_view_of_an_argument_is_kept():
    x, counts = jnp.arange(2), np.int32([2, 1])
    assert xo.repeat(x, counts).tolist() == [0, 0, 1]
    counts[:] = 1, 2
    assert xo.repeat(x, np.int32([2, 1])).tolist() == [0, 0, 1]
    assert xo.repeat(x, counts).tolist() == [0, 1, 1]


def test_the_counter_sees_recompilation(compilations):
    x = jax.device_put(np.ones(30, np.float32))
    for n in range(3):
        jnp.roll(x, n + 1)
    assert len(compilations) >= 3


def aligned(values):
    """A copy on a 64-byte boundary, which JAX would use in place."""
    spare = np.empty(values.nbytes + 64, np.uint8)
    start = -spare.ctypes.data % 64
    array = spare[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


STEPS = np.arange(64, dtype=np.int32) % 3


NUMPY_OPERANDS = {
    "counts": (lambda x, n: xo.repeat(x, n, 0), STEPS),
    "unread counts": (lambda x, n: xo.repeat(x, n, 0, output_size=70, check=False), STEPS),
    "shifts": (lambda x, n: xo.roll(x, n, 1, batch_dims=1), STEPS),
    "lengths": (lambda x, n: xo.flip(x, 1, lengths=n, batch_dims=1), STEPS),
    "segment ids": (lambda x, ids: xo.shift(x, 1, 0, segment_ids=ids), np.sort(STEPS)),
    "mask": (lambda x, mask: xo.fill(x, 0, where=mask), STEPS > 0),
    "values": (xo.fill_diagonal, numbered(64)),
    "x": (lambda x, rows: xo.roll(rows, x[0, 0].astype(np.int32), 0), numbered(64, 64)),
}


@jax.jit
def slowly(x):
    """`x`, after work that goes on long after this call has returned."""
    ballast = jax.lax.fori_loop(0, 200, lambda _, a: jnp.sin(a), jnp.tile(x, (4, 4)))
    return jnp.where(ballast.sum() < jnp.inf, x, 0)


@pytest.mark.parametrize("name", NUMPY_OPERANDS)
def test_a_numpy_operand_may_be_overwritten_after_the_call(name):
    call, values = NUMPY_OPERANDS[name]
    x = jnp.asarray(numbered(64, 64))
    # The first round compiles.
    for turn in range(3):
        operand = aligned(np.roll(values, turn, 0))
        result = call(slowly(x), operand)
        operand[...] = 0
        assert_same(result, call(x, np.roll(values, turn, 0)))


FORKED = """
import os, signal, jax, numpy as np, xla_ops as xo

def in_a_child(*calls):
    if pid := os.fork():
        return os.waitpid(pid, 0)
    signal.alarm(60)
    for call in calls:
        try:
            print(call().tolist(), flush=True)
        except TypeError as error:
            print("Pass a NumPy array" in str(error), flush=True)
    os._exit(0)

in_a_child(lambda: xo.repeat_interleave([2, 1]))
assert jax.config.jax_num_cpu_devices == -1
jax.devices()
in_a_child(
    lambda: xo.segments([3, 1, 2]).ids,
    lambda: xo.group([0], 1).order,
    lambda: xo.segment_positions([0]),
    lambda: xo.repeat_interleave([1]),
    lambda: xo.repeat(1.0, 2),
    lambda: xo.atleast_1d(1.0),
    lambda: xo.repeat_interleave(np.array([2, 1])),
)
"""


def test_we_do_not_choose_jax_in_a_process_where_it_would_hang():
    assert run_python("-c", FORKED).splitlines() == ["[0, 0, 1]", *["True"] * 6, "[0, 0, 1]"]
