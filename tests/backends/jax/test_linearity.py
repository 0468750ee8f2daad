"""Each declared linearity is true, and every kind gets right derivatives of any order."""

import functools
import importlib
import pkgutil
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import jet
from jax.sharding import PartitionSpec as P

import xla_ops as xo
from tests.support.hosts import checked_by_summaries
from tests.support.meshes import make_mesh, put
from tests.tables.samples import CORE
from xla_ops import _reference
from xla_ops._backends.dispatch import Call
from xla_ops._backends.jax import binding, primitives
from xla_ops._core import compat
from xla_ops._core.formula import Formula, Linearity
from xla_ops._reference import reducing
from xla_ops._reference.shifting import ShiftStep

pytestmark = pytest.mark.sampled


def is_floating(array):
    return hasattr(array, "dtype") and jnp.issubdtype(array.dtype, jnp.floating)


def holds(linearity, function, operands):
    """Whether `function` is as declared, around random values of its floating operands."""
    rng = np.random.default_rng(0)
    first, second = (
        [rng.uniform(1, 2, a.shape) if is_floating(a) else None for a in operands] for _ in range(2)
    )

    def at(a, b):
        arrays = (
            given if u is None else jnp.asarray(a * u + b * v, given.dtype)
            for given, u, v in zip(operands, first, second, strict=True)
        )
        results = filter(is_floating, jax.tree.leaves(function(*arrays)))
        # An empty run's infinite extreme is a constant.
        return np.nan_to_num(np.concat([[], *map(np.ravel, results)]), posinf=0, neginf=0)

    if linearity is Linearity.LINEAR:
        return np.allclose(at(2, -3), 2 * at(1, 0) - 3 * at(0, 1), atol=1e-4)
    # These points keep the order of the values, and so lie on one piece of a maximum.
    second = [None if u is None else u**2 for u in first]
    is_flat = np.allclose(at(1, 0) + at(1, 2), 2 * at(1, 1), atol=1e-4)
    return is_flat or linearity is Linearity.GENERAL


@pytest.mark.parametrize(
    ("function", "strictest"),
    [
        (lambda x, y: x + y[::-1], Linearity.LINEAR),
        (lambda x, y: x + 1, Linearity.PIECEWISE),
        (lambda x, y: jnp.maximum(x, y), Linearity.PIECEWISE),
        (lambda x, y: x * y, Linearity.GENERAL),
    ],
)
def test_the_check_tells_the_kinds_apart(function, strictest):
    operands = jnp.ones(9), jnp.ones(9)
    assert next(kind for kind in Linearity if holds(kind, function, operands)) is strictest


def run_every_op():
    for sample in CORE:
        sample.call(*map(jnp.asarray, sample.arrays))
    x = jnp.arange(4.0)
    xo.segment_reduce(x.astype(int), counts=[1, 3])
    xo.segment_cumsum(x.astype(int), counts=[1, 3])
    xo.segment_cumprod(x.astype(int), counts=[1, 3])
    ids = jnp.array([1, 0, 1, 1])
    for how, data in [("max", x), ("prod", x), ("sum", x.astype(int))]:
        xo.segment_reduce(data, how, segment_ids=ids)
    xo.segment_reduce(x, "max", counts=[2], indices=ids)
    xo.segment_softmax(x, segment_ids=ids)
    assert xo.group(ids, 2).inverse.tolist() == [1, 0, 2, 3]
    with mock.patch("xla_ops._ops.runs.is_known", return_value=False):
        xo.segment_reduce(x, segment_ids=ids, indices=ids)
    xo.repeat(x, 0)
    xo.shift(x, 1, ())
    with checked_by_summaries():
        xo.segment_reduce(x, counts=jnp.array([1, 1]), indices=jnp.array([3, 0]))
    with mock.patch("xla_ops._args.quantization.is_traced", return_value=True):
        xo.fill_quantized(jnp.zeros(2, int), 1.0, scale=[x[1], x[2]], zero_point=0, axis=0)


def test_every_formula_is_as_linear_as_it_declares():
    calls, run, run_beside = [], Call.run, Call.run_beside

    def recorded(call, *arrays):
        calls.append((call, arrays))
        return run(call, *arrays)

    def recorded_beside(call, beside, *arrays):
        calls.append((call, arrays))
        return run_beside(call, beside, *arrays)

    with mock.patch.multiple(Call, run=recorded, run_beside=recorded_beside):
        run_every_op()
    for call, arrays in calls:
        function = functools.partial(call.run_beside, jnp.zeros(()))
        with jax.enable_x64(call.formula.op == "summary"):  # Its caller turns that on.
            assert holds(call.formula.linearity, function, arrays), call
    names = [module.name for module in pkgutil.iter_modules(_reference.__path__)]
    modules = [importlib.import_module(f"xla_ops._reference.{name}") for name in names]
    values = [*reducing.ALL, *(each for module in modules for each in vars(module).values())]
    formulas = {each for each in values if isinstance(each, Formula)}
    assert {call.formula for call, _ in calls} == formulas


