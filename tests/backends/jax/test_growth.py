"""Programs and their memory grow no faster than the job, at ten times the usual sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
    loop_ids,
    loop_reduce,
    loop_repeat,
    loop_unpack,
    numbered,
)
from tests.support.meshes import GATHER, assert_sharded, collectives, make_mesh, put

pytestmark = pytest.mark.sampled

# Rank 30, with 13 axes that are long enough to move.
SHAPE = (2,) * 13 + (1,) * 17
AXES = tuple(range(len(SHAPE)))
MANY_AXES = {
    "roll": (lambda x, n: xo.roll(x, 1, AXES), lambda x: np.flip(x)),
    "traced roll": (lambda x, n: xo.roll(x, n, AXES), lambda x: np.flip(x)),
    "one axis often": (lambda x, n: xo.roll(x, n, (1,) * 31), lambda x: np.flip(x, 1)),
    "shift": (lambda x, n: xo.shift(x, 0 * n, AXES), lambda x: x),
    "edge shift": (lambda x, n: xo.shift(x, 1, AXES, mode="edge"), np.ones_like),
    "repeat along axes": (lambda x, n: xo.repeat(x, 2, AXES[-2:]), lambda x: np.tile(x, (2, 2))),
    "flip": (lambda x, n: xo.flip(x), np.flip),
    "tile": (lambda x, n: xo.tile(x, (1,) * 28 + (2, 2)), lambda x: np.tile(x, (2, 2))),
    "repeat": (lambda x, n: xo.repeat(x, n, 7, output_size=2), lambda x: x),
}


@pytest.mark.parametrize("placement", ["one device", "Auto", "Explicit"])
@pytest.mark.parametrize("name", MANY_AXES)
def test_many_axes(name, placement):
    (call, reference), x = MANY_AXES[name], numbered(*SHAPE)
    placed = (
        jnp.asarray(x) if placement == "one device" else put(x, make_mesh(placement, (2,)), "a")
    )
    program = jax.jit(call).lower(placed, 1).compile()
    assert_same(program(placed, 1), reference(x))
    assert program.as_text().count("\n") < 100 * len(SHAPE)


def test_many_axes_of_which_one_is_too_long_for_a_gather():
    x = jax.ShapeDtypeStruct((2, 2, 2, 2, 2**31 + 1), np.uint8)
    program = jax.jit(lambda x: xo.roll(x, 1, range(5))).lower(x)
    assert "stablehlo.gather" not in program.as_text()


N, SIZE = 10_000, 10
X, SINGLE = numbered(N), np.arange(N, dtype=np.int32) % 4
FEW = np.int32([3, 0, 4] + [0] * (N - 3))
BATCHES = {
    "single counts": (
        lambda k: xo.repeat(X, k, output_size=SIZE, check=False),
        lambda k: loop_repeat(X, k, SIZE),
    ),
    "lengths": (
        lambda k: xo.unpack(X, k[None], max_length=SIZE),
        lambda k: loop_unpack(X, [k], SIZE),
    ),
    "fill values": (
        lambda k: xo.repeat(X, jnp.asarray(FEW), output_size=SIZE, fill_value=k),
        lambda k: loop_repeat(X, FEW, SIZE, padding=k),
    ),
    "fill values of indices": (
        lambda k: xo.repeat_interleave(jnp.asarray(FEW), output_size=SIZE, fill_value=k),
        lambda k: np.where(loop_ids(FEW, SIZE) < N, loop_ids(FEW, SIZE), k),
    ),
}


@pytest.mark.parametrize("name", BATCHES)
def test_a_batch_does_not_copy_what_it_shares(name):
    call, reference = BATCHES[name]
    program = jax.jit(jax.vmap(call)).lower(SINGLE).compile()
    assert program.memory_analysis().temp_size_in_bytes < 8 * N * SIZE * 4
    assert_same(program(SINGLE)[:4], list(map(reference, SINGLE[:4])))


ROWS, EXAMPLES = numbered(2**15, 32) % 7, 100
SPLITS = np.int32([[split, 5] for split in range(0, 300 * EXAMPLES, 300)])
WEIGHTS = numbered(EXAMPLES, 2**15) % 3
# The call for one example, the batch, and what the last example must give.
REDUCTIONS = {
    "sums": (lambda x, n: xo.segment_reduce(x, counts=n), SPLITS, ("sum", ROWS, SPLITS[-1])),
    "maxima": (
        lambda x, n: xo.segment_reduce(x, "max", counts=n),
        SPLITS,
        ("max", ROWS, SPLITS[-1]),
    ),
    "weights": (
        lambda x, w: xo.segment_reduce(x, counts=[9, 99], weights=w),
        WEIGHTS,
        ("sum", ROWS * WEIGHTS[-1, :, None], [9, 99]),
    ),
    "gathered maxima": (
        lambda x, n: xo.segment_reduce(x, "max", counts=n, indices=np.arange(len(x))[::-1]),
        SPLITS,
        ("max", ROWS[::-1], SPLITS[-1]),
    ),
    "counts beside weights": (
        lambda x, n: xo.segment_reduce(x, counts=n, weights=x),
        SPLITS,
        ("sum", ROWS * ROWS, SPLITS[-1]),
    ),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_batch_of_reductions_does_not_copy_x(name):
    call, batch, (how, terms, counts) = REDUCTIONS[name]
    mapped = jax.vmap(call, (None, 0))
    program = jax.jit(mapped).lower(ROWS, batch).compile()
    gradient = jax.jit(jax.grad(lambda *given: mapped(*given).sum())).lower(ROWS, batch).compile()
    for each in (program, gradient):
        assert each.memory_analysis().temp_size_in_bytes < EXAMPLES * ROWS.nbytes / 3
    assert_same(program(ROWS, batch)[-1], loop_reduce(terms, how, counts))
    by_example = jax.jit(jax.grad(lambda *given: call(*given).sum()))
    expected = sum(np.asarray(by_example(ROWS, example)) for example in batch)
    np.testing.assert_allclose(gradient(ROWS, batch), expected, 1e-5)


@pytest.mark.parametrize("name", ["sums", "weights", "gathered maxima"])
@pytest.mark.parametrize("kind", ["Auto", "Explicit", "Manual"])
def test_a_sharded_batch_of_reductions_does_not_copy_x(name, kind):
    call, batch, _ = REDUCTIONS[name]
    mapped, mesh = jax.vmap(call, (None, 0)), make_mesh(kind.replace("Manual", "Explicit"), (2,))

    def with_gradient(function):
        def both(x, batch):
            result, pullback = jax.vjp(lambda x: function(x, batch), x)
            return result, *pullback(result % 2)

        return jax.jit(both)

    expected = with_gradient(mapped)(ROWS, batch)
    if kind == "Manual":
        mapped = jax.shard_map(mapped, out_specs=jax.P("a"))
    given = put(ROWS, mesh), put(batch, mesh, "a")
    with jax.set_mesh(mesh):
        program = with_gradient(mapped).lower(*given).compile()
        result, gradient = program(*given)
    assert program.memory_analysis().temp_size_in_bytes < EXAMPLES * ROWS.nbytes / 4
    assert GATHER not in dict(collectives(program))
    assert_sharded(result, mesh, "a")
    np.testing.assert_array_equal(result, expected[0])
    np.testing.assert_array_equal(gradient, expected[1])


def test_a_batch_without_runs_takes_no_turns():
    assert jax.vmap(lambda n: xo.segment_reduce(ROWS, counts=n))(SPLITS[:, :0]).shape == (
        EXAMPLES,
        0,
        32,
    )


def test_a_batch_of_sums_that_takes_turns_can_be_transposed():
    mapped = jax.vmap(lambda x, n: xo.segment_reduce(x, counts=n), (None, 0))
    transposed = jax.linear_transpose(lambda x: mapped(x, SPLITS), ROWS)
    uses = (np.arange(len(ROWS)) < SPLITS.sum(1)[:, None]).sum(0, dtype=np.float32)
    assert_same(transposed(jnp.ones((EXAMPLES, 2, 32)))[0][:, 0], uses)


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("tile", lambda x: xo.tile(x, 2**45)),
        ("repeat", lambda x: xo.repeat(x, 2**45)),
        ("repeat", lambda x: xo.repeat(x, x, output_size=2**30)),
        ("repeat", lambda x: xo.repeat_interleave(x, output_size=2**30)),
        ("roll", lambda x: xo.roll(jnp.zeros(2**29, np.uint8), x[0])),
        ("rot90", lambda x: xo.rot90(jnp.zeros((2**15, 2**15), np.uint8), x[0])),
        ("segments", lambda x: xo.segments(x, output_size=2**30)),
        ("tile", lambda x: jax.vmap(lambda x: xo.tile(x, 2**29))(jnp.tile(x, 4))),
    ],
)
def test_the_size_limit_sees_the_whole_batch(op, call):
    with pytest.raises(ValueError, match=rf"^{op}: under `vmap`.*2\*\*48"):
        jax.jit(jax.vmap(call))(jnp.ones((2**20, 1), np.uint8))


@pytest.mark.parametrize("op", [xo.flip, xo.rot90, xo.atleast_3d])
def test_a_large_array_is_flipped_by_jaxs_own_primitives(op):
    """Other interpreters have rules for those alone. Only a turn of narrow cells needs ours."""
    assert "xla_ops" not in str(jax.make_jaxpr(op)(jax.ShapeDtypeStruct((10**4, 10**4, 3), "f4")))


def test_a_result_that_is_marked_for_the_limit_is_still_differentiable():
    def loss(x):
        return jax.vmap(lambda row: xo.tile(row, 2**27)[5])(x).sum()

    program = jax.jit(jax.value_and_grad(loss)).lower(numbered(2, 1))
    assert "xla_ops" not in program.as_text()
    assert program.out_info[1].shape == (2, 1)
