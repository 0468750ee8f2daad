"""Runs formulas on JAX arrays. `compile` jits a formula, and `binding` makes steps primitives."""

# Importing these modules registers their rules with `binding`.
from xla_ops._backends.jax import default_rules  # noqa: F401
from xla_ops._backends.jax.move import rules as _move_rules  # noqa: F401
from xla_ops._backends.jax.runs import gathering, indexing, packing, rules, scans  # noqa: F401
