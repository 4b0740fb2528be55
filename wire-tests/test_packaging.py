"""Tests the tree that `cmake --install` makes, and the files for systemd, Kubernetes and E2B.

The container images and the .deb are checked by scripts/image instead.
"""

import json
import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from e2b import Template

from harness.server import TempEnvironment, checked_server

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.release_only


def run_checked(*command, **options):
    """Runs a program that must succeed with nothing on stderr, and returns its stdout."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def moved_install(build, tmp_path_factory):
    """The prefix of an installation that has since been moved to a path with a space."""
    directory = tmp_path_factory.mktemp("installed")
    run_checked("cmake", "--install", build, "--prefix", directory / "first")
    return (directory / "first").rename(directory / "moved here")


def test_the_installed_tree_works_after_a_move_and_needs_no_checkout(moved_install):
    with checked_server(moved_install / "bin") as server:
        source = server.run("import cellrun_kernel; cellrun_kernel.__file__").text
        assert source.startswith(str(moved_install))
        spawned = "import multiprocessing as mp\nwith mp.get_context('spawn').Pool(1) as p: n = p.apply(lambda: 42)\nn"
        assert server.run(spawned).text == "42"
        assert "Redistribution" in (Path(source).parent / "_cloudpickle/LICENSE").read_text()
        assert server.run("enum E { A = 42 }; E.A", language="ts").text == "42"
        assert server.run("echo 42", language="bash").stdout == "42\n"
    for path in moved_install.rglob("*"):
        assert path.resolve().is_relative_to(moved_install)
        assert not path.is_file() or os.fsencode(ROOT) not in path.read_bytes(), path


def test_the_build_refuses_a_wrong_cloudpickle_and_says_how_to_work_offline(tmp_path):
    script = tmp_path / "script.cmake"
    script.write_text(f"include({ROOT}/cmake/Cloudpickle.cmake)\ncellrun_cloudpickle(out)")
    (tmp_path / "wrong.whl").write_text("")

    def failure(*options):
        settings = [f"-DPROJECT_BINARY_DIR={tmp_path}", f"-DPython3_EXECUTABLE={sys.executable}"]
        offline = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
        command = ["cmake", *settings, *options, "-P", script]
        done = subprocess.run(command, capture_output=True, text=True, env=offline, cwd=tmp_path)
        assert done.returncode != 0
        return done.stderr

    assert "SHA-256" in failure(f"-DCLOUDPICKLE_WHEEL={tmp_path}/wrong.whl")
    assert "-DCLOUDPICKLE_WHEEL" in failure()


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("cellrun", "print(42)"),
        ("cellrun-typescript", "console.log(42 as 1)"),
        ("cellrun-bash", "echo 42"),
    ],
)
def test_jupyter_runs_the_installed_kernelspecs(moved_install, name, code):
    environment = TempEnvironment()
    programs = Path(sys.executable).parent
    env = environment.env | {
        "JUPYTER_PATH": str(moved_install / "share/jupyter"),
        "PATH": f"{programs}:{os.environ['PATH']}",
    }
    try:
        done = subprocess.run(
            [programs / "jupyter", "run", "--kernel", name],
            input=code,
            env=env,
            capture_output=True,
            text=True,
        )
    finally:
        environment.remove()
    assert done.stdout == "42\n", done.stderr


def test_the_server_does_not_list_its_own_kernelspecs_as_languages(moved_install):
    with checked_server(
        moved_install / "bin", env={"JUPYTER_PATH": str(moved_install / "share/jupyter")}
    ) as server:
        known = server.call("POST", "/contexts", {"language": "cobol"}).text
        assert ("Known: python" in known, "cellrun" in known) == (True, False)
        assert server.run("1", language="cellrun").text == "1"


def test_the_man_page_and_the_completion_know_every_command(moved_install):
    page = run_checked(
        "man", "--warnings", "--local-file", moved_install / "share/man/man1/cellrun.1"
    )
    assert all(word in page for word in ("cellrun exec", "--max-queue", "CELLRUN_TOKEN"))

    def complete(*words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _cellrun_complete "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
        completion = moved_install / "share/bash-completion/completions/cellrun"
        return run_checked(
            "bash", "-c", script, completion, moved_install / "bin/cellrun", *words
        ).split()

    assert complete("co") == ["contexts"]
    assert complete("serve", "--tok") == ["--token", "--token-file"]
    assert complete("exec", "-l", "ba") == ["bash"]
    assert complete("contexts", "f") == ["fork"]


def test_the_systemd_unit_is_valid(moved_install, tmp_path):
    unit = (ROOT / "packaging/systemd/cellrun.service").read_text()
    (tmp_path / "cellrun.service").write_text(
        unit.replace("ExecStart=cellrun", f'ExecStart="{moved_install}/bin/cellrun"')
    )
    env = os.environ | {"MANPATH": str(moved_install / "share/man")}
    assert run_checked("systemd-analyze", "verify", tmp_path / "cellrun.service", env=env) == ""


def manifests(name):
    return list(yaml.safe_load_all((ROOT / "packaging/kubernetes" / name).read_text()))


def test_the_kubernetes_manifests_fit_the_schemas_and_each_other():
    (pod,), (policy,) = manifests("pod.yaml"), manifests("network-policy.yaml")
    for manifest in (pod, policy):
        kubernetes_validate.validate(manifest, "1.34", strict=True)
    template, pool = manifests("warm-pool.yaml")
    labels = policy["spec"]["podSelector"]["matchLabels"]
    assert pod["metadata"]["labels"] == labels
    assert template["spec"]["podTemplate"] == {"metadata": {"labels": labels}, "spec": pod["spec"]}
    assert pool["spec"]["sandboxTemplateRef"]["name"] == template["metadata"]["name"]


def test_the_gateways_manifests_fit_the_schemas_and_each_other():
    stateful_set, service = manifests("gateway.yaml")
    for manifest in (stateful_set, service):
        kubernetes_validate.validate(manifest, "1.34", strict=True)
    spec, (port,) = stateful_set["spec"], service["spec"]["ports"]
    pod = spec["template"]
    assert (
        pod["metadata"]["labels"] == spec["selector"]["matchLabels"] == service["spec"]["selector"]
    )
    assert spec["serviceName"] == service["metadata"]["name"]

    (container,) = pod["spec"]["containers"]
    assert container["ports"] == [{"name": port["targetPort"], "containerPort": port["port"]}]
    claims = [claim["metadata"] for claim in spec["volumeClaimTemplates"]]
    volumes = {volume["name"] for volume in pod["spec"]["volumes"] + claims}
    assert {mount["name"] for mount in container["volumeMounts"]} == volumes


def run_entrypoint(build, state_dir, **variables):
    """Starts and stops the gateway as its image does, and returns the variables that it printed."""
    environment = TempEnvironment()
    env = environment.env | variables
    env |= {"PATH": f"{build}:{os.environ['PATH']}", "CELLRUN_STATE_DIR": str(state_dir)}
    command = [ROOT / "packaging/gateway/entrypoint.bash", "--port=0", "--pool=0"]
    with subprocess.Popen(
        [*command, "--python", sys.executable], env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        exports = process.stdout.readline()  # the gateway has printed all of them by now
        process.terminate()
        exports += process.stdout.read()
    environment.remove()
    assert process.returncode == 0
    return dict(word.split("=", 1) for word in shlex.split(exports)[1::2])


def test_the_gateway_image_keeps_a_key_that_it_made_and_hides_one_that_it_was_given(
    build, tmp_path
):
    key_file = tmp_path / "state/api-key"
    first = run_entrypoint(build, key_file.parent)
    assert all(name.startswith("E2B_") for name in first)
    assert (key_file.read_text().strip(), key_file.stat().st_mode & 0o777) == (
        first["E2B_API_KEY"],
        0o600,
    )
    second = run_entrypoint(build, key_file.parent, CELLRUN_API_KEY=" ")
    assert second["E2B_API_KEY"] == first["E2B_API_KEY"]

    third = run_entrypoint(build, key_file.parent, CELLRUN_API_KEY="e2b_5e")
    assert ("E2B_API_KEY" in third, key_file.exists()) == (False, False)


def test_the_e2b_template_serialises_and_its_commands_work(build):
    module = runpy.run_path(ROOT / "packaging/e2b/template.py")
    built = json.loads(Template.to_json(module["define"]("example/cellrun")))
    assert (built["fromImage"], built["steps"][-1]["args"]) == ("example/cellrun", ["root"])

    # The last --host wins, which keeps this server on loopback. No cell runs, so the server never
    # contacts envd.
    words = shlex.split(built["startCmd"].partition(" >")[0].replace("/home/user", "/"))
    with checked_server(build, *words[words.index("serve") + 1 :], "--host=localhost") as server:
        server.wait_for_preload()
        ready = built["readyCmd"].replace(
            module["LOG"], str(server.environment.root / "server.log")
        )
        run_checked(
            "sh",
            "-c",
            ready,
            env={"PATH": f"{build}:{os.defpath}", "CELLRUN_PORT": str(server.port)},
        )
        server.stop()
