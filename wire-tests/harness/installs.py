"""Runs commands on this machine, and in a bare root that has only Python."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
USER_ID = 4321

# Prints what a cell sees in a sandbox, and what it sees on a plain server.
PROBE = """
import json, os, sys, cellrun
cell = '''
import IPython, json, os, socket, sys
print(json.dumps({
    "version": sys.version, "ipython": os.path.realpath(IPython.__file__), "prefix": sys.prefix,
    "hostname": socket.gethostname(), "interfaces": [name for _, name in socket.if_nameindex()],
    "variables": [name for name in os.environ if name.startswith("CELLRUN_")],
}))
'''
import IPython
seen = {"host": {"version": sys.version, "ipython": os.path.realpath(IPython.__file__), "prefix": sys.prefix}}
for name, sandbox in ("sandbox", True), ("server", False):
    with cellrun.Session(sandbox=sandbox) as session:
        seen[name] = json.loads(session.run(cell).stdout)
print(json.dumps(seen))
"""


def run(*command, status=0, **options):
    """Runs a command that must end with `status`, and returns its stdout and then its stderr."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def check_probe(output):
    """Checks that PROBE's cells ran in the Python that ran PROBE. Returns what the sandbox saw."""
    seen = json.loads(output.splitlines()[0])
    for place in ("sandbox", "server"):
        for fact in ("version", "ipython"):
            assert seen[place][fact] == seen["host"][fact]
        assert "CELLRUN_PYTHON" not in seen[place]["variables"]
    assert seen["server"]["prefix"] == seen["host"]["prefix"]
    assert seen["sandbox"]["hostname"] == "sandbox"
    return seen["sandbox"]


class BareRoot:
    """The read-only root that scripts/test makes, with a home directory, and no network."""

    HOME = "/home/some one"

    def __init__(self, home, wheelhouse):
        self.home = home
        self.wheelhouse = wheelhouse
        self.wheel = f"/mnt/{next(wheelhouse.glob('cellrun-*.whl')).name}"
        self.cellrun = f"{self.HOME}/.local/bin/cellrun"
        home.mkdir(mode=0o700)
        os.chown(home, USER_ID, USER_ID)

    def run(self, *command, as_root=False, mounts=(), status=0):
        """Runs a command as the user, or as root with the user's home. `mounts` is for bwrap."""
        # With chroot in place of bwrap, Linux would refuse to make user namespaces.
        enter = ["bwrap", "--unshare-net", "--die-with-parent", "--cap-add", "ALL"]
        enter += ["--ro-bind", ROOT / "build-wheel/bare", "/", "--ro-bind", self.wheelhouse, "/mnt"]
        enter += ["--bind", "/proc", "/proc", "--bind", "/sys", "/sys", "--dev", "/dev"]
        enter += ["--dev-bind", "/dev/net/tun", "/dev/net/tun", "--chmod", "755", "/dev/net"]
        enter += ["--perms", "1777", "--tmpfs", "/tmp", "--perms", "755", "--tmpfs", "/home"]
        enter += ["--bind", self.home, self.HOME, "--chdir", "/tmp", *mounts]
        if not as_root:
            enter += ["setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups"]
        variables = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": self.HOME}
        if as_root:
            variables["XDG_STATE_HOME"] = "/tmp/state"
        return run(*enter, *command, env=variables, status=status)

    def pip(self, command, *arguments, python="python3", **options):
        """Runs pip from its own wheel, since the root has none."""
        pip = f"/mnt/{next(self.wheelhouse.glob('pip-*.whl')).name}/pip"
        offline = ["--no-index", "--find-links=/mnt"]
        return self.run(python, pip, command, *offline, *arguments, **options)
