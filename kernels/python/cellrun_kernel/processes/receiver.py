"""Puts the globals that a parent process has sent into this process's `__main__`."""

import enum
import io
import pickle
import sys
import threading
from typing import Any, NamedTuple, NoReturn

namespace = vars(sys.modules["__main__"])


class Origin(enum.Enum):
    """How a process was started. The forkserver method counts as spawning."""

    KERNEL = enum.auto()
    FORK = enum.auto()
    SPAWN = enum.auto()


class Update(NamedTuple):
    """The value of one global, or of several globals whose values contain each other."""

    names: tuple[str, ...]
    # When the sender noticed the value, in the nanoseconds of time.monotonic_ns.
    version: int
    # When the sender noticed that the global had been assigned. `version` also counts changes
    # inside the value.
    assigned_at: int
    # A pickled tuple with the value of each name. Its persistent ids name other globals.
    data: bytes
    # Why the value could not be pickled, or "".
    error: str


class Unsent:
    """Takes the place of a global that could not be sent, and raises NameError when it is used.

    The sender cannot raise the error, because a task may never reach the line that uses the global,
    or the pool's initializer may assign the global first.
    """

    def __init__(self, name: str, reason: str) -> None:
        object.__setattr__(self, "details", (name, reason))

    def _fail(self, *args: object, **kwargs: object) -> NoReturn:
        name, reason = object.__getattribute__(self, "details")
        raise NameError(
            f"the global {name!r} could not be sent to this process ({reason}). Create it in the"
            " process, for example in the pool's initializer, or pass it as an argument."
        )


_OPERATORS = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
_OTHER_METHODS = (
    "getattribute setattr delattr call repr str format bool hash eq ne lt le gt ge len iter next"
    " contains getitem setitem delitem enter exit aenter aexit aiter await int float index neg"
)
for _method in (*_OTHER_METHODS.split(), *_OPERATORS.split()):
    setattr(Unsent, f"__{_method}__", Unsent._fail)
for _method in _OPERATORS.split():
    setattr(Unsent, f"__r{_method}__", Unsent._fail)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, received: dict[str, Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._received = received

    def persistent_load(self, name: str) -> Any:
        value = self._received[name]
        if type(value) is Unsent:
            Unsent._fail(value)
        return value


class Receiver:
    """The state of one process as a receiver of globals."""

    def __init__(self, origin: Origin, depth: int, started_at: int) -> None:
        self.origin = origin
        # The number of generations between the kernel and this process.
        self.depth = depth
        # The value that each global last got from a parent.
        self.received = dict(namespace) if origin is Origin.FORK else {}
        self._started_at = started_at
        self._versions: dict[str, int] = {}
        self._lock = threading.RLock()

    def apply(self, updates: list[Update]) -> None:
        """Applies the updates that are newer than what this process has, in the given order."""
        with self._lock:
            for update in updates:
                version = min(self._versions.get(name, 0) for name in update.names)
                is_inherited = update.assigned_at < self._started_at
                if update.version > version and not is_inherited:
                    for name, value in zip(update.names, self._load(update), strict=True):
                        self._assign(name, value)
                        self._versions[name] = update.version

    def _load(self, update: Update) -> Any:
        reason = update.error
        if not reason:
            try:
                return _Unpickler(update.data, self.received).load()
            except Exception as error:
                reason = f"{type(error).__name__}: {error}"
        return [Unsent(name, reason) for name in update.names]

    def _assign(self, name: str, value: object) -> None:
        """Sets a global, unless this process has assigned it, as a pool's initializer does."""
        if name not in namespace or namespace[name] is self.received.get(name, self):
            namespace[name] = value
        self.received[name] = value


current = Receiver(Origin.KERNEL, 0, 0)


def become_child(origin: Origin, depth: int, started_at: int) -> None:
    """Records that this process is a new child, which inherits what is older than `started_at`."""
    global current
    current = Receiver(origin, depth, started_at)


def receive(sender_depth: int, updates: dict[Origin, list[Update]], message: bytes) -> Any:
    """Applies the updates if they come from an ancestor, and returns the unpickled message."""
    if sender_depth < current.depth:
        current.apply(updates.get(current.origin, []))
    return pickle.loads(message)


def inherited(name: str) -> Any:
    """Returns the value of a global. Pickles call this for a class that has no name of its own."""
    return namespace[name]
