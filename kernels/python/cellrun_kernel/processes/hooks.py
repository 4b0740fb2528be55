"""Patches multiprocessing, so that its messages bring along the globals that they use.

A message that needs no such globals is the same pickle that multiprocessing would have made.
"""

import contextlib
import functools
import io
import os
import pickle
import sys
import threading
import time
import weakref
from collections.abc import Callable
from multiprocessing import context, process, reduction
from types import FrameType, FunctionType
from typing import Any

import cellrun_kernel
from cellrun_kernel.import_hooks import when_imported
from cellrun_kernel.processes import receiver
from cellrun_kernel.processes.receiver import Origin, namespace
from cellrun_kernel.processes.sender import LRU_CACHE, Sender
from cellrun_kernel.replacements import Builtin

# The first code that a spawned process runs. The kernel's package is not on its import path.
_BOOTSTRAP = """
import importlib.util, sys
if "cellrun_kernel" not in sys.modules:
    spec = importlib.util.spec_from_file_location("cellrun_kernel", path)
    sys.modules["cellrun_kernel"] = importlib.util.module_from_spec(spec)
from cellrun_kernel.processes import hooks
hooks.install_in_spawned_child(depth)
"""

# When each end of a pipe was made, in the nanoseconds of time.monotonic_ns.
_pipe_times: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()


class _State:
    """What this process knows about its children. A forked process starts with a new one."""

    def __init__(self, hidden: dict[str, Any]) -> None:
        # The globals that the shell has set, which are never sent.
        self.hidden = hidden
        self.sender = Sender(hidden)
        # Guards `sender`, because pools and queues pickle their messages on threads.
        self.lock = threading.RLock()
        # While multiprocessing forks: the forking thread's id, and the child's start time.
        self.fork: tuple[int, int] | None = None


_state = _State({})


class _Call:
    """An object whose pickle calls a function when it is loaded."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class _MessagePickler(reduction.ForkingPickler):
    """Pickles as multiprocessing does, but by value where a definition has no usable name."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # The globals that hold the functions and classes which have been pickled by name.
        self.named: set[str] = set()
        # A `by_value.Pickler`, from the first object on that needs one.
        self.by_value: Any = None

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is FunctionType or kind is LRU_CACHE or issubclass(kind, type):
            return self._reduce_definition(obj)
        if self.by_value is not None and kind not in self.dispatch_table:
            return self.by_value.reduce_other(obj)
        if callable(obj):
            # A decorator's wrapper may pickle itself by name, as a function does.
            with contextlib.suppress(Exception):
                self._note_name(obj)
        return NotImplemented

    def _note_name(self, definition: Any) -> bool:
        """Returns whether pickle can find the definition by its name, and notes it if so."""
        found = sys.modules.get(definition.__module__)
        names = getattr(definition, "__qualname__", "").split(".")
        for name in names:
            found = getattr(found, name, None)
        if found is definition and definition.__module__ == "__main__":
            self.named.add(names[0])
        return found is definition

    def _reduce_definition(self, obj: Any) -> Any:
        if self._note_name(obj):
            return NotImplemented
        if isinstance(obj, type) and receiver.current.origin is Origin.FORK:
            # A copy of an inherited class would be another class than the parent's.
            for name, value in receiver.current.received.copy().items():
                if value is obj:
                    return receiver.inherited, (name,)
        if self.by_value is None:
            # A fork during the import would leave the child with half a module.
            with _state.lock:
                from cellrun_kernel.processes.by_value import Pickler

            self.by_value = Pickler(io.BytesIO())
        return self.by_value.reducer_override(obj)


def _is_main_the_cell_namespace() -> bool:
    """Returns False while `%run` has made a script `__main__`. Such a script needs no help."""
    return vars(sys.modules["__main__"]) is namespace


def _pipe_time(caller: FrameType) -> int:
    """Returns when the pipe that the caller will write to was made, or 0 if that is not known.

    multiprocessing does not tell its pickler where a message goes. The callers are
    `Connection.send`, `SimpleQueue.put`, and `Queue._feed`, which has the argument `send_bytes`.
    """
    variables = caller.f_locals
    owner = variables.get("self", getattr(variables.get("send_bytes"), "__self__", None))
    # Another caller's object may not allow a weak reference.
    with contextlib.suppress(TypeError):
        return _pipe_times.get(getattr(owner, "_writer", owner), 0)
    return 0


def _dumps(obj: object, protocol: int | None, caller: FrameType) -> memoryview:
    """Returns the pickle of a message, or of the Process object that a spawned child will run."""
    buffer = io.BytesIO()
    pickler = _MessagePickler(buffer, protocol)
    pickler.dump(obj)
    read = set() if pickler.by_value is None else pickler.by_value.reads
    child = context.get_spawning_popen() if isinstance(obj, process.BaseProcess) else None
    if child is None and not pickler.named and not read:
        return buffer.getbuffer()

    with _state.lock:
        if child is None:
            updates = _state.sender.updates(pickler.named, read, _pipe_time(caller))
        else:
            # Pickle the globals as for later messages, or they would then seem to have changed.
            context.set_spawning_popen(None)
            try:
                updates = {
                    Origin.SPAWN: _state.sender.add_spawned_child(child, pickler.named, read)
                }
            finally:
                context.set_spawning_popen(child)
    if not updates:
        return buffer.getbuffer()
    message = _Call(receiver.receive, receiver.current.depth, updates, buffer.getvalue())
    return memoryview(pickle.dumps(message))


