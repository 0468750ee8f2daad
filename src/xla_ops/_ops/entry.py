"""The decorator on every public function: what a call needs before its arguments are read."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

from xla_ops._args import keywords
from xla_ops._args.inputs import WrappedArrayError, unwrapped
from xla_ops._core.compat import may_guard_transfers
from xla_ops._core.libraries import is_numpy

_F = TypeVar("_F", bound=Callable[..., Any])
# A graph can hold the number of an op, but no function.
OPS: list[Callable[..., Any]] = []


class _Modules:
    """The imported modules as attributes. Shown the dict, Dynamo would take a second to wrap it."""

    def __init__(self) -> None:
        self.__dict__ = sys.modules


_MODULES = _Modules()


def public(op: _F) -> _F:
    """Lets `op` run inside `torch.compile`, under a transfer guard and on wrapped arrays."""
    number = len(OPS)

    @functools.wraps(op)
    def call(*args: Any, **kwargs: Any) -> Any:
        # A JAX program may have imported any release of PyTorch, a mock of it, or none.
        compiler = getattr(getattr(_MODULES, "torch", None), "compiler", None)
        if compiler is not None and getattr(compiler, "is_dynamo_compiling", bool)() is True:
            from xla_ops._ops import dynamo

            return dynamo.traced(number, *args, **kwargs)
        try:
            if may_guard_transfers() and not (args and is_numpy(args[0])):
                # What `jax.numpy` compiles in, we pass as operands or read to check.
                with jax.transfer_guard("allow"):
                    return op(*args, **kwargs)
            return op(*args, **kwargs)
        except WrappedArrayError:
            pass
        except TypeError:
            keywords.refuse_foreign(op, len(args), kwargs)
            raise
        return call(*unwrapped(args), **{name: unwrapped(kwargs[name]) for name in kwargs})

    # Dynamo limits the compilations of each code object.
    wrapper = cast(Any, call)
    wrapper.__code__ = wrapper.__code__.replace(co_name=op.__name__)
    OPS.append(wrapper)
    return cast(_F, wrapper)
