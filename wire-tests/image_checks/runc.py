"""Runs an image under runc, in the way that a container engine would.

The caller must be in network and mount namespaces of its own, which stand in for the engine's host.
"""

import contextlib
import dataclasses
import json
import os
import secrets
import subprocess
from pathlib import Path

import psutil

from harness.waiting import TIMEOUT_S, wait_until

# The container's address, and the address at which Docker's resolver answers inside a container.
ADDRESS = "172.18.0.2"
RESOLVER = "127.0.0.11"

# The host's uid and gid for root of a container that has a user namespace.
FIRST_MAPPED_ID = 200_000

# What Docker gives a container by default.
CAPABILITIES = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"
MASKED_PATHS = ["/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"]
READ_ONLY_PATHS = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]


def default_seccomp():
    """Returns the default profile of Debian's buildah, for a container without capabilities."""
    profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
    rules = [rule for rule in profile["syscalls"] if not rule.get("includes", {}).get("caps")]
    return profile | {"syscalls": rules}


@dataclasses.dataclass
class Settings:
    """A container's settings. The defaults are Docker's."""

    env: dict = dataclasses.field(default_factory=dict)
    arguments: tuple = ()
    uid: int = 1000
    volumes: dict = dataclasses.field(default_factory=dict)  # the host's directory for each path
    tmpfs: tuple = ()
    devices: tuple = ()
    capabilities: tuple = tuple(CAPABILITIES.split())
    seccomp: dict | None = dataclasses.field(default_factory=default_seccomp)
    masks_proc: bool = True
    no_new_privileges: bool = False
    is_read_only: bool = False
    has_user_namespace: bool = False
    has_writable_cgroups: bool = False
    memory_bytes: int = 8 << 30
    pids: int = 4096


def mount(destination, kind, options, source=None):
    source = str(source or kind)
    return {"destination": destination, "type": kind, "source": source, "options": options.split()}


def mounts(settings, bundle):
    hardened = "nosuid noexec nodev"
    cgroup_mode = "rw" if settings.has_writable_cgroups else "ro"
    return [
        mount("/proc", "proc", hardened),
        mount("/dev", "tmpfs", "nosuid mode=755 size=64m"),
        mount("/dev/pts", "devpts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"),
        mount("/dev/shm", "tmpfs", f"{hardened} mode=1777 size=64m"),
        mount("/sys", "sysfs", f"{hardened} ro"),
        mount("/sys/fs/cgroup", "cgroup", f"{hardened} {cgroup_mode}"),
        *(
            mount(f"/etc/{name}", "bind", "rbind", bundle / name)
            for name in ("hosts", "resolv.conf")
        ),
        *(mount(path, "tmpfs", hardened) for path in settings.tmpfs),
        *(mount(path, "bind", "rbind", source) for path, source in settings.volumes.items()),
    ]


def device(path):
    number = os.stat(path).st_rdev
    return {"type": "c", "major": os.major(number), "minor": os.minor(number)}


def linux(settings):
    allowed = [device(path) | {"allow": True, "access": "rwm"} for path in settings.devices]
    result = {
        "namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")],
        "devices": [device(path) | {"path": path, "fileMode": 0o666} for path in settings.devices],
        "resources": {
            "devices": [{"allow": False, "access": "rwm"}, *allowed],
            "memory": {"limit": settings.memory_bytes},
            "pids": {"limit": settings.pids},
        },
        "seccomp": settings.seccomp,
    }
    if settings.masks_proc:
        result |= {"maskedPaths": MASKED_PATHS, "readonlyPaths": READ_ONLY_PATHS}
    if settings.has_user_namespace:
        mapping = [{"containerID": 0, "hostID": FIRST_MAPPED_ID, "size": 65536}]
        result |= {"uidMappings": mapping, "gidMappings": mapping}
        result["namespaces"].append({"type": "user"})
    result["namespaces"].append({"type": "network"})
    return result


def specification(settings, image, rootfs, bundle):
    """Returns the contents of runc's config.json. `image` is the image's configuration."""
    env = dict(entry.split("=", 1) for entry in image["Env"]) | settings.env
    capabilities = [f"CAP_{name}" for name in settings.capabilities]
    sets = ("bounding", "effective", "permitted") if settings.uid == 0 else ("bounding",)
    return {
        "ociVersion": "1.0.2",
        "hostname": "container",
        "root": {"path": str(rootfs), "readonly": settings.is_read_only},
        "process": {
            "args": [*image["Entrypoint"], *(settings.arguments or image["Cmd"] or ())],
            "env": [f"{name}={value}" for name, value in env.items()],
            "cwd": image["WorkingDir"],
            "user": {"uid": settings.uid, "gid": settings.uid},
            "capabilities": dict.fromkeys(sets, capabilities),
            "noNewPrivileges": settings.no_new_privileges,
        },
        "mounts": mounts(settings, bundle),
        "linux": linux(settings),
    }


def ip(*commands, prefix=()):
    for words in commands:
        subprocess.run([*prefix, "ip", *words.split()], check=True)


class Container:
    """A started container, on the bridge named "bridge0". `bundle` is a directory for its files."""

    def __init__(self, settings, image, rootfs, bundle):
        self.name = f"cellrun-{secrets.token_hex(4)}"
        self._runc = ["runc", "--root", bundle / "runc"]
        self._log = bundle / "log"
        (bundle / "hosts").write_text(f"127.0.0.1 localhost\n::1 localhost\n{ADDRESS} container\n")
        (bundle / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
        (bundle / "config.json").write_text(
            json.dumps(specification(settings, image, rootfs, bundle))
        )
        with self._log.open("w") as log:
            created = subprocess.run(
                [*self._runc, "create", "--bundle", bundle, self.name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        assert created.returncode == 0, self.log
        self.process = psutil.Process(json.loads(self.runc("state", self.name))["pid"])

    def start(self):
        """Connects the container to the bridge, and runs its command."""
        ip(
            f"link add {self.name[-8:]} type veth peer name eth0 netns {self.process.pid}",
            f"link set {self.name[-8:]} master bridge0 up",
        )
        ip(
            "link set eth0 address 02:42:ac:12:00:02 up",
            f"address add {ADDRESS}/16 dev eth0",
            "route add default via 172.18.0.1",
            prefix=["nsenter", f"--net=/proc/{self.process.pid}/ns/net"],
        )
        self.runc("start", self.name)

    def runc(self, *arguments):
        return subprocess.check_output([*self._runc, *arguments], text=True)

    def exec_command(self):
        """Returns the words that run a command in the container."""
        return [*map(str, self._runc), "exec", self.name]

    @property
    def log(self):
        return self._log.read_text()

    def has_ended(self):
        return self.process.status() == psutil.STATUS_ZOMBIE

    def wait_until_listening(self):
        wait_until(lambda: "listening on" in self.log or self.has_ended(), lambda: self.log)
        assert not self.has_ended(), self.log

    def wait(self):
        """Returns the exit status. The caller must be a subreaper, as an engine's shim is."""
        return self.process.wait(TIMEOUT_S)

    def remove(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.kill()
            self.wait()
        self.runc("delete", "--force", self.name)
        subprocess.run(["ip", "link", "delete", self.name[-8:]], capture_output=True)
