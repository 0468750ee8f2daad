"""Tells whether JAX would hang in this process. Its threads do not survive a fork."""

import os

import jax

_SETTING = "jax_num_cpu_devices"


class _State:
    had_started_at_last_fork = False
    is_child_of_started = False


def jax_would_hang() -> bool:
    """Whether this process was forked from one in which a JAX backend had started."""
    return _State.is_child_of_started


def _has_backend_started() -> bool:
    """Whether a backend has started. JAX has no query for it, but then locks this setting."""
    devices = getattr(jax.config, _SETTING)
    try:
        jax.config.update(_SETTING, -2 if devices == -1 else -1)  # Both mean the default.
    except RuntimeError:
        return True
    jax.config.update(_SETTING, devices)
    return False


def _before_fork() -> None:
    _State.had_started_at_last_fork = _has_backend_started()


def _in_child() -> None:
    _State.is_child_of_started = _State.had_started_at_last_fork


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
