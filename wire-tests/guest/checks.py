"""Checks cellrun's limits on cgroup v2 under systemd. scripts/cgroup-v2 runs this in its guest.

Each check starts cellrun in one of the ways that a user would. The arguments name the checks to
run; with none, all are run. The guest has only Python's standard library.
"""

import base64
import contextlib
import json
import os
import re
import shlex
import struct
import subprocess
import sys
import time
import traceback
import urllib.request
import uuid
from pathlib import Path

TREE = Path("/sys/fs/cgroup")
LOG = Path("/tmp/cellrun.log")
URL = "http://127.0.0.1:8000"
TIMEOUT_S = 300

LIMITS = "--port=8000 --python=/usr/bin/python3 --memory-mb=256 --processes=100"
GATEWAY = f"cellrun gateway {LIMITS} --cpus=2 --pool=0 --api-key=key"
SERVE = f"cellrun serve {LIMITS} --cpus=2 --spares=0"
SERVICE = "systemd-run --quiet --wait --pipe --collect"
SCOPE = "systemd-run --quiet --scope -p Delegate=yes"
USER_SCOPE = "systemd-run --quiet --user --scope -p Delegate=yes"
ALLOCATE = "held = b'x' * (400 << 20)"


def in_shell(command):
    """Wraps a command in a shell that stays in the same cgroup as a second process."""
    return f"sh -c {shlex.quote(command + '; exit')}"


def in_login(user, command):
    """Runs a command from a shell in a session's scope, which pam_systemd makes at a login."""
    return f"{SERVICE} -p PAMName=login -p User={user} {in_shell(command)}"


def in_cgroup(cgroup, command):
    return in_shell(f"echo $$ >{cgroup}/cgroup.procs && exec {command}")


def in_container(command, mode="rw", memory="max"):
    """Runs a command as Docker does: in new namespaces, and in a cgroup with a second process."""
    cgroup = TREE / f"container-{uuid.uuid4().hex}"
    mounts = f"umount {TREE} && mount -t cgroup2 none {TREE} && mount -o remount,bind,{mode} {TREE}"
    inside = in_shell(f"{mounts} && mount -t tmpfs none /run && {command}")
    joined = in_cgroup(cgroup, f"unshare --cgroup {inside}")
    return (
        f"echo +memory +pids +cpu >{TREE}/cgroup.subtree_control && mkdir {cgroup} && "
        f"echo {memory} >{cgroup}/memory.max && unshare --pid --fork --mount-proc {joined}"
    )


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)


