"""Every dtype that the installed libraries have, and awkward values of each."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

# Stands for JAX's PRNG keys. The host holds the two words of each as one number.
KEY = np.dtype(np.uint64, metadata={"key": True})
JAX_DTYPES = sorted(
    {np.dtype(value) for value in vars(jnp).values() if isinstance(value, type(jnp.float32))},
    key=str,
)


@functools.cache
def jax_can_run(dtype, function=None):
    """JAX names some dtypes before XLA takes them, or computes with them."""
    try:
        jax.jit(function or _flipped_and_widened)(np.zeros(2, dtype)).block_until_ready()
    except (ValueError, jax.errors.JaxRuntimeError):
        return False
    return True


def jax_can_add(dtype):
    return jax_can_run(dtype, _doubled)


def _flipped_and_widened(x):
    return jnp.flip(x).astype(np.complex64)


def _doubled(x):
    return x + x


def kind_of(dtype):
    if dtype is KEY:
        return "key"
    kinds = {np.bool_: "bool", np.integer: "integer", np.floating: "floating"}
    return next((kinds[kind] for kind in kinds if jnp.issubdtype(dtype, kind)), "complex")


def has_zero(dtype):
    return dtype is not KEY and np.zeros(1).astype(dtype)[0] == 0


def has_nan(dtype):
    return bool(np.isnan(np.array(np.nan).astype(dtype)))


def widened(array):
    """The same numbers in 64 bits, where NumPy can compute with them."""
    array, kind = np.asarray(array), kind_of(np.asarray(array).dtype)
    if kind in ("floating", "complex"):
        return array.astype(np.float64 if kind == "floating" else np.complex128)
    return array if array.dtype == np.uint64 else array.astype(np.int64)


def draw_values(rng, shape, dtype, *, subnormal=True, tame=False):
    """Ordinary values, among which none, a few or all are awkward."""
    if kind_of(dtype) == "complex":
        values, part = np.empty(shape, dtype), jnp.finfo(dtype).dtype
        for place in (0, 1):
            parts = values.reshape(-1).view(part)
            parts[place::2] = draw_values(rng, values.size, part, subnormal=subnormal, tame=tame)
        return values
    ordinary, awkward = _ordinary(rng, shape, dtype), _awkward(dtype, subnormal)
    if tame:
        return ordinary
    # With only some kinds at a time, a NaN does not hide what happens to the others.
    chosen = rng.choice(awkward, rng.choice([1, 3, len(awkward)]))
    share = rng.choice([0, min(2 / max(ordinary.size, 1), 0.3), 0.3, 0.3, 1])
    return np.where(rng.random(shape) < share, rng.choice(chosen, shape), ordinary)


def _ordinary(rng, shape, dtype):
    if kind_of(dtype) == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if kind_of(dtype) != "floating":
        limits = jnp.iinfo(dtype)
        low, high = int(limits.min), int(limits.max)
        if rng.random() < 0.5:
            low, high = max(low, -9), min(high, 9)
        wide = np.uint64 if low == 0 else np.int64
        return np.asarray(rng.integers(low, high, shape, wide, endpoint=True)).astype(dtype)
    limits = jnp.finfo(dtype)
    values = [
        rng.standard_normal(shape),
        rng.integers(-3, 4, shape),  # These have ties.
        np.full(shape, 0.1),  # Added one by one, equal terms gather the most error.
    ][rng.choice(3, p=[0.5, 0.25, 0.25])]
    values = values if has_zero(dtype) else np.abs(values) + 0.5
    return np.asarray(np.clip(values, float(limits.min), float(limits.max))).astype(dtype)


def _awkward(dtype, subnormal):
    if kind_of(dtype) == "bool":
        return np.array([False, True])
    if kind_of(dtype) != "floating":
        low, high = int(jnp.iinfo(dtype).min), int(jnp.iinfo(dtype).max)
        # Neither float32 nor float64 holds the last four.
        numbers = low, high, 0, -1, low + 1, high - 1, 2**24 + 1, 2**53 + 1
        return np.array([number for number in numbers if low <= number <= high], dtype)
    limits = jnp.finfo(dtype)
    numbers = [np.nan, np.nan, np.inf, -np.inf, -0.0, -0.0, -float(limits.max), float(limits.max)]
    if subnormal:
        numbers += [float(limits.smallest_subnormal), -float(limits.smallest_normal) / 2]
    with np.errstate(all="ignore"):
        held = np.array(numbers).astype(dtype)
    return held[np.isclose(held.astype(float), numbers, rtol=0, atol=0, equal_nan=True)]
