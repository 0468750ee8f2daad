"""The decorator on every public function. It prepares a call before the arguments are read."""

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
# A graph cannot hold a function, so it refers to an op by its index in this list.
OPS: list[Callable[..., Any]] = []


class _Modules:
    """Exposes `sys.modules` as attributes. Dynamo would take a second to wrap the dict itself."""

    def __init__(self) -> None:
        self.__dict__ = sys.modules


_MODULES = _Modules()


def public(op: _F) -> _F:
    """Let `op` run inside `torch.compile`, under a transfer guard and on wrapped arrays."""
    op_index = len(OPS)

    @functools.wraps(op)
    def call(*args: Any, **kwargs: Any) -> Any:
        # A JAX program may have imported any release of PyTorch, a mock of it, or none.
        compiler = getattr(getattr(_MODULES, "torch", None), "compiler", None)
        if compiler is not None and getattr(compiler, "is_dynamo_compiling", bool)() is True:
            from xla_ops._ops import dynamo

            return dynamo.traced(op_index, *args, **kwargs)
        try:
            if may_guard_transfers() and not (args and is_numpy(args[0])):
                # We transfer values that `jax.numpy` compiles in as constants: we pass them as
                # operands, or read them to check them.
                with jax.transfer_guard("allow"):
                    return op(*args, **kwargs)
            return op(*args, **kwargs)
        except WrappedArrayError:
            pass
        except TypeError:
            keywords.refuse_foreign(op, len(args), kwargs)
            raise
        return call(*unwrapped(args), **{name: unwrapped(kwargs[name]) for name in kwargs})

    # Dynamo limits the compilations of each code object, so each op gets its own.
    wrapper = cast(Any, call)
    wrapper.__code__ = wrapper.__code__.replace(co_name=op.__name__)
    OPS.append(wrapper)
    return cast(_F, wrapper)
