"""Looks at processes that may end at any moment, which psutil reports by raising an error."""

import contextlib

import psutil


def matching(processes, predicate):
    """Returns the processes for which `predicate` is true. Skips any that cannot be read."""
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error, FileNotFoundError, ProcessLookupError):
            if predicate(process):
                found.append(process)
    return found


def named(processes, name):
    return matching(processes, lambda process: process.name() == name)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
