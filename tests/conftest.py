import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

# Must precede the first use of a backend.
chex.set_n_cpu_devices(2)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture(params=[np, jnp], ids=["numpy", "jax"])
def xp(request):
    return request.param


@pytest.fixture(autouse=True, scope="module")
def _release_executables():
    # Each holds memory maps, of which a process may have only so many.
    yield
    jax.clear_caches()
