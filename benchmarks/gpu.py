"""Time every op on a GPU, beside jax.numpy, PyTorch and CuPy. Keep the card otherwise idle.

Each result is first compared with that of jax.numpy. If a call fails, the run goes on.
"""

import argparse
import fnmatch
import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp

from benchmarks import arguments
from benchmarks.programs import programs
from benchmarks.report import GPU_COLUMNS, cell, gpu_figures
from benchmarks.work import optional, torch

# One timing makes calls for about this long, and only then waits for the card.
BATCH_SECONDS = 0.01


class Library(NamedTuple):
    # Both conversions share memory.
    from_jax: Callable
    to_jax: Callable
    wait: Callable
    free_memory: Callable


def libraries():
    """The libraries that can run on JAX's device."""
    found = {"JAX": Library(lambda x: x, lambda x: x, jax.block_until_ready, lambda: None)}
    on_gpu = jax.default_backend() == "gpu"
    if torch and (torch.cuda.is_available() or not on_gpu):
        found["PyTorch"] = Library(
            torch.from_dlpack,
            lambda tensor: jnp.from_dlpack(tensor.detach().contiguous()),
            lambda _: torch.cuda.synchronize() if on_gpu else None,
            torch.cuda.empty_cache,
        )
    if on_gpu and (cupy := optional("cupy")):
        found["CuPy"] = Library(
            cupy.from_dlpack,
            lambda array: jnp.from_dlpack(cupy.ascontiguousarray(array)),
            lambda _: cupy.cuda.Device().synchronize(),
            cupy.get_default_memory_pool().free_all_blocks,
        )
    return found


def forms(name, functions):
    return {f"{name}, form {number}": each for number, each in enumerate(functions, 1)}


def start_compiling(pool, program):
    """Return a future executable for each of a program's JAX functions."""
    functions = forms("jax.numpy", program.jax_numpy) | {"xla_ops": program.ours}
    types = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in program.arguments]

    def compiled(function):
        return jax.jit(program.on_jax(function)).lower(*types).compile()

    return {name: pool.submit(compiled, function) for name, function in functions.items()}


def backward_pass(function, x, *rest):
    result = function(leaf := x.detach().requires_grad_(), *rest[:-1])
    return lambda: torch.autograd.grad(result, leaf, rest[-1], retain_graph=True)[0]


def contenders(program, executables):
    """Yield each one's name and library, and a function that binds it to that library's arrays."""
    for name, future in executables.items():
        yield name, "JAX", lambda *arrays, f=future: functools.partial(f.result(), *arrays)
    if program.torch:
        bind = backward_pass if program.is_backward else functools.partial
        for name, function in (forms("PyTorch", program.torch) | {"tensors": program.ours}).items():
            yield name, "PyTorch", functools.partial(bind, function)
    if program.cupy:
        peers = [functools.partial(each, sys.modules.get("cupy")) for each in program.cupy]
        for name, function in (forms("CuPy", peers) | {"CuPy arrays": program.ours}).items():
            yield name, "CuPy", functools.partial(functools.partial, function)


@jax.jit
def is_close(result, expected, tolerance):
    """`tolerance` is a share of the largest finite magnitude that is expected."""
    largest = jnp.where(jnp.isfinite(expected), abs(expected), 0).max().astype(float)
    is_near = abs(result.astype(float) - expected.astype(float)) < tolerance * largest
    return (result.shape == expected.shape) & ((result == expected) | is_near).all()


def seconds_for(call, wait, times):
    start = time.perf_counter()
    for _ in range(times):
        result = call()
    wait(result)
    return (time.perf_counter() - start) / times


def median_milliseconds(calls, rounds):
    """The calls take turns. Each comes with the function that waits for it."""
    batches = {name: int(BATCH_SECONDS / seconds_for(*each, 1)) + 1 for name, each in calls.items()}
    turns = [
        {name: seconds_for(*each, batches[name]) for name, each in calls.items()}
        for _ in range(rounds)
    ]
    return {name: 1e3 * statistics.median(turn[name] for turn in turns) for name in calls}


