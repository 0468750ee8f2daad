"""A name that JAX does not promise lies in one module, and costs only its feature if it goes."""

import ast
import re

import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import xla_ops as xo
from tests.support.helpers import ROOT, assert_same, numbered, run_python
from tests.support.meshes import make_mesh, put
from xla_ops._core import compat

# JAX documents these modules and names. Check its manual before adding one.
PROMISED = re.compile(
    r"""jax(\.(
        numpy | lax | random | tree | dtypes | errors | export | ffi | typing
        | config
    )(\.\w+)? | \.sharding(\.(Mesh|NamedSharding|PartitionSpec))? | \.(
        Array | ShapeDtypeStruct | __version__ | debug_infs | debug_nans | default_backend
        | device_put | devices | disable_jit | enable_x64 | jit | jvp | linear_transpose | shard_map
        | checkpoint | transfer_guard | typeof | vjp | vmap
    ))?""",
    re.VERBOSE,
)
# Of JAX's types, meshes, specs and lowering contexts.
UNPROMISED_ATTRIBUTES = {
    *("aval", "to_tangent_aval", "manual_axis_type", "is_high", "lower_val", "out_avals"),
    *("explicit_axes", "auto_axes", "manual_axes", "abstract_mesh", "axis_types", "partitions"),
    *("module_context", "axis_context", "pcast"),
}


def test_this_jax_has_every_name():
    assert compat.ABSENT == {}


def unpromised_names(source):
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute):
            names = [name := ast.unparse(node)] * ("(" not in ast.unparse(node))
            if node.attr in UNPROMISED_ATTRIBUTES and name != f"compat.{node.attr}":
                yield name
        yield from (n for n in names if re.match(r"jax(lib)?\b", n) and not PROMISED.fullmatch(n))


def test_one_module_holds_them_all():
    paths = (ROOT / "src").rglob("*.py")
    found = {path.name: set(unpromised_names(path.read_text(encoding="utf-8"))) for path in paths}
    assert {"jax.core.Tracer", "context.module_context"} <= found.pop("compat.py")
    assert {name: names for name, names in found.items() if names} == {}


WITHOUT_THEM = """
import sys, types, warnings
import jax, jax.core, jax.numpy as jnp, numpy as np, pytest
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding, PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 2)
for name in ("jet", "checkify"):
    sys.modules[f"jax.experimental.{name}"] = None
del jax.Ref, jax.sharding.ManualAxisType, jax.sharding.auto_axes, jax.core.max_dim
del ad.primitive_transposes, batching.fancy_primitive_batchers
jax.transfer_guard_host_to_device = jax.transfer_guard_device_to_host = lambda level: None
values = {k: v for k, v in jax.config.values.items() if k != "eager_constant_folding"}
jax.config = types.SimpleNamespace(values=values)

import xla_ops as xo
from tests.support.helpers import assert_same
from tests.tables.samples import CORE

for sample in CORE:
    expected = sample.reference(*sample.arrays)
    assert_same(sample.call(*sample.arrays), expected)
    assert_same(sample.call(*map(jnp.asarray, sample.arrays)), expected)

x, counts = jnp.arange(4.0), jnp.array([1, 0, 2, 1])
repeat = lambda x, counts=counts, **options: xo.repeat(x, counts, output_size=4, **options)
with jax.transfer_guard("disallow"):
    xo.roll(x, 1)
assert jax.jvp(repeat, (x,), (x,))[1].tolist() == [0, 2, 2, 3]
mesh = jax.make_mesh((2,), ("a",))
sharded = jax.device_put(x, NamedSharding(mesh, P("a")))
by_shard = lambda f, spec: jax.jit(jax.shard_map(f, mesh=mesh, in_specs=P("a"), out_specs=spec))
assert by_shard(lambda x: xo.roll(x, 1), P("a"))(sharded).tolist() == [1, 0, 3, 2]

def partial_sum(x):
    return jax.lax.psum(xo.roll(jax.lax.pcast(x, "a", to="unreduced"), 1), "a")

grid = jax.ShapeDtypeStruct(jax.export.symbolic_shape("m, n"), np.float32)
for message, call in {
    "`check=True`.*checkify": lambda: jax.jit(lambda n: repeat(x, n, check=True))(counts),
    "explicit axes.*auto_axes": lambda: xo.flip(sharded),
    "unreduced.*ManualAxisType": lambda: by_shard(partial_sum, P())(sharded),
    "symbolic shapes.*max_dim": lambda: jax.eval_shape(lambda x: xo.fill_diagonal(x, 1), grid),
    "xla_ops_expand": lambda: jax.vmap(repeat)(x[None]),
    "[Tt]ranspose.*xla_ops_expand": lambda: jax.grad(lambda x: repeat(x).sum())(x),
}.items():
    with pytest.raises(NotImplementedError, match=message):
        call()

del mlir.SPMDAxisContext
with pytest.warns(RuntimeWarning, match="native kernels.*SPMDAxisContext"):
    assert jax.jit(repeat)(x).tolist() == [0, 2, 2, 3]

from xla_ops.__main__ import report
print(report())
"""


@pytest.mark.slow
def test_without_them_only_their_features_stop():
    report = run_python("-c", WITHOUT_THEM)
    assert "This JAX lacks jax.experimental.jet:jet_rules, which is needed for `jet`" in report


def test_jaxs_own_partitioner_is_refused(monkeypatch):
    mesh, x = make_mesh("Explicit", (2,)), numbered(6)
    sharded = put(x, mesh, "a")
    by_shard = jax.jit(jax.shard_map(xo.flip, mesh=mesh, in_specs=P("a"), out_specs=P("a")))
    if "jax_partitioning" in jax.config.values:
        jax.config.update("jax_partitioning", True)
    else:  # Before JAX 0.12 there is no such setting.
        monkeypatch.setattr(compat, "partitions_by_itself", lambda: True)
        jax.clear_caches()
    try:
        with pytest.raises(ValueError, match=r"^xla_ops: .*Turn off `jax_partitioning`"):
            xo.flip(sharded)
        assert_same(by_shard(sharded), np.float32([3, 2, 1, 6, 5, 4]))
    finally:
        if "jax_partitioning" in jax.config.values:
            jax.config.update("jax_partitioning", False)
