"""Decides which globals a message must bring along for this process's children.

Any worker of a pool may get a message, so the message brings every global that it uses and that has
changed since the oldest running child started. Each value has a version, by which a worker skips
what it already has. What the worker has done to such a value is therefore kept.
"""

import contextlib
import dataclasses
import dis
import functools
import operator
import pickle
import re
import sys
import time
import weakref
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from cellrun_kernel.processes.receiver import Origin, Update, namespace

# A value is checked for changes in place by pickling it again. A value up to this size is checked
# for each message. A larger one is checked once for each submission, such as a call of `Pool.map`.
_LARGE_BYTES = 64 * 1024
# When the checks of a large value have taken this long without finding a change, they stop until
# the next cell or the next spawn. A loop of submissions would otherwise be slowed without limit.
_MAX_CHECKING_S = 0.5

SCALARS = (type(None), bool, int, float, complex, str, bytes)
LRU_CACHE = type(functools.cache(len))
_WRAPPERS = (FunctionType, LRU_CACHE, staticmethod, classmethod)
_CONSTANTS = (*SCALARS, *_WRAPPERS, CodeType, MemberDescriptorType, property)
_GLOBAL_READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
# A function that calls one of these built-ins may read any global.
_DYNAMIC_LOOKUPS = {"eval", "exec", "globals"}


@dataclasses.dataclass
class Pickled:
    """The pickled values of some globals."""

    data: bytes = b""
    error: str = ""
    # The other globals whose values are parts of these values, and so must be loaded first.
    parts: set[str] = dataclasses.field(default_factory=set)
    # The globals that the functions among these values read.
    reads: set[str] = dataclasses.field(default_factory=set)


_Pickle = Callable[[tuple[str, ...]], Pickled]


@dataclasses.dataclass
class _Binding:
    """What is known about one global, since it was last assigned."""

    get_value: Callable[[], object]
    assigned_at: int
    changed_at: int = 0
    pickled: Pickled | None = None
    # What `_constant_contents` returned when the value was pickled.
    contents: list[object] | None = None
    # The value of `Sender.submissions` at the last check, or None if a check is due in any case.
    checked_at_submission: int | None = None
    # The time spent on checks that found no change.
    checking_s: float = 0
    update: Update | None = None


@functools.lru_cache(maxsize=1024)
def globals_read(code: CodeType) -> frozenset[str]:
    """Returns the global names that the code reads, also in its inner functions and classes."""
    names = {op.argval for op in dis.get_instructions(code) if op.opname in _GLOBAL_READS}
    # A query of pandas names a variable inside a string, as in `df.query("age > @LIMIT")`.
    for constant in code.co_consts:
        if type(constant) is str:
            names.update(re.findall(r"@(\w+)", constant))
    return frozenset(names).union(*(globals_read(c) for c in code.co_consts if type(c) is CodeType))


def _reference(value: object) -> Callable[[], object]:
    """Returns a function that returns the value, by a weak reference if the value allows one."""
    try:
        weak = weakref.ref(value)
    except TypeError:
        return lambda: value
    # A dead reference gives None, which a global may hold.
    return lambda: weak if weak() is None else weak()


def _is_definition(value: object) -> bool:
    """Returns whether the value is a function or a class, or a decorator's wrapper of either."""
    if callable(value):
        with contextlib.suppress(Exception):
            return isinstance(getattr(value, "__name__", None), str)
    return False


def _callables(names: set[str]) -> list[object]:
    """Returns the values of the globals, with None in place of each that is not callable."""
    return [value if callable(value) else None for value in map(namespace.get, names)]


def _is_always_sent(value: object) -> bool:
    """Returns whether a spawned process gets the value even if no function names it.

    Code can find such a value by `eval`, by `pickle.loads` or through an annotation in a string.
    """
    if type(value) in SCALARS:
        return sys.getsizeof(value) < _LARGE_BYTES
    is_type_hint = type(value).__module__ in ("typing", "types")
    return is_type_hint or issubclass(type(value), ModuleType) or _is_definition(value)


