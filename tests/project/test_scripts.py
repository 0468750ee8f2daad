"""The demo and the benchmark run, and check their own results. No time is asserted."""

import json

import jax
import numpy as np
import pytest

from benchmarks import __main__ as benchmark
from benchmarks import checks, images, measure, ragged, report, sizes, sweep
from benchmarks.measure import median_seconds
from benchmarks.work import Work
from examples import label_text
from xla_ops._backends.jax import library


@pytest.fixture(autouse=True)
def _short_rows(monkeypatch):
    monkeypatch.setattr(ragged, "OUTPUTS", 100_000)
    monkeypatch.setattr(images, "IMAGES", (4, 224, 224, 3))
    monkeypatch.setattr(sizes, "MOST_TURNS", 4)
    monkeypatch.setattr(measure, "SETTLING_SECONDS", 0)
    # The commands run under JAX's defaults.
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def test_demo(capsys):
    label_text.main()
    printed = capsys.readouterr().out
    assert "match a plain Python loop" in printed
    assert ("ran natively" in printed) == (library.obstacle() is None)


@pytest.mark.command
@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")  # Its compiler warns of its own.
@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_benchmark_saves_every_row(tmp_path, pytestconfig):
    path, names = tmp_path / "results.json", list(benchmark.ROWS)
    # Rows whose names differ only in a closing number differ only in a mean count or a width.
    families = {name.rstrip("0123456789"): name for name in names}
    chosen = [] if pytestconfig.option.full else [n for n in names if n in families.values()]
    benchmark.main([*chosen, "--rounds", "1", "--quick", "--json", str(path)])
    rows = json.loads(path.read_text())["rows"]
    assert list(rows) == (chosen or names)
    assert all(set(row) & set(report.PEERS) for row in rows.values())


@pytest.mark.command
def test_each_allocator_has_its_own_page(tmp_path):
    default, warm = tmp_path / "default.json", tmp_path / "warm.json"
    pages = [tmp_path / name for name in ("performance.md", "measurements.md")]
    for page in pages:
        page.write_text("before\n<!-- table -->\nstale\n<!-- end of table -->\nafter\n")
    benchmark.main(["ragged_ids_[5]*", "flip", "--rounds", "1", "--json", str(default)])
    report.main([str(default), "--docs", str(tmp_path)])
    leading, rest = (page.read_text() for page in pages)
    assert [name for name in benchmark.ROWS if f"`{name}`" in leading] == ["flip"]
    assert ("stale" in leading, "stale" in rest) == (False, True)

    warm.write_text(default.read_text().replace('"default"', '"warm"'))
    report.main([str(warm), "--docs", str(tmp_path)])
    rest = pages[1].read_text()
    assert [name for name in benchmark.ROWS if f"| {name} |" in rest] == ["ragged_ids_5", "flip"]
    assert all(word in rest for word in ("before", "after", "first call", "10x size"))
    assert pages[0].read_text() == leading
    assert not (tmp_path / "performance.png").exists()


def test_a_gpu_run_fills_its_own_table(tmp_path):
    times = {"xla_ops": 2, "jax.numpy, form 1": 9, "jax.numpy, form 2": 6, "copy": 1}
    run = {"environment": {"device": "a card"}, "megabytes": 256, "rows": {"flip": {"ms": times}}}
    (tmp_path / "run.json").write_text(json.dumps(run))
    (tmp_path / "accelerators.md").write_text(
        "<!-- table of a GPU -->\nstale\n<!-- end of table -->"
    )
    report.main([str(tmp_path / "run.json"), "--docs", str(tmp_path)])
    page = (tmp_path / "accelerators.md").read_text()
    assert "| flip | 2 | 3 |  |  | 0.5 |  |  |" in page
    assert "stale" not in page


def test_the_chart_is_drawn_from_rows_that_exist(tmp_path):
    rows = {name: {peer: 2} for peer, (*_, labels) in report.CHART.items() for name in labels}
    assert {name for name in rows if not name.startswith("torch")} <= set(benchmark.ROWS)
    report.draw({"1": rows, "2": {"flip": rows["flip"]}}, tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_curves_are_drawn_from_rows_that_exist(tmp_path):
    names = [f"numpy_{op}_of_{size}" for op in report.CURVES for size in report.SIZES]
    assert set(names) <= set(benchmark.ROWS)
    rows = {name: {"NumPy": 2} for name in names}
    rows |= {name.replace("numpy", "torch"): {"PyTorch": 3} for name in names}
    run = {"environment": {"JAX": "1", "kernels": "native", "allocator": "default"}, "rows": rows}
    (tmp_path / "run.json").write_text(json.dumps(run))
    report.main([str(tmp_path / "run.json"), "--docs", str(tmp_path)])
    assert (tmp_path / "sizes.png").read_bytes().startswith(b"\x89PNG")


def test_runs_without_the_kernels_get_their_own_column():
    runs = [
        {
            "environment": {"JAX": "1", "kernels": kernels},
            "rows": {"a": {"ms": ms, "jax.numpy": ratio}},
        }
        for kernels, ms, ratio in [("native", 2, 30), ("portable", 40, 1.5)]
    ]
    assert report.table(report.medians_by_version(runs)).endswith("| a | 2 | 30 | 1.5 |")


@pytest.mark.command
def test_sweep_checks_the_chosen_points(capsys):
    sweep.main(["10", "alone"])
    assert f" of {len(sweep.OPS)} points" in capsys.readouterr().out


@pytest.mark.command
def test_the_cost_of_checks_is_printed_for_the_chosen_rows(capsys):
    checks.main(["ragged_5", "small_repeat", "csr_slice", "--rounds", "1"])
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert names == ["ragged_5", "small_repeat", "csr_slice"]


def test_benchmark_refuses_to_time_a_wrong_result():
    with pytest.raises(AssertionError, match="wrong"):
        median_seconds(Work({"wrong": lambda: np.zeros(2)}, np.ones(2), np.ones(2)), rounds=1)
