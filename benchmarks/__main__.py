"""Print how many times faster xla_ops is than each peer on a CPU. Keep the machine idle."""

import argparse
import fnmatch
import json
import os
import platform
import sys
from pathlib import Path

import jax
import numpy as np

from benchmarks import (
    dense,
    eager,
    graphs,
    hosts,
    images,
    jobs,
    measure,
    ragged,
    regrouping,
    segment_family,
    sizes,
    torch_jobs,
)
from benchmarks.report import COLUMNS, cell
from benchmarks.work import torch
from xla_ops._backends.jax import library

ROWS = ragged.ROWS | regrouping.ROWS | jobs.ROWS | images.ROWS | dense.ROWS | eager.ROWS
ROWS |= graphs.ROWS | hosts.ROWS | sizes.ROWS | torch_jobs.ROWS | segment_family.ROWS


def parse_options(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], help="names, or patterns such as 'roll*'")
    parser.add_argument("--rounds", type=int, default=11, help="timings of each contender")
    parser.add_argument("--quick", action="store_true", help="leave out first calls and scaling")
    parser.add_argument("--warm", action="store_true", help="make glibc keep the memory it frees")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results here")
    options = parser.parse_args(argv)
    if unknown := [pattern for pattern in options.rows if not fnmatch.filter(ROWS, pattern)]:
        parser.error(f"no row named {', '.join(unknown)}; choose from {', '.join(ROWS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    return options


def processor():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def environment():
    return {
        "processor": f"{processor()}, {os.cpu_count()} cores",
        "device": jax.devices()[0].device_kind,
        "Python": platform.python_version(),
        "JAX": jax.__version__,
        "NumPy": np.__version__,
        "PyTorch": torch.__version__ if torch else "not installed",
        "kernels": "portable" if library.obstacle() else "native",
        "allocator": "warm" if measure.allocator_is_warm() else "default",
    }


def figures(name, rounds, quick):
    """One row's entry for each column that applies to it."""
    work = ROWS[name](np.random.default_rng(0))
    seconds = measure.median_seconds(work, rounds)
    ours = seconds.pop("xla_ops")
    for variant in [peer for peer in seconds if "," in peer]:  # A peer's fastest form counts.
        peer = variant.partition(",")[0]
        seconds[peer] = min(seconds[peer], seconds.pop(variant))
    row = {"ms": 1e3 * ours} | {peer: time / ours for peer, time in seconds.items()}
    if name in graphs.ROWS | jobs.ROWS | segment_family.ROWS and "jax.numpy" in work.contenders:
        row["temporaries"] = round(measure.temporaries(work), 2)
        row["jax.numpy's"] = round(measure.temporaries(work, "jax.numpy"), 2)
    if name in segment_family.ROWS and "PyTorch" in work.contenders:
        row["temporaries"] = round(measure.tensor_temporaries(work), 2)
        row["PyTorch's"] = round(measure.tensor_temporaries(work, "PyTorch"), 2)
    if quick:
        return row
    if name in ragged.SCALABLE | regrouping.SCALABLE | graphs.SCALABLE | segment_family.SCALABLE:
        larger = ROWS[name](np.random.default_rng(0), scale=10)
        row["10x size"] = measure.growth(work, larger, min(rounds, 5))
        row.setdefault("temporaries", round(measure.temporaries(larger), 2))
    if "jax.numpy" in work.contenders:
        row["first call"] = measure.first_call_ratio(work, min(rounds, 3))
    return row


def print_cells(name, cells):
    print(f"| {name:<20} | " + " | ".join(f"{text:>11}" for text in cells) + " |", flush=True)


def main(argv):
    options = parse_options(argv)
    setup = environment()
    print("; ".join(f"{name}: {value}" for name, value in setup.items()))
    print("A peer's column is its time over ours, so above 1 we are faster.\n")
    print_cells("row", COLUMNS)
    print_cells("---", ["---:"] * len(COLUMNS))
    results = {}
    for name in ROWS:
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.rows):
            with jax.enable_x64(name in ragged.NEED_X64):
                results[name] = row = figures(name, options.rounds, options.quick)
            print_cells(name, (cell(row.get(column)) for column in COLUMNS))
    if options.json:
        report = {"environment": setup, "rounds": options.rounds, "rows": results}
        options.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    if parse_options(sys.argv[1:]).warm:
        measure.restart_with_warm_allocator()
    jax.config.update("jax_platforms", "cpu")  # `benchmarks.gpu` has the rows for a GPU.
    main(sys.argv[1:])