def _patch_pickling() -> None:
    standard: Any = reduction.ForkingPickler
    standard_dumps, standard_dump = standard.dumps.__func__, reduction.dump

    @functools.wraps(standard_dumps)
    def dumps(cls: type, obj: object, protocol: int | None = None) -> memoryview:
        if cls is standard and _is_main_the_cell_namespace():
            # Frame 1 is that of `Builtin`.
            return _dumps(obj, protocol, sys._getframe(2))
        return standard_dumps(cls, obj, protocol)

    @functools.wraps(standard_dump)
    def dump(obj: object, file: Any, protocol: int | None = None) -> None:
        file.write(standard.dumps(obj, protocol))

    # cloudpickle and dill would send the plain function of a class method by value.
    path = "multiprocessing.reduction:ForkingPickler.dumps.__func__"
    standard.dumps = classmethod(Builtin(dumps, path))
    reduction.dump = dump


def _patch_pipes(connection: Any) -> None:
    """Records when each pipe is made. Queues and pools make their pipes with this function too."""
    standard = connection.Pipe

    @functools.wraps(standard)
    def pipe(*args: Any, **kwargs: Any) -> Any:
        ends = standard(*args, **kwargs)
        _pipe_times.update(dict.fromkeys(ends, time.monotonic_ns()))
        return ends

    connection.Pipe = pipe


def _patch_spawning(spawn: Any) -> None:
    """Makes each spawned process import this package before it unpickles anything else."""
    standard = spawn.get_preparation_data

    @functools.wraps(standard)
    def get_preparation_data(name: str) -> dict[str, Any]:
        # multiprocessing needs this name, which `%reset` deletes.
        namespace.setdefault("__spec__", None)
        data = standard(name)
        # multiprocessing replaces "" with the working directory at the time of its own import.
        if "" in sys.path:
            data["sys_path"].insert(sys.path.index(""), os.getcwd())
        if _is_main_the_cell_namespace():
            # A cell may have set `__file__`, but that file is not the main script.
            data.pop("init_main_from_path", None)
            arguments = {"path": cellrun_kernel.__file__, "depth": receiver.current.depth + 1}
            data["cellrun_bootstrap"] = _Call(exec, _BOOTSTRAP, arguments)
        return data

    spawn.get_preparation_data = get_preparation_data


def _patch_forking(popen_fork: Any) -> None:
    """Records each process of the fork method, and the globals that it inherits."""
    popen = popen_fork.Popen
    standard = popen._launch

    @functools.wraps(standard)
    def launch(child: Any, process_obj: object) -> None:
        with _state.lock:
            _state.fork = (threading.get_ident(), _state.sender.add_forked_child(child))
            try:
                standard(child, process_obj)
            finally:
                _state.fork = None

    popen._launch = launch
    _patch_polling(popen_fork)


def _patch_polling(module: Any) -> None:
    """Lets go of the globals' old values when a child has ended, so that `del` frees them."""
    standard = module.Popen.poll

    @functools.wraps(standard)
    def poll(child: Any, *args: Any, **kwargs: Any) -> int | None:
        was_running = child.returncode is None
        returncode = standard(child, *args, **kwargs)
        if was_running and returncode is not None:
            with _state.lock:
                _state.sender.release_values()
        return returncode

    module.Popen.poll = poll


def _count_submissions(cls: type, method: str) -> None:
    """Counts the calls of a method that gives tasks to a pool, so that the globals are checked."""
    standard = getattr(cls, method)

    @functools.wraps(standard)
    def counted(*args: Any, **kwargs: Any) -> Any:
        _state.sender.submissions += 1
        return standard(*args, **kwargs)

    setattr(cls, method, counted)


PATCHES: dict[str, Callable[[Any], None]] = {
    "concurrent.futures.process": lambda m: _count_submissions(m.ProcessPoolExecutor, "submit"),
    # Each of Pool's methods that takes tasks calls `_check_running` first.
    "multiprocessing.pool": lambda m: _count_submissions(m.Pool, "_check_running"),
    "multiprocessing.connection": _patch_pipes,
    "multiprocessing.popen_fork": _patch_forking,
    "multiprocessing.popen_forkserver": _patch_polling,
    "multiprocessing.spawn": _patch_spawning,
}


def _after_fork() -> None:
    """Forgets the parent's children. This also runs in a fork of the kernel, and after os.fork."""
    global _state
    fork, _state = _state.fork, _State(_state.hidden)
    if fork is not None and fork[0] == threading.get_ident():
        receiver.become_child(Origin.FORK, receiver.current.depth + 1, fork[1])


def _end_cell() -> None:
    with _state.lock:
        _state.sender.end_cell()


def _install(hidden: dict[str, Any]) -> None:
    global _state
    _state = _State(hidden)
    _patch_pickling()
    os.register_at_fork(after_in_child=_after_fork)


def install_in_kernel(shell: Any) -> None:
    """Patches the pickling of messages. The caller applies `PATCHES` as modules are imported."""
    _install(shell.user_ns_hidden)
    shell.events.register("post_execute", _end_cell)


def install_in_spawned_child(depth: int) -> None:
    receiver.become_child(Origin.SPAWN, depth, 0)
    _install(dict(namespace))
    for name, patch in PATCHES.items():
        when_imported(name, patch)
