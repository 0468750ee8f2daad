"""The op table under the settings and tools that a user may turn on, on one device and sharded.

Each test takes its turn of the samples. `--cases 50` gives each of them all.
"""

import contextlib
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, jet

from tests.support.helpers import assert_same
from tests.support.meshes import make_mesh, put
from tests.support.transposes import reference_transpose, weights_for
from tests.tables.samples import CORE

pytestmark = pytest.mark.sampled


@contextlib.contextmanager
def configured(name, value):
    before = jax.config.values[name]
    jax.config.update(name, value)
    try:
        yield
    finally:
        jax.config.update(name, before)


SETTINGS = {
    "debug_nans": lambda: jax.debug_nans(True),
    "debug_infs": lambda: jax.debug_infs(True),
    "debug_key_reuse": lambda: jax.debug_key_reuse(True),
    "disable_jit": jax.disable_jit,
    "enable_checks": lambda: jax.enable_checks(True),
    "checking_leaks": jax.checking_leaks,
    "transfer_guard": lambda: jax.transfer_guard("disallow"),
    "compile_time_eval": jax.ensure_compile_time_eval,
    "default_device": lambda: jax.default_device(jax.devices("cpu")[1]),
    "size_one_axes": lambda: jax.remove_size_one_mesh_axis_from_type(True),
    "explicit_x64": lambda: configured("jax_explicit_x64_dtypes", "error"),
    "static_indices": lambda: configured("jax_check_static_indices", True),
    "gspmd": lambda: configured("jax_use_shardy_partitioner", False),
    "indirect_linearize": lambda: configured("jax_use_direct_linearize", False),
}


def in_x64_context(function):
    def inside(x):
        with jax.enable_x64(True):
            return function(x.astype(np.float64)).astype(x.dtype)

    return jax.jit(inside)


def checked(function):
    def run(x):
        error, result = checkify.checkify(jax.jit(function), checkify.all_checks)(x)
        error.throw()
        return result

    return run


def by_difference(linear_part):
    """A tool that gives the derivative at `x` along `x`, which with the constant part is `f(x)`."""
    return lambda function: lambda x: linear_part(function, x) + function(x * 0)


def second_taylor_term(function, x):
    with jax.numpy_dtype_promotion("standard"):  # `jet` itself mixes integers and floats.
        return jet.jet(function, (x,), ((2 * x, x),), factorial_scaled=False)[1][1]


def through_a_ref(function):
    def run(x):
        ref = jax.new_ref(x)
        return function(ref[...])

    return jax.jit(run)


# Each turns a function of `x` into one that must give the same.
TOOLS = {
    "x64_context": in_x64_context,
    "checkify": checked,
    "checkify_of_vmap": lambda f: checked(lambda x: jax.vmap(f)(x[None])[0]),
    "linearize": by_difference(lambda f, x: jax.linearize(f, x)[1](x)),
    "jet": by_difference(second_taylor_term),
    "named_vmap": lambda f: lambda x: jax.vmap(f, axis_name="i")(x[None])[0],
    "sequential_vmap": lambda f: (
        lambda x: jax.vmap(jax.custom_batching.sequential_vmap(f))(x[None])[0]
    ),
    "cond": lambda f: lambda x: lax.cond(x.sum() > 0, f, lambda x: f(-x), x),
    "closure_convert": lambda f: (
        lambda x: (lambda g, rest: g(x, *rest))(*jax.closure_convert(f, x))
    ),
    "ahead_of_time": lambda f: lambda x: jax.jit(f).trace(x).lower().compile()(x),
    "ref": through_a_ref,
}
# An explicit mesh refuses this one's result, whose length is odd.
SAMPLES = [sample for sample in CORE if "130" not in sample.label]
each_placement = pytest.mark.parametrize("placement", ["one device", "Auto", "Explicit"])


@pytest.fixture
def turn(request):
    """This test's share of some samples."""
    start, count = zlib.crc32(request.node.name.encode()), request.config.option.cases

    def share(samples):
        rotated = samples[start % len(samples) :] + samples[: start % len(samples)]
        return rotated[:: max(len(samples) // count, 1)][:count]

    return share


def placed(sample, placement):
    """The sample's arrays, with `x` sharded along its first even axis if there is a mesh."""
    if placement == "one device":
        return list(map(jnp.asarray, sample.arrays))
    mesh, even = make_mesh(placement, (2,)), [n % 2 == 0 for n in sample.x.shape]
    spec = [*[None] * even.index(True), "a"] if any(even) else []
    return [put(sample.x, mesh, *spec), *(put(operand, mesh) for operand in sample.operands)]


@each_placement
@pytest.mark.parametrize("setting", SETTINGS)
def test_settings(setting, placement, turn):
    for sample in turn(SAMPLES):
        arrays = placed(sample, placement)
        with SETTINGS[setting]():
            result = sample.call(*arrays)
        assert_same(result, sample.reference(*sample.arrays))
        if sample.x.dtype == np.float32:
            weights = weights_for(sample)
            cotangent = jax.device_put(weights, result.sharding)

            def pull_back(x, cotangent, *operands, call=sample.call):
                return jax.vjp(lambda x: call(x, *operands), x)[1](cotangent)[0]

            with SETTINGS[setting](), mesh_of(arrays[0], placement):
                gradient = jax.jit(pull_back)(arrays[0], cotangent, *arrays[1:])
            assert_same(gradient, reference_transpose(sample, sample.arrays, weights)[0])


def of_x(call, operands):
    return lambda x: call(x, *operands)


def mesh_of(x, placement):
    return jax.set_mesh(x.sharding.mesh) if placement == "Explicit" else contextlib.nullcontext()


@each_placement
@pytest.mark.parametrize("tool", TOOLS)
def test_tools(tool, placement, turn):
    samples = [sample for sample in SAMPLES if sample.x.dtype == np.float32]
    for sample in turn(samples):
        x, *operands = placed(sample, placement)
        with mesh_of(x, placement):
            result = TOOLS[tool](of_x(sample.call, operands))(x)
        np.testing.assert_array_equal(result, sample.reference(*sample.arrays))
