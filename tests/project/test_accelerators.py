"""What the accelerator commands can show on a CPU. `make h100` runs the real compiler."""

import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import xla_ops as xo
from benchmarks import accelerators, gpu
from benchmarks.programs import programs
from tests.support.helpers import ROOT, compiled_text, numbered

X = numbered(64)


@pytest.mark.parametrize(
    ("function", "faults"),
    [
        (lambda x: x + 1, []),
        (lambda x: lax.while_loop(lambda x: x[0] < 9, lambda x: x * 2, x), ["a loop"]),
        (jnp.sort, ["a sort"]),
        (lambda x: jax.pure_callback(np.sin, x, x), ["a host transfer"]),
    ],
)
def test_faults_are_found(function, faults):
    assert accelerators.faults(compiled_text(function, X)) == faults


def test_kernels_are_counted():
    text = compiled_text(lambda x: (jnp.sin(x) + 1, x.sum()), X[:8])
    assert len(accelerators.kernels(text)) == 2


def test_every_op_is_compiled_and_does_the_job_of_its_peer(monkeypatch):
    called = set()

    def recorded(name, op):
        return lambda *args, **kwargs: called.add(name) or op(*args, **kwargs)

    ops = set(xo.__all__) - {"Groups", "Segments"}
    for name in ops:
        monkeypatch.setattr(xo, name, recorded(name, getattr(xo, name)))
    for name, program in programs(accelerators.SIZE).items():
        functions = map(program.on_jax, (program.ours, program.jax_numpy[0]))
        results = (jax.tree.leaves(jax.eval_shape(f, *program.arguments)) for f in functions)
        for first, second in zip(*results, strict=True):
            assert (first.shape, first.dtype) == (second.shape, second.dtype), name
    assert called == ops


def test_the_gpu_benchmark_goes_on_after_a_failing_row(tmp_path):
    zero = programs(1000)["zero"]
    rows = {
        "raises": zero._replace(ours=lambda x: xo.roll(x, 1.5)),
        "wrong": zero._replace(ours=lambda x: x),
        "right": zero,
    }
    first, second = gpu.run(rows, 1000, 1, tmp_path / "times.json")
    assert first.startswith("raises: xla_ops: TypeError")
    assert second.startswith("wrong: xla_ops: ValueError: the result differs")
    saved = json.loads((tmp_path / "times.json").read_text())["rows"]
    assert ["xla_ops" in saved[name]["ms"] for name in rows] == [False, False, True]


def make_gpu(tmp_path, cards, *arguments):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{cards}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    return subprocess.run(
        ["make", "gpu", f"VENVS={tmp_path}/venvs", *arguments],
        cwd=ROOT,
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "MAKEFLAGS": ""},
        capture_output=True,
        text=True,
    )


def test_make_gpu_stops_at_once_without_a_card(tmp_path):
    process = make_gpu(tmp_path, "No devices found.")
    assert process.returncode
    assert "No NVIDIA card" in process.stderr
    assert not (tmp_path / "venvs").exists()


@pytest.mark.command
def test_make_gpu_tests_and_times_in_an_environment_that_exists(tmp_path):
    process = make_gpu(
        tmp_path,
        "GPU 0: a stand-in",
        f"GPU_PYTHON={sys.executable}",
        f"RESULTS={tmp_path}",
        "PYTEST_ADDOPTS=-k test_every_op_has_a_row",
        "JAX_PLATFORMS=cpu",
        "ARGS=zero segment_sum_5_grad --megabytes 1 --rounds 1",
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert " passed" in process.stdout
    assert "| zero " in process.stdout
    assert json.loads((tmp_path / "tests.jsonl").read_text())["outcome"] == "passed"
    rows = json.loads((tmp_path / "times.json").read_text())["rows"]
    assert rows["segment_sum_5_grad"]["ms"].keys() > {"xla_ops", "copy"}
    assert not (tmp_path / "venvs").exists()
