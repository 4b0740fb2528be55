"""`@e2b/cli`. The stage e2b_cli runs this, in a network that has only loopback."""

import re
import subprocess

from harness.gateway import checked_gateway, command_stdout
from harness.images import TOOLS
from harness.server import RECENT_NODE


def run_cli(gateway, directory, *arguments):
    done = subprocess.run(
        [RECENT_NODE, TOOLS / "e2b-cli/node_modules/.bin/e2b", *arguments],
        env=gateway.environment.env | gateway.variables,
        cwd=directory,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout + done.stderr


def test_a_sandbox_is_created_used_paused_resumed_and_killed(build, tmp_path):
    def sandbox(*arguments):
        status, output = run_cli(gateway, tmp_path, "sandbox", *arguments)
        assert status == 0, output
        return output

    with checked_gateway(build, "--pool=0") as gateway:
        [sandbox_id] = set(re.findall(r"\b[0-9a-f]{20}\b", sandbox("create", "base", "--detach")))
        assert "42" in sandbox("exec", sandbox_id, "echo $((6 * 7))")
        assert sandbox_id in sandbox("list")
        assert sandbox_id in sandbox("info", sandbox_id)
        assert "Memory" in sandbox("metrics", sandbox_id)
        sandbox("pause", sandbox_id)
        assert sandbox_id not in sandbox("list")
        assert sandbox_id in sandbox("list", "--state", "paused")
        sandbox("resume", sandbox_id)
        assert re.search("Created.*Paused.*Resumed", sandbox("logs", sandbox_id), re.DOTALL)
        sandbox("kill", sandbox_id)
        assert gateway.call("GET", "/sandboxes").json == []


def test_a_template_is_created_listed_used_and_deleted(build, small_state, tmp_path):
    def e2b(*arguments):
        return run_cli(gateway, tmp_path, *arguments)

    (tmp_path / "note").write_text("copied")
    dockerfile = tmp_path / "Dockerfile"
    with checked_gateway(build, f"--state-dir={small_state}", "--pool=0") as gateway:
        dockerfile.write_text("FROM small\nRUN exit 7\n")
        status, output = e2b("template", "create", "app")
        assert (status, "(RUN exit 7): exit status 7" in output) == (1, True), output

        dockerfile.write_text("FROM small\nCOPY note /note\nRUN echo in the $((6 * 7))nd log\n")
        start = ["--cmd", "touch /tmp/up", "--ready-cmd", "test -e /tmp/up"]
        status, output = e2b("template", "create", "app", *start, "--memory-mb", "512")
        assert (status, "in the 42nd log" in output) == (0, True), output
        assert "512" in e2b("template", "list")[1]
        with gateway.create("app") as sandbox:
            assert command_stdout(sandbox, "cat /note /tmp/up") == "copied"

        status, output = e2b("template", "delete", "app", "--yes")
        assert status == 0, output
        assert gateway.call("GET", "/templates").json == []
