"""Calls outside `jit`: they compile once whatever their values, and repeated ones are replayed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo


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


def test_remembered_calls_tell_equal_values_apart():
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


def test_remembered_calls_keep_no_view_of_an_argument():
    x, counts = jnp.arange(2), np.int32([2, 1])
    assert xo.repeat(x, counts).tolist() == [0, 0, 1]
    counts[:] = 1, 2
    assert xo.repeat(x, np.int32([2, 1])).tolist() == [0, 0, 1]
    assert xo.repeat(x, counts).tolist() == [0, 1, 1]


def test_counts_given_as_x_are_read_at_every_call():
    assert xo.repeat_interleave(jnp.array([1, 1, 1])).tolist() == [0, 1, 2]
    assert xo.repeat_interleave(jnp.array([3, 2, 2])).tolist() == [0, 0, 0, 1, 1, 2, 2]
    with pytest.raises(ValueError, match="negative"):
        xo.repeat_interleave(jnp.array([3, -1, 1]))
    assert xo.repeat_interleave(jnp.array([1, 2]), output_size=3).tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match="more than `output_size`"):
        xo.repeat_interleave(jnp.array([2, 2]), output_size=3)


def test_the_counter_sees_recompilation(compilations):
    x = jax.device_put(np.ones(30, np.float32))
    for n in range(3):
        jnp.roll(x, n + 1)
    assert len(compilations) >= 3
