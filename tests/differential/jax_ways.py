"""The ways of running an op on JAX arrays."""

import contextlib
import functools
import math
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.differential.batches import draw_batch, shared_batch
from tests.differential.trial import EXAMPLES, Batch, Way
from tests.differential.values import KEY
from tests.support.helpers import lowered_for
from tests.support.meshes import make_mesh
from xla_ops._backends.jax import library

COMPLEX = [np.dtype(np.complex64), np.dtype(np.complex128)]


def with_derivative(trial, function):
    """`function` of the arguments, as a function of those and the seeds, as `Way` describes."""

    def run(arguments, seeds):
        given = dict(zip(trial.arguments, arguments, strict=True))
        point = [given[place] for place in trial.variables]

        def of_variables(*values):
            return function(*(given | dict(zip(trial.variables, values, strict=True))).values())

        if trial.derivative is None:
            return function(*arguments), []
        if trial.derivative == "jvp":
            result, tangent = jax.jvp(of_variables, point, list(map(typed_like, point, seeds)))
            return result, [tangent]
        if trial.derivative == "vjp":
            result, pullback = jax.vjp(of_variables, *point)
        else:
            result, pullback = function(*arguments), jax.linear_transpose(of_variables, *point)
        return result, list(pullback(typed_like(result, seeds[0])))

    return run


def typed_like(array, seed):
    sharding = jax.typeof(array).sharding
    if not sharding.mesh.explicit_axes:
        return seed
    if seed.dtype.name in ("int2", "uint2"):  # XLA crashes if it reshards them as they are.
        return jax.reshard(seed.astype(np.int8), sharding).astype(seed.dtype)
    return jax.reshard(seed, sharding)


def on_host_arrays(trial, run, placed=lambda _, array: array):
    """`run`, for NumPy arrays. `placed` gets each with its place among the operands, if any."""

    draw = trial.draw
    may_be_weak = trial.variables and draw.dtype == np.dtype(float if draw.x64 else np.float32)
    is_weak = trial.notes["weak"] = bool(may_be_weak) and draw.chance(0.25)

    def to_jax(place, array):
        if trial.draw.dtype is KEY and place in trial.variables:
            words = np.array(array, order="C")[..., None].view(np.uint32)
            return placed(place, jax.random.wrap_key_data(words))
        if place == 0 and is_weak:
            return placed(place, jnp.full(array.shape, 0.0).at[...].set(array))
        return placed(place, jnp.asarray(array))

    def to_numpy(array):
        if array.dtype == jax.dtypes.float0:  # JAX's zero for an integer that is not used.
            return np.zeros(array.shape, trial.draw.dtype)
        assert isinstance(array, jax.Array)
        if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
            return np.array(to_numpy(jax.random.key_data(array))).view(np.uint64)[..., 0]
        array.block_until_ready()  # An error may come only now.
        # JAX cannot put an empty array together from its shards.
        return np.asarray(array) if array.size else np.empty(array.shape, array.dtype)

    def on_host(arguments, seeds):
        arguments = list(map(to_jax, trial.arguments, arguments))
        result, derivatives = run(arguments, [to_jax(None, seed) for seed in seeds])
        # An export forgets weak types.
        if may_be_weak and "platform" not in trial.notes and result.dtype == draw.dtype:
            assert result.weak_type == is_weak
        return to_numpy(result), list(map(to_numpy, derivatives))

    return on_host


def eager(trial):
    return on_host_arrays(trial, with_derivative(trial, trial.call))


def jitted(trial, function=None):
    return on_host_arrays(trial, jax.jit(with_derivative(trial, function or trial.call)))


def without_kernels(trial):
    switched_off = functools.partial(mock.patch.object, library, return_value=False)
    return within(switched_off, "is_available", jitted(trial))


def for_accelerator(trial):
    platform = trial.notes["platform"] = trial.draw.choice(["cuda", "tpu"])
    function, programs = with_derivative(trial, trial.call), []

    def run(*arrays):
        programs[:] = programs or [jax.jit(lowered_for(platform, function, *arrays).call)]
        return programs[0](*arrays)

    return on_host_arrays(trial, run)


def mapped_function(trial, function):
    """`function` under one `vmap` for each axis of the batch, which may lie first or last."""
    is_mapped = [place in trial.batch.mapped for place in trial.arguments]
    for _ in trial.batch.examples.shape:
        function = functools.partial(_mapped, function, is_mapped, trial.draw.choice([0, -1]))
    return function


def _mapped(function, is_mapped, axis, *arrays):
    pairs = zip(arrays, is_mapped, strict=True)
    moved = [jnp.moveaxis(array, 0, axis) if flag else array for array, flag in pairs]
    return jax.vmap(function, tuple(axis if flag else None for flag in is_mapped))(*moved)


