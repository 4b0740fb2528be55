"""Changes a fake host's files under a running gateway, and checks that its sandboxes keep working.

Usage: changing_host.py BUILD [PREFIX...]

test_isolation.py runs this script in new network and mount namespaces. The script mounts a copy of
/etc there, so the machine's own files stay as they are, and no packet leaves the machine. PREFIX is
a command that wraps the gateway.
"""

import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

from harness.dns import serve_dns
from harness.gateway import checked_gateway
from harness.waiting import wait_until

RESOLV_CONF = Path("/etc/resolv.conf")


def start_resolver(number):
    """Starts a resolver whose answers end in `number`, and returns a resolv.conf that names it."""
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind((f"127.0.0.{number}", 53))
    threading.Thread(
        target=serve_dns, args=[resolver, lambda _: [f"203.0.113.{number}"]], daemon=True
    ).start()
    return f"nameserver 127.0.0.{number}\n"


def replace(path, text):
    new = Path(f"{path}.new")
    new.write_text(text)
    new.chmod(0o755)
    new.rename(path)


def link_resolv_conf(target, text):
    replace(target, text)
    os.symlink(target, "/etc/link.new")
    os.rename("/etc/link.new", RESOLV_CONF)


def output(sandbox, command):
    return sandbox.commands.run(f"{command} 2>&1; true").stdout.strip()


def assert_works(sandboxes, resolver_number):
    lookup = "RES_OPTIONS='timeout:1 attempts:1' getent ahostsv4 server.example"
    for sandbox in sandboxes:
        assert output(sandbox, "echo $(id -un) $(id -gn) $(getent ahostsv4 sandbox)").startswith(
            "user user 127.0.0.1"
        )
        wait_until(
            lambda sandbox=sandbox: f"203.0.113.{resolver_number}" in output(sandbox, lookup),
            f"resolver {resolver_number} is used",
        )


assert subprocess.check_output(["ip", "route"]) == b"", "this is no new network namespace"
assert os.readlink("/proc/self/ns/mnt") != os.readlink(f"/proc/{os.getppid()}/ns/mnt")
subprocess.run(
    "ip link set lo up && mount -t tmpfs -o mode=755 none /mnt && cp -a /etc /mnt/etc"
    " && mount --bind /mnt/etc /etc && mkdir -p /mnt/wsl /mnt/node/bin /mnt/data",
    shell=True,
    check=True,
)
assert os.path.samefile("/etc", "/mnt/etc")

link_resolv_conf("/mnt/wsl/resolv.conf", start_resolver(51))
replace("/mnt/node/bin/node", "#!/bin/sh\necho old node")
replace("/mnt/data/file", "old data")
replace("/etc/dropped", "")
os.unlink("/etc/hosts")
with checked_gateway(
    Path(sys.argv[1]),
    "--pool=1",
    "--node=/mnt/node/bin/node",
    templates={"base": {"folders": ["/mnt/data"]}, "code-interpreter-v1": {"pool": 0}},
    prefix=sys.argv[2:],
) as gateway:
    live = gateway.create("base")
    assert_works([live], 51)
    assert (
        output(live, "readlink /etc/localtime")
        == os.popen("readlink /etc/localtime").read().strip()
    )
    assert output(live, "cat /etc/os-release") == Path("/etc/os-release").read_text().strip()

    replace("/mnt/wsl/resolv.conf", start_resolver(52))
    assert_works([live], 52)

    replace(RESOLV_CONF, start_resolver(53))
    for name in ("passwd", "group"):
        replace(f"/etc/{name}", Path(f"/etc/{name}").read_text())
    replace("/etc/hosts", "")
    replace("/etc/added", "new setting")
    os.unlink("/etc/dropped")
    replace("/mnt/node/bin/node", "#!/bin/sh\necho new node")
    shutil.rmtree("/mnt/data")
    os.mkdir("/mnt/data")
    replace("/mnt/data/file", "new data")
    older_count = len(list((gateway.directory / "sockets").iterdir()))
    pooled, *_, fresh = (gateway.create("base") for _ in range(older_count + 1))
    assert_works([live, pooled, fresh], 53)
    assert output(live, "node") == "old node"
    assert (
        output(
            fresh, "echo $(node) $(cat /mnt/data/file) $(cat /etc/added) $(ls /etc | grep dropped)"
        )
        == "new node new data new setting"
    )

    link_resolv_conf("/mnt/elsewhere", start_resolver(54))
    assert_works([live], 54)
