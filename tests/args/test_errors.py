"""Bad input: the same clear error on every backend."""

import inspect
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support import backends
from tests.tables.errors import EMPTY, ERRORS, M, V


@pytest.mark.parametrize(("error", "message", "op", "x", "args", "kwargs"), ERRORS)
def test_same_error_everywhere(error, message, op, x, args, kwargs, x64):
    def call(array):
        return getattr(xo, op)(array, *args, **kwargs)

    on_device = jnp.asarray(x)
    attempts = [lambda: call(x), lambda: call(on_device), jax.jit(lambda: call(on_device))]
    reads_x = op in (
        "repeat_interleave",
        "segments",
        "segment_positions",
        "fill_quantized",
        "group",
    )
    if not reads_x:
        attempts.append(lambda: jax.jit(call)(x))
    messages = set()
    for attempt in attempts:
        with pytest.raises(error, match=f"^{op}: .*{message}") as caught:
            attempt()
        assert caught.type is error
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize(("error", "message", "op", "x", "args", "kwargs"), ERRORS)
def test_other_libraries_raise_what_numpy_does(error, message, op, x, args, kwargs):
    with pytest.raises(error) as expected:
        getattr(xo, op)(x, *args, **kwargs)
    for backend in backends.ALL.values():
        if backend.name == "dask" and op in ("repeat_interleave", "segments", "group"):
            continue  # Lazy counts are traced.
        with pytest.raises(error) as caught:
            getattr(xo, op)(backend.asarray(x), *args, **kwargs)
        assert str(caught.value).replace("traced ", "") == str(expected.value)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("repeats", lambda x, n: xo.repeat(x, n)),
        ("shift", lambda x, n: xo.roll(x, [1, n], (0, 0))),
        ("steps", lambda x, n: xo.shift(x[None, :], [n], 1, batch_dims=1)),
        ("value", lambda x, n: xo.fill(x, n)),
        ("zero_point", lambda x, n: xo.fill_quantized(x, 1, scale=1, zero_point=n)),
        ("fill_value", lambda x, n: xo.repeat_interleave(x, fill_value=n)),
        ("output_size", lambda x, n: xo.segments(x, output_size=n)),
        ("arrays", xo.atleast_2d),
    ],
)
def test_libraries_do_not_mix(name, call):
    for first, second in itertools.permutations(backends.ALL.values(), 2):
        if second.name == "numpy" or (first.name, second.name) == ("numpy", "jax"):
            continue
        with pytest.raises(TypeError, match=f"`{name}` is for .*, but `.*` makes this a"):
            call(first.asarray(np.int32([1, 1])), second.asarray(np.array(2, np.int32)))


@pytest.mark.parametrize(
    ("call", "way_out"),
    [
        (lambda n: xo.repeat(V, n), "output_size="),
        (lambda n: xo.repeat(V, [1, n, 2]), "output_size="),
        (lambda n: xo.repeat_interleave(n[None]), "output_size="),
        (lambda n: xo.repeat(V, 1, output_size=n), "static_argnames"),
        (lambda n: xo.repeat(V, 1, n), "static_argnames"),
        (lambda n: xo.tile(V, (1, n)), "static_argnames"),
        (lambda n: xo.flip(V, n), "static_argnames"),
        (lambda n: xo.roll(V, 1, n), "static_argnames"),
        (lambda n: xo.rot90(M, 1, (0, n)), "static_argnames"),
        (lambda n: xo.roll(M, [1, 2], 1, batch_dims=n), "static_argnames"),
        (lambda n: xo.shift(V, 1, n), "static_argnames"),
        (lambda n: xo.fill_diagonal(M, 0, offset=n), "static_argnames"),
        (lambda n: xo.segments(n[None]), "output_size="),
        (lambda n: xo.segments(offsets=[0, n]), "output_size="),
        (lambda n: xo.fill_diagonal(M, [n, 1]), "Stack its entries"),
        (lambda n: xo.shift(V, 1, 0, segment_ids=[0, 0, n]), "Stack its entries"),
        (lambda n: xo.fill(V, 1, where=[n > 0]), "boolean array"),
        (lambda n: xo.fill_diagonal(M, 0, n > 0), "static_argnames"),
    ],
)
def test_traced_where_static_is_needed(call, way_out):
    with pytest.raises(TypeError, match=way_out):
        jax.jit(call)(1)


