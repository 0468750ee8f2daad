"""Every name of JAX's that its compatibility policy does not cover.

No op can be traced without the three imports below. Each other name serves one feature. If a later
JAX drops it, only that feature stops, `ABSENT` lists it, and the tests fail.
"""

import contextlib
import functools
import math
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import jax
from jax.core import Tracer as Tracer
from jax.extend.core import Primitive as Primitive
from jax.interpreters import mlir
from jax.sharding import PartitionSpec

AbstractMesh: TypeAlias = Any
# Each name that this JAX lacks, with the feature that needs it.
ABSENT: dict[str, str] = {}


def _unsupported(feature: str, cause: object) -> NotImplementedError:
    return NotImplementedError(
        f"xla_ops cannot support {feature} on JAX {jax.__version__}: {cause}. "
        "Upgrade xla_ops, or use an earlier JAX."
    )


class _Absent:
    """A stand-in for a missing name. Calling it raises, and it ignores rules assigned to it."""

    def __init__(self, feature: str, name: str) -> None:
        self._feature, self._name = feature, name

    def __call__(self, *_: Any, **__: Any) -> Any:
        raise _unsupported(self._feature, f"`{self._name}` is gone")

    def __setitem__(self, _: object, __: object) -> None:
        pass


def _find(feature: str, name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        ABSENT[name] = feature
        return _Absent(feature, name)


@contextlib.contextmanager
def _required_for(feature: str) -> Iterator[None]:
    """Report a missing attribute as an unsupported `feature`.

    `_find` cannot look up an object's attributes at import time.
    """
    try:
        yield
    except AttributeError as error:
        raise _unsupported(feature, error) from error


# Primitives. If a table of rules is gone, JAX reports that `xla_ops_*` has no such rule.

_DERIVATIVES = "derivatives"
jvp_rules = _find(_DERIVATIVES, "jax.interpreters.ad:primitive_jvps")
transpose_rules = _find(_DERIVATIVES, "jax.interpreters.ad:primitive_transposes")
instantiate_zeros = _find(_DERIVATIVES, "jax.interpreters.ad:instantiate_zeros")
is_undefined_primal = _find(_DERIVATIVES, "jax.interpreters.ad:is_undefined_primal")
_Zero = _find(_DERIVATIVES, "jax.interpreters.ad:Zero")
batching_rules = _find("`vmap`", "jax.interpreters.batching:fancy_primitive_batchers")
jet_rules = _find("`jet`", "jax.experimental.jet:jet_rules")


def is_zero(cotangent: Any) -> bool:
    """Whether a cotangent is a symbolic zero, or the `float0` array that JAX uses for integers."""
    return type(cotangent) is _Zero or cotangent.dtype == jax.dtypes.float0


def no_tangent(result: jax.Array) -> Any:
    """Return a symbolic zero tangent. Even integer results of a `custom_vjp` carry a tangent."""
    with _required_for(_DERIVATIVES):
        return _Zero(jax.typeof(result).to_tangent_aval())


def type_of(operand: Any, cotangent: jax.Array) -> Any:
    """Return the type of a transpose rule's operand, which may be an undefined primal.

    JAX forgets the dtype of an undefined integer operand, so the cotangent's dtype is used.
    """
    with _required_for(_DERIVATIVES):
        aval = operand.aval if is_undefined_primal(operand) else jax.typeof(operand)
    return retyped(aval, dtype=cotangent.dtype) if aval.dtype == jax.dtypes.float0 else aval


def zeros_of(array_type: Any) -> Any:
    return instantiate_zeros(_Zero(array_type))


def retyped(array_type: Any, **changes: Any) -> Any:
    """Return `array_type` with another `shape`, `dtype` or `weak_type`."""
    return array_type.update(**changes)


def result_types(function: Callable[..., Any], *types: Any) -> Any:
    """Return the types of the results. Unlike `eval_shape`, this keeps all mesh information."""
    return jax.make_jaxpr(function)(*types).out_avals


def register_lowering(
    primitive: Primitive, platform: str | None, lower: Callable[..., Any]
) -> None:
    """Lower `primitive` by tracing `lower(context, plan, *operands)` with the call's x64 mode."""

    def rule(context: Any, *operands: Any, plan: Any, x64: bool) -> Any:
        with jax.enable_x64(x64):
            function = functools.partial(lower, context, plan)
            return mlir.lower_fun(function, primitive.multiple_results)(context, *operands)

    mlir.register_lowering(primitive, rule, platform=platform)


def program_traits(context: Any) -> tuple[bool, bool, bool, int]:
    """Return `(is_split, is_exported, is_in_shard_map, devices)` for the program being lowered.

    `devices` is the number of devices that it is split across. "Exported" means by `jax.export`.
    """
    try:
        axes = context.module_context.axis_context
        is_exported = context.module_context.lowering_parameters.for_export
        if not isinstance(axes, mlir.SPMDAxisContext):
            return axes.num_devices > 1, is_exported, False, axes.num_devices
        sizes = axes.mesh.shape
        devices = math.prod(sizes[name] for name in sizes if name not in axes.manual_axes)
        return devices > 1, is_exported, True, devices
    except AttributeError as error:
        message = str(_unsupported("its native kernels and tuned lowerings", error))
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return True, True, True, 1  # These traits select lowerings that suit any program.


def register_sparse_rule(primitive: Primitive, form: Callable[..., Any]) -> None:
    """Have `sparsify` run the function that `form(plan, *arrays)` returns for `primitive`.

    This does nothing until the user has imported `jax.experimental.sparse`.
    """
    if (transform := sys.modules.get("jax.experimental.sparse.transform")) is None:
        return

    def rule(environment: Any, *values: Any, plan: Any, x64: bool) -> Any:
        with _required_for("`sparsify`"):
            arrays = transform.spvalues_to_arrays(environment, values)
            result = transform.sparsify(form(plan, *arrays))(*arrays)
            return transform.arrays_to_spvalues(environment, (result,))

    for table in ("sparse_rules_bcoo", "sparse_rules_bcsr"):
        getattr(transform, table, {})[primitive] = rule


# Tools and settings.

check = _find("`check=True` for traced counts", "jax.experimental.checkify:check")
min_dim = _find("symbolic shapes", "jax.core:min_dim")
max_dim = _find("symbolic shapes", "jax.core:max_dim")
_Ref = _find("a hint for a `Ref` that is passed unread", "jax:Ref")
# This is a tuple so that `isinstance` also works when JAX has no `Ref`.
REFS: tuple[type, ...] = () if isinstance(_Ref, _Absent) else (_Ref,)


class _Unknown:
    """A setting that cannot be read, and so may be on."""

    value = True


def _transfer_guard(direction: str) -> Any:
    name = f"jax:transfer_guard_{direction}"
    value = _find("the quickest eager calls", f"{name}.value")
    return _Unknown if isinstance(value, _Absent) else pkgutil.resolve_name(name)


_TO_DEVICE, _TO_HOST = _transfer_guard("host_to_device"), _transfer_guard("device_to_host")


def may_guard_transfers() -> bool:
    return bool(_TO_DEVICE.value or _TO_HOST.value)


def _setting(name: str) -> bool:
    """Whether a JAX setting is on. One that this JAX lacks counts as off."""
    return bool(getattr(jax.config, "values", {}).get(name))


def folds_constants() -> bool:
    """Whether this is inside `jax.ensure_compile_time_eval`."""
    return _setting("eager_constant_folding")


def partitions_by_itself() -> bool:
    """Whether JAX splits explicitly sharded programs itself, in place of XLA."""
    return _setting("jax_partitioning")


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


# All of jaxlib is private. It is released together with JAX, so JAX's version is the fallback.
_jaxlib_version = _find("naming jaxlib's version", "jaxlib.version:__version__")
JAXLIB_VERSION: str = jax.__version__ if isinstance(_jaxlib_version, _Absent) else _jaxlib_version


# Meshes with explicit axes.

_EXPLICIT = "meshes with explicit axes"
reshard = _find(_EXPLICIT, "jax:reshard")
auto_axes = _find(_EXPLICIT, "jax.sharding:auto_axes")
get_abstract_mesh = _find(_EXPLICIT, "jax.sharding:get_abstract_mesh")
use_abstract_mesh = _find(_EXPLICIT, "jax.sharding:use_abstract_mesh")


def mesh_axes(mesh: Any, kind: str) -> tuple[Any, ...]:
    """Return the mesh's axes of one `kind`: "Auto", "Explicit" or "Manual"."""
    if not mesh.axis_names:
        return ()
    with _required_for("meshes"):
        pairs = zip(mesh.axis_names, mesh.axis_types, strict=True)
        return tuple(name for name, axis_type in pairs if axis_type.name == kind)


def visible_meshes(*arrays: jax.Array) -> list[AbstractMesh]:
    """Return the meshes of any kind that are in use, or show in the types of `arrays`."""
    in_use = [] if isinstance(get_abstract_mesh, _Absent) else [get_abstract_mesh()]
    meshes = in_use + [jax.typeof(array).sharding.mesh for array in arrays]
    return [mesh for mesh in meshes if mesh.axis_names]


def abstract_mesh(mesh: Any) -> AbstractMesh:
    with _required_for(_EXPLICIT):
        return mesh.abstract_mesh


class SpecParts(NamedTuple):
    entries: tuple[Any, ...]
    reduced: frozenset[Any]
    unreduced: frozenset[Any]


def spec_parts(spec: PartitionSpec) -> SpecParts:
    with _required_for(_EXPLICIT):
        return SpecParts(spec.partitions, spec.reduced, spec.unreduced)


# Inside `shard_map`.

_PARTIAL_SUMS = "reduced and unreduced arrays inside `shard_map`"
pcast = _find("`shard_map`", "jax.lax:pcast")
_ManualAxisType = _find(_PARTIAL_SUMS, "jax.sharding:ManualAxisType")


class ManualAxes(NamedTuple):
    """The manual mesh axes over which an array varies, has been summed, or is yet to be summed."""

    varying: frozenset[Any] = frozenset()
    reduced: frozenset[Any] = frozenset()
    unreduced: frozenset[Any] = frozenset()


def manual_axes(array: jax.Array) -> ManualAxes:
    array_type = jax.typeof(array)
    if not mesh_axes(array_type.sharding.mesh, "Manual"):
        return ManualAxes()
    with _required_for("`shard_map`"):
        return _read_manual_axes(array_type)


def _read_manual_axes(array_type: Any) -> ManualAxes:
    axes = array_type.manual_axis_type
    return ManualAxes(axes.varying, axes.reduced, axes.unreduced)


def stands_for_a_sum(array: jax.Array) -> bool:
    """Whether any pending reduction is a sum. JAX 0.12 also has unreduced maxima and minima."""
    plain = _ManualAxisType(**manual_axes(array)._asdict())
    return bool(jax.typeof(array).manual_axis_type == plain)


def with_manual_axes(array_type: Any, axes: ManualAxes) -> Any:
    return retyped(array_type, manual_axis_type=_ManualAxisType(**axes._asdict()))


def lower_as_cast(primitive: Primitive, cast: Callable[[jax.Array, ManualAxes], jax.Array]) -> None:
    """Lower a primitive that only sets an array's manual axes to `plan.target`, using `cast`.

    JAX 0.12 turns unreduced arrays into plain ones before it lowers, and must be told how.
    """

    def is_high(x: Any, *, plan: Any, x64: bool) -> Any:
        with _required_for(_PARTIAL_SUMS):
            return x.is_high or with_manual_axes(x, plan.target).is_high

    def to_lojax(x: Any, *, plan: Any, x64: bool) -> Any:
        with _required_for(_PARTIAL_SUMS):
            (plain,), result = (
                jax.typeof(x).lower_val(x),
                with_manual_axes(jax.typeof(x), plan.target),
            )
            return result.raise_val(cast(plain, _read_manual_axes(result.lo_ty()[0])))

    vars(primitive).update(is_high=is_high, to_lojax=to_lojax)