def listening_pid():
    """Returns the pid of the gateway, or else of the server, or 0 if neither runs."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if b"--port=8000" in (process / "cmdline").read_bytes():
                found[(process / "comm").read_text().strip()] = int(process.name)
    return found.get("cellrun-gateway") or found.get("cellrun", 0)


@contextlib.contextmanager
def running(command):
    """Runs cellrun until the block ends, and checks that it then leaves no cgroup behind."""
    with LOG.open("w") as log:
        process = subprocess.Popen(command, shell=True, stdout=log, stderr=log, cwd="/tmp")
    try:
        wait_until(lambda: "listening" in LOG.read_text() or process.poll() is not None)
        assert process.poll() is None
        yield
    finally:
        if pid := listening_pid():
            os.kill(pid, 15)
        process.wait(TIMEOUT_S)
    assert list(TREE.glob("**/cellrun-*-lock-*")) == []


def post(path, body, headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(
        URL + path, data, {"Content-Type": "application/json"} | headers
    )
    with urllib.request.urlopen(request, timeout=TIMEOUT_S) as reply:
        return reply.read()


def create_sandbox():
    """Returns the headers that send a request to a new sandbox."""
    record = json.loads(post("/sandboxes", {"timeout": 3000}, {"X-API-Key": "key"}))
    return {
        "E2b-Sandbox-Id": record["sandboxID"],
        "X-Access-Token": record["envdAccessToken"],
        "E2B-Traffic-Access-Token": record["trafficAccessToken"],
    }


def cell_error(code, headers):
    """Runs a cell, and returns its error as "NAME: VALUE", or "" if it has none."""
    lines = post("/execute", {"code": code}, headers | {"E2b-Sandbox-Port": "49999"}).splitlines()
    events = [json.loads(line) for line in lines if line.strip()]
    return "".join(f"{e['name']}: {e['value']}" for e in events if e["type"] == "error")


def run_command(command, headers):
    """Runs a command, and returns its stdout and its error."""
    start = json.dumps({"process": {"cmd": "/bin/sh", "args": ["-c", command]}}).encode()
    more = {"E2b-Sandbox-Port": "49983", "Content-Type": "application/connect+json"}
    reply = post(
        "/process.Process/Start", struct.pack(">BI", 0, len(start)) + start, headers | more
    )
    stdout = b"".join(map(base64.b64decode, re.findall(rb'"stdout":"(.*?)"', reply)))
    return stdout.decode(), b"".join(re.findall(rb'"error":"(.*?)"', reply)).decode()


def assert_limits_hold(headers):
    # On a reload, systemd disables the controllers that it does not need itself.
    subprocess.run(["systemctl", "daemon-reload"], check=True)
    expected = {"memory.max": f"{256 << 20}\n", "pids.max": "100\n", "cpu.max": "200000 100000\n"}
    cgroups = [
        path for path in TREE.glob("**/cellrun-[0-9]*") if (path / "cgroup.procs").read_text()
    ]
    assert cgroups != []
    for cgroup in cgroups:
        assert {name: (cgroup / name).read_text() for name in expected} == expected
    assert re.match("OutOfMemory: .*256", cell_error(ALLOCATE, headers))
    assert cell_error("1", headers) == ""


def check_gateway(command):
    with running(command):
        sandbox = create_sandbox()
        assert_limits_hold(sandbox)
        assert re.match("OutOfMemory: .*256", run_command("tail /dev/zero", sandbox)[1])
        assert run_command("kill -9 $$", sandbox)[1] == "signal: killed"
        scores = run_command("cat /proc/self/oom_score_adj /proc/1/oom_score_adj", sandbox)[0]
        assert scores == "1000\n100\n"
        assert "Read-only" in run_command(f"exec 2>&1; echo max >{TREE}/memory.max", sandbox)[0]
        wait_until(lambda: "OutOfMemory" in LOG.read_text())
        assert "writable cgroup" not in LOG.read_text()


def check_serve(command):
    with running(command):
        assert_limits_hold({})


def check_unit_is_not_left(setting):
    with running(f"{SERVICE} --unit=restricted -p {setting} {in_shell(SERVE)}"):
        assert list(TREE.glob("system.slice/restricted.service/cellrun-[0-9]*")) != []
        assert list(TREE.glob("system.slice/cellrun-*")) == []


def check_packaged_unit():
    Path("/etc/cellrun").mkdir(exist_ok=True)
    Path("/etc/cellrun/token").write_text("key")
    unit = Path("/checks/cellrun.service").read_text().replace("cellrun serve", SERVE)
    Path("/run/systemd/system/cellrun.service").write_text(
        f"{unit}[Service]\nStandardOutput=append:{LOG}"
    )
    with running("systemctl start --wait cellrun"):
        assert_limits_hold({"X-Access-Token": "key"})


def check_container_limit():
    command = "cellrun serve --port=8000 --python=/usr/bin/python3 --spares=0"
    with running(in_container(command, mode="ro", memory="256M")):
        assert re.match("OutOfMemory: .*256", cell_error(ALLOCATE, {}))


def check_advice(command, advice):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, cwd="/tmp")
    assert (done.returncode, advice in done.stderr) == (1, True), done


CHECKS = {
    "gateway-root-login": (check_gateway, in_login("root", GATEWAY)),
    "gateway-root-cgroup": (check_gateway, in_cgroup(TREE, GATEWAY)),
    "gateway-root-container": (check_gateway, in_container(GATEWAY)),
    "gateway-root-service": (check_gateway, f"{SERVICE} {GATEWAY}"),
    "gateway-root-scope": (check_gateway, f"{SCOPE} {in_shell(GATEWAY)}"),
    "gateway-user-scope": (check_gateway, in_login("ann", f"{USER_SCOPE} {in_shell(GATEWAY)}")),
    "serve-root-login": (check_serve, in_login("root", SERVE)),
    "serve-root-cgroup": (check_serve, in_cgroup(TREE, SERVE)),
    "serve-root-container": (check_serve, in_container(SERVE)),
    "serve-root-service": (check_serve, f"{SERVICE} {SERVE}"),
    "serve-root-scope": (check_serve, f"{SCOPE} {SERVE}"),
    "serve-user-scope": (check_serve, in_login("ann", f"{USER_SCOPE} {SERVE}")),
    "unit-with-memory-limit": (check_unit_is_not_left, "MemoryMax=1G"),
    "unit-with-address-filter": (check_unit_is_not_left, "IPAddressDeny=any"),
    "packaged-unit": (check_packaged_unit,),
    "container-limit": (check_container_limit,),
    "advice-user": (check_advice, in_login("ann", SERVE), "systemd-run --user --scope"),
    "advice-service": (check_advice, f"{SERVICE} -p User=ann {SERVE}", "Delegate=yes in the"),
    "advice-container": (check_advice, in_container(SERVE, mode="ro"), "--privileged"),
}


def main():
    subprocess.run(["useradd", "--create-home", "ann"], check=True)
    LOG.touch()
    failures = 0
    for name in sys.argv[1:] or CHECKS:
        check, *arguments = CHECKS[name]
        start = time.monotonic()
        try:
            check(*arguments)
            print(f"ok      {name} ({time.monotonic() - start:.0f} s)")
        except Exception:
            failures += 1
            print(f"FAILED  {name}\n{traceback.format_exc()}{LOG.read_text()}")
    print(f"{failures} checks failed" if failures else "all checks passed")


if __name__ == "__main__":
    main()
