"""Templates through `@e2b/cli`. The stage e2b_cli runs this, in a network that has only loopback."""

import subprocess

from harness.gateway import checked_gateway, command_stdout
from harness.images import TOOLS
from harness.server import RECENT_NODE


def test_a_template_is_created_listed_used_and_deleted(build, small_state, tmp_path):
    def e2b(*arguments):
        done = subprocess.run(
            [RECENT_NODE, TOOLS / "e2b-cli/node_modules/.bin/e2b", *arguments],
            env=gateway.environment.env | gateway.variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout + done.stderr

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
