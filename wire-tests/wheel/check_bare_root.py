"""The wheel on a machine that has only Python, with and without root."""

import json
import os
import re
import stat
from pathlib import Path

import pytest

from harness.installs import PROBE, check_probe

either_user = pytest.mark.parametrize("as_root", [False, True], ids=["user", "root"])


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_the_root_is_bare(bare):
    programs = "cc gcc node npm pip bwrap slirp4netns"
    script = f"for name in {programs}; do command -v $name; done; true"
    assert bare.run("sh", "-c", script) == ""


@either_user
def test_cells_run_after_pip_install_user(bare, as_root):
    check_probe(bare.run("python3", "-c", PROBE, as_root=as_root))


@either_user
def test_cells_run_in_a_venv_without_pip(bare, as_root):
    python = f"{bare.HOME}/my venv/bin/python"
    if not (bare.home / "my venv").exists():
        bare.run("python3", "-m", "venv", "--without-pip", f"{bare.HOME}/my venv")
        bare.pip("install", bare.wheel, python=python)
    check_probe(bare.run(python, "-c", PROBE, as_root=as_root))


@either_user
def test_the_bundled_slirp4netns_gives_sandboxes_a_network(bare, as_root):
    # A device of the test's own, since this machine's may be open only to root.
    tun = bare.home.with_name(f"tun-{as_root}")
    tun_number = Path("/dev/net/tun").stat().st_rdev
    os.mknod(tun, stat.S_IFCHR, tun_number)
    tun.chmod(0o666)
    mounts = ["--dev-bind", tun, "/dev/net/tun"]
    seen = check_probe(bare.run("python3", "-c", PROBE, as_root=as_root, mounts=mounts))
    assert "tap0" in seen["interfaces"]


def test_doctor_says_what_works_and_how_to_get_the_rest(bare):
    report = bare.run(bare.cellrun, "doctor")
    for name in ("python", "bash", "gateway"):
        assert re.search(rf"^{name} +ok ", report, re.MULTILINE), report
    assert re.search(r"^javascript +missing .*Install Node", report, re.MULTILINE), report
    assert "scripts/run" not in report


def test_a_cell_in_a_missing_language_is_told_the_remedy(bare):
    script = "import cellrun\nwith cellrun.Session(language='js') as session: session.run('1')"
    assert "Install Node 20" in bare.run("python3", "-c", script, status=1)


def test_an_installed_kernelspec_starts_the_wheels_kernel_in_this_python(bare):
    bare.run(bare.cellrun, "install-kernel")
    spec = bare.home / ".local/share/jupyter/kernels/cellrun/kernel.json"
    program, *options = json.loads(spec.read_text())["argv"]
    assert program.endswith("/site-packages/cellrun/bin/cellrun-python")
    assert options[:2] == ["--python", "/usr/bin/python3"]
    assert "usage: cellrun-python" in bare.run(program, *options[:2], status=1)


def test_a_host_that_forbids_user_namespaces_is_named_with_the_remedy(bare):
    # The limit belongs to the user namespace that this makes, and not to the machine.
    script = 'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --ambient-caps=-all "$@"'
    forbid = ["unshare", "--map-current-user", "--keep-caps", "sh", "-c", script, "sh"]
    remedy = "sysctl -w user.max_user_namespaces="
    assert remedy in bare.run(*forbid, bare.cellrun, "gateway", "--check", status=1)
    assert remedy in bare.run(*forbid, bare.cellrun, "doctor")
    session = "import cellrun; cellrun.Session()"
    assert remedy in bare.run(*forbid, "python3", "-c", session, status=1)


@pytest.mark.parametrize(
    ("version", "is_used"), [("0.6.1", False), ("0.8.0", True), ("0.11.0", True)]
)
def test_the_hosts_bubblewrap_is_used_unless_it_is_too_old(bare, scratch, version, is_used):
    directory = scratch / f"bwrap-{version}"
    directory.mkdir()
    script = (
        f'[ "$1" = --version ] && exec echo bubblewrap {version}; echo "host bwrap" >&2; exit 1'
    )
    write_program(directory / "bwrap", script)
    mounts = ["--ro-bind", directory, "/usr/local/bin"]
    output = bare.run(bare.cellrun, "gateway", "--check", mounts=mounts, status=int(is_used))
    assert ("host bwrap" in output) == is_used


def test_the_gateways_bundle_has_the_systems_roots(bare):
    roots = Path("/etc/ssl/certs/ca-certificates.crt")
    mounts = ["--tmpfs", "/etc", "--ro-bind", "/etc/passwd", "/etc/passwd"]
    mounts += ["--ro-bind", roots, roots]
    count = 'grep -c "BEGIN CERTIFICATE" "$SSL_CERT_FILE"'
    command = [bare.cellrun, "gateway", "--", "sh", "-c", f"echo roots=$({count})"]
    output = bare.run(*command, as_root=True, mounts=mounts)
    distinct = set(re.findall(r"-----BEGIN.*?-----END", roots.read_text(), re.DOTALL))
    assert f"roots={len(distinct) + 1}\n" in output
