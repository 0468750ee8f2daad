"""Tells whether this process was forked. The threads of JAX and of OpenMP do not survive that."""

import os
from pathlib import Path

import jax

_SETTING = "jax_num_cpu_devices"
# Linux's flag for a process that was forked, and has started no program since.
_FORKED_WITHOUT_EXEC = 0x40


class _State:
    is_child = False
    had_started_at_last_fork = False
    is_child_of_started = False


def is_forked() -> bool:
    """Whether this process was forked. Linux also knows of a fork before this module's import."""
    status = Path("/proc/self/stat")
    if _State.is_child or not status.exists():
        return _State.is_child
    # The flags are the seventh field after the program's name.
    return bool(int(status.read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)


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
    _State.is_child, _State.is_child_of_started = True, _State.had_started_at_last_fork


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