def vmapped(trial):
    return jitted(trial, mapped_function(trial, trial.call))


def one_example_for_each_device(trial):
    return Batch(np.arange(trial.draw.choice([2, 4])) % EXAMPLES, draw_batch(trial).mapped)


def shard_mapped(trial):
    kind = trial.notes["mesh"] = trial.draw.choice(["Auto", "Explicit"])
    mesh = make_mesh(kind, trial.batch.examples.shape)
    specs = {place: P("a") if place in trial.batch.mapped else P() for place in trial.arguments}

    def on_device(*arrays):
        pairs = zip(arrays, trial.arguments, strict=True)
        return trial.call(*(a[0] if place in trial.batch.mapped else a for a, place in pairs))[None]

    function = jax.shard_map(on_device, mesh=mesh, in_specs=tuple(specs.values()), out_specs=P("a"))

    def placed(place, array):
        return jax.device_put(array, NamedSharding(mesh, specs.get(place, P())))

    run = on_host_arrays(trial, jax.jit(with_derivative(trial, function)), placed)
    return within(jax.set_mesh, mesh, run)


def within(context, argument, run):
    def inside(*arrays):
        with context(argument):
            return run(*arrays)

    return inside


def draw_spec(draw, mesh, shape, preferred=()):
    """Each mesh axis shards an axis that it divides, and most often a `preferred` one."""
    spec = [() for _ in shape]
    for name, size in mesh.shape.items():
        free = [n // math.prod(mesh.shape[other] for other in spec[i]) for i, n in enumerate(shape)]
        axes = [axis for axis, length in enumerate(free) if length and length % size == 0]
        if axes and draw.chance(0.9):
            likely = [axis for axis in axes if axis in preferred and draw.chance(0.8)]
            spec[draw.choice(likely or axes)] += (name,)
    return P(*(names or None for names in spec))


def on_mesh(kind, trial):
    draw, options, specs = trial.draw, {}, {}
    mesh = make_mesh(kind, draw.choice([(2,), (4,), (4,), (2, 2)]))
    is_eager = draw.is_known and draw.form == "own"
    trial.notes |= {"mesh": dict(mesh.shape), "specs": specs}

    def placed(place, array):
        if (place, array.shape) not in specs:
            is_sharded = place == 0 or draw.chance(0.4)
            preferred = trial.case.axes if place == 0 else ()
            spec = draw_spec(draw, mesh, array.shape, preferred) if is_sharded else P()
            specs[place, array.shape] = spec
        return jax.device_put(array, NamedSharding(mesh, specs[place, array.shape]))

    function = with_derivative(trial, lambda *arrays: trial.call(*arrays, **options))
    run = on_host_arrays(trial, function if is_eager else jax.jit(function), placed)

    def with_out_sharding_if_asked(*arrays):
        try:
            return run(*arrays)
        except ValueError as error:
            if kind != "Explicit" or "Pass `out_sharding=`" not in str(error):
                raise
        options["out_sharding"] = P()
        return run(*arrays)

    context = jax.set_mesh if kind == "Explicit" or draw.chance() else contextlib.nullcontext
    return within(context, mesh, with_out_sharding_if_asked)


def mesh_way(kind, **options):
    build = functools.partial(on_mesh, kind)
    return Way("jax", build, lengths=(1, 2, 3, 4, 4, 4, 8, 8, 8, 12), on_fault="poisons", **options)


def shard_map_way():
    way = Way("jax", shard_mapped, batch=one_example_for_each_device, on_fault="poisons")
    if jax.__version_info__ >= (0, 12):
        return way
    # JAX 0.10 fails on these with `jax.numpy` alone, as docs/limits.md says.
    return way._replace(lacks=lambda t: way.lacks(t) or t in COMPLEX, takes_only_empty=False)


def local_way(build, **options):
    """On one device, where only the CPU's kernels can raise."""
    return Way("jax", build, on_fault=None, is_on_gpu=True, **options)


WAYS = {
    "eager": local_way(eager, traces="never"),
    "jit": local_way(jitted),
    "vmap": local_way(vmapped, batch=draw_batch),
    "vmap_shared": local_way(vmapped, forms=("own",), batch=shared_batch),
    "transpose": local_way(jitted, derivatives=("transpose",)),
    "auto_mesh": mesh_way("Auto"),
    "explicit_mesh": mesh_way("Explicit"),
    "eager_mesh": mesh_way("Auto", traces="never", forms=("own",), share=0.5),
    "shard_map": shard_map_way(),
    "no_kernels": Way("jax", without_kernels, on_fault="poisons"),
    "accelerator": Way("jax", for_accelerator, on_fault="poisons"),
}
