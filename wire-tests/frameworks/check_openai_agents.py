"""OpenAI Agents, whose SandboxAgent runs each command under `sh -lc` in /workspace."""

import base64
import re

import pytest

from frameworks import tasks
from harness.waiting import wait_until

both_sandbox_types = pytest.mark.parametrize("sandbox_type", ["e2b", "e2b_code_interpreter"])


def run_command(model, command):
    """Runs a command to its end, and returns its exit code and its output."""
    seen = model.call("exec_command", cmd=command, yield_time_ms=30_000)
    header, output = seen.split("\nOutput:\n", 1)
    exited = re.search(r"exited with code (\d+)", header)
    assert exited, seen
    return int(exited[1]), output


def apply_patch(model, header, lines):
    return model.call_custom(
        "apply_patch", "\n".join(["*** Begin Patch", f"*** {header}", *lines, "*** End Patch\n"])
    )


def add_file(model, name, content):
    lines = [f"+{line}" for line in content.splitlines()]
    assert f"Created {name}" in apply_patch(model, f"Add File: {name}", lines)


class Process:
    """A command that keeps running between the model's turns."""

    def __init__(self, model, command, tty):
        self._model = model
        self._seen = model.call("exec_command", cmd=command, tty=tty, yield_time_ms=250)
        running = re.search(r"running with session ID (\d+)", self._seen)
        assert running, self._seen
        self._id = int(running[1])

    def type(self, text):
        self._seen = self._model.call("write_stdin", session_id=self._id, chars=text)

    def expect(self, text):
        """Polls the process until `text` is among the results since the last `type`."""

        def has_appeared():
            if text not in self._seen:
                self._seen += self._model.call("write_stdin", session_id=self._id)
            return text in self._seen

        wait_until(has_appeared, lambda: f"{text!r} is in {self._seen!r}")


@both_sandbox_types
def test_an_agent_fixes_a_module_that_an_earlier_sandbox_wrote(
    start_agent, gateway, tmp_path, sandbox_type
):
    (tmp_path / "test_stats.py").write_text(tasks.MEDIAN_TESTS)
    run = start_agent("openai-agents", sandbox_type, "test_stats.py", "Write it.", "Fix it.")
    model = run.model

    add_file(model, "stats.py", tasks.MEDIAN)
    add_file(model, "bin/check", '#!/bin/sh\nexec python -m pytest -q "$@"')
    status, output = run_command(model, "chmod +x bin/check && touch /tmp/lost && bin/check")
    assert (status, "assert 3 == 2.5" in output) == (1, True), output
    [first_sandbox] = tasks.running_sandboxes(gateway)
    model.say(output.splitlines()[-1])

    assert model.last_message() == "Fix it."
    [second_sandbox] = tasks.running_sandboxes(gateway)
    assert second_sandbox != first_sandbox
    assert run_command(model, "pwd; test -e /tmp/lost") == (1, "/workspace\n")
    change = ["@@", f"-{tasks.WRONG_LINE}", f"+{tasks.RIGHT_LINE}"]
    assert "Updated stats.py" in apply_patch(model, "Update File: stats.py", change)
    model.say(run_command(model, "bin/check")[1].splitlines()[-1])

    before, after = run.result()["answers"]
    assert (before.startswith("1 failed, 1 passed"), after.startswith("2 passed")) == (True, True)
    assert tasks.running_sandboxes(gateway) == []


@both_sandbox_types
def test_an_agent_draws_a_chart_in_a_terminal_and_serves_its_data(
    start_agent, gateway, tmp_path, sandbox_type
):
    (tmp_path / "sales.csv").write_text(tasks.SALES_CSV)
    run = start_agent("openai-agents", sandbox_type, "sales.csv", "Publish the revenue.")
    model = run.model

    add_file(model, "report.py", tasks.LOAD_SALES + tasks.DRAW_REVENUE)
    python = Process(model, "python -i report.py", tty=True)
    python.expect(">>> ")
    python.type("print('spinning'.upper()); __import__('signal').pause()\n")
    python.expect("SPINNING")
    python.type("\x03")
    python.expect("KeyboardInterrupt")
    python.type("figure.savefig('chart.png'); revenue.to_csv('out.csv'); print(revenue.sum())\n")
    python.expect("255\r\n")
    [image] = model.call("view_image", path="chart.png")
    tasks.assert_has_red_bars(base64.b64decode(image["image_url"].partition(",")[2]))

    server = Process(model, "python -u -m http.server --bind 127.0.0.1 8000", tty=False)
    server.expect("Serving HTTP")
    model.say(model.call("fetch_preview", path="out.csv"))

    assert run.result() == {"answers": ["region,0\nZürich,45\nnorth,90\nsouth,120\n"]}
    assert tasks.running_sandboxes(gateway) == []


def test_an_agent_runs_cells_through_the_old_interpreter_sdk(start_agent, tmp_path):
    (tmp_path / "sales.csv").write_text(tasks.SALES_CSV)
    run = start_agent("openai-agents", "e2b_code_interpreter", "sales.csv", "Which region is best?")

    assert "FileNotFoundError" in run.model.call("run_cell", code=tasks.LOAD_SALES)
    run.model.call("run_cell", code=f"%cd /workspace\n{tasks.LOAD_SALES}")
    run.model.say(run.model.call("run_cell", code="revenue.idxmax()"))

    assert run.result() == {"answers": ["south"]}
