"""Checks the image cellrun:gateway. scripts/image runs this in new network and mount namespaces."""

import contextlib
import ctypes
import dataclasses
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from e2b import Secret
from e2b_code_interpreter import Sandbox

from harness.packages import make_npm_package, make_wheel, upload
from harness.waiting import wait_until
from image_checks import deployments, host
from image_checks.common import LIBRARIES, PLOT, buildah, cell_output, image_config, unpacked_mib
from image_checks.runc import ADDRESS, CAPABILITIES, FIRST_MAPPED_ID, Container, default_seccomp

PR_SET_CHILD_SUBREAPER = 36
IMAGE = image_config("gateway")
CLIENT = Path(__file__).with_name("client.py")
SECRET = "e2b_" + "5e" * 20

# Stands in for the two commands of Docker that the manual uses.
DOCKER = """#!/bin/bash
case "$*" in
"compose up --detach --wait") ;;
"compose exec -T gateway "*) {exec} "${{@:5}}" ;;
*) exit 1 ;;
esac
"""

REACH = f"""
import contextlib, socket
for name in {["public.example", host.HOST, host.NEIGHBOUR]}:
    with contextlib.suppress(OSError), socket.create_connection((name, {host.SERVER_PORT}), 5):
        print(name)
"""


@contextlib.contextmanager
def unpacked(directory, *options):
    """Yields the image's files, at a path that every user can reach."""
    container = buildah("from", "--pull-never", *options, "cellrun:gateway")
    rootfs = Path(tempfile.mkdtemp(dir=directory))
    subprocess.run(["mount", "--bind", buildah("mount", container), rootfs], check=True)
    try:
        yield rootfs
    finally:
        subprocess.run(["umount", rootfs], check=True)
        buildah("rm", container)


@contextlib.contextmanager
def started(settings, rootfs):
    bundle = Path(tempfile.mkdtemp(dir=rootfs.parent))
    bundle.chmod(0o755)
    container = Container(settings, IMAGE, rootfs, bundle)
    try:
        container.start()
        yield container
    finally:
        container.remove()


def output_in(container, *command):
    return subprocess.check_output([*container.exec_command(), *command], text=True)


def printed_variables(container):
    wait_until(lambda: "E2B_DOMAIN" in container.log, lambda: container.log)
    return dict(re.findall(r"^export (\w+)=(.*)", container.log, re.MULTILINE))


def create(url, key):
    return Sandbox.create(api_url=url, sandbox_url=url, api_key=key, debug=False)


def stop(container):
    """Stops the container as an engine does, and returns the seconds that it took."""
    start = time.monotonic()
    container.runc("kill", container.name, "TERM")
    assert container.wait() == 0, container.log
    return time.monotonic() - start


def check_manual(container, directory):
    """Runs the manual's own commands in each shell, and then the newest SDK and an old one."""
    docker = directory / "docker"
    docker.write_text(DOCKER.format(exec=shlex.join(container.exec_command())))
    docker.chmod(0o755)
    section = Path("docs/deployment.md").read_text().split("## The gateway in a container")[1]
    shells = {"sh": ["sh", "-ec"], "powershell": ["build-image/tools/bin/pwsh", "-Command"]}
    for language, shell in shells.items():
        commands = "".join(re.findall(f"```{language}\n(.*?)```", section, re.DOTALL)[:2])
        for python in (sys.executable, "build-image/old-sdk/bin/python"):
            home = tempfile.mkdtemp(" with a space", dir=directory)
            env = {"PATH": f"{directory}:{os.defpath}", "HOME": home}
            script = f"{commands}{python} {CLIENT}"
            assert "works" in subprocess.check_output([*shell, script], env=env, text=True)


def new_context_has_pandas(sandbox):
    context = sandbox.create_code_context()
    execution = sandbox.run_code("import sys; 'pandas' in sys.modules", context=context)
    sandbox.remove_code_context(context)
    return execution.text == "True"


def check_contents(sandbox):
    wait_until(lambda: new_context_has_pandas(sandbox), "the sandbox has preloaded pandas")
    cell_output(sandbox, f"import {LIBRARIES}")
    figure = sandbox.run_code(PLOT)
    assert (bool(figure.results[0].png), figure.logs.stderr) == (True, []), figure.logs
    assert cell_output(sandbox, "6 * (7 as number)", "ts") == "42"
    cell_output(sandbox, "git --version && curl --version && jq --version", "bash")
    for installer, name in (("pip install", "by_pip"), ("uv pip install --system", "by_uv")):
        sandbox.commands.run(f"{installer} --no-index {upload(sandbox, make_wheel(name))}")
        assert cell_output(sandbox, f"import {name}; print({name}.name)") == name
    sandbox.commands.run(f"npm install -g {upload(sandbox, make_npm_package('by_npm'))}")
    assert cell_output(sandbox, "console.log(require('by_npm').name)", "js") == "by_npm"


def check_isolation(container, sandbox):
    with host.embedded_resolver(container):
        assert len(output_in(container, "python", "-c", REACH).split()) == 3
        assert cell_output(sandbox, REACH) == "public.example"
    assert cell_output(sandbox, "env | grep e2b_; ls /var/lib/cellrun 2>&-; :", "bash") == ""


def check_rules_and_secrets(directory, sandbox, variables):
    Secret.create(
        "key", "value", api_url=variables["E2B_API_URL"], api_key=variables["E2B_API_KEY"]
    )
    assert (directory / "keys/secrets.key").exists()
    sandbox.update_network({"allow_out": ["other.example"], "deny_out": ["0.0.0.0/0"]})
    assert cell_output(sandbox, REACH) == ""