def test_every_primitive_is_as_linear_as_it_declares():
    calls, bind = {}, primitives.bind_any

    def recorded(primitive, plan, *operands):
        if any(map(is_floating, operands)) and not any(
            isinstance(a, compat.Tracer) for a in operands
        ):
            calls[primitive, type(plan)] = plan, operands
        return bind(primitive, plan, *operands)

    # Without `jit`, the operands have values.
    with jax.disable_jit(), mock.patch.object(primitives, "bind_any", recorded):
        run_every_op()
        x, counts = jnp.ones((3, 2)), jnp.ones((2, 3), int)
        xo.segment_reduce(x, "min", counts=[1, 2])
        binding.apply(ShiftStep((0,), (1,), np.float32(2).tobytes()), x)  # Only traces bind it.
        jax.vmap(lambda n: xo.pack(x, n, output_size=3))(counts)
    for (primitive, _), (plan, operands) in calls.items():
        function = functools.partial(bind, primitive, plan)
        assert holds(primitives.LINEARITY[primitive], function, operands), (primitive, plan)
    checked = {primitive.name.removeprefix("xla_ops_") for primitive, _ in calls}
    assert checked >= {"expand", "sum", "max", "min", "pack", "unpack", "take_shared"}
    assert checked >= {"roll", "shift", "edge_shift", "turn", "flip_where", "flip_head"}
    assert checked >= {"cumsum", "take", "gather_sum", "gather_max", "sum_by_id"}


def test_a_primitive_that_is_not_linear_needs_its_own_derivative():
    with pytest.raises(TypeError, match="needs a `jvp`"):
        primitives.define("trial", Linearity.GENERAL, None, None)


# Trial primitives and formulas of each kind, with several results, beside the same in `jax.numpy`.


def swap(x, y):
    return [y - x, jnp.zeros(x.shape, np.int32), 2 * x]


def ordered(x, y):
    return [jnp.where(x < y, x, y), (x < y).astype(np.int32), jnp.where(x < y, y, x)]


def curved(x, y):
    return [x * x * y, (x < y).astype(np.int32), jnp.exp(x * y)]


def trial_primitive(linearity, function):
    def transpose(cotangents, x, y, *, plan):
        first, _, last = map(compat.instantiate_zeros, cotangents)
        return [2 * last - first, first]

    def jvp(primals, tangents, *, plan):
        dots = jax.jvp(function, tuple(primals), tuple(map(compat.instantiate_zeros, tangents)))[1]
        return primitives.bind_any(primitive, plan, *primals), dots

    primitive = primitives.define(
        f"trial_{function.__name__}",
        linearity,
        lambda _, x, y: [x, compat.retyped(x, dtype=np.dtype(np.int32)), x],
        lambda _target, _plan, x, y: function(x, y),
        multiple_results=True,
        **({"transpose": transpose} if linearity is Linearity.LINEAR else {"jvp": jvp}),
    )

    def formula(steps, plan, x, y):
        return tuple(primitives.bind_any(primitive, plan, x, y))

    return Call(Formula("trial", formula, linearity, like_x=False)).run, function


COUNTS, INDICES = np.int32([3, 0, 1, 4]), np.int32([7, 0, 7, 2, 3, 3, 1, 6])


def softmax(x, y):
    weights, ids = jnp.exp(x * y), np.repeat(np.arange(4), COUNTS)
    return weights / ((ids[:, None] == ids).astype(np.float32) @ weights)


def maximum(x, y):
    runs = (x * y)[np.int32([[0, 1, 2, 2], [3, 3, 3, 3], [4, 5, 6, 7]])]
    return jnp.where(runs == jax.lax.stop_gradient(runs).max(1, keepdims=True), runs, 0).sum(1) / (
        runs == runs.max(1, keepdims=True)
    ).sum(1).astype(np.float32)


IDS_OF_RUNS = np.int32([0, 0, 0, 1, 2, 2, 2, 2])
IS_FIRST = np.diff(IDS_OF_RUNS, prepend=-1) > 0


def decayed(x, y):
    sums = []
    for place, is_first in enumerate(IS_FIRST):
        sums.append(x[place] if is_first else x[place] + y[place] * sums[-1])
    return jnp.stack(sums)


