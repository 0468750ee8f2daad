"""On tensors, the kernels run on PyTorch's own OpenMP threads, except after a fork."""

import os
import re
import sys
from pathlib import Path

import pytest
import torch

import xla_ops as xo
from tests.support.helpers import run_python
from tests.support.hosts import native_calls
from xla_ops._backends.torch import threads
from xla_ops._native import loading

pytestmark = pytest.mark.independent_of_jax


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_tensors_follow_pytorchs_limit_on_threads(set_threads):
    set_threads(3)
    with native_calls() as calls:
        xo.segment_reduce(torch.ones(2**20), counts=[2**20])
    assert calls == [("sum_runs", 3)]


def test_results_do_not_depend_on_the_threads(set_threads):
    generator, results = torch.Generator().manual_seed(0), set()
    table = torch.randn(500, 24, generator=generator, requires_grad=True)
    indices = torch.randint(500, (400_000,), generator=generator)
    for count in (1, 2, 3, 8):
        set_threads(count)
        sums = xo.segment_reduce(table, counts=[5, 300_000, 0, 99_990], indices=indices)
        (gradient,) = torch.autograd.grad(sums, table, sums.detach())
        results.add(torch.cat([sums.detach(), gradient]).numpy().tobytes())
    assert len(results) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's libraries")
def test_the_team_is_pytorchs_and_the_library_links_no_openmp():
    lines = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [(*(int(end, 16) for end in line[0].split("-")), line[-1]) for line in lines]
    (owner,) = (name for start, end, name in spans if start <= threads.team() < end)
    assert re.search("lib[gi]?omp", owner)
    assert not re.search(rb"lib[gi]?omp|GOMP_", Path(loading.path_in_use()).read_bytes())


FORKED = """
import os, signal, sys, warnings
import torch

def total():
    import xla_ops as xo
    return int(xo.segment_reduce(x, counts=[2**22]))

torch.set_num_threads(2)
x = torch.ones(2**22) + 1  # This starts the threads.
if sys.argv[1] == "before":
    total()
if os.fork() == 0:
    signal.alarm(100)
    print(total(), flush=True)
    os._exit(0)
os.wait()
print(total())
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows does not fork")
@pytest.mark.parametrize("imported", ["before", "after"])
def test_a_forked_child_does_not_wait_for_its_parents_threads(imported):
    assert run_python("-c", FORKED, imported).split() == [str(2**23)] * 2
