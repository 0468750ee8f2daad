"""The demo and the benchmark run, and check their own results. No time is asserted."""

import json

import numpy as np
import pytest

from benchmarks import __main__ as benchmark
from benchmarks.measure import median_seconds
from benchmarks.rows import ROWS, Work
from examples import label_text


def test_demo(capsys):
    label_text.main()
    assert "match a plain Python loop" in capsys.readouterr().out


def test_benchmark_saves_every_row(tmp_path):
    path = tmp_path / "results.json"
    benchmark.main(["--rounds", "1", "--json", str(path)])
    rows = json.loads(path.read_text())["rows"]
    assert list(rows) == list(ROWS)
    assert all({"jax.numpy", "copy"} <= set(row["ratios"]) for row in rows.values())


def test_benchmark_runs_chosen_rows(capsys):
    benchmark.main(["moe_ids", "--rounds", "1"])
    printed = capsys.readouterr().out
    assert [name for name in ROWS if name in printed] == ["moe_ids"]


def test_benchmark_refuses_to_time_a_wrong_result():
    with pytest.raises(AssertionError, match="wrong"):
        median_seconds(Work({"wrong": lambda: np.zeros(2)}, np.ones(2), np.ones(2)), rounds=1)
