import gc
import importlib.util
import os
import random
from collections import Counter

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.support import backends
from tests.support.results import Results
from tests.support.sampling import sampled
from tests.support.thinning import thinned
from xla_ops._backends.jax import library, primitives
from xla_ops._backends.jax.runs import blocks

# Tracing allocates so much that the default threshold costs a seventh of the run.
gc.set_threshold(200_000, 50, 100)
# Must precede the first use of a backend.
chex.set_n_cpu_devices(8)
# Recording pytest's deep stack for each operation costs a fifteenth of the run.
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

CASES = 2
NEED_TORCH = ["backends/test_torch.py", "backends/test_torch_graphs.py", "every_op/test_opinfo.py"]
NEED_TORCH += [
    "native/test_autograd.py",
    "native/test_custom_ops.py",
    "native/test_torch_threads.py",
    "backends/test_torch_products.py",
    "backends/test_torch_recorded_products.py",
]
collect_ignore = [] if "torch" in backends.ALL else [*NEED_TORCH]
if not importlib.util.find_spec("expecttest"):
    collect_ignore += ["every_op/test_opinfo.py"]
    backends.LEFT_OUT.append("PyTorch's OpInfo samples, which need `pip install expecttest`")
NATIVE_IS_OFF = os.environ.get("XLA_OPS_NATIVE") == "0"
if NATIVE_IS_OFF:
    collect_ignore += ["native"]
    backends.LEFT_OUT.append("the native kernels, since XLA_OPS_NATIVE is 0")


def pytest_addoption(parser):
    parser.addoption("--require-torch", action="store_true", help="fail if PyTorch is missing")
    parser.addoption("--thorough", action="store_true", help="run all that a quick run leaves out")
    parser.addoption("--cases", type=int, default=CASES, help="differential cases per op and way")
    parser.addoption(
        "--seed", type=int, default=0, help="of the differential test, and of a quick run"
    )
    parser.addoption("--lower-for", choices=["gpu", "tpu"], help="use its lowerings on the CPU")
    parser.addoption("--gpu", action="store_true", help="run as scripts/gpu.sh needs")
    parser.addoption("--results", metavar="FILE", help="append each test's outcome as it ends")
    parser.addoption("--full", action="store_true", help="run the full cross of every test")
    parser.addoption("--commands", action="store_true", help="also test the benchmark commands")


def pytest_configure(config):
    config.addinivalue_line("markers", "thinned(*names, keep=1): see tests/support/thinning.py")
    config.addinivalue_line("markers", "sampled: a quick run keeps only some of its cases")
    config.addinivalue_line("markers", "slow: a quick run leaves it out")
    config.addinivalue_line("markers", "independent_of_jax: one JAX version is enough for it")
    config.addinivalue_line("markers", "command: it runs a benchmark command, which is slow")
    config.addinivalue_line("markers", "cpu_only: `--gpu` leaves it out")
    # This spares LLVM's optimiser, though not XLA's own passes.
    is_optimised = config.option.full or config.option.gpu
    jax.config.update("jax_disable_most_optimizations", not is_optimised)
    if config.option.results and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Results(config.option.results))
    if platform := config.option.lower_for:
        target_of = primitives.target_of
        primitives.target_of = lambda context, _: target_of(context, platform)
        # Before JAX 0.12, the CPU drops NaN from the plain maximum or minimum of a block.
        blocks._OPERATIONS["max"] = lambda a, b: jnp.where(jnp.isnan(a) | (a > b), a, b)
        blocks._OPERATIONS["min"] = lambda a, b: jnp.where(jnp.isnan(a) | (a < b), a, b)
    if config.getoption("--require-torch") and "torch" not in backends.ALL:
        raise pytest.UsageError("--require-torch was given, but PyTorch is not installed")
    if not NATIVE_IS_OFF and (obstacle := library.obstacle()):
        raise pytest.UsageError(
            f"{obstacle.reason} {obstacle.remedy} Or set XLA_OPS_NATIVE=0 to test without it."
        )


def is_quick(option):
    """A run that names its tests, or asks for more cases, gets all of them."""
    asks_for_more = option.thorough or option.full or option.commands or option.cases > CASES
    return not (asks_for_more or option.file_or_dir or option.keyword)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not config.option.full:
        items[:] = thinned(items)
    if is_quick(config.option):
        items[:] = sampled(items, config.option.seed)
    if config.option.gpu:
        items[:] = [item for item in items if not item.get_closest_marker("cpu_only")]
        # A run that is stopped early has then tried some of everything.
        random.Random(config.option.seed).shuffle(items)
    if not (config.option.commands or config.option.full):
        items[:] = [item for item in items if not item.get_closest_marker("command")]


def pytest_terminal_summary(terminalreporter):
    passed, option = terminalreporter.stats.get("passed", []), terminalreporter.config.option
    ways = Counter(way for report in passed for key, way in report.user_properties if key == "way")
    if ways:
        counts = ", ".join(f"{way} {count}" for way, count in sorted(ways.items()))
        terminalreporter.write_line(f"{ways.total()} differential cases passed: {counts}")
    left_out = ["most cases that compile, and slow tests, which --thorough runs"] * is_quick(option)
    left_out += ["the full crosses, which --full runs"] * (not option.full)
    left_out += ["the benchmark commands, which --commands runs"] * (
        not (option.commands or option.full)
    )
    for line in left_out + backends.LEFT_OUT:
        terminalreporter.write_line(f"Left out: {line}", yellow=True)


def backend_params(names):
    def marks(name):
        return backends.marks_for(name) + [pytest.mark.cpu_only] * (
            not backends.ALL[name].is_on_gpu
        )

    return [pytest.param(name, marks=marks(name)) for name in names]


@pytest.fixture(params=backend_params(backends.ALL))
def backend(request):
    return backends.ALL[request.param]


@pytest.fixture(
    params=backend_params(name for name in backends.ALL if name not in ("jax", "numpy"))
)
def other_backend(request):
    """The libraries that the `xp` fixture does not cover."""
    return backends.ALL[request.param]


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture(params=[pytest.param(np, marks=pytest.mark.cpu_only), jnp], ids=["numpy", "jax"])
def xp(request):
    return request.param


@pytest.fixture(autouse=True, scope="module")
def _release_executables(pytestconfig):
    # On a CPU each holds memory maps, of which a process may have only so many.
    yield
    if not pytestconfig.option.gpu:
        jax.clear_caches()
