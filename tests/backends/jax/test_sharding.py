"""Values, result sharding and communication on eight simulated devices."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
    for_each_example,
    loop_diagonal,
    loop_edge_shift,
    loop_flip_head,
    loop_ids,
    loop_pack,
    loop_positions,
    loop_reduce,
    loop_repeat,
    loop_segments,
    loop_shift,
    loop_unpack,
    numbered,
)
from tests.support.meshes import (
    GATHER,
    PERMUTE,
    array_sizes,
    assert_sharded,
    collectives,
    make_mesh,
    put,
)

pytestmark = pytest.mark.sampled

X, N = numbered(8, 16), np.int32(5)
COUNTS = np.int32([3, 0, 9, 1, 0, 0, 14, 2])
NONE, ANY = set(), None


class Case(NamedTuple):
    """An op along axis 0 of `x`, and what it may communicate if that axis is sharded."""

    call: Callable
    reference: Callable
    automatic: set | None
    explicit: set | None


def by_column(reference):
    return lambda x, n: for_each_example(reference, 1)(x.T, np.arange(x.shape[1]) - n).T


def per_column(call):
    def transposed(x, n):
        # On an explicit mesh, `vmap` wants its arguments sharded alike.
        sharding = jax.typeof(x.T).sharding
        integers = jnp.arange(x.shape[1]) - n
        if sharding.mesh.explicit_axes:
            integers = jax.reshard(integers, sharding.update(spec=P(sharding.spec[0])))
        return call(x.T, integers).T

    return transposed


CASES = {
    "fill": Case(
        lambda x, n: xo.fill(x, n, where=COUNTS[:, None] > 1),
        lambda x, n: np.where(COUNTS[:, None] > 1, np.float32(n), x),
        NONE,
        NONE,
    ),
    "zero": Case(lambda x, n: xo.zero(x), lambda x, n: np.zeros_like(x), NONE, NONE),
    "diagonal": Case(
        lambda x, n: xo.fill_diagonal(x, -COUNTS, offset=3),
        lambda x, n: loop_diagonal(x, -COUNTS, 3),
        NONE,
        NONE,
    ),
    "uniform": Case(lambda x, n: xo.repeat(x, 3, 0), lambda x, n: np.repeat(x, 3, 0), NONE, NONE),
    "flip": Case(lambda x, n: xo.flipud(x), lambda x, n: x[::-1], {PERMUTE}, {PERMUTE}),
    "roll": Case(
        lambda x, n: xo.roll(x, 3, 0), lambda x, n: np.roll(x, 3, 0), {PERMUTE}, {PERMUTE}
    ),
    "shift": Case(
        lambda x, n: xo.shift(x, -3, 0, segment_ids=COUNTS // 9),
        lambda x, n: loop_shift(x, -3, 0, 0, COUNTS // 9),
        {PERMUTE},
        {PERMUTE},
    ),
    "traced-roll": Case(
        lambda x, n: xo.roll(x, n, 0), lambda x, n: np.roll(x, n, 0), ANY, {PERMUTE}
    ),
    "traced-shift": Case(
        lambda x, n: xo.shift(x, -n, 0), lambda x, n: loop_shift(x, -n, 0), ANY, {PERMUTE}
    ),
    "lengths": Case(
        lambda x, n: xo.flip(x, 0, lengths=n), lambda x, n: loop_flip_head(x, n, 0), ANY, {PERMUTE}
    ),
    "batched-roll": Case(
        per_column(lambda x, n: xo.roll(x, n, 1, batch_dims=1)), by_column(np.roll), ANY, {PERMUTE}
    ),
    "mapped-roll": Case(per_column(jax.vmap(xo.roll)), by_column(np.roll), ANY, {PERMUTE}),
    "ragged": Case(
        lambda x, n: xo.repeat(x, COUNTS + n - 5, 0, output_size=32, fill_value=0),
        lambda x, n: loop_repeat(x, COUNTS + n - 5, 32),
        ANY,
        {GATHER},
    ),
    "batched-ragged": Case(
        per_column(lambda x, n: xo.repeat(x, n, 1, output_size=32, batch_dims=1, check=False)),
        by_column(lambda x, n: loop_repeat(x, n, 32)),
        ANY,
        {GATHER},
    ),
    "edge-shift": Case(
        lambda x, n: xo.shift(x, 1, 0, mode="edge"),
        lambda x, n: loop_edge_shift(x, [1], [0]),
        ANY,
        ANY,
    ),
    "traced-edge-shift": Case(
        lambda x, n: xo.shift(x, -n, 0, mode="edge"),
        lambda x, n: loop_edge_shift(x, [-n], [0]),
        ANY,
        ANY,
    ),
    "switched-flip": Case(
        lambda x, n: xo.flip(x, 0, where=n > 0), lambda x, n: x[::-1], {PERMUTE}, {PERMUTE}
    ),
    "grid": Case(
        lambda x, n: xo.repeat(x, (3, 2), (0, 1)),
        lambda x, n: x.repeat(3, 0).repeat(2, 1),
        NONE,
        NONE,
    ),
    "maxima": Case(
        lambda x, n: xo.segment_reduce(x, "max", counts=COUNTS // n, fill_value=0),
        lambda x, n: loop_reduce(x, "max", COUNTS // n, 0, 0),
        ANY,
        ANY,
    ),
    "tile": Case(lambda x, n: xo.tile(x, (3, 1)), lambda x, n: np.tile(x, (3, 1)), ANY, {GATHER}),
}
LAYOUTS = {
    "own-axis": ((8,), ("a", None)),
    "other-axis": ((8,), (None, "a")),
    "both-axes": ((4, 2), ("a", "b")),
}
each_kind = pytest.mark.parametrize("kind", ["Auto", "Explicit"])


def times_used(name, result):
    """`X` holds distinct values, so a result shows how often each was used, unless it fills."""
    if name == "fill":
        return COUNTS[:, None] <= 1
    return np.sum(result.reshape(-1, 1, 1) == X[None], axis=0)


@pytest.mark.thinned("layout")
@each_kind
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_values_sharding_and_communication(name, layout, kind):
    case, (shape, spec) = CASES[name], LAYOUTS[layout]
    mesh = make_mesh(kind, shape)
    x, expected = put(X, mesh, *spec), case.reference(X, N)
    allowed = (case.automatic if kind == "Auto" else case.explicit) if spec[0] else NONE

    program = jax.jit(case.call).lower(x, N).compile()
    with jax.set_mesh(mesh):
        eager = case.call(x, N)
    for result in (program(x, N), eager):
        assert_same(result, expected)
        assert_sharded(result, mesh, *spec)
    if allowed is not ANY:
        assert {kind for kind, _ in collectives(program)} <= allowed
    if allowed == {GATHER}:
        assert max(array_sizes(program.as_text())) < expected.size

    with jax.set_mesh(mesh):
        gradient = jax.jit(jax.grad(lambda x, n: jnp.sum(case.call(x, n) ** 2) / 2))(x, N)
    np.testing.assert_array_equal(gradient, times_used(name, expected) * X)


@pytest.mark.parametrize("name", CASES)
def test_replicated_input_to_a_sharded_consumer(name):
    mesh, (call, reference, *_) = make_mesh("Auto", (8,)), CASES[name]
    program = jax.jit(call, out_shardings=NamedSharding(mesh, P("a")))
    expected = reference(X, N)
    assert_same(program(put(X, mesh), N), expected)
    pullback = jax.jit(
        lambda cotangent: jax.vjp(lambda x: call(x, N), X)[1](cotangent)[0],
        out_shardings=NamedSharding(mesh, P("a")),
    )
    np.testing.assert_array_equal(pullback(put(expected, mesh)), times_used(name, expected) * X)


@pytest.mark.thinned("kind")
@each_kind
@pytest.mark.parametrize("spec", [("a", "b"), (("b", "a"), None), (None, "b")], ids=str)
def test_ops_on_several_axes(kind, spec):
    mesh, square = make_mesh(kind, (2, 4)), numbered(16, 16)
    x = put(square, mesh, *spec)
    for call, expected, result_spec, allowed in [
        (lambda x, n: xo.rot90(x), np.rot90(square), spec[::-1], {PERMUTE}),
        (lambda x, n: xo.flip(x), np.flip(square), spec, {PERMUTE}),
        (
            lambda x, n: xo.roll(x, (5, -2), (0, 1)),
            np.roll(square, (5, -2), (0, 1)),
            spec,
            {PERMUTE},
        ),
        (lambda x, n: xo.roll(x, (n, 8), (0, 1)), np.roll(square, (5, 8), (0, 1)), spec, ANY),
        (lambda x, n: xo.roll(x, 7 * n), np.roll(square, 35), spec, ANY),
        (xo.rot90, np.rot90(square, 5), spec, ANY),
        (
            lambda x, n: xo.shift(x, (-n, 2), (0, 1), mode="edge"),
            loop_edge_shift(square, (-5, 2), (0, 1)),
            spec,
            ANY,
        ),
        (
            lambda x, n: xo.shift(x, (-n, 2), (0, 1)),
            np.pad(square[5:, :-2], [(0, 5), (2, 0)]),
            spec,
            ANY,
        ),
        (lambda x, n: xo.tile(x, (2, 5, 3)), np.tile(square, (2, 5, 3)), (None, *spec), ANY),
        (lambda x, n: xo.atleast_3d(x), square[..., None], spec, NONE),
        (lambda x, n: xo.fill_diagonal(x, n), loop_diagonal(square, 5), spec, NONE),
        (
            lambda x, n: xo.repeat(x, n, 0, output_size=88),
            loop_repeat(square, 5, 88),
            spec,
            ANY,
        ),
        (
            lambda x, n: xo.fill_quantized(x.astype(np.int8), 1, scale=1, zero_point=n),
            np.full(square.shape, 6, np.int8),
            spec,
            NONE,
        ),
    ]:
        program = jax.jit(call).lower(x, N).compile()
        assert_same(program(x, N), expected)
        assert_sharded(program(x, N), mesh, *result_spec)
        assert allowed is ANY or {kind for kind, _ in collectives(program)} <= allowed


@pytest.mark.thinned("kind")
@each_kind
@pytest.mark.parametrize("spec", [("a", "b"), (None, "b")], ids=str)
def test_runs_keep_their_sharding(kind, spec):
    mesh, lengths, cube = make_mesh(kind, (2, 4)), COUNTS // 4, numbered(8, 3, 16)
    x, rows = put(X, mesh, *spec), put(cube, mesh, spec[0], None, spec[1])
    for call, array, expected, result_spec in [
        (lambda x, n: xo.pack(x, n, output_size=10), rows, loop_pack(cube, lengths, 10), spec),
        (
            lambda x, n: xo.unpack(x, n, max_length=3),
            x,
            loop_unpack(X, lengths, 3),
            (spec[0], None, "b"),
        ),
        (lambda x, n: xo.segment_reduce(x, counts=n), x, loop_reduce(X, "sum", lengths), spec),
        (lambda x, n: xo.add_diagonal(x, n), x, loop_diagonal(X, lengths, adds=True), spec),
        (
            lambda x, n: xo.segment_positions(x.astype(int) // 50, 0),
            x,
            loop_positions(X // 50, 0),
            spec,
        ),
    ]:
        program = jax.jit(call).lower(array, lengths).compile()
        assert_same(program(array, lengths), expected)
        assert_sharded(program(array, lengths), mesh, *result_spec)
        assert spec[0] or not collectives(program)


def test_runs_that_do_not_divide_among_devices_are_replicated():
    mesh = make_mesh("Explicit", (8,))
    result = xo.segment_reduce(put(X, mesh, "a"), "mean", counts=[1, 4, 2])
    assert_same(result, loop_reduce(X, "mean", [1, 4, 2]))
    assert_sharded(result, mesh)


@pytest.mark.thinned("x64")
@pytest.mark.parametrize("devices", [3, 8])
@pytest.mark.parametrize("per_device", [1, 3])
def test_every_traced_distance(devices, per_device, x64):
    mesh, values = make_mesh("Explicit", (devices,)), numbered(devices * per_device)
    x = put(values, mesh, "a")
    for n in range(-len(values) - 1, len(values) + 2):
        assert_same(xo.roll(x, n), np.roll(values, n))
        assert_same(xo.shift(x, n, 0), loop_shift(values, n, 0))


@pytest.mark.thinned("x64")
@each_kind
def test_sharded_counts(kind, x64):
    mesh = make_mesh(kind, (8,))
    counts = put(COUNTS, mesh, "a")

    def calls(x, counts):
        options = {"output_size": 32, "fill_value": 8, "check": True}
        layout = xo.segments(counts, output_size=32)
        return xo.repeat(x, counts, 0, **options), xo.repeat_interleave(counts, **options), *layout

    expected = loop_repeat(X, COUNTS, 32, 0, 8), loop_ids(COUNTS, 32), *loop_segments(COUNTS, 32)
    for spec in [(), ("a",), (None, "a")]:
        x = put(X, mesh, *spec)
        with jax.set_mesh(mesh):
            error, traced = jax.jit(checkify.checkify(calls))(x, counts)
        assert error.get() is None
        for results in (traced, calls(x, counts)):
            for result, reference in zip(results, expected, strict=True):
                assert_same(result, reference)
            assert_sharded(results[1], mesh, "a")
            if spec or kind == "Explicit":
                assert_sharded(results[0], mesh, *spec)


@each_kind
def test_batched_segments_communicate_nothing(kind):
    mesh, counts = make_mesh(kind, (8,)), np.stack([COUNTS, COUNTS // 2], axis=1)
    sharded = put(counts, mesh, "a")
    program = jax.jit(lambda c: xo.segments(c, output_size=21)).lower(sharded).compile()
    assert not collectives(program)
    for index, field in enumerate(program(sharded)):
        assert_sharded(field, mesh, "a")
        assert_same(field, [loop_segments(row, 21)[index] for row in counts])


@each_kind
@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.bool_, jnp.int4, "key"], ids=str)
def test_other_dtypes(kind, dtype):
    mesh = make_mesh(kind, (8,))
    keys = dtype == "key"
    values = jax.random.split(jax.random.key(0), 8) if keys else (COUNTS % 3).astype(dtype)
    x, plain = (
        jax.device_put(values, NamedSharding(mesh, P("a"))),
        jax.random.key_data if keys else np.asarray,
    )

    def calls(x, n):
        return xo.roll(x, n), xo.flip(x), xo.tile(x, 3), xo.repeat(x, n, output_size=40)

    order = np.arange(8)
    sources = np.roll(order, 5), order[::-1], np.tile(order, 3), np.repeat(order, 5)
    for result, source in zip(jax.jit(calls)(x, N), sources, strict=True):
        assert_same(plain(result), np.asarray(plain(values))[source])


@each_kind
@pytest.mark.parametrize("name", ["traced-roll", "ragged", "tile"])
def test_meshes_compose_with_transformations(name, kind):
    mesh, (call, reference, *_) = make_mesh(kind, (4, 2)), CASES[name]
    x, ns = put(X, mesh, "a"), np.int32([5, 5 if name == "ragged" else 4])

    def checked(x):
        checkify.check(jnp.asarray(N) > 0, "never")
        return call(x, N)

    with jax.set_mesh(mesh):
        assert_same(jax.jit(checkify.checkify(checked))(x)[1], reference(X, N))
        mapped = jax.jit(jax.vmap(call))(put([X, -X], mesh, "b", "a"), put(ns, mesh, "b"))
        assert_sharded(mapped, mesh, "b", "a")
        np.testing.assert_array_equal(mapped, [reference(X, 5), reference(-X, ns[1])])
        pullback = jax.linear_transpose(lambda x: call(x, N), x)
        (restored,) = jax.linear_transpose(pullback, call(x, N))((x,))
        assert_same(restored, reference(X, N))


@pytest.mark.parametrize("name", ["traced-roll", "traced-shift", "lengths", "ragged", "tile"])
def test_gradients_with_a_shard_map_over_some_axes(name):
    mesh, (call, reference, *_) = make_mesh("Explicit", (4, 2)), CASES[name]

    def by_columns(function):
        return jax.shard_map(
            function, in_specs=(P(None, "b"), P()), out_specs=P(None, "b"), axis_names={"b"}
        )

    def gradient(function):
        return jax.grad(lambda x, n: jnp.sum(function(x, n) ** 2) / 2)

    with jax.set_mesh(mesh):
        for function in (gradient(by_columns(call)), by_columns(gradient(call))):
            result = jax.jit(function)(put(X, mesh, "a", "b"), N)
            np.testing.assert_array_equal(result, times_used(name, reference(X, N)) * X)


def test_padding_gets_its_gradient_across_devices():
    mesh = make_mesh("Explicit", (8,))

    def total(value, x):
        return xo.repeat(x, COUNTS, 0, output_size=40, fill_value=value).sum()

    with jax.set_mesh(mesh):
        assert jax.grad(total)(1.0, put(X, mesh, "a")) == (40 - 29) * 16


def test_narrow_gradients_are_summed_in_float32_across_devices():
    mesh = make_mesh("Explicit", (8,))
    x = put(np.ones(8, jnp.bfloat16), mesh, "a")
    with jax.set_mesh(mesh):
        for call in (lambda x: xo.repeat(x, [2600] + [0] * 7), lambda x: xo.tile(x, 2600)):
            gradient = jax.grad(lambda x, call=call: call(x).astype(np.float32).sum())(x)
            assert gradient.astype(np.float32).tolist()[0] == float(jnp.bfloat16(2600))


@pytest.mark.parametrize("spec", [(), ("a",), (None, "b"), ("b", "a")], ids=str)
def test_out_sharding(spec):
    mesh = make_mesh("Explicit", (4, 2))
    counts = put(np.stack([COUNTS] * 4), mesh, "a")
    for call, expected in [
        (lambda x, **k: xo.repeat(x, 2, 0, **k), np.repeat(X, 2, 0)),
        (
            lambda x, **k: xo.repeat(x, COUNTS, 0, output_size=32, fill_value=0, **k),
            loop_repeat(X, COUNTS, 32),
        ),
        (lambda x, **k: xo.tile(x, (1, 3), **k), np.tile(X, (1, 3))),
        (
            lambda x, **k: xo.repeat_interleave(
                counts, output_size=8, check=False, batch_dims=1, **k
            ),
            np.stack([loop_ids(COUNTS, 8)] * 4),
        ),
    ]:
        named = NamedSharding(mesh, P(*spec))
        results = [call(X, out_sharding=named), call(put(X, mesh, "a", "b"), out_sharding=P(*spec))]
        with jax.set_mesh(mesh):
            results.append(jax.jit(lambda x, call=call: call(x, out_sharding=P(*spec)))(X))
        for result in results:
            assert_same(result, expected)
            assert_sharded(result, mesh, *spec)


def test_flattening_keeps_a_leading_axis_and_otherwise_needs_out_sharding():
    mesh = make_mesh("Explicit", (8,))
    assert_sharded(xo.repeat(put(X, mesh, "a"), 2), mesh, "a")
    with pytest.raises(ValueError, match=r"repeat: flattening .*`out_sharding=`"):
        xo.repeat(put(X, mesh, None, "a"), 2)
    assert_same(xo.repeat(put(X, mesh, None, "a"), 2, out_sharding=P("a")), np.repeat(X, 2))


@each_kind
def test_lengths_that_do_not_divide(kind):
    mesh = make_mesh(kind, (8,))
    x, counts = put(X, mesh, "a"), put(COUNTS, mesh, "a")
    assert_same(xo.segments(counts).ids, loop_ids(COUNTS, 29))
    if kind == "Explicit":
        for call in (lambda: xo.repeat(x, COUNTS, 0), lambda: xo.repeat_interleave(counts)):
            with pytest.raises(
                ValueError, match=r"length 29 does not divide among 8.*out_sharding"
            ):
                call()
    options = {"out_sharding": P(None, "a")} if kind == "Explicit" else {}
    assert_same(xo.repeat(x, COUNTS, 0, **options), np.repeat(X, COUNTS, 0))


@each_kind
def test_empty_and_weak_arrays(kind):
    mesh = make_mesh(kind, (8,))
    x = put(X, mesh, "a")
    assert xo.repeat(x, 0, 1).shape == (8, 0)
    assert xo.tile(x, (0, 1)).shape == (0, 16)
    padded = xo.repeat(put(X[:, :0], mesh, "a"), 2, 1, output_size=3, fill_value=7)
    assert_same(padded, np.full((8, 3), 7, np.float32))
    weak = jax.device_put(jnp.full(8, 1.0), NamedSharding(mesh, P("a")))
    for result in (xo.shift(weak, 1, 0), xo.tile(weak, 2), xo.fill(weak, 2)):
        assert result.weak_type
        assert_sharded(result, mesh, "a")


@pytest.mark.parametrize(
    ("kind", "out_sharding", "error", "message"),
    [
        ("Explicit", "a", TypeError, "NamedSharding or a PartitionSpec"),
        ("Explicit", P("c"), ValueError, "explicit axes"),
        ("Explicit", P(None, None, "a"), ValueError, "does not suit"),
        ("Auto", P("a"), ValueError, "with_sharding_constraint"),
    ],
)
def test_bad_out_sharding(kind, out_sharding, error, message):
    with pytest.raises(error, match=f"^tile: `out_sharding`.*{message}"):
        xo.tile(put(X, make_mesh(kind, (8,)), "a"), 2, out_sharding=out_sharding)


def test_out_sharding_is_for_jax(other_backend):
    with pytest.raises(TypeError, match="`out_sharding` is for JAX"):
        xo.tile(other_backend.asarray(X), 2, out_sharding=P())


def test_a_list_of_sharded_rows_is_stacked_without_communication():
    mesh, values = make_mesh("Auto", (4,)), numbered(4, 8, 6)
    arguments = put(values, mesh, None, "a"), put(COUNTS, mesh, "a")
    program = jax.jit(lambda x, k: xo.roll(x, [k] * 4, 2, batch_dims=2)).lower(*arguments).compile()
    assert not collectives(program)
    assert_same(program(*arguments), for_each_example(np.roll, 2)(values, [COUNTS] * 4))
