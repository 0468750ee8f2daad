"""Meshes of simulated devices, and what a compiled program communicates."""

import math
import re

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

PERMUTE, GATHER = "collective-permute", "all-gather"


def make_mesh(kind, shape):
    names = ("a", "b")[: len(shape)]
    devices = jax.devices("cpu")[: math.prod(shape)]
    return jax.make_mesh(shape, names, (AxisType[kind],) * len(shape), devices=devices)


def put(array, mesh, *spec):
    return jax.device_put(np.asarray(array), NamedSharding(mesh, P(*spec)))


def assert_sharded(array, mesh, *spec):
    assert array.sharding.is_equivalent_to(NamedSharding(mesh, P(*spec)), array.ndim), (
        array.sharding
    )


def collectives(program):
    """Each collective's kind, with the number of elements that one device gets from it."""
    kinds = "all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter"
    found = re.findall(rf" = (.*?) ({kinds})(?:-start)?\(", program.as_text())
    return [(kind, sum(array_sizes(result))) for result, kind in found]


def array_sizes(text):
    shapes = re.findall(r"\b(?:pred|[a-z]+\d+)\[([\d,]*)\]", text)
    return [math.prod(int(n) for n in shape.split(",") if n) for shape in shapes]
