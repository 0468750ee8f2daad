"""Whole training steps, each beside the same step in plain `jax.numpy` and checked against it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import xla_ops as xo
from benchmarks import graphs, ragged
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


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def convolution_loss(propagate, parameters, features, weights, labels, *edges):
    """Two layers of a graph convolution, and a linear readout."""
    *layers, readout = parameters
    for layer in layers:
        features = jax.nn.relu(propagate(features @ layer, weights, *edges))
    return cross_entropy(features @ readout, labels)


def convolution_inputs(rng, width, classes=8):
    """The parameters, and then the other arguments of `convolution_loss`."""
    senders, receivers, degrees = edges = graphs.graph(rng)
    return (
        [rng.normal(0, width**-0.5, (width, outputs)) for outputs in (width, width, classes)],
        rng.standard_normal((len(degrees), width), np.float32),
        np.float32((1 + degrees[senders]) * (1 + degrees[receivers])) ** -0.5,
        rng.integers(0, classes, len(degrees), np.int32),
        *edges,
    )


def graph_convolution(rng, width):
    return job(
        functools.partial(convolution_loss, graphs.gathered),
        functools.partial(convolution_loss, graphs.gathered_by_hand),
        *convolution_inputs(rng, width),
    )


def attend(hidden, sending, receiving, senders, _, degrees):
    """A softmax over each node's edges, and the sum of their messages by it."""
    logits = sending[senders] + xo.repeat(receiving, degrees, 0, output_size=len(senders))
    weights = xo.segment_softmax(jax.nn.leaky_relu(logits), counts=degrees)
    return xo.segment_reduce(hidden, counts=degrees, indices=senders, weights=weights)


def attend_by_hand(hidden, sending, receiving, senders, receivers, degrees):
    logits = jax.nn.leaky_relu(sending[senders] + receiving[receivers])
    weights = graphs.softmax_by_ids(logits, receivers, len(degrees))
    return graphs.gathered_by_hand(hidden, weights, senders, receivers, degrees)


def attention_loss(attention, parameters, features, labels, *edges):
    projection, to_send, to_receive, readout = parameters
    hidden = (features @ projection).reshape(len(features), *to_send.shape)
    sending, receiving = ((hidden * vector[None]).sum(-1) for vector in (to_send, to_receive))
    gathered = attention(hidden, sending, receiving, *edges)
    return cross_entropy(jax.nn.elu(gathered).reshape(len(features), -1) @ readout, labels)


def attention_inputs(rng, heads, width, classes=8):
    """The parameters of one layer and a linear readout, and the data for `attention_loss`."""
    edges, hidden = graphs.graph(rng), heads * width
    shapes = (hidden, hidden), (heads, width), (heads, width), (hidden, classes)
    return (
        [rng.normal(0, hidden**-0.5, shape) for shape in shapes],
        rng.standard_normal((len(edges[2]), hidden), np.float32),
        rng.integers(0, classes, len(edges[2]), np.int32),
        *edges,
    )


def graph_attention(rng, heads, width):
    losses = (functools.partial(attention_loss, each) for each in (attend, attend_by_hand))
    return job(*losses, *attention_inputs(rng, heads, width))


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
    return cross_entropy(logits, labels)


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
    **{f"job_convolution_{n}": functools.partial(graph_convolution, width=n) for n in (50, 100)},
    "job_graph_4": functools.partial(graph_attention, heads=1, width=4),
    "job_graph_32": functools.partial(graph_attention, heads=4, width=8),
    "job_graph_64": functools.partial(graph_attention, heads=8, width=8),
    "job_graph_100": functools.partial(graph_attention, heads=1, width=100),
    **{f"job_pooled_{n}": functools.partial(pooled_sequences, width=n) for n in (4, 32)},
}
