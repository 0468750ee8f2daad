"""Checks, then times, the contenders of one row."""

import statistics
import time

import jax
import numpy as np

from benchmarks.rows import Work, jitted


def median_seconds(work: Work, rounds: int) -> dict[str, float]:
    for name, call in work.contenders.items():
        result = np.asarray(call())
        np.testing.assert_allclose(result, work.expected, rtol=work.tolerance, err_msg=name)
    calls = work.contenders | {"copy": jitted(lambda array: array + 1, work.copied)}
    samples = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            # The untimed call keeps one contender's caches and threads out of the next one's time.
            jax.block_until_ready(call())
            start = time.perf_counter()
            jax.block_until_ready(call())
            samples[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in samples.items()}