def measure(program, executables, available, rounds):
    """Return the milliseconds of each contender that is right, and the error of each other one."""
    arrays = jax.block_until_ready([jnp.array(arguments.values(a)) for a in program.arguments])
    calls, errors, expected = {}, {}, None
    for name, library_name, bind in contenders(program, executables):
        if not (library := available.get(library_name)):
            continue
        try:
            call = bind(*map(library.from_jax, arrays))
            library.wait(result := call())
            results = list(map(library.to_jax, jax.tree.leaves(result)))
            expected = expected or results
            pairs = zip(results, expected, strict=True)
            if not all(is_close(*pair, program.tolerance) for pair in pairs):
                raise ValueError("the result differs from the first contender's")
            calls[name] = call, library.wait
        except Exception as error:
            errors[name] = f"{type(error).__name__}: {error}"[:500]
    return median_milliseconds(calls, rounds), errors


def copy_milliseconds(size, rounds):
    call = functools.partial(
        jax.jit(lambda x: x + 1), jnp.array(arguments.values(arguments.floats(size)))
    )
    call().block_until_ready()
    return median_milliseconds({"copy": (call, jax.block_until_ready)}, rounds)["copy"]


def environment(available):
    modules = {"JAX": "jax", "PyTorch": "torch", "CuPy": "cupy"}
    return {"device": jax.devices()[0].device_kind} | {
        name: sys.modules[module].__version__ if name in available else "left out"
        for name, module in modules.items()
    }


def print_cells(name, cells):
    print(f"| {name:<26} | " + " | ".join(f"{text:>11}" for text in cells) + " |", flush=True)


def run(rows, size, rounds, path):
    """Print the table, and save it after every row. Return the errors."""
    available = libraries()
    report = {"environment": environment(available), "megabytes": 4 * size / 1e6, "rows": {}}
    print("; ".join(f"{name}: {value}" for name, value in report["environment"].items()))
    # The compiler may try kernels on the card, so all compiling ends before any timing begins.
    with ThreadPoolExecutor() as pool:
        pool.map(arguments.values, {each for row in rows.values() for each in row.arguments})
        executables = {name: start_compiling(pool, program) for name, program in rows.items()}
    copy, failures = copy_milliseconds(size, rounds), []
    print(f"A copy takes {copy:.3g} ms. Where a ratio is above 1, we are faster.\n")
    print_cells("row", GPU_COLUMNS)
    print_cells("---", ["---:"] * len(GPU_COLUMNS))
    for name, program in rows.items():
        try:
            times, errors = measure(program, executables.pop(name), available, rounds)
        except Exception as error:  # Even its arguments may not fit the card.
            times, errors = {}, {"the row": f"{type(error).__name__}: {error}"[:500]}
        report["rows"][name] = {"ms": times | {"copy": copy}, "errors": errors}
        figures = gpu_figures(times | {"copy": copy})
        print_cells(name, (cell(figures.get(column)) for column in GPU_COLUMNS))
        failures += [f"{name}: {contender}: {error}" for contender, error in errors.items()]
        if path:
            path.write_text(json.dumps(report, indent=2) + "\n")
        for library in available.values():
            library.free_memory()
    return failures


def main(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], help="names, or patterns such as 'roll*'")
    parser.add_argument("--megabytes", type=int, default=256, help="of a row's main array")
    parser.add_argument("--rounds", type=int, default=5, help="timings of each contender")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results here")
    options = parser.parse_args(argv)
    if min(options.megabytes, options.rounds) < 1:
        parser.error("--megabytes and --rounds must be at least 1")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    size = options.megabytes * 250_000
    rows = programs(size)
    if unknown := [pattern for pattern in options.rows if not fnmatch.filter(rows, pattern)]:
        parser.error(f"no row named {', '.join(unknown)}; choose from {', '.join(rows)}")
    names = {name for pattern in options.rows for name in fnmatch.filter(rows, pattern)}
    chosen = {name: program for name, program in rows.items() if name in names}
    if failures := run(chosen, size, options.rounds, options.json):
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main(sys.argv[1:])