def _reachable(roots: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """Returns the roots, their neighbours, the neighbours of those, and so on."""
    found = set(roots)
    pending = list(found)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found


class Sender:
    """The state of one process as a sender of globals. It is not thread-safe."""

    def __init__(self, hidden: dict[str, Any]) -> None:
        # The globals that the shell has set, such as `In` and `exit`. They are never sent.
        self._hidden = hidden
        self._bindings: dict[str, _Binding] = {}
        # multiprocessing's Popen object of each child, with how and when the child started.
        self._children: weakref.WeakKeyDictionary[Any, tuple[Origin, int]]
        self._children = weakref.WeakKeyDictionary()
        # The messages that have needed no updates since a child last started, by the names in the
        # message and the time of its pipe. Each has the globals that it uses, and their callables.
        self._plain_messages: dict[tuple[frozenset[str], int], tuple[set[str], list[object]]] = {}
        self._last_time = 0
        # How many times the user's code has given tasks to a pool. Any thread may increase this.
        self.submissions = 0

    def _now(self) -> int:
        """Returns a time that is later than any that it has returned before."""
        self._last_time = max(self._last_time + 1, time.monotonic_ns())
        return self._last_time

    def _start_times(self, origin: Origin, since: int) -> list[int]:
        """Returns when each running child of that origin started, if that was after `since`."""
        return [
            started_at
            for child, (child_origin, started_at) in self._children.items()
            if child_origin is origin and started_at > since and child.returncode is None
        ]

    def _globals(self) -> dict[str, Any]:
        """Returns a copy of the globals that the user's code has set."""
        return {
            name: value
            for name, value in namespace.copy().items()
            if self._hidden.get(name, self) is not value and name != "__builtins__"
        }

    def _binding(self, name: str, value: object) -> _Binding:
        """Returns the record of a global, which is a new one if the global has been assigned."""
        binding = self._bindings.get(name)
        if binding is None or binding.get_value() is not value:
            binding = self._bindings[name] = _Binding(_reference(value), self._now())
        return binding

    def end_cell(self) -> None:
        """Frees what is no longer needed, and has the other values checked again."""
        self.release_values()
        self._expire_checks()

    def release_values(self) -> None:
        """Forgets the values that no global holds any more, or all values if no child runs."""
        self._plain_messages = {}
        if all(child.returncode is not None for child in self._children):
            self._bindings = {}
        self._bindings = {
            name: binding
            for name, binding in self._bindings.items()
            if binding.get_value() is namespace.get(name, self)
        }

    def _expire_checks(self) -> None:
        for binding in self._bindings.values():
            binding.checked_at_submission = None

    def add_forked_child(self, child: object) -> int:
        """Records a child that is about to inherit all globals, and returns the current time."""
        values = self._globals()
        self._bindings = {name: self._binding(name, value) for name, value in values.items()}
        return self._add_child(child, Origin.FORK)

    def _add_child(self, child: object, origin: Origin) -> int:
        started_at = self._now()
        self._children[child] = (origin, started_at)
        self._plain_messages = {}
        return started_at

    def add_spawned_child(self, child: object, named: set[str], read: set[str]) -> list[Update]:
        """Records a child that is about to be spawned, and returns the globals that it starts with.

        The arguments and the errors are as for `updates`.
        """
        self._expire_checks()
        values = self._globals()
        always = {name for name, value in values.items() if _is_always_sent(value)}
        if not _DYNAMIC_LOOKUPS.isdisjoint(_reachable(read | always, _read_by_definition)):
            always = set(values)
        updates = self._pickle(named | read | always, values)
        _raise_if_unsent(named, updates)
        self._add_child(child, Origin.SPAWN)
        return updates

    def updates(
        self, named: set[str], read: set[str], pipe_made_at: int
    ) -> dict[Origin, list[Update]]:
        """Returns the globals that a message must bring along, for each kind of child.

        `named` has the functions and classes that the message holds by name, and `read` has the
        globals that its other functions read. A child that is older than the message's pipe cannot
        get the message. Raises PicklingError if every other child would lack one of `named`,
        because a worker that cannot unpickle its task makes the pool wait forever.
        """
        key = (frozenset(named), pipe_made_at)
        if not read and key in self._plain_messages:
            names, callables = self._plain_messages[key]
            if all(map(operator.is_, callables, _callables(names))):
                return {}

        forks = self._start_times(Origin.FORK, pipe_made_at)
        spawns = self._start_times(Origin.SPAWN, pipe_made_at)
        if not read and not spawns:
            names = _reachable(named, _read_by_definition)
            callables = _callables(names)
            if not forks or not self._new_definitions(names, min(forks)):
                self._plain_messages[key] = (names, callables)
                return {}
        updates = {}
        if forks:
            used = updates[Origin.FORK] = self._updates_for_forks(named, read, min(forks))
            _raise_if_unsent(named, [update for update in used if update.assigned_at > max(forks)])
        if spawns:
            used = self._pickle(named | read, self._globals())
            if not forks:
                _raise_if_unsent(named, used)
            updates[Origin.SPAWN] = [update for update in used if update.version > min(spawns)]
        elif read and not forks:
            # The message waits in a queue for a process that has not been started yet.
            updates[Origin.SPAWN] = self._pickle(read, self._globals())
        return {origin: needed for origin, needed in updates.items() if needed}

    def _is_assigned_since(self, since: int, name: str) -> bool:
        value = namespace.get(name, self)
        if value is self or self._hidden.get(name, self) is value:
            return False
        return self._binding(name, value).assigned_at > since

    def _new_definitions(self, names: set[str], since: int) -> set[str]:
        """Returns the names that have been given a function or a class after that time."""
        definitions = (name for name in names if _is_definition(namespace.get(name)))
        return {name for name in definitions if self._is_assigned_since(since, name)}

    def _updates_for_forks(self, named: set[str], read: set[str], forked_at: int) -> list[Update]:
        """Returns the definitions that are newer than the fork, with the new globals they use.

        A function that the child has inherited sees the inherited variables, as in a script.
        """
        is_new = functools.partial(self._is_assigned_since, forked_at)
        used = _reachable(named | read, _read_by_definition)
        roots = self._new_definitions(used, forked_at) | set(filter(is_new, read))
        if not roots:
            return []
        return self._pickle(roots, self._globals(), is_new)

    def _pickle(
        self, roots: set[str], values: dict[str, Any], is_wanted: Callable[[str], bool] = bool
    ) -> list[Update]:
        """Pickles the roots and the wanted globals that they use, with parts before wholes."""
        from cellrun_kernel.processes.global_values import pickle_globals

        # A value with several names belongs to the first one.
        owners = {id(v): name for name, v in reversed(values.items()) if type(v) not in SCALARS}
        pickle_together = functools.partial(pickle_globals, values=values, owners=owners)
        pickles: dict[str, Pickled] = {}
        # A finalizer that joins a process may call `release_values` at any point, so keep a copy.
        bindings: dict[str, _Binding] = {}

        def pickle_one(name: str) -> Iterable[str]:
            binding = bindings[name] = self._binding(name, values[name])
            pickled = pickles[name] = self._current_pickle(name, binding, pickle_together)
            return filter(is_wanted, (pickled.parts | pickled.reads) & values.keys())

        _reachable(roots & values.keys(), pickle_one)
        return _in_loading_order(pickles, bindings, pickle_together)

    def _current_pickle(self, name: str, binding: _Binding, pickle_together: _Pickle) -> Pickled:
        """Returns the pickle of one global, which gets a new version if it has changed."""
        old, contents = binding.pickled, _constant_contents(binding.get_value())
        if old is not None and binding.checked_at_submission is not None:
            if old.error or (contents is not None and contents == binding.contents):
                return old
            is_fresh = binding.checked_at_submission == self.submissions
            if len(old.data) > _LARGE_BYTES and (is_fresh or binding.checking_s > _MAX_CHECKING_S):
                return old

        submission, started_s = self.submissions, time.thread_time()
        new = pickle_together((name,))
        if new != old:
            binding.changed_at = self._now()
        if new != old or binding.checked_at_submission is None:
            binding.checking_s = 0
        else:
            binding.checking_s += time.thread_time() - started_s
        binding.pickled, binding.contents, binding.checked_at_submission = new, contents, submission
        return new


def _in_loading_order(
    pickles: dict[str, Pickled], bindings: dict[str, _Binding], pickle_together: _Pickle
) -> list[Update]:
    """Turns the pickles into updates. Values that contain each other become one update."""
    parts = {
        name: _reachable([name], lambda whole: pickles[whole].parts & pickles.keys())
        for name in pickles
    }
    updates = []
    for name in sorted(pickles, key=lambda name: len(parts[name])):
        cycle = tuple(sorted(part for part in parts[name] if name in parts[part]))
        if name != cycle[0]:
            continue
        # A value must be loaded again when one of its parts is.
        version = max(bindings[part].changed_at for part in parts[name])
        first = bindings[name]
        if first.update is None or first.update[:2] != (cycle, version):
            pickled = pickles[name] if len(cycle) == 1 else pickle_together(cycle)
            errors = (pickles[part].error for part in sorted(parts[name]))
            error = pickled.error or next(filter(None, errors), "")
            assigned_at = max(bindings[member].assigned_at for member in cycle)
            first.update = Update(cycle, version, assigned_at, pickled.data, error)
        updates.append(first.update)
    return updates


def _read_by_definition(name: str) -> set[str]:
    """Returns the globals that a global function reads, or the methods of a global class."""
    value: Any = namespace.get(name)
    members = [value]
    if issubclass(type(value), type):
        classes = [cls for cls in value.__mro__ if cls.__module__ == "__main__"]
        members = [member for cls in classes for member in list(vars(cls).values())]
    names: set[str] = set()
    for member in members:
        if type(member) is FunctionType and member.__globals__ is namespace:
            names |= globals_read(member.__code__)
        if type(member) is property:
            members.append(member.fget)
        elif type(member) in _WRAPPERS and hasattr(member, "__wrapped__"):
            members.append(member.__wrapped__)
    return names


def _constant_contents(value: Any) -> list[object] | None:
    """Returns the attributes of a function or a class, or None if one could change in place.

    Comparing these is much faster than pickling the definition again. Attributes with names such as
    `__annotations__` and `_member_map_` belong to Python, and count as constant.
    """
    if type(value) in SCALARS or type(value) is ModuleType:
        return []
    if type(value) is FunctionType and not (value.__closure__ or value.__kwdefaults__):
        attributes = [value.__code__, *(value.__defaults__ or ()), *vars(value).values()]
    elif issubclass(type(value), type):
        attributes = [
            attribute
            for name, attribute in vars(value).copy().items()
            if not (name.startswith("_") and name.endswith("_")) or type(attribute) is FunctionType
        ]
    else:
        return None
    if all(type(attribute) in _CONSTANTS for attribute in attributes):
        return [(type(attribute), attribute) for attribute in attributes]
    return None


def _raise_if_unsent(names: set[str], updates: list[Update]) -> None:
    for update in updates:
        if update.error and not names.isdisjoint(update.names):
            name = min(names.intersection(update.names))
            raise pickle.PicklingError(f"cannot send {name!r} to another process ({update.error})")