def check_compose(directory, rootfs):
    settings, port = deployments.from_compose(directory, rootfs)
    assert port["host_ip"] == "127.0.0.1"
    with started(settings, rootfs) as container, host.published(port):
        start = time.monotonic()
        container.wait_until_listening()
        start_s = time.monotonic() - start
        first = printed_variables(container)
        assert all(name.startswith("E2B_") for name in first), first
        assert output_in(container, "cat", "/proc/1/comm") == "cellrun-gateway\n"
        output_in(container, *IMAGE["Healthcheck"]["Test"][1:])
        check_manual(container, directory)

        sandbox = create(first["E2B_API_URL"], first["E2B_API_KEY"])
        check_contents(sandbox)
        check_isolation(container, sandbox)
        check_rules_and_secrets(directory, sandbox, first)

        output_in(container, "sh", "-c", "true &")  # an orphan, which pid 1 must reap
        children = container.process.children
        wait_until(lambda: "true" not in str(children()), "the orphan is reaped")
        sandbox.commands.run("trap '' TERM; sleep 1000", background=True)
        stop_s = stop(container)
    print(f"gateway: listens {start_s:.1f} s after its start; stops in {stop_s:.2f} s")

    ca = directory / "state/state/tls/cellrun.localhost/ca.pem"
    first_ca = ca.read_text()
    with started(settings, rootfs) as container:
        container.wait_until_listening()
        assert (printed_variables(container), ca.read_text()) == (first, first_ca)


def check_chosen_key_and_port(directory, rootfs):
    variables = {"CELLRUN_API_KEY": SECRET, "CELLRUN_PORT": "4000"}
    settings, port = deployments.from_compose(directory, rootfs, **variables)
    with started(settings, rootfs) as container, host.published(port):
        container.wait_until_listening()
        sandbox = create(printed_variables(container)["E2B_API_URL"], SECRET)
        assert sandbox.get_host(80).endswith(":4000")
        output_in(container, *IMAGE["Healthcheck"]["Test"][1:])
        assert SECRET not in container.log


def check_each_privilege_is_needed(directory, rootfs):
    """Takes away one privilege at a time. The gateway must name the remedy."""
    settings, _ = deployments.from_compose(directory, rootfs)
    cases = [
        ({}, 0, "with a network, and without a cgroup", "deployment.md"),
        ({"seccomp": default_seccomp()}, 1, "seccomp=unconfined"),
        ({"masks_proc": True}, 1, "systempaths=unconfined"),
        ({"devices": ()}, 0, "without a network", "--device /dev/net/tun"),
        ({"tmpfs": ()}, 1, "/tmp: Read-only file system"),
    ]
    for changes, status, *phrases in cases:
        changed = dataclasses.replace(settings, arguments=["--check"], **changes)
        with started(changed, rootfs) as container:
            assert container.wait() == status, container.log
            assert all(phrase in container.log for phrase in phrases), container.log


def check_limits_as_root(directory, rootfs):
    """Checks the manual's override for limits, with only a part of what `privileged` gives."""
    settings, port = deployments.from_compose(directory, rootfs, CELLRUN_API_KEY=SECRET)
    settings.uid, settings.has_writable_cgroups = 0, True
    settings.capabilities = (*CAPABILITIES.split(), "NET_ADMIN", "SYS_ADMIN", "SYS_PTRACE")
    settings.env |= {"CELLRUN_STATE_DIR": "/var/lib/cellrun/root", "CELLRUN_MEMORY_MB": "512"}
    with started(settings, rootfs) as container, host.published(port):
        container.wait_until_listening()
        sandbox = create(printed_variables(container)["E2B_API_URL"], SECRET)
        assert sandbox.run_code("b'x' * (1 << 30)").error.name == "OutOfMemory"
        assert "warning" not in container.log, container.log
        stop(container)


def check_kubernetes(directory, rootfs):
    settings, manifest = deployments.from_kubernetes(Path(tempfile.mkdtemp(dir=directory)), SECRET)
    next(iter(settings.volumes.values())).parent.chmod(0o755)
    with started(settings, rootfs) as container:
        container.wait_until_listening()
        url = f"http://{ADDRESS}:{manifest['ports'][0]['containerPort']}"
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert httpx.get(url + manifest[probe]["httpGet"]["path"]).status_code == 200
        check_contents(create(url, SECRET))
        assert SECRET not in container.log
        stop(container)
    with started(dataclasses.replace(settings, masks_proc=True), rootfs) as container:
        assert (container.wait(), "procMount" in container.log) == (1, True), container.log


def main():
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory.chmod(0o755)
        host.make_network(stack, directory)
        with unpacked(directory) as rootfs:
            (rootfs / ".dockerenv").touch()  # as Docker does
            print(f"gateway: {unpacked_mib(rootfs)} MiB unpacked")
            check_compose(directory, rootfs)
            check_chosen_key_and_port(directory, rootfs)
            check_each_privilege_is_needed(directory, rootfs)
            check_limits_as_root(directory, rootfs)
        mapping = f"0:{FIRST_MAPPED_ID}:65536"
        with unpacked(
            directory, "--userns-uid-map", mapping, "--userns-gid-map", mapping
        ) as rootfs:
            check_kubernetes(directory, rootfs)


if __name__ == "__main__":
    main()
