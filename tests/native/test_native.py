"""Which programs call the native kernels, their threads, and how the library is loaded."""

import functools
import os
import platform
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import xla_ops as xo
from tests.backends.jax.test_lowerings import (
    COUNTS,
    RAGGED_PROGRAMS,
    X,
    each_ragged_program,
    repeat_to_4096,
)
from tests.differential.values import JAX_DTYPES
from tests.support.helpers import (
    assert_same,
    compiled_text,
    kernels_called,
    loop_ids,
    loop_pack,
    loop_repeat,
    numbered,
    run_python,
)
from tests.support.meshes import make_mesh, put
from xla_ops._core.dtypes import bit_width
from xla_ops._native import loading


@each_ragged_program
def test_cpu_programs_are_just_native_calls(name, x64):
    expected = {"indices": ["ids"], "grad": ["expand", "sum_runs"]}.get(name, ["expand"])
    assert kernels_called(*RAGGED_PROGRAMS[name]) == ["check", *expected]
    text = compiled_text(*RAGGED_PROGRAMS[name])
    assert not re.search(r" (while|gather|scatter)\(|4096[\d,]*\]\S* copy\(", text)


def test_wide_rows_are_gathered_by_native_ids():
    assert kernels_called(repeat_to_4096, numbered(64, 16), COUNTS) == ["check", "expand"]
    assert kernels_called(repeat_to_4096, numbered(64, 17), COUNTS) == ["check", "ids"]


@pytest.mark.parametrize(
    ("lines", "size", "kernel"), [(3, 100, "expand"), (4, 100, "ids"), (4, 999, "expand")]
)
def test_short_runs_that_many_lines_share_are_gathered(lines, size, kernel):
    def repeat(x, counts):
        return xo.repeat(x, counts, 1, output_size=size, fill_value=-1, check=False)

    x = numbered(lines, 64)
    assert kernels_called(repeat, x, COUNTS) == [kernel]
    assert_same(jax.jit(repeat)(x, COUNTS), loop_repeat(x, COUNTS, size, 1, -1))


@pytest.mark.parametrize(
    ("field", "kernel"),
    [("ids", ["ids"]), ("positions", ["positions"]), ("mask", ["total"]), ("ok", [])],
)
def test_unused_fields_cost_nothing(field, kernel):
    called = kernels_called(lambda n: getattr(xo.segments(n, output_size=999), field), COUNTS)
    assert called == ["check", *kernel]


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_each_shard_of_a_shard_map_runs_natively(kind):
    def gathered(x, counts):
        return xo.segment_reduce(x, counts=counts, indices=counts, weights=x.reshape(32, -1)[:, 0])

    def by_ids(how, ids, x):
        return xo.segment_reduce(x, how, segment_ids=ids, num_segments=5)

    def pulled_back(function, x):
        result, pullback = jax.vjp(function, x)
        return result, *pullback(result)

    def local(x, counts):
        pairs = jnp.stack([x, x], 1)
        gradient = jax.grad(lambda x: repeat_to_4096(x, counts).sum())(x)
        layout = xo.segments(counts, output_size=99)[:3]
        rows = xo.unpack(x, counts, max_length=4)
        reduced = [xo.segment_reduce(x, how, counts=counts) for how in ("max", "min")]
        return (
            repeat_to_4096(x, counts),
            gradient,
            *layout,
            xo.pack(rows, counts, output_size=9),
            *reduced,
            jax.grad(lambda x: gathered(x, counts).sum())(x),
            gathered(x, counts),
            xo.segment_cumsum(x, offsets=counts),
            *(
                each
                for how in ("max", "min", "prod", "logsumexp")
                for each in pulled_back(functools.partial(by_ids, how, counts), pairs)
            ),
            *pulled_back(lambda x: xo.segment_softmax(x, counts=counts), x),
            *(by_ids(how, counts, pairs) for how in ("sum", "argmax")),
            xo.segment_positions(counts),
            xo.roll(xo.rot90(xo.tile(x.astype(np.uint8), (400, 1))), counts[0], 1),
            jax.grad(lambda x: xo.shift(x, counts[1], 0, mode="edge").sum())(x),
        )

    mesh, counts = make_mesh(kind, (2,)), np.arange(64, dtype=np.int32) % 5
    mapped = jax.shard_map(local, mesh=mesh, in_specs=P("a"), out_specs=P("a"))
    arguments = put(X, mesh, "a"), put(counts, mesh, "a")
    # A check that failed on one device would leave the others waiting.
    handlers = {name.removeprefix("xla_ops_").rpartition("_")[0] for name in loading.handlers()}
    assert set(kernels_called(mapped, *arguments)) == handlers - {"check"}
    repeated, gradient, ids, *_ = jax.jit(mapped)(*arguments)
    halves = slice(32), slice(32, 64)
    assert_same(repeated, np.concat([loop_repeat(X[half], counts[half], 4096) for half in halves]))
    assert_same(gradient, counts.astype(np.float32))
    assert_same(ids, np.concat([loop_ids(counts[half], 99) for half in halves]))


