"""Print how many times faster xla_ops is than each peer. Keep the machine otherwise idle."""

import argparse
import json
import os
import platform
import sys
from pathlib import Path

import jax
import numpy as np

from benchmarks.measure import median_seconds
from benchmarks.rows import ROWS, torch

PEERS = ["jax.numpy", "NumPy", "PyTorch", "copy"]
# Without these, glibc maps every large result afresh and page faults swamp the work.
WARM_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_ARENA_MAX": "1",
}


def parse_options(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=31, help="timed calls of each contender")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results here")
    options = parser.parse_args(argv)
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row named {', '.join(unknown)}; choose from {', '.join(ROWS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    return options


def allocator_is_warm():
    return WARM_ALLOCATOR.items() <= os.environ.items()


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
        "allocator": "warm" if allocator_is_warm() else "default",
    }


def print_cells(name, *cells):
    print(f"| {name:<17} | " + " | ".join(f"{cell:>10}" for cell in cells) + " |", flush=True)


def main(argv):
    options = parse_options(argv)
    setup = environment()
    print("; ".join(f"{name}: {value}" for name, value in setup.items()))
    print("Each ratio is the peer's time over ours, so above 1 we are faster.\n")
    print_cells("row", "xla_ops ms", *PEERS)
    print_cells("---", *["---:"] * (len(PEERS) + 1))
    results = {}
    for name in options.rows or ROWS:
        seconds = median_seconds(ROWS[name](np.random.default_rng(0)), options.rounds)
        ratios = {peer: seconds[peer] / seconds["xla_ops"] for peer in PEERS if peer in seconds}
        cells = (f"{ratios[peer]:.2f}x" if peer in ratios else "-" for peer in PEERS)
        print_cells(name, f"{seconds['xla_ops'] * 1e3:.3g}", *cells)
        results[name] = {"seconds": seconds, "ratios": ratios}
    if options.json:
        report = {"environment": setup, "rounds": options.rounds, "rows": results}
        options.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    if platform.libc_ver()[0] == "glibc" and not allocator_is_warm():
        # glibc reads its settings only when a process starts.
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | WARM_ALLOCATOR)
    main(sys.argv[1:])
