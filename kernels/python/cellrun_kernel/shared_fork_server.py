"""The shared fork server: one for each of the gateway's templates, outside all sandboxes.

It imports IPython and the template's preloads once, and then forks a copy of itself into each new
sandbox. There the copy is that sandbox's own fork server (fork_server.py). The shared process never
runs a cell, and receives no data from a sandbox.

The gateway starts it with the mounts and variables of a sandbox, and with a packet socket on
descriptor 3. Until it is ready, it sends the same messages as fork_server.py. After that:

    from the gateway  descriptors: a pidfd of a sandbox's init process, and that sandbox's socket
    to the gateway    {} or {"refused": REASON}, in reply

Only the copy reads the sandbox's socket. It finds there:

    from the gateway  the confinement (support/confinement.h)
    from the server   {"cwd": PATH, "max_data_mb": N}, with two descriptors: a file that holds the
                      environment, and a pipe for output

The copy then reports its fingerprint to the server, and takes its requests.
"""

import errno
import gc
import json
import os
import socket
import stat
from pathlib import Path
from typing import NamedTuple

from cellrun_kernel import _native, environment, fork_server, warmup
from cellrun_kernel.fingerprint import Fingerprint, modified_ns
from cellrun_kernel.kernel import Kernel
from cellrun_kernel.root_fs import RootFsChanges, is_on_root_fs

_GATEWAY_FD = 3

# How entering a sandbox fails if the gateway has killed the sandbox meanwhile.
_SANDBOX_GONE = (errno.ESRCH, errno.ENOMEM)


class InitialState(NamedTuple):
    """This process's state before its imports."""

    fingerprint: Fingerprint
    root_fs: RootFsChanges
    variables: dict[bytes, bytes]


class _OpenFile(NamedTuple):
    fd: int
    path: str
    info: os.stat_result


def serve(kernel: Kernel, modules: list[str], initial: InitialState) -> str:
    """Imports `modules`, and then forks into each sandbox that the gateway names.

    Returns only in a kernel in a sandbox, with the path of that kernel's connection file.
    """
    with socket.socket(fileno=_GATEWAY_FD) as gateway:
        gateway.set_inheritable(False)
        fork_server.import_modules(kernel, modules, gateway)
        warmup.warm_fork_server(kernel)
        gc.collect()
        try:
            _check_mappings()
            open_files = _list_open_files()
            initial.root_fs.record_changes()
        except OSError as error:
            fork_server.refuse(gateway, str(error))
        fingerprint = initial.fingerprint.report()
        directories_on_root_fs = [path for path in fingerprint if is_on_root_fs(path)]
        umask = os.umask(0o022)  # an import may have changed it, and the confinement resets it
        gc.freeze()
        fork_server.send(
            gateway, fingerprint=fingerprint | initial.fingerprint.report_editable_files(modules)
        )
        server = _fork_into_sandboxes(gateway)

    with server:
        try:
            _take_settings(kernel, server, initial.variables)
            initial.root_fs.write_changes()
            _reopen(open_files)
            os.umask(umask)
            fingerprint |= {path: str(modified_ns(path)) for path in directories_on_root_fs}
            fork_server.send(
                server, fingerprint=fingerprint, module_count=len(modules), pid=os.getpid()
            )
        except Exception as error:
            # The sandbox's server then starts a Python of its own.
            fork_server.refuse(server, f"{type(error).__name__}: {error}")
        return fork_server.fork_kernels(kernel, server, is_warm=True)


def _fork_into_sandboxes(gateway: socket.socket) -> socket.socket:
    """Serves the gateway. Returns only in a sandbox, with the socket to that sandbox's server."""
    while fds := socket.recv_fds(gateway, 1, 2)[1]:
        init_pidfd, socket_fd = fds
        reply = {}
        try:
            if _native.fork_into_sandbox(init_pidfd, socket_fd):
                os.close(init_pidfd)
                os.set_inheritable(socket_fd, False)
                return socket.socket(fileno=socket_fd)
        except OSError as error:
            if error.errno not in _SANDBOX_GONE:
                reply = {"refused": str(error)}
        os.close(init_pidfd)
        os.close(socket_fd)
        fork_server.send(gateway, **reply)
    os._exit(0)


# What a copy would still share with this process, and so with other sandboxes.


def _check_mappings() -> None:
    """Raises OSError if a sandbox could write to memory or to a file that this process maps."""
    path = ""
    for line in os.fsdecode(Path("/proc/self/smaps").read_bytes()).splitlines():
        fields = line.split(maxsplit=5)
        if not fields[0].endswith(":"):
            path = fields[5] if len(fields) > 5 else ""
            if path.startswith("/") and is_on_root_fs(path):
                raise OSError(f"the imports map {path}, which is not on a read-only mount")
        elif fields[0] == "VmFlags:" and "sh" in line.split():
            raise OSError(f"the imports map {path} as shared memory")


def _list_open_files() -> list[_OpenFile]:
    """Returns the descriptors that a copy must open anew. Raises OSError if one cannot be."""
    files = []
    for name in os.listdir("/proc/self/fd"):
        link = f"/proc/self/fd/{name}"
        if int(name) in (1, 2, _GATEWAY_FD) or not os.path.lexists(link):
            continue
        path, info = os.readlink(link), os.stat(link)
        if not os.path.exists(path) or path.startswith("/proc/"):
            raise OSError(f"the imports keep {path} open, which sandboxes cannot open again")
        files.append(_OpenFile(int(name), path, info))
    return files


# In the copy.


def _take_settings(
    kernel: Kernel, server: socket.socket, initial_variables: dict[bytes, bytes]
) -> None:
    """Applies what the sandbox's server would have given to a fork server that it had started."""
    packet, (environment_fd, output_fd), _, _ = socket.recv_fds(server, 65536, 2)
    settings = json.loads(packet)
    kernel.shell.max_data_mb = settings["max_data_mb"]
    os.dup2(output_fd, 1)
    os.dup2(output_fd, 2)
    os.close(output_fd)
    os.chdir(settings["cwd"])
    with open(environment_fd, "rb", buffering=0) as file:
        entries = [entry.partition(b"=") for entry in file.readall().split(b"\0")[:-1]]
    variables = {name: value for name, _, value in entries}
    # A variable that this process also started with keeps any value that an import has given it.
    environment.update(dict(variables.items() - initial_variables.items()))


def _is_still_open(file: _OpenFile) -> bool:
    """A library may close its files after a fork, as matplotlib does with its fonts."""
    try:
        return os.path.samestat(os.fstat(file.fd), file.info)
    except OSError:
        return False


def _reopen(files: list[_OpenFile]) -> None:
    """Replaces each descriptor by one for the same path in the sandbox, at the same offset."""
    for fd, path, info in filter(_is_still_open, files):
        is_device = stat.S_ISCHR(info.st_mode)
        new_fd = os.open(path, os.O_RDWR if is_device else os.O_RDONLY)
        if not is_device:
            os.lseek(new_fd, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(new_fd, fd, os.get_inheritable(fd))
        os.close(new_fd)