@pytest.mark.parametrize(
    "op",
    sorted(
        set(xo.__all__)
        - {"fill_quantized", "segment_positions", "segments", "Segments", "group", "Groups"}
    ),
)
@pytest.mark.parametrize(
    ("x", "message"),
    [([[1, 2]], "jnp.asarray"), (None, "None"), (np.ma.array(M), "MaskedArray")],
)
def test_x_must_be_a_supported_array(op, x, message):
    _, *others = inspect.signature(getattr(xo, op)).parameters.values()
    # Without `repeats`, `x` may be a list of counts.
    required = [each for each in others if each.default is each.empty or each.name == "repeats"]
    with pytest.raises(TypeError, match=f"^{op}: `x`.*{message}"):
        getattr(xo, op)(
            x, **{each.name: 1 for each in required if each.kind != each.VAR_POSITIONAL}
        )


def test_sequences_of_another_librarys_arrays_are_refused(other_backend):
    x, one = other_backend.asarray(V), other_backend.asarray(np.array(1))
    with pytest.raises(TypeError, match="`where` must be one boolean array"):
        xo.fill(x, 0, where=[one > 0, True, False])
    with pytest.raises(TypeError, match=r"`counts` is a sequence of .* Stack them"):
        xo.segments([one, one])


def test_numbers_and_keys_do_not_mix():
    keys = jax.random.split(jax.random.key(0))
    with pytest.raises(TypeError, match=r"zero: .*key"):
        xo.zero(keys)
    with pytest.raises(TypeError, match=r"fill: .*key"):
        xo.fill(V, keys[0])


def test_integers_never_wrap_on_their_way_to_jax():
    for x in (2**31, np.array([1, -(2**40)]), np.array([2**32], np.uint64)):
        with pytest.raises(ValueError, match="jax_enable_x64"):
            xo.repeat(x, jnp.asarray(2))
    with jax.enable_x64(True):
        assert xo.repeat(2**40, 2).tolist() == [2**40] * 2
        with pytest.raises(ValueError, match="int64"):
            xo.repeat(2**63, 2)


@pytest.mark.parametrize(
    ("call", "shape", "result_shape"),
    [
        (lambda x, n: xo.repeat(x, n, output_size=2**31), (3,), (2**31,)),
        (lambda x, n: xo.repeat(x, n, output_size=2), (2**31,), (2,)),
        (lambda x, n: xo.repeat(x, [2**31, 1]), (2,), (2**31 + 1,)),
        (lambda x, n: xo.repeat_interleave(n[None], output_size=2**31), (), (2**31,)),
        (lambda x, n: xo.roll(x, n), (2**16, 2**16), (2**16, 2**16)),
        (lambda x, n: xo.shift(x, n, 0), (2**31,), (2**31,)),
        (lambda x, n: xo.flip(x, lengths=n), (2**31,), (2**31,)),
        (lambda x, n: xo.segments(n[None], output_size=2**31).positions, (), (2**31,)),
        (lambda x, n: xo.fill_diagonal(x, n, wrap=True), (2**32, 2), (2**32, 2)),
    ],
)
def test_indices_past_32_bits_need_x64(call, shape, result_shape, x64):
    arguments = jax.ShapeDtypeStruct(shape, np.uint8), np.int32(1)
    if x64:
        assert jax.jit(call).lower(*arguments).out_info.shape == result_shape
    else:
        with pytest.raises(ValueError, match="jax_enable_x64"):
            jax.eval_shape(call, *arguments)


def test_large_results_that_need_no_index_are_allowed():
    assert jax.eval_shape(lambda x: xo.repeat(x, 2**31), V).shape == (3 * 2**31,)
    assert jax.eval_shape(lambda x: xo.tile(x, 2**31), V).shape == (3 * 2**31,)
    long_rows = jax.ShapeDtypeStruct((2, 2**31, 2), np.float32)
    assert "gather" not in jax.jit(lambda x: xo.roll(x, 1, 1)).lower(long_rows).as_text()


def test_empty_results_may_have_long_axes(xp):
    assert xo.tile(xp.asarray(EMPTY), (2**60, 2**40)).shape == (0, 3 * 2**40)
    assert xo.repeat(xp.asarray(EMPTY), 2**40, 1).shape == (0, 3 * 2**40)
    assert xo.repeat(xp.asarray(EMPTY), [2**40, 1, 0], 1).shape == (0, 2**40 + 1)
    assert xo.fill_diagonal(xp.zeros((0, 2**40)), 1).shape == (0, 2**40)
