"""The programs for accelerators: every op, beside the same job in `jax.numpy`, PyTorch and CuPy.

Counts and shifts are arguments. `size` is the number of values in a result, or in the input of a
reduction.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import xla_ops as xo
from benchmarks import arguments as args
from benchmarks import checks, graphs, jobs, torch_peers
from benchmarks.arguments import floats, integers, scalar
from benchmarks.dense import diagonal_filled, shifted
from benchmarks.images import REACH, cropped, turned
from benchmarks.ragged import jax_repeats, segments_by_hand
from benchmarks.regrouping import mask_of, packed_by_hand, unpacked_by_hand

# Sums may differ by this share of the largest result, since each library adds in its own order.
ROUNDING = 1e-3


class Program(NamedTuple):
    """Each function takes `arguments`. A peer may have several forms, and the fastest counts."""

    arguments: tuple
    ours: Callable
    jax_numpy: list[Callable]
    torch: list[Callable] = ()
    # These take CuPy's namespace first.
    cupy: list[Callable] = ()
    tolerance: float = 0.0
    # If set, the work is the gradient of the first argument, and the last one is the cotangent.
    is_backward: bool = False

    def backward(self):
        cotangent = floats(*jax.eval_shape(self.ours, *self.arguments).shape)
        return self._replace(
            arguments=(*self.arguments, cotangent),
            torch=[each for each in self.torch if each is not torch_peers.maxima_by_lengths],
            cupy=(),
            tolerance=max(self.tolerance, ROUNDING),
            is_backward=True,
        )

    def on_jax(self, function):
        """Return the work to do on JAX arrays, for `ours` or for a form of `jax_numpy`."""

        def gradient(x, *rest):
            return jax.vjp(lambda x: function(x, *rest[:-1]), x)[1](rest[-1])[0]

        return gradient if self.is_backward else function


def in_any_namespace(arguments, ours, theirs, *torch):
    """`theirs` takes the namespace of JAX or of CuPy first."""
    return Program(arguments, ours, [functools.partial(theirs, jnp)], torch, [theirs])


def like_numpy(name, x, *static, torch=None):
    def theirs(xp, x):
        result = getattr(xp, name)(x, *static)
        return result if xp is jnp else xp.ascontiguousarray(result)  # CuPy may give a view.

    return in_any_namespace(
        (x,), lambda x: getattr(xo, name)(x, *static), theirs, *[torch] * bool(torch)
    )


def ids_by_search(counts, size):
    return jnp.searchsorted(jnp.cumsum(counts), jnp.arange(size), "right", method="scan_unrolled")


def ragged(size, mean, *row):
    rows = size // math.prod(row)
    runs, (ours, theirs) = max(1, rows // mean), jax_repeats(rows)
    return Program(
        (floats(runs, *row), args.counts(rows, runs)),
        ours,
        [theirs, lambda x, counts: x[ids_by_search(counts, rows)]],
        [lambda x, counts: x.repeat_interleave(counts, 0, output_size=rows)],
        [lambda xp, x, counts: xp.repeat(x, counts, 0)],
    )


def run_ids(size, runs):
    return Program(
        (args.counts(size, runs),),
        lambda counts: xo.repeat_interleave(counts, output_size=size),
        [
            lambda counts: jnp.repeat(jnp.arange(runs), counts, total_repeat_length=size),
            lambda counts: ids_by_search(counts, size),
        ],
        [functools.partial(torch_peers.run_ids, size)],
    )


def runs_with_ids(size, mean, *row):
    """Data, counts and sorted ids. Only the peers use the ids, which they get for nothing."""
    rows = size // math.prod(row)
    counts = args.counts(rows, max(1, rows // mean))
    return floats(rows, *row), counts, args.ids_of(counts, rows)


def with_and_without_order(function):
    """On a GPU, telling XLA that ids are sorted can make a scatter faster or slower."""
    return [functools.partial(function, is_sorted) for is_sorted in (False, True)]


def reduced_by_ids(how, is_sorted, x, counts, ids):
    scatter = getattr(jax.ops, "segment_sum" if how == "mean" else f"segment_{how}")
    result = scatter(x, ids, len(counts), indices_are_sorted=is_sorted)
    return result / jnp.maximum(counts, 1).astype(x.dtype) if how == "mean" else result


def summed_by_cupy(xp, x, counts, ids):
    sums = xp.zeros((len(counts), *x.shape[1:]), x.dtype)
    xp.add.at(sums, ids, x)
    return sums


def reduced(how, size, mean, *row):
    return Program(
        runs_with_ids(size, mean, *row),
        lambda x, counts, _: xo.segment_reduce(x, how, counts=counts),
        with_and_without_order(functools.partial(reduced_by_ids, how)),
        torch_peers.REDUCTIONS.get(how, ()),
        [summed_by_cupy] * (how == "sum"),
        tolerance=ROUNDING * (how != "max"),
    )


def softmax_by_ids(is_sorted, x, counts, ids):
    powers = jnp.exp(x - reduced_by_ids("max", is_sorted, lax.stop_gradient(x), counts, ids)[ids])
    return powers / reduced_by_ids("sum", is_sorted, powers, counts, ids)[ids]


def softmax(size, mean, *row):
    return Program(
        runs_with_ids(size, mean, *row),
        lambda x, counts, _: xo.segment_softmax(x, counts=counts),
        with_and_without_order(softmax_by_ids),
        [torch_peers.softmax],
        tolerance=ROUNDING,
    )


def unsorted(how, size, *row):
    entries = size // math.prod(row)
    count = entries // graphs.MEAN_DEGREE
    return Program(
        (floats(entries, *row), args.popular(count, entries)),
        lambda x, ids: xo.segment_reduce(x, how, segment_ids=ids, num_segments=count),
        [lambda x, ids: getattr(jax.ops, f"segment_{how}")(x, ids, count)],
        tolerance=ROUNDING * (how != "max"),
    )


def logsumexp_by_ids(is_sorted, x, counts, ids):
    top = reduced_by_ids("max", is_sorted, lax.stop_gradient(x), counts, ids)
    sums = reduced_by_ids("sum", is_sorted, jnp.exp(x - top[ids]), counts, ids)
    return jnp.where(counts > 0, top + jnp.log(jnp.maximum(sums, 1)), 0)


def argmax_by_ids(is_sorted, x, counts, ids):
    is_top = x == reduced_by_ids("max", is_sorted, x, counts, ids)[ids]
    places = jnp.where(is_top, jnp.arange(len(x)), len(x))
    return jnp.minimum(reduced_by_ids("min", is_sorted, places, counts, ids), len(x))


def recurrence_as_a_tree(terms, gains, ids):
    def joined(first, second):
        return second[0] + second[1] * first[0], first[1] * second[1]

    return lax.associative_scan(joined, (terms, jnp.where(positions(ids[None])[0], gains, 0)))[0]


def relatives(size):
    """Their peers' trees of scans take long to compile, so those programs are smaller."""
    runs, few = runs_with_ids(size, 5), runs_with_ids(size // 64, 20)
    edges = graph(size // 64)
    return {
        **{f"by_ids_{width}": unsorted("sum", size, *[width] * (width > 1)) for width in (1, 64)},
        "by_ids_max_64": unsorted("max", size, 64),
        "gather_max_64": Program(
            (floats(*edges[2].shape, 64), *edges),
            lambda x, senders, _, n: xo.segment_reduce(x, "max", counts=n, indices=senders),
            with_and_without_order(
                lambda is_sorted, x, senders, ids, n: reduced_by_ids(
                    "max", is_sorted, x[senders], n, ids
                )
            ),
        ),
        "logsumexp_5": Program(
            runs,
            lambda x, counts, _: xo.segment_reduce(x, "logsumexp", counts=counts, fill_value=0),
            with_and_without_order(logsumexp_by_ids),
            tolerance=ROUNDING,
        ),
        "argmax_5": Program(
            runs,
            lambda x, counts, _: xo.segment_reduce(x, "argmax", counts=counts),
            with_and_without_order(argmax_by_ids),
        ),
        "decay_20": Program(
            few,
            lambda x, counts, _: xo.segment_cumsum(x, counts=counts, decay=0.5),
            [lambda x, _, ids: recurrence_as_a_tree(x, 0.5, ids)],
            tolerance=ROUNDING,
        ),
        "cumprod_20": Program(
            few,
            lambda x, counts, _: xo.segment_cumprod(x, counts=counts),
            [
                lambda x, _, ids: recurrence_as_a_tree(
                    jnp.where(positions(ids[None])[0], 0, x), x, ids
                )
            ],
            tolerance=ROUNDING,
        ),
    }


def cumsum_by_differences(x, counts, ids):
    """This is far less accurate than ours, but `associative_scan` takes long to compile."""
    sums = jnp.cumulative_sum(x, include_initial=True)
    return sums[1:] - sums[jnp.cumsum(counts) - counts][ids]


def graph(nodes):
    """Senders, sorted receivers and in-degrees."""
    edges = graphs.MEAN_DEGREE * nodes
    degrees = args.degrees(nodes, edges)
    return args.popular(nodes, edges), args.ids_of(degrees, edges), degrees


def gathered_by_ids(is_sorted, x, weights, senders, receivers, degrees):
    terms = x[senders] * weights.reshape(*weights.shape, *[1] * (x.ndim - weights.ndim))
    return reduced_by_ids("sum", is_sorted, terms, degrees, receivers)


def gathered(size, width):
    edges = graph(size // max(width, graphs.MEAN_DEGREE))
    return Program(
        (floats(*edges[2].shape, *[width] * (width > 1)), floats(*edges[0].shape), *edges),
        graphs.gathered,
        with_and_without_order(gathered_by_ids),
        [torch_peers.gathered],
        tolerance=ROUNDING,
    )


def weights_first(program):
    def swapped(function):
        return lambda weights, x, *edges: function(x, weights, *edges)

    x, weights, *edges = program.arguments
    return program._replace(
        arguments=(weights, x, *edges),
        ours=swapped(program.ours),
        jax_numpy=list(map(swapped, program.jax_numpy)),
        torch=list(map(swapped, program.torch)),
    )


def training_step(loss, ours, theirs, parameters, *data):
    def step(layer):
        run, count = jobs.step(functools.partial(loss, layer)), len(parameters)
        # The loss is left out, since it would dwarf the updates in the comparison.
        return lambda *arrays: run(arrays[:count], *arrays[count:])[1:]

    forms = list(map(step, with_and_without_order(theirs)))
    # A GPU multiplies matrices in less than float32's precision.
    return Program((*parameters, *data), step(ours), forms, tolerance=10 * ROUNDING)


def attend_by_ids(is_sorted, hidden, sending, receiving, senders, receivers, degrees):
    logits = jax.nn.leaky_relu(sending[senders] + receiving[receivers])
    weights = softmax_by_ids(is_sorted, logits, degrees, receivers)
    return gathered_by_ids(is_sorted, hidden, weights, senders, receivers, degrees)


def training_steps(size, width=64, heads=8, classes=8):
    nodes = size // width
    edges, features, labels = graph(nodes), floats(nodes, width), integers(0, classes, nodes)
    layer, vectors = floats(width, width), floats(heads, width // heads)
    return {
        "job_convolution": training_step(
            jobs.convolution_loss,
            graphs.gathered,
            gathered_by_ids,
            (layer, layer, floats(width, classes)),
            *(features, floats(*edges[0].shape), labels, *edges),
        ),
        "job_attention": training_step(
            jobs.attention_loss,
            jobs.attend,
            attend_by_ids,
            (layer, vectors, vectors, floats(width, classes)),
            *(features, labels, *edges),
        ),
    }


def packed(size, mean, *row):
    entries = size // math.prod(row)
    rows, width = entries // mean, 4 * mean
    return Program(
        (floats(rows, width, *row), args.lengths(entries, rows, width)),
        lambda x, lengths: xo.pack(x, lengths, output_size=entries),
        [functools.partial(packed_by_hand, entries)],
        [torch_peers.packed],
        [lambda xp, x, lengths: x[mask_of(xp, lengths, width)]],
    )


def unpacked(size, mean, *row):
    rows, width = size // math.prod(row) // (4 * mean), 4 * mean
    return Program(
        (floats(rows * mean, *row), args.lengths(rows * mean, rows, width)),
        lambda x, lengths: xo.unpack(x, lengths, max_length=width),
        [functools.partial(unpacked_by_hand, width)],
        [functools.partial(torch_peers.unpacked, width)],
    )


def positions(ids):
    places = jnp.arange(ids.shape[1])[None]
    return places - lax.cummax(jnp.where(ids != jnp.roll(ids, 1, 1), places, 0), 1)


def ragged_programs(size):
    lines, line = size // 8000, 8000
    return {
        **{f"ragged_{mean}": ragged(size, mean) for mean in (1, 5, 30, 1000)},
        "ragged_few": ragged(size, size // 8),
        **{f"ragged_rows{width}": ragged(size, 4, width) for width in (3, 64)},
        "ragged_vmap": Program(
            (floats(lines, line // 4), args.counts(line, lines, line // 4)),
            jax.vmap(jax_repeats(line)[0]),
            [jax.vmap(jax_repeats(line)[1])],
        ),
        "ragged_ids_5": run_ids(size, size // 5),
        "ragged_ids_experts": run_ids(16_384, 8),
        "ragged_segments_5": Program(
            (args.counts(size, size // 5),),
            lambda counts: xo.segments(counts, output_size=size)[:2],
            [functools.partial(segments_by_hand, size, jnp, total_repeat_length=size)],
        ),
        **{f"segment_sum_{mean}": reduced("sum", size, mean) for mean in (5, 30, 1000)},
        **{f"segment_max_{mean}": reduced("max", size, mean) for mean in (5, 1000)},
        "segment_max_rows64": reduced("max", size, 16, 64),
        "segment_mean_5": reduced("mean", size, 5),
        **{f"segment_sum_rows{width}": reduced("sum", size, 16, width) for width in (8, 64)},
        **{f"gather_{width}": gathered(size, width) for width in (1, 16, 64)},
        "gather_weights": weights_first(gathered(size, 64)),
        "cumsum_5": Program(
            runs_with_ids(size, 5),
            lambda x, counts, _: xo.segment_cumsum(x, counts=counts),
            [cumsum_by_differences],
            tolerance=10 * ROUNDING,
        ),
        **{f"softmax_{mean}": softmax(size, mean) for mean in (5, 100)},
        "softmax_rows8": softmax(size, 16, 8),
        "group": Program(
            (args.popular(2000, size),),
            lambda ids: xo.group(ids, 2000)[:2],
            [lambda ids: (jnp.argsort(ids), jnp.bincount(ids, length=2000))],
            [lambda ids: (ids.argsort(stable=True), ids.bincount(minlength=2000))],
        ),
        "compress": Program(
            (floats(size), args.mask(size, size // 2)),
            lambda x, mask: xo.compress(x, where=mask, output_size=size // 2),
            [lambda x, mask: x[jnp.nonzero(mask, size=size // 2)]],
            [lambda x, mask: x[mask]],
            [lambda _, x, mask: x[mask]],
        ),
        "segment_positions": Program(
            (args.ids_of(args.counts(lines * line, size // 100), lines, line),),
            lambda ids: xo.segment_positions(ids),
            [positions],
        ),
        "pack_20": packed(size, 20),
        "pack_rows64": packed(size, 20, 64),
        "unpack_20": unpacked(size, 20),
        "unpack_rows64": unpacked(size, 20, 64),
    }


def flipped_head(x, length):
    places = jnp.arange(len(x))
    return x[jnp.where(places < length, length - 1 - places, places)]


def shifted_by(x, steps):
    sources = jnp.arange(x.shape[1]) - steps
    return jnp.where(((sources >= 0) & (sources < x.shape[1]))[None], jnp.roll(x, steps, 1), 0)


def shifted_within(x, ids):
    return jnp.where((shifted(jnp, ids, 1, -1) == ids)[..., None], jnp.roll(x, 1, 1), 0)


def moving_programs(size):
    def batch_of(*shape):
        return floats(max(1, size // math.prod(shape)), *shape)

    side = math.isqrt(size)
    matrix, quarter = floats(side, side), floats(side // 2, side // 2)
    images, sequences = batch_of(224, 224, 3), batch_of(2048, 64)
    count, texts = images.shape[0], sequences.shape[0]
    return {
        "repeat_axes": in_any_namespace(
            (quarter,),
            lambda x: xo.repeat(x, 2, (0, 1)),
            lambda xp, x: xp.repeat(xp.repeat(x, 2, 0), 2, 1),
            lambda x: x.repeat_interleave(2, 0).repeat_interleave(2, 1),
        ),
        "repeat": like_numpy(
            "repeat", floats(side, side // 4), 4, 1, torch=lambda x: x.repeat_interleave(4, 1)
        ),
        "tile": like_numpy("tile", quarter, (2, 2), torch=lambda x: x.tile(2, 2)),
        "flip": like_numpy("flip", matrix, torch=lambda x: x.flip(0, 1)),
        "fliplr": like_numpy("fliplr", matrix),
        "flipud": like_numpy("flipud", matrix),
        "flip_lengths": Program(
            (sequences, integers(0, 2049, texts)),
            lambda x, lengths: xo.flip(x, 1, lengths=lengths, batch_dims=1),
            [jax.vmap(flipped_head)],
        ),
        "flip_where": in_any_namespace(
            (images, integers(0, 2, count, dtype=bool)),
            lambda x, where: xo.flip(x, 2, where=where, batch_dims=1),
            lambda xp, x, where: xp.where(where[:, None, None, None], xp.flip(x, 2), x),
            lambda x, where: x.flip(2).where(where[:, None, None, None], x),
        ),
        "roll_last": like_numpy("roll", matrix, 5, 1, torch=lambda x: x.roll(5, 1)),
        "roll_swin": like_numpy(
            "roll", batch_of(56, 56, 96), (-3, -3), (1, 2), torch=lambda x: x.roll((-3, -3), (1, 2))
        ),
        "roll_traced": Program(
            (matrix, scalar(side // 3)),
            lambda x, shift: xo.roll(x, shift, 1),
            [lambda x, shift: jnp.roll(x, shift, 1)],
        ),
        "roll_each": Program(
            (images, integers(-REACH, REACH + 1, count, 2)),
            lambda x, shifts: xo.roll(x, shifts, (1, 2), batch_dims=1),
            [
                jax.vmap(lambda x, shifts: jnp.roll(x, shifts, (0, 1))),
                jax.vmap(functools.partial(cropped, "wrap")),
            ],
            [torch_peers.rolled_each],
        ),
        "shift": in_any_namespace(
            (matrix,), lambda x: xo.shift(x, 3, 1), shifted, torch_peers.shifted
        ),
        "shift_traced": Program(
            (matrix, scalar(side // 3)), lambda x, steps: xo.shift(x, steps, 1), [shifted_by]
        ),
        **{
            name: Program(
                (images, integers(-REACH, REACH + 1, count, 2)),
                lambda x, steps, mode=mode: xo.shift(x, steps, (1, 2), batch_dims=1, mode=mode),
                [jax.vmap(functools.partial(cropped, mode))],
            )
            for name, mode in [("shift_each", "constant"), ("shift_each_edge", "edge")]
        },
        "shift_segments": Program(
            (sequences, args.ids_of(args.counts(texts * 2048, texts * 8), texts, 2048)),
            lambda x, ids: xo.shift(x, 1, 1, segment_ids=ids),
            [shifted_within],
        ),
        "shift_edge": in_any_namespace(
            (matrix,),
            lambda x: xo.shift(x, 3, (0, 1), mode="edge"),
            lambda xp, x: xp.pad(x[:-3, :-3], (3, 0), "edge"),
        ),
        "rot90": like_numpy("rot90", matrix, torch=lambda x: x.rot90()),
        "rot90_traced": Program((matrix, scalar(1)), lambda x, k: xo.rot90(x, k), [turned]),
        "rot90_each": Program(
            (images, integers(0, 4, count)),
            lambda x, k: xo.rot90(x, k, (1, 2), batch_dims=1),
            [jax.vmap(turned)],
        ),
        **{f"atleast_{n}d": like_numpy(f"atleast_{n}d", floats(size)) for n in (1, 2, 3)},
    }


def filling_programs(size):
    side = math.isqrt(size)
    matrix = floats(side, side)
    return {
        "fill": Program(
            (matrix, scalar(7, np.float32)), lambda x, value: xo.fill(x, value), [jnp.full_like]
        ),
        "fill_where": in_any_namespace(
            (matrix, integers(0, 2, side, 1, dtype=bool)),
            lambda x, where: xo.fill(x, 7, where=where),
            lambda xp, x, where: xp.where(where, 7, x),
            lambda x, where: x.masked_fill(where, 7),
        ),
        "zero": in_any_namespace((matrix,), lambda x: xo.zero(x), lambda xp, x: xp.zeros_like(x)),
        "fill_diagonal": in_any_namespace(
            (matrix,),
            lambda x: xo.fill_diagonal(x, 7),
            diagonal_filled,
            lambda x: x.clone().fill_diagonal_(7),
        ),
        "fill_diagonal_small": in_any_namespace(
            (floats(size // 144, 12, 12),),
            lambda x: xo.fill_diagonal(x, 7, axes=(1, 2)),
            lambda xp, x: xp.where(xp.eye(12, dtype=bool)[None], 7, x),
        ),
        "add_diagonal": Program(
            (matrix,),
            lambda x: xo.add_diagonal(x, 7),
            [lambda x: x.at[jnp.diag_indices(len(x))].add(7)],
        ),
        "fill_quantized": Program(
            (integers(0, 1, 2 * side, 2 * side, dtype=np.int8), scalar(0.125, np.float32)),
            lambda x, scale: xo.fill_quantized(x, 1.5, scale=scale, zero_point=3),
            [lambda x, scale: jnp.full_like(x, jnp.clip(jnp.round(1.5 / scale) + 3, -128, 127))],
        ),
    }


def programs(size):
    forward = (
        ragged_programs(size) | relatives(size) | moving_programs(size) | filling_programs(size)
    )
    backward = {
        f"{name}_grad": program.backward()
        for name, program in forward.items()
        if program.arguments[0].dtype == np.float32 and not name.startswith("argmax")
    }
    return forward | backward | training_steps(size)


def checked_programs():
    """The rows of `benchmarks.checks`, each beside the same call with `check=False`."""
    rows = {name: row(np.random.default_rng(0)) for name, row in checks.LARGE.items()}
    return {
        name: Program(arrays, functools.partial(call, None), [functools.partial(call, False)])
        for name, (call, arrays) in rows.items()
    }
