"""The contexts that a session owns, and the order in which a session and its forks end."""

import os

from cellrun._errors import ClosedError
from cellrun._hosts import Host, clean_up


class Contexts:
    """A session's context of each language, and the Contexts of the session's forks.

    This object does not refer to its session, so the session's finalizer can close it. It has no
    lock, because a finalizer may run in the middle of any other call.
    """

    def __init__(self, host: Host, parent: "Contexts | None" = None) -> None:
        self._host: Host | None = host  # None once closed, which lets go of a private gateway
        self._parent = parent
        self._forks: set[Contexts] = set()
        self._pid = os.getpid()
        self.ids: dict[str, str] = {}  # by language
        if parent is not None:
            parent._forks.add(self)
            if parent.is_closed:
                self._host = None

    @property
    def is_closed(self) -> bool:
        return self._host is None

    @property
    def host(self) -> Host:
        host = self._host
        if host is None:
            raise ClosedError("the session is closed")
        return host

    def close(self) -> None:
        """Ends the session and its forks. A forked child only lets go of what it has inherited."""
        host = self._host
        if host is None:
            return
        family = [self]
        for member in family:
            member._host = None
            family.extend(member._forks.copy())
            member._forks.clear()
        if self._parent is not None:
            self._parent._forks.discard(self)

        own_members = [member for member in family if member._pid == os.getpid()]
        if self._parent is None and host.release is not None and self in own_members:
            host.release()
            return
        for member in own_members:
            for context_id in list(member.ids.values()):
                clean_up(host.endpoint, f"/contexts/{context_id}")
