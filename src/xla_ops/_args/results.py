"""Checks a result before anything is allocated: its size, and its sharding on an explicit mesh."""

import math
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from xla_ops._args.wording import describe
from xla_ops._core import compat
from xla_ops._core.dtypes import INT32_MAX, is_x64
from xla_ops._core.libraries import is_jax, is_on_one_device
from xla_ops._core.meshes import axis_names, explicit_mesh, shard_count, spec_of
from xla_ops._core.shapes import MAX_RESULT_BYTES, exceeds, is_symbolic
from xla_ops._core.types import Array, Shape


def check_size(op: str, cause: str, shape: Shape, itemsize: int) -> None:
    """Refuse a result too large for any machine. `cause` names the argument that sets its size."""
    nbytes = math.prod(shape) * itemsize
    if (type(nbytes) is int and 0 < nbytes <= MAX_RESULT_BYTES) or is_symbolic(*shape):
        return
    nbytes = math.prod(filter(None, shape)) * max(itemsize, 1)
    # An empty array takes no memory, but its strides must still fit in 64 bits.
    if nbytes > (MAX_RESULT_BYTES if all(shape) else 2**63 - 1):
        raise ValueError(
            f"{op}: `{cause}` asks for a result of shape {shape}, beyond the limit of 2**48 bytes"
        )


def check_jax_can_index(op: str, name: str, *lengths: int) -> None:
    """Refuse to index a JAX axis whose positions would wrap. This depends on x64: do not cache."""
    for length in lengths:
        if type(length) is int and length <= INT32_MAX:
            continue
        if exceeds(length, INT32_MAX) and not is_x64():
            raise ValueError(
                f"{op}: `{name}` needs an axis of length {length}, which 32-bit indices cannot "
                "address. Turn on `jax_enable_x64`."
            )


def sharding(
    op: str, out_sharding: Any, x: Array, shape: Shape, *, flatten: bool = False
) -> NamedSharding | None:
    """Return `out_sharding`, or else the sharding of `x` applied to the result's last axes.

    Return None if there is no `out_sharding` and `x` is not on an explicit mesh.
    """
    if out_sharding is not None:
        return _requested(op, out_sharding, x, shape)
    if not is_jax(x) or is_on_one_device(x) or (mesh := explicit_mesh(x)) is None:
        return None
    spec = spec_of(x)
    if flatten and any(spec[1:]):
        raise ValueError(
            f"{op}: flattening an `x` that is sharded as {PartitionSpec(*spec)} leaves no natural "
            "sharding. Pass `out_sharding=`."
        )
    spec = spec[:1] if flatten else spec
    natural = NamedSharding(mesh, PartitionSpec(*(None,) * (len(shape) - len(spec)), *spec))
    _check_division(op, natural, shape, "Pass `out_sharding=`, or another `output_size`.")
    return natural


def _requested(op: str, sharding: Any, x: Array, shape: Shape) -> NamedSharding:
    if not isinstance(sharding, NamedSharding | PartitionSpec):
        raise TypeError(
            f"{op}: `out_sharding` must be a NamedSharding or a PartitionSpec, "
            f"got {describe(sharding)}"
        )
    in_use = compat.get_abstract_mesh()
    if not in_use.axis_names and is_jax(x):
        in_use = jax.typeof(x).sharding.mesh
    mesh, spec = (
        (in_use, sharding)
        if isinstance(sharding, PartitionSpec)
        else (sharding.mesh, sharding.spec)
    )
    if in_use.axis_names and compat.abstract_mesh(mesh) != in_use:
        raise ValueError(f"{op}: `out_sharding` must be on the mesh in use, {in_use}, got {mesh}")
    entries, reduced, unreduced = compat.spec_parts(spec)
    names, explicit = axis_names(*entries, *reduced), compat.mesh_axes(mesh, "Explicit")
    if not explicit or not set(names) <= set(explicit):
        raise ValueError(
            f"{op}: `out_sharding` must name explicit axes of a mesh, got {spec} where those are "
            f"{explicit}. Use `jax.set_mesh`, or `with_sharding_constraint` for "
            "automatic axes."
        )
    missing_axes = len(shape) - len(entries)
    if missing_axes < 0 or len(set(names)) < len(names) or unreduced:
        raise ValueError(
            f"{op}: `out_sharding` does not suit a result of shape {shape}, got {spec}"
        )
    result = NamedSharding(mesh, PartitionSpec(*entries, *(None,) * missing_axes, reduced=reduced))
    _check_division(op, result, shape, "Pass another `out_sharding`.")
    return result


def _check_division(op: str, sharding: NamedSharding, shape: Shape, advice: str) -> None:
    entries = compat.spec_parts(sharding.spec).entries
    for axis, (length, entry) in enumerate(zip(shape, entries, strict=True)):
        shards = shard_count(sharding.mesh, entry)
        if length % shards != 0:
            raise ValueError(
                f"{op}: the result's axis {axis} of length {length} does not divide among "
                f"{shards} devices. {advice}"
            )
