"""Compile every op for a GPU or a TPU, with no device, and print what the compiler made of it.

This fails on a compile error, and on a loop, a sort or a host transfer in one of our programs.
"""

import argparse
import fnmatch
import os
import re
import sys
from typing import NamedTuple

import jax
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

# The number of values in each program's main array.
SIZE = 4_000_000
# The card's public figures, as XLA's `GpuTargetConfigProto`.
H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100"
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: 85000000000  memory_bandwidth: 3350000000000
}
"""
# libtpu asks a cloud's metadata server unless all of these are set before it loads.
OFFLINE_TPU = {
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_ID": "0",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_CHIPS_PER_HOST_BOUNDS": "2,2,1",
    "TPU_HOST_BOUNDS": "1,1,1",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
}


class Chip(NamedTuple):
    topology: dict
    compiler_options: dict
    # Finds the compiler's estimate in the line of one kernel.
    cycles: str


CHIPS = {
    "h100": Chip(
        {"platform": "cuda", "topology": "1x1x1", "target_config": H100},
        {"xla_gpu_collect_cost_model_stats": True},
        r'"end_to_end_cycles":([\d.e+]+)',
    ),
    "v5e": Chip({"platform": "tpu", "topology_name": "v5e:2x2"}, {}, r'"estimated_cycles":"?(\d+)'),
}
FORBIDDEN = {
    "a loop": r" while\(",
    "a sort": r' sort\(|custom_call_target="[^"]*[Ss]ort',
    "a host transfer": r' (send|recv|infeed|outfeed)\(|custom_call_target="[^"]*(callback|Host)',
}
# These rows group their ids, which is a sort.
GROUPING = {"group", "by_ids_max_64", "by_ids_max_64_grad"}
NO_KERNEL = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}


class Figures(NamedTuple):
    kernels: int
    megabytes: float
    kilocycles: float


def faults(text):
    return [fault for fault, pattern in FORBIDDEN.items() if re.search(pattern, text)]


def kernels(text, computation="ENTRY"):
    """The lines of a compiled program that launch something. A switch counts its longest branch."""
    body = re.search(rf"^{re.escape(computation)} .*?{{\n(.*?)^}}", text, re.M | re.S)[1]
    found = []
    for line in body.splitlines():
        if branches := re.search(r"branch_computations={(.*?)}", line):
            found += max((kernels(text, name) for name in branches[1].split(", ")), key=len)
        elif re.search(r" ([a-z][a-z-]*)\(", line)[1] not in NO_KERNEL:
            found.append(line)
    return found


def compile_for(chip, device, program, function):
    """The figures and the faults of one of a program's functions."""
    function, arguments = program.on_jax(function), program.arguments
    sharding = NamedSharding(Mesh([device], "device"), PartitionSpec())
    placed = [jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding) for a in arguments]
    compiled = jax.jit(function, keep_unused=True).lower(*placed).compile(chip.compiler_options)
    text = compiled.as_text()
    lines = kernels(text)
    cycles = sum(float(found[1]) for line in lines if (found := re.search(chip.cycles, line)))
    temporaries = compiled.memory_analysis().temp_size_in_bytes
    return Figures(len(lines), temporaries / 1e6, cycles / 1e3), faults(text)


def print_cells(name, *cells):
    print(f"| {name:<24} | " + " | ".join(f"{cell:>14}" for cell in cells) + " |", flush=True)


def main(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accelerators", description=__doc__)
    parser.add_argument("chip", choices=CHIPS)
    parser.add_argument("rows", nargs="*", default=["*"], help="names, or patterns such as 'roll*'")
    parser.add_argument("--no-peers", action="store_true", help="compile only our programs")
    parser.add_argument("--checks", action="store_true", help="compare with check=False instead")
    options = parser.parse_args(argv)
    os.environ.update(OFFLINE_TPU)
    jax.config.update("jax_platforms", "cpu")
    from benchmarks.programs import checked_programs, programs  # This starts a backend.

    rows = checked_programs() if options.checks else programs(SIZE)
    if unknown := [pattern for pattern in options.rows if not fnmatch.filter(rows, pattern)]:
        parser.error(f"no row named {', '.join(unknown)}; choose from {', '.join(rows)}")
    chip, failures = CHIPS[options.chip], []
    device = topologies.get_topology_desc(**chip.topology).devices[0]
    print(f"Compiled for {device.device_kind} by JAX {jax.__version__}. Nothing is run or timed.")
    peer = "that with check=False" if options.checks else "jax.numpy's"
    print("" if options.no_peers else f"Each cell is ours / {peer}.\n")
    print_cells("row", "kernels", "temporary MB", "est. kcycles")
    print_cells("---", *["---:"] * 3)
    for name, program in rows.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.rows):
            ours, found = compile_for(chip, device, program, program.ours)
            cells = [f"{figure:.0f}" for figure in ours]
            if not options.no_peers:
                theirs, _ = compile_for(chip, device, program, program.jax_numpy[0])
                cells = [f"{a} / {b:.0f}" for a, b in zip(cells, theirs, strict=True)]
            print_cells(name, *cells)
            found = [fault for fault in found if not (fault == "a sort" and name in GROUPING)]
            failures += [f"{name} compiles to {fault}" for fault in found]
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main(sys.argv[1:])
