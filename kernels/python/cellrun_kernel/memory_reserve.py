"""Keeps some memory back, so that the kernel can still report a MemoryError.

Without a cgroup, the memory limit is RLIMIT_DATA. A cell that fills it with small objects would
leave nothing for the traceback, or for the thread that sends it. The reserve counts towards that
limit, but is never touched, and so takes no real memory.
"""

import resource

_SIZE = 16 << 20


class MemoryReserve:
    def __init__(self) -> None:
        self._mapping: object = None

    def hold(self) -> None:
        """Takes the reserve, if there is a limit and as much again would be left for the cell."""
        if self._mapping is not None:
            return
        if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
            return
        try:
            import mmap

            with mmap.mmap(-1, _SIZE, flags=mmap.MAP_PRIVATE):
                self._mapping = mmap.mmap(-1, _SIZE, flags=mmap.MAP_PRIVATE)
        except (OSError, MemoryError, ImportError):
            pass

    def release(self) -> None:
        self._mapping = None
