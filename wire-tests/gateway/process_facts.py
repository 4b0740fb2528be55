"""Runs in a sandbox, as a cell and as a program: describes how this process is confined."""

import os
import resource
from pathlib import Path

STATUS_FIELDS = ("Uid", "Gid", "Groups", "Umask", "Cap", "NoNewPrivs", "Seccomp", "Cpus_allowed")


def process_facts():
    own = Path("/proc/self")
    limits = [name for name in dir(resource) if name.startswith("RLIMIT_")]
    files = ("cgroup", "mountinfo", "uid_map", "gid_map", "oom_score_adj", "personality")
    status = (own / "status").read_text().splitlines()
    return {
        "namespaces": {link.name: os.readlink(link) for link in (own / "ns").iterdir()},
        "status": [line for line in status if line.startswith(STATUS_FIELDS)],
        "limits": {name: resource.getrlimit(getattr(resource, name)) for name in limits},
        "root": [os.stat("/").st_dev, os.stat("/").st_ino],
        "cwd": [os.stat(".").st_dev, os.getcwd()],
        "owner of /proc/self": os.stat(own / "status").st_uid,
        **{name: (own / name).read_text() for name in files},
    }


def descriptors():
    """Returns what each descriptor leads to, without the numbers of pipes and sockets."""
    links = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
    return sorted(os.readlink(link).partition(":[")[0] for link in links if os.path.lexists(link))
