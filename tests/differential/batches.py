"""Draws the batch for a way that maps an op over examples."""

import math

from tests.differential.trial import EXAMPLES, Batch

# The most entries in a batch of operands or of results.
LARGEST = 2_000_000


def draw_batch(trial, candidates=None):
    draw, candidates = trial.draw, candidates or trial.arguments
    mapped = [place for place in candidates if draw.chance()] or [draw.choice(candidates)]
    room = max(LARGEST // max(*trial.sizes(), 1), 2)
    # A shared operand's gradient is a sum over the batch, which only a large one puts to the test.
    large = min(room, 50_000)
    shapes = [(0,), (1,), (2,), (3,), (3,), (2, 2), (large,), (math.isqrt(large),) * 2]
    if draw.is_fragile:
        shapes.remove((0,))
    shape = trial.notes["batch"] = draw.choice(shapes)
    trial.notes["mapped"] = mapped
    return Batch(draw.rng.integers(EXAMPLES, size=shape), frozenset(mapped))


def shared_batch(trial):
    """All examples have the same `x`, if the op has anything else to map."""
    return draw_batch(trial, trial.arguments[1:])
