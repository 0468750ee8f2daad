"""Whole tasks from real JAX programs, each against a plain loop."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import xla_ops as xo
from tests.support.helpers import assert_same


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("capacity", "fits"), [(16, True), (9, False)])
def test_top_k_expert_routing(rng, capacity, fits):
    tokens, experts, logits = normal(rng, 6, 3), normal(rng, 5, 3, 2), normal(rng, 6, 5)
    logits[:, [1, 4]] = -99
    choices = np.argsort(-logits, axis=1)[:, :2]

    def route(tokens, logits):
        chosen = lax.top_k(logits, 2)[1].ravel()
        counts = jnp.bincount(chosen, length=5)
        slots = xo.segments(counts, output_size=capacity, check=False)
        order = jnp.argsort(chosen, stable=True)
        source = jnp.resize(order, capacity) // 2
        results = jnp.einsum("si,sio->so", tokens[source], experts_of(slots.ids))
        results = xo.fill(results, 0, where=~slots.mask[:, None])
        return jax.ops.segment_sum(results, source, 6), slots

    def experts_of(ids):
        return jnp.asarray(experts).at[ids].get(mode="clip")

    queue = sorted((expert, token) for token in range(6) for expert in choices[token])[:capacity]
    expected, gradient = np.zeros((6, 2)), np.zeros((6, 3))
    for expert, token in queue:
        expected[token] += tokens[token] @ experts[expert]
        gradient[token] += experts[expert].sum(axis=1)
    ranks = [
        rank
        for _, group in itertools.groupby(queue, lambda entry: entry[0])
        for rank, _ in enumerate(group)
    ]

    result, slots = jax.jit(route)(tokens, logits)
    assert_close(result, expected)
    assert bool(slots.ok) is fits
    assert slots.positions[: len(queue)].tolist() == ranks
    assert not {1, 4} & set(slots.ids.tolist())
    assert_close(jax.jit(jax.grad(lambda t, s: route(t, s)[0].sum()))(tokens, logits), gradient)


def test_pooling_over_padded_graphs(rng):
    offsets, nodes = np.int32([0, 3, 3, 4, 8]), normal(rng, 11, 2)
    nodes[8:] = np.nan

    def mean_pool(nodes, offsets):
        ids = xo.segments(offsets=offsets, output_size=len(nodes)).ids
        sizes = jnp.maximum(jnp.diff(offsets), 1).astype(nodes.dtype)
        return jax.ops.segment_sum(nodes, ids, len(sizes)) / sizes[:, None]

    expected, gradient = np.zeros((4, 2)), np.zeros((11, 2))
    for graph, (start, end) in enumerate(itertools.pairwise(offsets)):
        for node in range(start, end):
            expected[graph] += nodes[node] / (end - start)
            gradient[node] = 1 / (end - start)
    assert_close(jax.jit(mean_pool)(nodes, offsets), expected)
    assert_close(jax.jit(jax.grad(lambda *a: mean_pool(*a).sum()))(nodes, offsets), gradient)


def test_length_regulator(rng):
    phonemes, weights = normal(rng, 3, 4, 2), normal(rng, 3, 8, 2)
    durations = np.int32([[2, 0, 3, 1], [0, 0, 0, 0], [1, 5, 2, 0]])

    def regulate(phonemes, durations):
        return xo.repeat(phonemes, durations, 1, output_size=8, batch_dims=1)

    expected, gradient = np.zeros_like(weights), np.zeros_like(phonemes)
    for example in range(3):
        tokens = [token for token in range(4) for _ in range(durations[example, token])]
        for frame, token in enumerate(tokens):
            expected[example, frame] = phonemes[example, token]
            gradient[example, token] += weights[example, frame]
    assert_same(jax.jit(regulate)(phonemes, durations), expected)
    result = jax.jit(jax.grad(lambda *a: jnp.sum(regulate(*a) * weights)))(phonemes, durations)
    assert_close(result, gradient)
    assert not np.asarray(result)[durations == 0].any()


def test_next_token_targets_in_packed_sequences(rng):
    lengths = np.int32([[3, 1, 4], [0, 5, 1]])
    tokens = rng.integers(1, 99, (2, 8), np.int32)

    def targets(tokens, lengths):
        documents = xo.segments(lengths, output_size=8)
        following = xo.shift(tokens, -1, 1, fill_value=-100, segment_ids=documents.ids)
        return xo.fill(following, -100, where=~documents.mask)

    expected = np.full_like(tokens, -100)
    for row in range(2):
        for start, end in itertools.pairwise([0, *np.cumsum(lengths[row])]):
            for place in range(start, end - 1):
                expected[row, place] = tokens[row, place + 1]
    assert_same(jax.jit(targets)(tokens, lengths), expected)


def test_per_image_augmentation(rng):
    images, weights = normal(rng, 8, 5, 5, 3), normal(rng, 8, 5, 5, 3)

    def draw(key):
        keys = jax.random.split(key, 3)
        return (
            jax.random.randint(keys[0], (8,), 0, 2),
            jax.random.randint(keys[1], (8,), 0, 4),
            jax.random.randint(keys[2], (8, 2), -7, 7),
        )

    def augment(images, key):
        mirror, turns, shifts = draw(key)
        images = xo.flip(images, 2, lengths=mirror * images.shape[2], batch_dims=1)
        images = xo.rot90(images, turns, (1, 2), batch_dims=1)
        return xo.roll(images, shifts, (1, 2), batch_dims=1)

    key = jax.random.key(3)
    expected, gradient = np.zeros_like(images), np.zeros_like(images)
    for index, (mirror, turns, shifts) in enumerate(zip(*map(np.asarray, draw(key)), strict=True)):
        pixels = np.arange(25).reshape(5, 5)
        pixels = np.roll(np.rot90(pixels[:, ::-1] if mirror else pixels, turns), shifts, (0, 1))
        for place in np.ndindex(5, 5):
            source = divmod(pixels[place], 5)
            expected[index, *place] = images[index, *source]
            gradient[index, *source] = weights[index, *place]
    assert_same(jax.jit(augment)(images, key), expected)
    assert_same(jax.jit(jax.grad(lambda *a: jnp.sum(augment(*a) * weights)))(images, key), gradient)


def test_pairwise_energies(rng):
    points = normal(rng, 4, 4, 3)

    def energy(points):
        squared = jnp.sum((points[:, :, None] - points[:, None]) ** 2, axis=-1)
        return jnp.sum(lax.rsqrt(xo.fill_diagonal(squared, jnp.inf, axes=(1, 2)))) / 2

    expected, gradient = 0.0, np.zeros(points.shape)
    for system, (i, j) in itertools.product(range(4), itertools.permutations(range(4), 2)):
        separation = points[system, i] - points[system, j]
        distance = np.linalg.norm(separation)
        expected += 0.5 / distance
        gradient[system, i] -= separation / distance**3
    value, result = jax.jit(jax.value_and_grad(energy))(points)
    assert_close(value, expected)
    assert_close(result, gradient)


def test_residual_resampling_in_scan(rng):
    particles, n = normal(rng, 8, 2), 8
    # Multiples of 1/32 are exact, so that the loop and the program round alike.
    weights = (rng.multinomial(32, rng.dirichlet(np.ones(n)), 5) / 32).astype(np.float32)
    draws = rng.random((5, n), np.float32)

    def step(particles, inputs):
        weights, draws = inputs
        copies = jnp.floor(n * weights)
        residuals = jnp.cumsum(n * weights - copies)
        drawn = jnp.searchsorted(residuals, draws * residuals[-1], side="right")
        copies = copies.astype(np.int32)
        needed = (jnp.arange(n) < n - copies.sum()).astype(np.int32)
        return xo.repeat(particles, copies.at[drawn].add(needed), 0, output_size=n), None

    def resample(particles):
        return lax.scan(step, particles, (weights, draws))[0]

    ancestors = list(range(n))
    for weight, draw in zip(weights, draws, strict=True):
        copies = [int(n * share) for share in weight]
        residuals = list(itertools.accumulate(n * weight - np.float32(copies)))
        for fraction in draw[: n - sum(copies)]:
            copies[sum(total <= fraction * residuals[-1] for total in residuals)] += 1
        ancestors = [a for a, count in zip(ancestors, copies, strict=True) for _ in range(count)]
    assert_same(jax.jit(resample)(particles), particles[ancestors])
    gradient = jax.jit(jax.grad(lambda particles: resample(particles)[:, 0].sum()))(particles)
    assert gradient[:, 0].tolist() == [ancestors.count(index) for index in range(n)]