def test_a_program_that_xla_partitions_calls_no_kernel():
    assert kernels_called(repeat_to_4096, put(X, make_mesh("Auto", (2,)), "a"), COUNTS) == []


def threaded_job():
    """A call of many tasks, with sums that round, long runs to cut and subnormal terms."""
    rng = np.random.default_rng(0)
    counts = rng.geometric(0.2, 100_000).astype(np.int32)
    counts[[5, 70_000]] = 400_000, 150_001
    size = int(counts.sum())
    x, cotangent = rng.random(len(counts), np.float32), rng.standard_normal(size, np.float32)
    cotangent[size // 2 :] *= np.float32(1e-38)

    @jax.jit
    def both_ways(x, counts, cotangent):
        result, pullback = jax.vjp(lambda x: xo.repeat(x, counts, output_size=size), x)
        return jnp.concat([result, *pullback(cotangent)])

    return lambda: np.asarray(both_ways(x, counts, cotangent)), np.repeat(x, counts)


def test_concurrent_calls_give_the_same_bits():
    job, repeated = threaded_job()
    alone = job()
    assert_same(alone[: len(repeated)], repeated)
    with ThreadPoolExecutor(8) as threads:
        for call in [threads.submit(job) for _ in range(64)]:
            assert_same(call.result(timeout=120), alone)


ON_ONE_CORE = """
import os, sys
from concurrent.futures import ThreadPoolExecutor

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy as np
from tests.native.test_native import threaded_job

job, _ = threaded_job()
with ThreadPoolExecutor(4) as threads:
    np.save(sys.argv[1], list(threads.map(lambda _: job(), range(4))))
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux can limit the cores")
@pytest.mark.slow
def test_one_core_gives_the_same_bits(tmp_path):
    run_python("-c", ON_ONE_CORE, tmp_path / "results.npy")
    assert_same(np.load(tmp_path / "results.npy"), np.stack([threaded_job()[0]()] * 4))


USE_TWICE = """
import runpy, warnings

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import jax.numpy as jnp, xla_ops
    print(xla_ops.repeat(jnp.arange(3), [2, 0, 1]), xla_ops.repeat_interleave(jnp.array([1, 2])))
for warning in caught:
    print("Warning:", warning.message)
runpy.run_module("xla_ops", run_name="__main__")
"""


@pytest.fixture
def installed_copy(tmp_path):
    """Where the library belongs in a copy of the package, and a function that uses that copy."""
    ignored = shutil.ignore_patterns("*.so")
    shutil.copytree(Path(xo.__file__).parent, tmp_path / "xla_ops", ignore=ignored)

    def use(**variables):
        # Without `site`, no hook of an editable install can lead back to the original.
        path = os.pathsep.join([str(tmp_path), str(Path(jax.__file__).parent.parent)])
        variables = os.environ | {"PYTHONPATH": path} | variables
        printed = run_python("-S", "-c", USE_TWICE, env=variables)
        assert printed.startswith("[0 0 2] [0 1 1]\n")
        assert f"jaxlib {jaxlib.__version__}" in printed
        return printed, re.findall("Warning: (.*)", printed)

    return tmp_path / "xla_ops" / "_native" / "libkernels.so", use


def test_the_report_names_the_library():
    assert re.search(r"native kernels, from \S*libkernels", run_python("-m", "xla_ops"))


def test_the_avx2_build_is_used_wherever_it_can_run():
    has_avx2 = platform.machine() == "x86_64" and "avx2" in Path("/proc/cpuinfo").read_text()
    assert loading.path_in_use().endswith("_avx2.so") == has_avx2


def test_a_pure_install_is_quiet(installed_copy):
    printed, warned = installed_copy[1]()
    assert re.search("portable.*\nReason: .* not built.*\nRemedy: Install GCC or Clang", printed)
    assert warned == []


def test_the_switch_leaves_the_library_unopened(installed_copy):
    path, use = installed_copy
    path.write_text("not a library")
    printed, warned = use(XLA_OPS_NATIVE="0")
    assert "Reason: XLA_OPS_NATIVE is 0" in printed
    assert warned == []


def test_a_library_that_does_not_load_warns_once(installed_copy):
    path, use = installed_copy
    path.write_text("not a library")
    printed, (warning,) = use()
    assert re.search("did not load.*Rebuild", warning)
    assert "Reason: The native library did not load" in printed


FROM_THE_FUTURE = """
#include "xla/ffi/api/c_api.h"

static XLA_FFI_Error* describe(XLA_FFI_CallFrame* frame) {
  auto* asked = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start);
  asked->metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, 99, 0};
  return nullptr;
}
extern "C" const char* xla_ops_jaxlib_version() { return "99.0.0"; }
extern "C" int xla_ops_prefers_avx2() { return 0; }
// It writes no verdict, so NumPy checks the counts.
extern "C" const char* xla_ops_call_packed() { return nullptr; }
"""


@pytest.mark.slow
def test_a_library_that_xla_refuses_warns_once(installed_copy):
    path, use = installed_copy
    handler = 'extern "C" XLA_FFI_Error* {}(XLA_FFI_CallFrame* f) {{ return describe(f); }}\n'
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    subprocess.run(
        [*compiler, "-shared", "-fPIC", "-I", jax.ffi.include_dir(), "-xc++", "-", "-o", path],
        input=FROM_THE_FUTURE
        + "".join(map(handler.format, loading.symbols() - {"xla_ops_call_packed"})),
        text=True,
        check=True,
    )
    printed, (warning,) = use()
    assert "refused the native library, which was built for jaxlib 99.0.0" in warning
    assert "Remedy: Upgrade" in printed


SAVE = """
import pickle, sys
import jax, jax.numpy as jnp, xla_ops
from jax.experimental.serialize_executable import serialize

