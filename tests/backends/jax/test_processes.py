"""Global arrays whose shards lie in two real processes."""

import socket
import subprocess
import sys

import pytest

from tests.support.helpers import ROOT

WORKER = """
import sys

import jax

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(
    sys.argv[1],
    2,
    int(sys.argv[2]),
    cluster_detection_method="deactivate",
    coordinator_bind_address=sys.argv[1],
    initialization_timeout=60,
)

import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import xla_ops as xo
from tests.support.helpers import (
    assert_same, loop_diagonal, loop_ids, loop_repeat, loop_shift, numbered
)

X, COUNTS = numbered(8, 4), np.int32([3, 0, -1, 5, 1, 1, 0, 2])
for kind in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((4,), ("a",), (kind,))

    def spread(array, *spec):
        sharding = NamedSharding(mesh, PartitionSpec(*spec))
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    x, counts, three = spread(X, "a"), spread(COUNTS, "a"), spread(np.array(3, np.int32))
    assert not counts.is_fully_addressable
    with pytest.raises(TypeError, match="output_size="):
        xo.repeat(x, counts, 0)
    # Every process can read replicated counts, so these need no `output_size`.
    assert xo.repeat(x, three, 0).shape == (24, 4)

    def calls(x, counts, n):
        return (
            xo.repeat(x, counts, 0, output_size=16, check=False),
            xo.repeat_interleave(abs(counts), output_size=16),
            xo.repeat_interleave(counts, output_size=16),
            xo.roll(x, n, 0),
            xo.roll(x, counts, 1, batch_dims=1),
            xo.shift(x, -n, 0),
            xo.fill_diagonal(x, n, wrap=True),
        )

    expected = (
        loop_repeat(X, COUNTS, 16),
        loop_ids(abs(COUNTS), 16),
        np.full(16, -(2**31), np.int32),
        np.roll(X, 3, 0),
        np.stack(list(map(np.roll, X, COUNTS))),
        loop_shift(X, -3, 0),
        loop_diagonal(X, 3, wrap=True),
    )
    for function in (calls, jax.jit(calls)):
        for result, reference in zip(function(x, counts, three), expected, strict=True):
            assert len(result.addressable_shards) == 2
            for shard in result.addressable_shards:
                assert len(shard.data) == len(reference) // 4
                assert_same(shard.data, reference[shard.index])
jax.distributed.shutdown()
print("checked")
"""


@pytest.mark.slow
def test_two_processes():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, address, str(rank)],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in range(2)
    ]
    try:
        outputs = [worker.communicate(timeout=150)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    for worker, output in zip(workers, outputs, strict=True):
        assert worker.returncode == 0, output
        assert "checked" in output
