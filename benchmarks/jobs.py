"""Whole training steps, each beside the same step in plain `jax.numpy` and checked against it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import xla_ops as xo
from benchmarks import ragged
from benchmarks.regrouping import ids_by_hand, packed_by_hand
from benchmarks.work import Work

RATE = 0.1


def step(loss):
    """The loss and the parameters' updates, as one vector."""

    def run(parameters, *data):
        value, gradients = jax.value_and_grad(loss)(parameters, *data)
        return jnp.concat([value[None], *(-RATE * each.ravel() for each in gradients)])

    return run


def job(ours, theirs, parameters, *data):
    arguments = (
        [jnp.asarray(parameter, np.float32) for parameter in parameters],
        *map(jnp.asarray, data),
    )
    contenders = {
        name: functools.partial(jax.jit(step(loss)), *arguments)
        for name, loss in [("xla_ops", ours), ("jax.numpy", theirs)]
    }
    expected = np.asarray(contenders["jax.numpy"]())
    # Updates near zero are differences of far larger sums.
    return Work(contenders, expected, None, 1e-3, 1e-3 * np.abs(expected[1:]).max())


def attend(scores, receiving, messages, degrees):
    """A softmax over each node's edges, and the sum of their messages by it."""
    spread = functools.partial(xo.repeat, repeats=degrees, axis=0, output_size=len(scores))
    logits = jax.nn.leaky_relu(scores + spread(receiving))
    top = xo.segment_reduce(lax.stop_gradient(logits), "max", counts=degrees)
    weights = jnp.exp(logits - spread(top, fill_value=jnp.inf))
    weights /= spread(xo.segment_reduce(weights, counts=degrees), fill_value=1)
    return xo.segment_reduce(weights[..., None] * messages, counts=degrees)


def attend_by_hand(scores, receiving, messages, degrees):
    ids = ids_by_hand(degrees, len(scores))
    options = {"segment_ids": ids, "num_segments": len(degrees), "indices_are_sorted": True}
    logits = jax.nn.leaky_relu(scores + receiving[ids])
    weights = jnp.exp(logits - jax.ops.segment_max(lax.stop_gradient(logits), **options)[ids])
    weights /= jax.ops.segment_sum(weights, **options)[ids]
    return jax.ops.segment_sum(weights[..., None] * messages, **options)


def graph_loss(attention, parameters, features, senders, degrees, labels):
    projection, to_score, to_receive, readout = parameters
    hidden = (features @ projection).reshape(len(features), *to_score.shape)
    scores, receiving = ((hidden * vector[None]).sum(-1) for vector in (to_score, to_receive))
    gathered = attention(scores[senders], receiving, hidden[senders], degrees)
    logits = jax.nn.elu(gathered).reshape(len(features), -1) @ readout
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def graph_attention(rng, heads, width, degree=10, classes=8):
    """One layer. Edges are sorted by their receiver, and their messages are four million values."""
    degrees = ragged.geometric_counts(rng, ragged.OUTPUTS // (heads * width * degree), degree)
    nodes, hidden = len(degrees), heads * width
    shapes = (hidden, hidden), (heads, width), (heads, width), (hidden, classes)
    return job(
        *(functools.partial(graph_loss, attention) for attention in (attend, attend_by_hand)),
        [rng.normal(0, 0.3, shape) for shape in shapes],
        rng.standard_normal((nodes, hidden), np.float32),
        rng.integers(0, nodes, degrees.sum(), np.int32),
        degrees,
        rng.integers(0, classes, nodes, np.int32),
    )


def pooled(embed, size, tokens, lengths):
    embedded = embed(xo.pack(tokens, lengths, output_size=size))
    return xo.segment_reduce(embedded, "mean", counts=lengths)


def pooled_by_hand(embed, size, tokens, lengths):
    embedded, ids = embed(packed_by_hand(size, tokens, lengths)), ids_by_hand(lengths, size)
    sums = jax.ops.segment_sum(embedded, ids, len(lengths), indices_are_sorted=True)
    return sums / jnp.maximum(lengths, 1)[:, None].astype(sums.dtype)


def sequence_loss(pool, size, parameters, tokens, lengths, labels):
    table, readout = parameters
    logits = pool(lambda ids: jnp.tanh(table[ids]), size, tokens, lengths) @ readout
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def pooled_sequences(rng, width, mean=20, vocabulary=5000, classes=8):
    """Packs padded tokens, embeds them as four million values, and classifies each text's mean."""
    lengths = ragged.geometric_counts(rng, ragged.OUTPUTS // (width * mean), mean)
    size = int(lengths.sum())
    return job(
        *(functools.partial(sequence_loss, pool, size) for pool in (pooled, pooled_by_hand)),
        [rng.normal(0, 0.3, shape) for shape in [(vocabulary, width), (width, classes)]],
        rng.integers(0, vocabulary, (len(lengths), lengths.max()), np.int32),
        lengths,
        rng.integers(0, classes, len(lengths), np.int32),
    )


# The number is the width of a row, which decides how much of a job is dense work.
ROWS = {
    "job_graph_4": functools.partial(graph_attention, heads=1, width=4),
    "job_graph_32": functools.partial(graph_attention, heads=4, width=8),
    **{f"job_pooled_{n}": functools.partial(pooled_sequences, width=n) for n in (4, 32)},
}