lowered = jax.jit(lambda n: xla_ops.repeat(2 * n, n, output_size=4)).lower(jnp.array([1, 1]))
assert "@xla_ops_expand" in lowered.as_text()
with open(sys.argv[1], "wb") as file:
    pickle.dump(serialize(lowered.compile()), file)
"""
LOAD = """
import pickle, sys
import jax, jax.numpy as jnp
from jax.experimental.serialize_executable import deserialize_and_load

{first}
import xla_ops
with open(sys.argv[1], "rb") as file:
    function = deserialize_and_load(*pickle.load(file), execution_devices=jax.devices()[:1])
print(function(jnp.array([1, 3])))
"""
# A jaxlib that is newer than any that was tested.
UNTESTED = "import jaxlib.version; jaxlib.version.__version__ = '99.0.0'\n"


@pytest.mark.slow
def test_a_serialised_executable_needs_only_the_import(tmp_path):
    run_python("-c", SAVE, tmp_path / "saved")
    for first in ("", "jax.devices()"):
        assert run_python("-c", LOAD.format(first=first), tmp_path / "saved") == "[2 6 6 6]\n"
    documented_step = UNTESTED + "import xla_ops; xla_ops.repeat_interleave(jnp.array([1, 2]))"
    assert run_python("-c", LOAD.format(first=documented_step), tmp_path / "saved") == "[2 6 6 6]\n"


TWO_COPIES = """
import sys
import jax, jax.numpy as jnp

copies = []
for folder in sys.argv[1:]:
    sys.path.insert(0, folder)
    import xla_ops
    copies.append((xla_ops, sys.modules["xla_ops._backends.jax.library"]))
    for name in [name for name in sys.modules if name.partition(".")[0] == "xla_ops"]:
        del sys.modules[name]
assert len({library.opened()._name for _, library in copies}) == 2
print(jnp.ones(2))
for copy, library in copies:
    print(copy.repeat(jnp.arange(3), [2, 0, 1]), library.obstacle())
"""


@pytest.mark.slow
def test_two_copies_of_the_package_work_in_one_process(tmp_path):
    for folder in ("first", "second"):
        shutil.copytree(Path(xo.__file__).parent, tmp_path / folder / "xla_ops")
        for built in Path(loading.PATH).parent.glob("*.so"):
            shutil.copy(built, tmp_path / folder / "xla_ops" / "_native")
    variables = os.environ | {"PYTHONPATH": str(Path(jax.__file__).parent.parent)}
    printed = run_python(
        "-S", "-c", TWO_COPIES, tmp_path / "first", tmp_path / "second", env=variables
    )
    assert printed == "[1. 1.]\n[0 0 2] None\n[0 0 2] None\n"


@pytest.mark.parametrize("dtype", [d for d in JAX_DTYPES if bit_width(d) == 8], ids=str)
def test_every_byte_sized_dtype_is_copied_natively(dtype):
    """The newest of them are unknown to the headers that the library is built with."""
    x = (
        (np.arange(4096).reshape(4, 1024) % 2 + 56 * (dtype.kind != "b"))
        .astype(np.uint8)
        .view(dtype)
    )
    lengths = np.int32([300, 0, 1024, 7])

    def calls(x, n):
        return (
            xo.repeat(x[0, :4], n, output_size=1331),
            xo.pack(x, n, output_size=1331),
            xo.roll(x, n[0], 1),
        )

    assert sorted(kernels_called(calls, x, lengths)) == [
        "check",
        "check",
        "expand",
        "pack",
        "shift",
    ]
    expected = np.repeat(x[0, :4], lengths), loop_pack(x, lengths, 1331), np.roll(x, 300, 1)
    for pair in zip(jax.jit(calls)(x, lengths), expected, strict=True):
        assert_same(*pair)
