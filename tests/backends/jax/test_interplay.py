"""Particular meetings of an op with a setting, tool or kind of array of JAX's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, jet, sparse
from jax.experimental import pallas as pl
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import xla_ops as xo
from tests.support.helpers import assert_same, diagonal_filled, loop_repeat, numbered
from tests.support.meshes import assert_sharded, collectives, make_mesh, put
from tests.support.transposes import DIFFERENTIABLE, of_floats, reference_transpose, weights_for
from tests.tables.samples import each

pytestmark = pytest.mark.sampled

Y, COUNTS = np.float32([1, 2, 4, 8]), np.int32([1, 2, 0, 1])
# One call for each primitive of ours, and one for none, with where each result comes from.
MOVES = {
    "roll": (lambda x: xo.roll(x, 1), [3, 0, 1, 2]),
    "traced roll": (lambda x: jax.jit(xo.roll)(x, 2**30 + 1), [3, 0, 1, 2]),
    "ragged": (lambda x: xo.repeat(x, COUNTS), [0, 1, 1, 3]),
    "uniform": (lambda x: xo.repeat(x, 2), [0, 0, 1, 1, 2, 2, 3, 3]),
    "tile": (lambda x: xo.tile(x, 2), [0, 1, 2, 3] * 2),
    "flip": (xo.flip, [3, 2, 1, 0]),
}
each_move = pytest.mark.parametrize(("call", "sources"), MOVES.values(), ids=MOVES)


@pytest.mark.parametrize("outer", [False, True])
def test_x64_may_differ_inside_a_jitted_function(outer):
    dtype = np.float32 if outer else np.float64

    def inside(x, counts):
        with jax.enable_x64(not outer):
            x, counts = x.astype(dtype), counts.astype(int)
            repeated = xo.repeat(x, counts, output_size=4)
            ids = xo.segments(counts, output_size=4).positions
            return (xo.roll(repeated, counts[0]) + ids.astype(dtype)).astype(np.float32)

    with jax.enable_x64(outer):
        assert jax.jit(inside)(Y, COUNTS).tolist() == [8, 1, 3, 2]
        assert jax.jit(jax.vmap(inside))(Y[None], COUNTS[None]).tolist() == [[8, 1, 3, 2]]


@each_move
@pytest.mark.parametrize(("setting", "bad"), [(jax.debug_nans, np.nan), (jax.debug_infs, np.inf)])
def test_a_bad_float_is_reported(call, sources, setting, bad):
    x = jnp.asarray(np.where(Y == 2, bad, Y))
    # A compiled function that is called again goes round the check.
    jax.clear_caches()
    with setting(True), pytest.raises(FloatingPointError):
        call(x)


def test_a_transfer_guard_allows_numbers_but_still_sees_x():
    x, counts = jnp.asarray(Y), jnp.asarray(COUNTS)
    with jax.transfer_guard("disallow"):
        results = xo.roll(x, 1), xo.repeat(x, counts), xo.fill(x, 3), xo.shift(x, 1, 0)
        with pytest.raises(jax.errors.JaxRuntimeError, match="Disallowed"):
            xo.roll(Y, counts[:1].sum())
    assert_same(results, np.float32([[8, 1, 2, 4], [1, 2, 2, 8], [3] * 4, [0, 1, 2, 4]]))


@each_move
def test_jet_moves_every_term(call, sources):
    primal, terms = jet.jet(call, (Y,), ((3 * Y, -Y),))
    assert_same([primal, *terms], np.stack([Y, 3 * Y, -Y])[:, sources])


def test_jet_tells_a_constant_fill_value_from_a_varying_one():
    def calls(x):
        return jnp.stack([xo.shift(x, 1, 0, fill_value=value) for value in (9, x[3])])

    _, (term,) = jet.jet(jax.jit(calls), (Y,), ((-Y,),))
    assert term.tolist() == [[0, -1, -2, -4], [-8, -1, -2, -4]]


def test_jet_through_a_mean():
    def means(x):
        return xo.segment_reduce(x, "mean", counts=jnp.array([2, 0, 2]))

    primal, (term,) = jet.jet(means, (Y,), ((-Y,),))
    assert (primal.tolist(), term.tolist()) == ([1.5, 0, 6], [-1.5, 0, -6])


def test_jet_through_a_diagonal():
    x = numbered(3, 3)
    _, (term,) = jet.jet(lambda x: xo.fill_diagonal(x, x[0, 1]), (x,), ((-x,),))
    assert_same(term, diagonal_filled(-x, -2))


@pytest.mark.parametrize("size", [3, 2000])
def test_checkify_finds_no_bad_index_in_padded_shared_rows(size):
    x, counts = numbered(3000, 3), np.zeros((2, 3000), np.int32)
    counts[:, :2] = [1, 1], [2, 1]
    repeat = jax.vmap(lambda n: xo.repeat(x, n, 0, output_size=size, fill_value=0))
    error, result = checkify.checkify(repeat, checkify.index_checks)(counts)
    assert error.get() is None
    assert_same(result, [loop_repeat(x, n, size) for n in counts])


@each_move
def test_inside_a_pallas_kernel(call, sources):
    def kernel(x, counts, result):
        is_ragged = call is MOVES["ragged"][0]  # A kernel may capture no array.
        result[...] = xo.repeat(x[...], counts[...], output_size=4) if is_ragged else call(x[...])

    assert_same(pl.pallas_call(kernel, Y[sources], interpret=True)(Y, COUNTS), Y[sources])


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("call", [xo.flip, lambda ref: xo.fill_diagonal(jnp.eye(4), ref)])
def test_a_ref_must_be_read(call, wrap):
    with pytest.raises(TypeError, match=r"^(flip|fill_diagonal): .*Ref.*`\[\.\.\.\]`"):
        wrap(call)(jax.new_ref(jnp.asarray(Y)))


@each_move
def test_reduced_and_unreduced_arrays(call, sources):
    mesh = make_mesh("Explicit", (2,))
    reduced = jax.device_put(Y, NamedSharding(mesh, P(reduced={"a"})))
    with jax.set_mesh(mesh):
        result, pullback = jax.vjp(call, reduced)
        assert jax.typeof(result).sharding.spec.reduced == {"a"}
        assert_same(result, Y[sources])
        halves = put(np.stack([Y[sources]] * 2), mesh, "a")
        (gradient,) = pullback(
            jnp.einsum("i,ij->j", put(Y[:2], mesh, "a"), halves, out_sharding=P(unreduced={"a"}))
        )
        assert_same(jax.reshard(gradient, P()), 3 * Y * np.bincount(sources).astype(np.float32))
        assert_same(call(gradient), np.asarray(jax.reshard(gradient, P()))[sources])


@pytest.mark.thinned("kind")
@pytest.mark.parametrize("kind", ["reduced", "unreduced"])
@each(DIFFERENTIABLE)
def test_partial_sums_inside_shard_map(sample, kind):
    """Two devices hold terms that add up to `x`."""
    mesh, weights = make_mesh("Explicit", (2,)), weights_for(sample)

    def on_device(terms, *operands):
        x = lax.pcast(terms if kind == "unreduced" else lax.psum(terms, "a"), "a", to=kind)
        result = jax.vmap(lambda x: sample.call(x, *operands))(x)
        if kind == "unreduced" and not (sample.is_linear or sample.op == "fill"):
            return result  # The terms had to be added first.
        assert getattr(jax.typeof(result).manual_axis_type, kind) == {"a"}
        return lax.psum(
            result if kind == "unreduced" else lax.pcast(result, "a", to="varying") / 2, "a"
        )

    def call(x, *operands):
        terms = jax.reshard(jnp.stack([3 * x, -2 * x]), P("a"))
        return jax.shard_map(on_device, out_specs=P())(terms, *operands)[0]

    function, floats = of_floats(call, sample.arrays)
    with jax.set_mesh(mesh):
        result, pullback = jax.vjp(jax.jit(function), *floats)
        gradients = pullback(jnp.asarray(weights))
    np.testing.assert_array_equal(result, sample.reference(*sample.arrays))
    expected = reference_transpose(sample, sample.arrays, weights)
    for gradient, wanted in zip(gradients, expected, strict=True):
        np.testing.assert_array_equal(gradient, wanted)


def test_terms_of_one_sum_must_move_alike():
    def on_device(x):
        return xo.roll(lax.pcast(x, "a", to="unreduced"), lax.axis_index("a"))

    mesh = make_mesh("Explicit", (2,))
    with jax.set_mesh(mesh), pytest.raises(ValueError, match=r"^roll: an unreduced array.*psum"):
        jax.jit(jax.shard_map(on_device, out_specs=P(unreduced={"a"})))(put(Y, mesh, "a"))


@pytest.mark.parametrize("use_tracer", [False, True])
def test_sparsify(use_tracer):
    x = np.diag(Y)[:, ::-1][:3]

    def sparsified(call):
        return sparse.sparsify(call, use_tracer)(sparse.BCOO.fromdense(x)).todense()

    assert_same(sparsified(lambda x: xo.roll(x, (1, -1), (0, 1))), np.roll(x, (1, -1), (0, 1)))
    assert_same(sparsified(lambda x: xo.roll(x, jnp.uint8(255))), np.roll(x, 255))
    assert_same(sparsified(xo.rot90), np.rot90(x))
    large = np.eye(100, 90, dtype=np.uint8)
    turned = sparse.sparsify(xo.rot90, use_tracer)(sparse.BCOO.fromdense(large))
    assert_same(turned.todense(), np.rot90(large))
    for call in (lambda x: xo.shift(x, 1, 0), lambda x: xo.repeat(x, COUNTS, 1)):
        with pytest.raises(TypeError, match=r"^xla_ops: under `sparsify`.*todense"):
            sparsified(call)


def test_a_replicated_x_follows_a_sharded_mask():
    mesh, x = make_mesh("Explicit", (4,)), numbered(8, 3)
    mask = x % 2 == 0
    arguments = put(x, mesh), put(mask, mesh, "a")
    program = jax.jit(lambda x, mask: xo.fill(x, 1, where=mask)).lower(*arguments).compile()
    assert not collectives(program)
    assert_same(program(*arguments), np.where(mask, 1, x))
    assert_sharded(program(*arguments), mesh, "a")


def test_out_sharding_may_be_reduced_but_not_unreduced():
    mesh = make_mesh("Explicit", (2,))
    with jax.set_mesh(mesh):
        x, spec = put(Y, mesh), P(reduced={"a"})
        for result, expected in [
            (xo.repeat(x, COUNTS, out_sharding=spec), Y[[0, 1, 1, 3]]),
            (xo.tile(x, 1, out_sharding=spec), Y),
            (xo.repeat_interleave(put(COUNTS, mesh), out_sharding=spec), np.int32([0, 1, 1, 3])),
        ]:
            assert jax.typeof(result).sharding.spec.reduced == {"a"}
            assert_same(result, expected)
        with pytest.raises(ValueError, match=r"^tile: `out_sharding` does not suit"):
            xo.tile(x, 1, out_sharding=P(unreduced={"a"}))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, n: xo.repeat(x, n, output_size=3),
        lambda x, n: xo.pack(x[:, None], n, output_size=3),
    ],
)
def test_checkify_and_jet_through_a_map_that_shares_x(call):
    def mapped(x):
        return jax.vmap(call, (None, 0))(x, np.int32([[1, 0, 1, 0], [1, 0, 0, 1]]))

    error, gradient = checkify.checkify(jax.grad(lambda x: mapped(x).sum()), checkify.all_checks)(Y)
    assert (error.get(), gradient.tolist()) == (None, [2, 0, 1, 1])
    with jax.numpy_dtype_promotion("standard"):  # `jet` itself mixes integers and floats.
        assert jet.jet(mapped, (Y,), ((-Y,),))[1][0].tolist() == [[-1, -4, 0], [-1, -8, 0]]


def test_checkify_sees_no_nan_off_an_added_diagonal():
    x = np.float32([[0, -np.inf], [np.nan, 0]])
    error, result = checkify.checkify(xo.add_diagonal, checkify.nan_checks)(x, np.float32(np.inf))
    assert error.get() is None
    np.testing.assert_array_equal(result, [[np.inf, -np.inf], [np.nan, np.inf]])
