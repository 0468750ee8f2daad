"""Rules for `jax.experimental.sparse.sparsify`. JAX does not promise the names that are used."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from jax.extend.core import Primitive

_TRANSFORM = "jax.experimental.sparse.transform"
# For each primitive: given its plan and operands, a function that `sparsify` takes, or None.
FORMS: dict[Primitive, Callable[..., Any]] = {}


def register() -> None:
    """Only once the user has imported that module, since it needs SciPy."""
    if transform := sys.modules.get(_TRANSFORM):
        for primitive, form in FORMS.items():
            rule = functools.partial(_rule, transform, form)
            transform.sparse_rules_bcoo[primitive] = transform.sparse_rules_bcsr[primitive] = rule


def _rule(
    transform: Any, form: Callable[..., Any], environment: Any, *values: Any, plan: Any, x64: bool
) -> Any:
    arrays = transform.spvalues_to_arrays(environment, values)
    if (function := form(plan, *arrays)) is None:
        raise TypeError(
            "xla_ops: under `sparsify`, this op does not take a sparse array. Convert it with "
            "`jax.experimental.sparse.todense` first."
        )
    return transform.arrays_to_spvalues(environment, (transform.sparsify(function)(*arrays),))
