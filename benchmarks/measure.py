"""Checks, then times, the contenders of one row."""

import contextlib
import os
import platform
import random
import statistics
import sys
import time
from unittest import mock

import jax
import numpy as np

from benchmarks.work import Work, jitted, to_numpy, torch, wait_for

# Untimed calls for this long precede each timing. PyTorch's threads keep spinning after its turn.
SETTLING_SECONDS = 0.012
# Without these, glibc maps every large result afresh, and page faults hide what a kernel costs.
WARM_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_ARENA_MAX": "1",
}


def allocator_is_warm():
    return WARM_ALLOCATOR.items() <= os.environ.items()


def restart_with_warm_allocator():
    """glibc reads its settings only when a process starts."""
    if platform.libc_ver()[0] == "glibc" and not allocator_is_warm():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | WARM_ALLOCATOR)


def seconds_for(call, times=1):
    start = time.perf_counter()
    for _ in range(times):
        wait_for(call())
    return (time.perf_counter() - start) / times


def check(work: Work):
    for name, call in work.contenders.items():
        result = to_numpy(call())
        if not np.array_equal(result, work.expected):
            np.testing.assert_allclose(
                result, work.expected, work.tolerance, work.absolute_tolerance, err_msg=name
            )


def take_turns(calls, rounds: int) -> dict[str, float]:
    samples = {name: [] for name in calls}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(calls), len(calls)):
            settled, times = time.perf_counter() + SETTLING_SECONDS, 0
            while not times or time.perf_counter() < settled:
                wait_for(calls[name]())
                times += 1
            samples[name].append(seconds_for(calls[name], times))
    return {name: statistics.median(times) for name, times in samples.items()}


@contextlib.contextmanager
def limited_to(threads):
    with contextlib.ExitStack() as undo:
        undo.enter_context(mock.patch.dict(os.environ, OMP_NUM_THREADS=str(threads)))
        if torch:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        yield


def median_seconds(work: Work, rounds: int) -> dict[str, float]:
    check(work)
    limit = work.limit
    if isinstance(limit, np.ndarray):
        # On some processors XLA takes seven times as long over an odd length, which is no limit.
        limit = jitted(lambda array: array + 1, limit.ravel()[: limit.size // 64 * 64])
    with limited_to(work.threads) if work.threads else contextlib.nullcontext():
        return take_turns(work.contenders | ({"copy": limit} if limit else {}), rounds)


def first_call_ratio(work: Work, rounds: int) -> float:
    """jax.numpy's time to trace, compile and run once, over ours."""

    def from_cold(name):
        jax.clear_caches()
        return seconds_for(work.contenders[name])

    return statistics.median(from_cold("jax.numpy") / from_cold("xla_ops") for _ in range(rounds))


def growth(work: Work, larger: Work, rounds: int) -> float:
    """How many times as long we take for the larger work."""
    calls = {"small": work.contenders["xla_ops"], "large": larger.contenders["xla_ops"]}
    check(larger._replace(contenders={"xla_ops": calls["large"]}))
    seconds = take_turns(calls, rounds)
    return seconds["large"] / seconds["small"]


def temporaries(work: Work, name="xla_ops") -> float:
    """A compiled program's temporary memory, as a multiple of its input plus its output."""
    call = work.contenders[name]
    memory = call.func.lower(*call.args).compile().memory_analysis()
    return memory.temp_size_in_bytes / (memory.argument_size_in_bytes + memory.output_size_in_bytes)


def with_tensor_peak(call):
    """The call's results, and the peak of the bytes that PyTorch allocates meanwhile."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        results = call()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    changes = [event.nbytes() for event in events if event.name() == "[memory]"]
    return results, np.cumsum(changes).max()


def tensor_temporaries(work: Work, name="xla_ops") -> float:
    """Like `temporaries`, for a call on tensors."""
    call = work.contenders[name]
    results, peak = with_tensor_peak(call)
    given, made = (
        sum(each.nbytes for each in jax.tree.leaves(arrays) if torch.is_tensor(each))
        for arrays in (call.args, results)
    )
    return (peak - made) / (given + made)
