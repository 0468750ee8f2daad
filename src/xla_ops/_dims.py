"""Lengths that may be symbolic, as they are under a shape-polymorphic `jax.export`."""

from typing import Any

import jax

_PLAIN = frozenset([int])


def is_symbolic(*values: Any) -> bool:
    return not _PLAIN.issuperset(map(type, values)) and any(map(jax.export.is_symbolic_dim, values))


def exceeds(first: Any, second: Any) -> bool:
    """Whether `first > second` for every value of the symbols in them."""
    try:
        return bool(first > second)
    except jax.errors.InconclusiveDimensionOperation:
        return False