TRIALS = {
    "linear": trial_primitive(Linearity.LINEAR, swap),
    "piecewise": trial_primitive(Linearity.PIECEWISE, ordered),
    "general": trial_primitive(Linearity.GENERAL, curved),
    "softmax": (lambda x, y: xo.segment_softmax(x * y, counts=COUNTS), softmax),
    "weighted": (
        lambda x, y: xo.segment_reduce(x, counts=COUNTS, indices=INDICES, weights=y),
        lambda x, y: (
            np.float32(np.arange(4)[:, None] == np.repeat(np.arange(4), COUNTS)) @ (x[INDICES] * y)
        ),
    ),
    "maximum": (lambda x, y: xo.segment_reduce(x * y, "max", counts=[3, 1, 4]), maximum),
    "gathered_maximum": (
        lambda x, y: xo.segment_reduce((x * y)[:, None], "max", segment_ids=IDS_OF_RUNS)[:, 0],
        maximum,
    ),
    "log_softmax": (
        lambda x, y: xo.segment_softmax(x * y, counts=COUNTS, log=True),
        lambda x, y: jnp.log(softmax(x, y)),
    ),
    "logsumexp": (
        lambda x, y: xo.segment_reduce(x * y, "logsumexp", counts=[4, 4]),
        lambda x, y: jnp.log(jnp.exp(x * y).reshape(2, 4).sum(1)),
    ),
    "decay": (lambda x, y: xo.segment_cumsum(x, counts=COUNTS, decay=y), decayed),
    "cumprod": (
        lambda x, y: xo.segment_cumprod(x + y, counts=COUNTS),
        lambda x, y: decayed((x + y) * np.float32(IS_FIRST), x + y),
    ),
}
X, Y, U, V = np.random.default_rng(0).uniform(-1, 1, (4, 8)).astype(np.float32)


def floats_of(function):
    return lambda x, y: list(filter(is_floating, jax.tree.leaves(function(x, y))))


def loss_of(function):
    """Each result counts differently, and the sine gives a linear one higher derivatives."""
    return lambda x, y: sum(
        jnp.sin((place + 1.0) * each).sum() for place, each in enumerate(floats_of(function)(x, y))
    )


def derivatives(function, x, y, u, v):
    """Up to the third order, with forward and reverse mode inside each other."""

    def forward(f):
        return lambda x, y: jax.jvp(f, (x, y), (u, v))[1]

    def reverse(f):
        return lambda x, y: sum(map(jnp.sum, map(jnp.multiply, jax.grad(f, (0, 1))(x, y), (v, u))))

    loss = loss_of(function)
    only_y = jax.grad(lambda y: jnp.sum(floats_of(function)(x, y)[-1] ** 2))(y)
    third = jax.grad(forward(reverse(loss)), (0, 1))(x, y)
    return forward(loss)(x, y), only_y, reverse(reverse(loss))(x, y), third


def taylor_terms(function, x, y, u, v):
    with jax.numpy_dtype_promotion("standard"):  # `jet` itself mixes integers and floats.
        return jet.jet(floats_of(function), (x, y), ((u, v, u), (v, x, y)))[1]


def nested_terms(function, x, y, u, v):
    def curve(t):
        return floats_of(function)(
            x + t * u + t**2 / 2 * v + t**3 / 6 * u, y + t * v + t**2 / 2 * x + t**3 / 6 * y
        )

    terms = []
    for _ in range(3):
        curve = jax.jacfwd(curve)
        terms.append(curve(0.0))
    return [list(each) for each in zip(*terms, strict=True)]


def assert_close(actual, expected):
    for pair in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-3)


@functools.cache
def expected(name, compute):
    return jax.jit(functools.partial(compute, TRIALS[name][1]))(X, Y, U, V)


@pytest.mark.parametrize("kind", [None, "Auto", "Explicit"])
@pytest.mark.parametrize("name", TRIALS)
@pytest.mark.parametrize(
    ("compute", "reference"),
    [(derivatives, derivatives), (taylor_terms, nested_terms)],
    ids=["derivatives", "jet"],
)
def test_derivatives_of_any_order(compute, reference, name, kind):
    function = jax.jit(functools.partial(compute, TRIALS[name][0]))
    if kind is None:
        actual = function(X, Y, U, V)
    else:
        with jax.set_mesh(mesh := make_mesh(kind, (2,))):
            actual = function(*(put(array, mesh, "a") for array in (X, Y, U, V)))
    assert_close(actual, expected(name, reference))


@pytest.mark.parametrize("name", ["linear", "piecewise", "general"])
def test_a_replicated_operand_in_shard_map(name):
    ours, theirs = TRIALS[name]
    mesh = make_mesh("Auto", (2,))
    mapped = jax.shard_map(ours, mesh=mesh, in_specs=(P("a"), P()), out_specs=P("a"))
    arrays = tuple(map(jnp.asarray, (X, Y[:4], U, V[:4])))

    def second_order(function):
        def along(x, y):
            return jax.jvp(loss_of(function), (x, y), arrays[2:])[1]

        return jax.jit(jax.grad(along, (0, 1)))(*arrays[:2])

    assert_close(second_order(mapped), second_order(lambda x, y: theirs(x, jnp.tile(y, 2))))


@pytest.mark.parametrize("name", ["linear", "piecewise", "general"])
def test_several_results_under_vmap(name):
    ours, theirs = (jax.vmap(function, (1, None)) for function in TRIALS[name])
    assert_close(ours(np.stack([X, U], 1), Y), theirs(np.stack([X, U], 1), Y))
