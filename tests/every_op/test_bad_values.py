"""With default arguments, a bad count or index gives the same error everywhere, or poison."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.experimental import checkify
from jax.sharding import PartitionSpec as P

import xla_ops as xo
from tests.differential.values import JAX_DTYPES, jax_can_run
from tests.support import backends
from tests.support.helpers import assert_same, jax_can_raise, numbered  # noqa: F401  For `skipif`.
from tests.support.hosts import no_kernels
from tests.support.meshes import collectives, make_mesh, put

V = np.float32([1, 2, 4, 8, 16, 32])
WIDENED = ("uint2", "float6_e2m3fn")
# JAX chooses the type.
AT_RUN_TIME = (jax.errors.JaxRuntimeError, ValueError)
CUT = "Pass `check=False` to cut what does not fit."
ZERO = "Pass `check=False` to take it as 0."
STRAY = "Name padding with `padding_index=`, or pass `check=False` to leave such entries out."
# Each call takes `x` and the integers.
FAULTS = {
    "large sum": (
        lambda x, n, **check: xo.repeat(x[:3], n, output_size=3, **check),
        np.int32([2, 2, 2]),
        f"repeat: `repeats` sums to 6, more than `output_size` 3. {CUT}",
    ),
    "shared count": (
        lambda x, n, **check: xo.repeat(x, n, output_size=9, fill_value=0, **check),
        np.int32([2]),
        f"repeat: `repeats` sums to 12, more than `output_size` 9. {CUT}",
    ),
    "sum that wraps": (
        lambda x, n, **check: xo.segment_cumsum(x, counts=n, **check),
        np.uint32([2**32 - 1, 2]),
        f"segment_cumsum: `counts` sums to {2**32 + 1}, more than the length of the axis, 6. {CUT}",
    ),
    "empty result": (
        lambda x, n, **check: xo.compress(x, where=n > 0, output_size=0, **check),
        np.int32([0, 0, 1, 0, 0, 0]),
        f"compress: `where` sums to 1, more than `output_size` 0. {CUT}",
    ),
    "negative in a batch": (
        lambda x, n, **check: xo.segments(n, output_size=2, **check).ids,
        np.int8([[2, 0], [-3, 9]]),
        f"segments: `counts` must not be negative, got -3 at index (1, 0). {ZERO}",
    ),
    "long run": (
        lambda x, n, **check: xo.unpack(x, offsets=n, max_length=2, **check),
        np.int32([1, 2, 5]),
        "unpack: `offsets` gives run 1 a length of 3, more than `max_length` 2. "
        "Pass `check=False` to cut a long run in `unpack`, or to pad its row in `pack`.",
    ),
    "decrease": (
        lambda x, n, **check: xo.segment_softmax(x, offsets=n, **check),
        np.int32([0, 3, 2, 7]),
        "segment_softmax: `offsets` must not decrease, but falls to 2 at index 2. "
        "Pass `check=False` to take their running maximum.",
    ),
    "late end": (
        lambda x, n, **check: xo.pack(x[None, :], offsets=n, output_size=4, **check),
        np.int32([3, 5]),
        f"pack: `offsets` ends at 5, more than `output_size` 4. {CUT}",
    ),
    "known index": (
        lambda x, n, **check: xo.segment_reduce(x[:3], counts=n, indices=[0, 7, 1], **check),
        np.int32([3]),
        "segment_reduce: `indices` must be at least 0 and less than the length of the axis, 3, "
        f"got 7 at index 1. {STRAY}",
    ),
    "index beside padding": (
        lambda x, n, **check: xo.segment_reduce(
            x, offsets=[1, 4], indices=n, padding_index=-1, **check
        ),
        np.int32([9, -1, 5, -2, 9]),
        "segment_reduce: `indices` must be at least 0 and less than the length of the axis, 6, "
        f"got -2 at index 3. {STRAY}",
    ),
    "id": (
        lambda x, n, **check: xo.group(n, 2, **check).counts,
        np.int32([2, -1, 3]),
        "group: `segment_ids` must be in -1..2, got 3 at index 2. "
        "Mark padding with -1 or 2, or pass `check=False` to drop all other ids too.",
    ),
}
each_fault = pytest.mark.parametrize("name", FAULTS)
needs_kernels = pytest.mark.skipif("not jax_can_raise()", reason="only a CPU's kernel can raise")


def raises(error, message):
    return pytest.raises(error, match=f"{re.escape(message)}($|\n)")


@each_fault
def test_known_and_lazy_values_raise(name, backend):
    call, integers, message = FAULTS[name]
    with raises(ValueError, message):
        backend.to_numpy(call(backend.asarray(V), backend.asarray(integers)))


@each_fault
def test_numpys_pass_over_known_values_raises_alike(name):
    call, integers, message = FAULTS[name]
    with no_kernels(), raises(ValueError, message):
        call(V, integers)


@needs_kernels
@each_fault
def test_a_jitted_program_raises_alike(name):
    call, integers, message = FAULTS[name]
    with raises(AT_RUN_TIME, message):
        jax.jit(call)(V, integers).block_until_ready()


@needs_kernels
@pytest.mark.parametrize(
    "dtype", [t for t in JAX_DTYPES if t.name in WIDENED and jax_can_run(t)], ids=str
)
def test_an_empty_result_in_a_dtype_that_is_widened_keeps_its_check(dtype):
    call, integers, message = FAULTS["empty result"]
    with raises(AT_RUN_TIME, message):
        jax.jit(call)(jnp.asarray(V).astype(dtype), integers).block_until_ready()


@pytest.mark.parametrize("name", ["negative in a batch", "long run", "index beside padding"])
def test_checkify_reports_alike(name):
    call, integers, message = FAULTS[name]
    error, result = jax.jit(checkify.checkify(lambda n: call(V, n, check=True)))(integers)
    assert error.get().startswith(message.partition(". ")[0].replace("(1, 0)", "[1 0]"))
    assert_same(result, call(V, integers, check=False).astype(result.dtype))


def total(x, counts):
    return xo.repeat(x, counts, output_size=3).sum()


GOOD, BAD = np.int32([1, 0, 2]), np.int32([2, 2, 2])
NESTINGS = {
    "only a gradient": jax.grad(total),
    "checkpoint": jax.grad(jax.checkpoint(total)),
    "vmap": lambda x, n: jax.vmap(total, (None, 0))(x, jnp.stack([GOOD, n]))[1],
    "scan": lambda x, n: lax.scan(lambda _, n: (0, total(x, n)), 0, jnp.stack([GOOD, n]))[1][1],
    "gradient of scan": jax.grad(
        lambda x, n: lax.scan(lambda y, _: (y + total(x, n), 0), 0.0, length=2)[0]
    ),
    "second derivative": jax.hessian(lambda x, n: xo.segment_softmax(x, counts=n)[0]),
}


@needs_kernels
@pytest.mark.parametrize("name", NESTINGS)
def test_the_error_survives_transformations(name):
    function = jax.jit(NESTINGS[name])
    before = function(V[:3], GOOD)
    with pytest.raises(AT_RUN_TIME, match="sums to 6, more than"):
        function(V[:3], BAD).block_until_ready()
    assert_same(function(V[:3], GOOD), before)


@pytest.mark.parametrize("name", NESTINGS)
def test_poison_survives_transformations(name):
    exported = export.export(jax.jit(NESTINGS[name]))(V[:3], GOOD)
    assert "xla_ops_" not in "".join(re.findall("custom_call @.*", exported.mlir_module()))
    assert np.isfinite(exported.call(V[:3], GOOD)).all()
    assert np.isnan(exported.call(V[:3], BAD)).all()


def test_code_that_does_not_run_does_not_raise():
    def call(x, counts, times):
        in_a_loop = lax.fori_loop(0, times, lambda _, y: y + total(x, counts), 1.0)
        return in_a_loop + lax.cond(times > 0, total, lambda *_: np.float32(2), x, counts)

    assert jax.jit(call)(V[:3], BAD, 0) == 3


def test_the_check_adds_no_effect_and_no_callback():
    traced = jax.jit(jax.value_and_grad(total)).trace(V[:3], GOOD)
    assert not traced.jaxpr.effects
    assert "callback" not in traced.lower().as_text()


def test_a_sum_that_falls_short_is_padded():
    assert jax.jit(lambda n: xo.repeat(V[:3], n, output_size=4))(GOOD).tolist() == [1, 4, 4, 0]


@pytest.mark.parametrize(
    ("call", "good", "expected"),
    [
        (lambda x, n: xo.repeat(x, n, output_size=x.size), [2, 0, 1], [1, 1, 4]),
        (lambda x, n: xo.repeat(x, 2, output_size=2 * n.size), [0, 0, 0], [1, 1, 2, 2, 4, 4]),
        (
            lambda x, n: xo.unpack(x, offsets=n, max_length=3),
            [1, 1, 3],
            [[0, 0, 0], [2, 4, 0]],
        ),
        (lambda x, n: xo.segment_reduce(x, counts=[2], indices=n), [2, 2, 9], [8]),
    ],
)
def test_symbolic_lengths_are_checked(call, good, expected):
    m, n = export.symbolic_shape("m, n")
    is_repeat_by_element = good == [2, 0, 1]
    types = [((m,), np.float32), ((m if is_repeat_by_element else n,), np.int32)]
    exported = export.export(jax.jit(call))(*(jax.ShapeDtypeStruct(*each) for each in types))
    assert exported.call(V[:3], np.int32(good)).tolist() == expected
    bad = np.int32([3, 3, 4] if is_repeat_by_element else [3, 4])
    assert np.isnan(exported.call(V[:3], bad)).all()


def with_collectives(x, counts):
    """Each of four examples has its own device, and all of them feed one sum."""
    rows = xo.repeat(x - x.mean(0, keepdims=True), counts, 1, output_size=3, batch_dims=1)
    return rows.sum(), rows


def by_shard(x, counts):
    rows = xo.repeat(x - lax.pmean(x, "a"), counts, 1, output_size=3, batch_dims=1)
    return lax.psum(rows.sum(), "a"), rows


@pytest.mark.parametrize("kind", ["Auto", "Explicit", "shard_map"])
@pytest.mark.sampled
@pytest.mark.cpu_only
def test_one_bad_shard_among_collectives_neither_hangs_nor_aborts(kind):
    mesh = make_mesh("Auto" if kind == "shard_map" else kind, (4,))
    mapped = jax.shard_map(by_shard, mesh=mesh, in_specs=P("a"), out_specs=(P(), P("a")))
    step = jax.jit(
        jax.value_and_grad(mapped if kind == "shard_map" else with_collectives, has_aux=True)
    )
    x, counts = put(numbered(4, 3), mesh, "a"), put([GOOD, GOOD, BAD, GOOD], mesh, "a")
    with jax.set_mesh(mesh):
        for _ in range(1000):
            (loss, rows), gradient = jax.block_until_ready(step(x, counts))
    assert np.isnan(rows).all(1).tolist() == np.isnan(rows).any(1).tolist() == [0, 0, 1, 0]
    assert np.isnan(loss)
    assert np.isnan(gradient).all()


@pytest.mark.thinned("kind")
@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, n, **check: xo.repeat(x, n, output_size=2048, **check),
        lambda x, n, **check: xo.unpack(x, offsets=n, max_length=4, **check),
        lambda x, n, **check: xo.segment_reduce(x, counts=[9, 500], indices=n, **check),
        lambda x, n, **check: xo.group(n, 9, **check).order,
    ],
)
@pytest.mark.sampled
@pytest.mark.cpu_only
def test_the_check_adds_at_most_one_small_collective(call, kind):
    mesh = make_mesh(kind, (4,))
    arrays = put(numbered(1024), mesh, "a"), put(np.zeros(1024, np.int32), mesh, "a")
    checked, unchecked = (
        collectives(jax.jit(lambda *a, c=check: call(*a, check=c)).lower(*arrays).compile())
        for check in (None, False)
    )
    assert len(checked) <= len(unchecked) + 1
    assert sum(size for _, size in checked) <= sum(size for _, size in unchecked) + 4


@backends.needs_dask
def test_dask_checks_each_block_of_examples_alone():
    da = backends.da
    counts = da.from_array(np.int32([GOOD, GOOD, GOOD, [0, -1, 0]]), chunks=(2, 1))
    result = xo.repeat(da.ones((4, 3), chunks=(2, 3)), counts, 1, output_size=3, batch_dims=1)
    assert result[:2].compute(scheduler="synchronous").tolist() == [[1, 1, 1]] * 2
    with pytest.raises(ValueError, match=r"got -1 at index \(3, 1\)"):
        result[2:].compute(scheduler="synchronous")
