"""`segment_reduce` with indices and weights, and `group`, beside other libraries' own functions."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental import checkify
from jax.sharding import PartitionSpec as P

import xla_ops as xo
from tests.support import backends
from tests.support.helpers import assert_same, built_for, loop_gather, numbered
from tests.support.meshes import assert_sharded, make_mesh, put

RNG = np.random.default_rng(0)
COUNTS = np.int32([*RNG.geometric(0.1, 400) - 1, 3000])
OFFSETS = np.cumulative_sum(COUNTS, dtype=np.int32, include_initial=True)
INDICES = RNG.integers(0, 300, COUNTS.sum(), np.int32)
WEIGHTS = RNG.random(len(INDICES), np.float32)
each_lowering = pytest.mark.parametrize("lowering", ["native", "cuda"])


def gathered(x, weights):
    return xo.segment_reduce(x, offsets=OFFSETS, indices=INDICES, weights=weights)


def with_gradients(function, x, weights, cotangent):
    result, pull_back = jax.vjp(function, x, weights)
    return result, *pull_back(cotangent)


def assert_close(actual, expected):
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4)


# Around the widths of vectors, and of the strips that the kernel keeps in registers.
@pytest.mark.parametrize("width", [1, 3, 4, 7, 8, 9, 16, 50, 112, 113, 300])
def test_values_and_gradients_match_scipys_csr_product(width):
    x, cotangent = (RNG.random((rows, width), np.float32) for rows in (300, len(COUNTS)))
    matrix = scipy.sparse.csr_array((np.float64(WEIGHTS), INDICES, OFFSETS), (len(COUNTS), 300))
    dots = (x[INDICES] * cotangent.repeat(COUNTS, 0)).sum(1)
    found = with_gradients(gathered, x, WEIGHTS, cotangent)
    assert_close(found, (matrix @ x, matrix.T @ cotangent, dots))


@each_lowering
def test_heads_match_segment_sum(lowering):
    def by_ids(x, weights):
        ids = np.repeat(np.arange(len(COUNTS)), COUNTS)
        return jax.ops.segment_sum(x[INDICES] * weights[..., None], ids, len(COUNTS))

    shapes = (300, 3, 10), (len(INDICES), 3), (len(COUNTS), 3, 10)
    arrays = [jnp.asarray(RNG.random(shape, np.float32)) for shape in shapes]
    ours = built_for(lowering, lambda *arrays: with_gradients(gathered, *arrays), *arrays)
    assert_close(ours(*arrays), with_gradients(by_ids, *arrays))


if "torch" in backends.ALL:

    @pytest.mark.parametrize("how", ["sum", "mean", "max"])
    def test_values_and_gradients_match_embedding_bag(how):
        torch = backends.torch
        x, weights = torch.rand(300, 20, requires_grad=True), torch.tensor(WEIGHTS).requires_grad_()
        indices, offsets, cotangent = (
            torch.tensor(INDICES),
            torch.tensor(OFFSETS),
            torch.rand(401, 20),
        )
        leaves, weights = ((x, weights), weights) if how == "sum" else ((x,), None)
        ours = xo.segment_reduce(
            x, how, offsets=offsets, indices=indices, weights=weights, fill_value=0
        )
        theirs = torch.nn.functional.embedding_bag(
            indices, x, offsets, mode=how, per_sample_weights=weights, include_last_offset=True
        )
        assert_close(
            *(
                (each.detach(), *torch.autograd.grad(each, leaves, cotangent))
                for each in (ours, theirs)
            )
        )


@each_lowering
@pytest.mark.parametrize(("how", "width"), [("sum", 1), ("sum", 4), ("max", 2)])
@pytest.mark.sampled
def test_a_row_that_is_named_a_million_times_has_an_accurate_gradient(lowering, how, width):
    # At a regular stride, which a poor hash would put into one spare row.
    indices, x = jnp.tile(jnp.int32([1, 1, 1, 0]), 2**19), jnp.ones((3, width))
    arrays = x, jnp.ones_like(indices), indices
    gradient = jax.grad(lambda x, n, i: 0.1 * xo.segment_reduce(x, how, counts=n, indices=i).sum())
    found = built_for(lowering, gradient, *arrays)(*arrays)
    np.testing.assert_allclose(found[:, -1], [0.1 * 2**19, 0.3 * 2**19, 0], rtol=1e-4)


@pytest.mark.cpu_only
def test_nothing_as_large_as_the_gathered_rows_is_stored():
    x, cotangent = jnp.ones((300, 64)), jnp.ones((len(COUNTS), 64))
    function = jax.jit(lambda *arrays: with_gradients(gathered, *arrays))
    memory = function.lower(x, WEIGHTS, cotangent).compile().memory_analysis()
    assert memory.temp_size_in_bytes < INDICES.nbytes * 4


@pytest.mark.cpu_only
@pytest.mark.parametrize("how", ["sum", "max"])
def test_a_table_that_vmap_shares_is_not_copied(how):
    x, indices = numbered(5000, 8), RNG.integers(-1, 5001, (200, 6), np.int32)
    counts = RNG.integers(-1, 4, (200, 3), np.int32)
    mapped = jax.vmap(
        lambda x, n, i: xo.segment_reduce(x, how, counts=n, indices=i, check=False), (None, 0, 0)
    )
    expected = [loop_gather(x, how, *pair) for pair in zip(counts, indices, strict=True)]
    assert_same(mapped(x, counts, indices), np.stack(expected))
    gradient = jax.jit(jax.grad(lambda *arrays: mapped(*arrays).sum()))
    memory = gradient.lower(x, counts, indices).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 5 * x.nbytes


def test_a_narrow_table_is_not_converted_for_a_few_rows():
    function = jax.jit(
        lambda x, i: xo.segment_reduce(x, counts=[2, 1], indices=i, padding_index=-1)
    )
    x, indices = jnp.arange(80_000, dtype=np.float16).reshape(-1, 8) % 9, np.int32([1, -1, 2])
    assert_same(function(x, indices), x[1:3])
    assert function.lower(x, indices).compile().memory_analysis().temp_size_in_bytes < x.nbytes


@each_lowering
def test_entries_that_are_left_out_touch_nothing(lowering):
    def function(x, weights, indices):
        def call(x, weights):
            return xo.segment_reduce(
                x, counts=[2, 1], indices=indices, weights=weights, check=False
            )

        return with_gradients(call, x, weights, jnp.float32([1, np.inf]))

    arrays = (
        jnp.float32([np.nan, 2, np.nan]),
        jnp.float32([3, *[np.nan] * 3]),
        jnp.int32([1, -1, 3, 0]),
    )
    found = built_for(lowering, function, *arrays)(*arrays)
    assert [each.tolist() for each in found] == [[6, 0], [0, 3, 0], [2, 0, 0, 0]]


def test_a_mean_and_an_extreme_forget_the_entries_that_are_left_out(backend):
    x = backend.asarray(np.float32([-np.inf, 2, 4]))
    options = {"counts": [3, 1], "indices": [1, 9, 2, -1], "check": False, "fill_value": 7}
    assert backend.to_numpy(xo.segment_reduce(x, "mean", **options)).tolist() == [3, 7]
    assert backend.to_numpy(xo.segment_reduce(x, "min", **options)).tolist() == [2, 7]


def test_an_entry_that_is_left_out_does_not_tie():
    def top(x):
        return xo.segment_reduce(x, "max", counts=[2], indices=[5, 0], check=False)[0]

    assert jax.grad(top)(jnp.float32([-np.inf])).tolist() == [1]


def test_known_weights_do_not_wrap(xp):
    with pytest.raises(ValueError, match=r"`weights` does not fit in uint\d+, got -1"):
        xo.segment_reduce(xp.ones(2, np.uint8), counts=[2], weights=np.array([1, -1]))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_that_were_made_with_x64_do_not_wrap_without_it(dtype):
    with jax.enable_x64(True):
        wide = jnp.array([0, 2**32 + 1, 2], dtype)

    def call(wide):
        options = {"counts": [3], "indices": wide, "check": False}
        reduced = (
            xo.segment_reduce(jnp.float32([1, 9, 3]), how, **options) for how in ("mean", "max")
        )
        return *reduced, *xo.group(wide, 3, check=False)[1:]

    for function in (call, jax.jit(call)):
        assert [each.tolist() for each in function(wide)] == [[2], [3], [1, 0, 1], False]


@pytest.mark.parametrize(("count", "is_fine"), [(0, True), (1, False)])
def test_check_lets_an_empty_table_have_only_padding(count, is_fine):
    def call(indices):
        return xo.segment_reduce(jnp.ones(0), counts=[count], indices=indices, check=True)

    assert (jax.jit(checkify.checkify(call))(jnp.int32([5, 0]))[0].get() is None) == is_fine


def test_the_gradient_of_a_sharded_table_reaches_its_last_row():
    mesh, indices = make_mesh("Auto", (2,)), np.arange(1032, dtype=np.int32) % 32

    def gradient(x, cotangent, indices):
        sums = functools.partial(xo.segment_reduce, counts=[258] * 4, indices=indices, axis=1)
        return jax.vjp(sums, x)[1](cotangent)[0]

    arrays = (put(np.ones((3, n), np.float16), mesh, None, "a") for n in (32, 4))
    found = jax.jit(gradient)(*arrays, put(indices, mesh))
    assert_same(found, np.tile(np.float16(np.bincount(indices)), (3, 1)))


def test_indices_after_the_last_run_are_not_checked(backend):
    result = xo.segment_reduce(backend.asarray(numbered(2)), counts=[1], indices=[1, -1, 2**70])
    assert backend.to_numpy(result).tolist() == [2]


@pytest.mark.parametrize(
    ("call", "good", "bad", "message"),
    [
        (
            lambda i: xo.segment_reduce(i * 1.0, counts=[2], indices=i, check=True),
            [2, 0, -1],
            [2, 3, 0],
            "`indices` must be at least 0 and less than the length of the axis, 3",
        ),
        (lambda i: xo.group(i, 2, check=True).order, [2, 0, 1], [2, -2, 0], "must be in -1..2"),
    ],
)
@backends.needs_dask
def test_check_reports_traced_integers(call, good, bad, message):
    with jax.numpy_dtype_promotion("standard"):
        checked = jax.jit(checkify.checkify(call))
        assert checked(jnp.int32(good))[0].get() is None
        assert message in checked(jnp.int32(bad))[0].get()
    ways = [lambda values: backends.from_dask(call(backends.to_dask(np.int32(values))))]
    if "torch" in backends.ALL:
        ways.append(lambda values: backends.torch.func.vmap(call)(backends.torch.tensor([values])))
    for way in ways:
        way(good)
        with pytest.raises(ValueError, match=message):
            way(bad)


@pytest.mark.parametrize("place", [0, 1])
def test_a_weighted_sum_is_linear_in_each_factor_on_an_explicit_mesh(place):
    arrays = [numbered(4), numbered(4) + 1]

    def function(factor):
        x, weights = (factor, arrays[1]) if place == 0 else (arrays[0], factor)
        return xo.segment_reduce(x, counts=[3, 1], indices=[3, 3, 0, 1], weights=weights)

    with jax.set_mesh(mesh := make_mesh("Explicit", (2,))):
        arrays, cotangent = [put(each, mesh, "a") for each in arrays], put(numbered(2), mesh, "a")
        (found,) = jax.linear_transpose(function, arrays[place])(cotangent)
        softmax = jax.linear_transpose(lambda x: xo.segment_softmax(x, counts=[4]), arrays[0])
        # It is not linear. JAX refuses it as it refuses `x * x`, in some releases by an assertion.
        with pytest.raises((AssertionError, NotImplementedError, RuntimeError, TypeError)):
            softmax(arrays[0])
    assert found.tolist() == [[4, 10, 0, 5], [4, 4, 1, 4]][place]
    assert_sharded(found, mesh, "a")


def test_a_replicated_table_in_shard_map_gets_the_sum_of_the_gradients():
    def local(x, indices, weights):
        return xo.segment_reduce(x, counts=[2], indices=indices, weights=weights)

    mesh, specs = make_mesh("Auto", (2,)), (P(), P("a"), P("a"))
    mapped = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=P("a"))
    arrays = jnp.float32([1, 10]), jnp.int32([0, 1, 1, 1]), jnp.float32([1, 2, 3, 4])
    gradients = jax.grad(lambda *arrays: mapped(*arrays).sum(), (0, 2))(*arrays)
    assert [each.tolist() for each in gradients] == [[1, 9], [1, 10, 10, 10]]


@pytest.mark.parametrize("segments", [1, 50, 100_000])
def test_group_is_numpys_stable_argsort(backend, segments):
    ids = RNG.integers(0, segments + 1, 40_000, np.int32)
    array = backends.da.from_array(ids, 9999) if backend.name == "dask" else backend.asarray(ids)
    order, counts, ok = map(backend.to_numpy, xo.group(array, segments))
    assert_same(order, np.argsort(ids, stable=True).astype(np.int32))
    assert_same(counts, np.bincount(ids, minlength=segments + 1)[:-1].astype(np.int32))
    assert_same(ok, np.array(True))


def test_group_and_indices_make_an_unsorted_segment_sum():
    def ours(x, ids):
        groups = xo.group(ids, 7)
        return xo.segment_reduce(x, counts=groups.counts, indices=groups.order)

    x, ids = numbered(100, 3), RNG.integers(-1, 8, 100, np.int32)
    assert_same(jax.jit(ours)(x, ids), jax.ops.segment_sum(x, ids, 7))
