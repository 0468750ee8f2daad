"""Fill values, donation and quantization."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support import backends
from tests.support.helpers import assert_same, compiled_text, diagonal_filled, loop_diagonal

TALL = (512, 256)
ODD = np.arange(256) % 2 == 1
PLANE = {"offset": -3, "axes": (2, 1)}


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        (np.uint8, 255.9, 255),
        (np.uint8, -0.9, 0),
        (np.int8, -2.7, -2),
        (np.int8, True, 1),
        (np.int32, 3 + 0j, 3),
        (np.uint32, 2**32 - 1, 2**32 - 1),
        (np.int64, 2**63 - 1, 2**63 - 1),
        (np.uint64, np.uint64(2**64 - 1), 2**64 - 1),
        (jnp.int4, -8, -8),
        (np.bool_, 1, True),
        (np.bool_, 0.0, False),
        (np.float16, 65519, 65504),
        (np.float16, -np.inf, -np.inf),
        (np.float16, np.nan, np.nan),
        (np.float16, 1e-10, 0),
        (np.float32, -0.0, -0.0),
        (np.float32, 2**100, 2.0**100),
        (np.float32, np.array(1.5, jnp.bfloat16)[()], 1.5),
        (np.float64, 0.1, 0.1),
        (jnp.float8_e4m3fn, 450, 448),
        (jnp.float4_e2m1fn, 6.2, 6),
        (np.complex64, complex(-0.0, np.inf), complex(-0.0, np.inf)),
        (np.complex64, 2, 2),
    ],
)
def test_scalars_that_fit(dtype, value, expected, xp):
    with jax.enable_x64(True):
        assert_same(xo.fill(xp.zeros(2, dtype), value), np.array([expected] * 2, dtype))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.uint8, 300),
        (np.uint8, -1),
        (np.uint8, np.int64(256)),
        (np.int32, np.nan),
        (np.int32, np.inf),
        (np.int32, 2.0**31),
        (jnp.int4, 8),
        (np.bool_, 2),
        (np.bool_, np.nan),
        (np.float32, 1j),
        (np.float32, 10**400),
        (np.float16, 1e10),
        (np.float16, 65520),
        (jnp.bfloat16, 1e39),
        (jnp.float8_e4m3fn, np.inf),
        (jnp.float8_e4m3fn, 500),
        (jnp.float4_e2m1fn, 100),
        (jnp.float4_e2m1fn, np.inf),
        (jnp.float4_e2m1fn, np.nan),
        (np.complex64, 1e300j),
    ],
    ids=lambda value: str(value)[:30],
)
def test_scalars_that_do_not_fit(dtype, value, xp):
    with pytest.raises(ValueError, match=f"fill: `value` does not fit in {np.dtype(dtype)}"):
        xo.fill(xp.zeros(2, dtype), value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (300, np.uint8([44])),
        (-2.7, np.int8([-2])),
        (2j, np.array([True])),
        (2**63, np.uint64([2**63])),
    ],
)
def test_arrays_that_are_not_numpys_are_cast(value, expected, other_backend):
    with jax.enable_x64(True):
        known = np.array(value)
        for backend in (other_backend, backends.ALL["jax"]):
            x, array = map(backend.asarray, (np.zeros_like(expected), known.view(known.dtype.name)))
            assert_same(backend.to_numpy(xo.fill(x, array)), expected)


TAKE_AN_ARRAY = {
    "fill": lambda x, values: xo.fill(x, values[1, ...]),
    "fill_diagonal": xo.fill_diagonal,
    "shift": lambda x, values: xo.shift(x, 1, 0, fill_value=values),
    "repeat": lambda x, values: xo.repeat(x, 1, 0, output_size=4, fill_value=values),
    "compress": lambda x, values: xo.compress(x, where=[True] * 3, axis=0, fill_value=values),
    "pack": lambda x, values: xo.pack(x[None], [1], output_size=2, fill_value=values),
    "unpack": lambda x, values: xo.unpack(x, [1], max_length=2, fill_value=values),
    "segment_reduce": lambda x, v: xo.segment_reduce(x, "max", counts=[0], fill_value=v[1, ...]),
}


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (np.uint8, [1, 300, 2]),
        (np.uint8, [1, -1, 2]),
        (np.int32, [1, np.nan, 2]),
        (np.int32, [1, 2.0**31, 2]),
        (np.int32, np.uint64([1, 2**63, 2])),
        (np.int8, np.array([1, 200, 2], jnp.bfloat16)),
        (np.float16, [np.inf, 1e10, np.nan]),
        (np.float32, [1, 2j, 2]),
        (np.bool_, [0, 0.5, 1]),
        (jnp.float8_e4m3fn, [1, np.inf, np.nan]),
    ],
    ids=str,
)
@pytest.mark.parametrize("op", TAKE_AN_ARRAY)
def test_a_numpy_array_must_fit_like_a_scalar(op, dtype, values):
    with pytest.raises(ValueError, match=f"^{op}: `.*value` does not fit in {np.dtype(dtype)}"):
        TAKE_AN_ARRAY[op](np.zeros((3, 3), dtype), np.array(values))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([-2.7, 127.9], np.int8([-2, 127])),
        ([1 + 0j, 0j], np.array([True, False])),
        ([-np.inf, 65504.0], np.float16([-np.inf, 65504])),
        ([np.inf + 1j, 2], np.complex64([np.inf + 1j, 2])),
        ([], np.uint8([])),
    ],
)
def test_a_numpy_array_that_fits_is_cast(values, expected, xp):
    x = xp.zeros((len(values),) * 2, expected.dtype)
    assert_same(xo.fill_diagonal(x, np.array(values)).diagonal(), expected)


def test_an_added_numpy_array_must_fit():
    with pytest.raises(ValueError, match="`value` does not fit in uint8, got 300"):
        xo.add_diagonal(np.zeros((2, 2), np.uint8), np.array([1, 300]))


def test_wrapped_diagonal_of_a_view():
    base = np.zeros((7, 4))
    result = xo.fill_diagonal(base[:, :2], 1, wrap=True)
    assert np.argwhere(result).tolist() == [[0, 0], [1, 1], [3, 0], [4, 1], [6, 0]]
    assert not base.any()


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, jnp.bfloat16, jnp.float8_e5m2, jnp.int4])
@pytest.mark.parametrize(
    ("call", "reference", "shape"),
    [
        (xo.fill, np.full_like, TALL),
        (lambda x, _: xo.zero(x), lambda x, _: np.zeros_like(x), TALL),
        (xo.fill_diagonal, diagonal_filled, TALL),
        (partial(xo.fill_diagonal, wrap=True), partial(diagonal_filled, wrap=True), TALL),
        (partial(xo.fill, where=ODD), lambda x, v: np.where(ODD, v, x), TALL),
        (partial(xo.fill_diagonal, **PLANE), partial(loop_diagonal, **PLANE), (2, 256, 512)),
        (xo.add_diagonal, partial(loop_diagonal, adds=True), TALL),
    ],
    ids=["fill", "zero", "diagonal", "wrapped", "where", "batched", "added"],
)
def test_a_donated_buffer_is_reused(call, reference, shape, dtype):
    ones, value = np.ones(shape, dtype), np.array(2, dtype)
    x = jnp.ones(ones.shape, dtype)
    program = jax.jit(call, donate_argnums=0).lower(x, value).compile()
    memory = program.memory_analysis()
    assert memory.alias_size_in_bytes == memory.output_size_in_bytes > 0
    assert memory.temp_size_in_bytes < memory.output_size_in_bytes / 8
    address = x.unsafe_buffer_pointer()
    result = program(x, value)
    assert result.unsafe_buffer_pointer() == address
    assert_same(result, reference(ones, value))


def test_add_diagonal_fuses_with_a_sum():
    x = np.ones((4, 300, 300), np.float32)
    text = compiled_text(lambda x: xo.add_diagonal(x, 2, axes=(1, 2)).sum(-1), x)
    assert not re.search(r" (scatter|while)\(", text)


def loop_code(value, scale, zero_point, dtype):
    with np.errstate(over="ignore"):
        quotient = float(np.float32(value) / np.float32(scale))
    limits = jnp.iinfo(dtype)
    steps = round(min(max(quotient, -1e30), 1e30))
    return min(max(steps + int(zero_point), limits.min), limits.max)


@pytest.mark.parametrize(
    "dtype", [jnp.int4, np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]
)
def test_quantized_codes_are_exact(dtype):
    limits = jnp.iinfo(dtype)
    zero_points = np.array([limits.min, 1, limits.max - 1, limits.max], dtype)
    magnitudes = [0, 0.25, 0.75, 1.25, 100, 2.0**30, 2.0**31, 2.0**62, 2.0**63, 3e38, np.inf]

    def call(x, value, scale, zero_point):
        return xo.fill_quantized(x, value, scale=scale, zero_point=zero_point, axis=-1)

    x = np.zeros((2, 4), dtype)
    with jax.enable_x64(limits.bits == 64):
        for value in [*magnitudes, *(-magnitude for magnitude in magnitudes)]:
            codes = [loop_code(value, 0.5, point, dtype) for point in zero_points]
            expected = np.array([codes] * 2, dtype)
            assert_same(call(x, value, 0.5, zero_points), expected)
            assert_same(call(jnp.asarray(x), value, 0.5, zero_points), expected)
            assert_same(jax.jit(call)(x, value, 0.5, zero_points), expected)


@pytest.mark.parametrize("traced", ["value", "scale", "both"])
def test_quantized_ties_use_true_division(traced):
    scale = np.float32(0.3)
    values = (np.arange(-500, 500, dtype=np.float32) + 0.5) * scale

    def codes(values, scale):
        x = jnp.zeros((), np.int32)
        return jax.vmap(lambda v: xo.fill_quantized(x, v, scale=scale, zero_point=0))(values)

    result = jax.jit(
        lambda v, s: codes(values if traced == "scale" else v, scale if traced == "value" else s)
    )(values, scale)
    assert result.tolist() == [loop_code(value, scale, 0, np.int32) for value in values]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_quantized_ties_with_a_scale_for_each_channel(backend):
    scales = np.float32(3) / (np.arange(4000, dtype=np.float32) + 0.5)
    x = backend.asarray(np.zeros(4000, np.int32))

    def call(x, scales):
        return xo.fill_quantized(x, 3, scale=scales, zero_point=0, axis=0)

    compilers = {"jax": jax.jit}
    if "torch-cuda" in backends.ALL:
        compilers["torch-cuda"] = backends.torch.compile
    for function in {call, compilers.get(backend.name, lambda f: f)(call)}:
        codes = backend.to_numpy(function(x, backend.asarray(scales)))
        assert codes.tolist() == [loop_code(3, scale, 0, np.int32) for scale in scales]


def test_quantized_traced_nan_gives_the_zero_point():
    call = jax.jit(lambda v: xo.fill_quantized(np.zeros(2, np.uint8), v, scale=1, zero_point=9))
    assert_same(call(np.nan), np.uint8([9, 9]))


def test_quantized_sequences_mix_known_and_traced():
    def call(scale, point):
        x = np.zeros(2, np.uint8)
        return xo.fill_quantized(x, 3, scale=[scale, 1], zero_point=(5, point), axis=0)

    assert_same(jax.jit(call)(0.5, 7), np.uint8([11, 10]))
