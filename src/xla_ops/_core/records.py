"""Decorators for the small hashable classes that every call makes, such as plans and steps.

A record must never change. Only the type checker enforces that, since a frozen dataclass takes
three times as long to make.
"""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True)
def record(kind: type[_T]) -> type[_T]:
    return dataclass(unsafe_hash=True)(kind)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def keyword_record(kind: type[_T]) -> type[_T]:
    """Make a record whose fields are passed by keyword, so that none can be swapped."""
    return dataclass(unsafe_hash=True, kw_only=True)(kind)
