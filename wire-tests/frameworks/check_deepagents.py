"""LangChain's Deep Agents, whose file tools are scripts that run as commands."""

import pytest

from frameworks import tasks

MODULE = "/home/user/stats.py"


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_an_agent_writes_a_module_tests_it_and_fixes_it(start_agent, gateway, tmp_path, mode):
    (tmp_path / "test_stats.py").write_text(tasks.MEDIAN_TESTS)
    run = start_agent("deepagents", mode, "Make the tests pass.", "test_stats.py", "stats.py")
    call = run.model.call

    assert "/home/user/test_stats.py" in call("ls", path="/home/user")
    assert "from stats import median" in call("read_file", file_path="/home/user/test_stats.py")
    assert "not_found" in call("read_file", file_path=MODULE)
    assert "Updated file" in call("write_file", file_path=MODULE, content=tasks.MEDIAN)
    assert "already exists" in call("write_file", file_path=MODULE, content="")

    seen = call("execute", command="python -m pytest -q")
    assert ("assert 3 == 2.5" in seen, "exit code 1" in seen) == (True, True), seen
    assert "test_stats.py" in call("glob", pattern="**/test_*.py", path="/home/user")
    seen = call("grep", pattern="return", glob="*.py", output_mode="content")
    assert f"4: {tasks.WRONG_LINE}" in seen

    seen = call(
        "edit_file", file_path=MODULE, old_string=tasks.WRONG_LINE, new_string=tasks.RIGHT_LINE
    )
    assert "replaced 1 instance" in seen
    # An edit of over 50 kB goes through uploaded files instead of the command line.
    padding = "# padding\n" * 6000
    seen = call("edit_file", file_path=MODULE, old_string="def ", new_string=padding + "def ")
    assert "replaced 1 instance" in seen
    assert "timed out after 1 seconds" in call("execute", command="sleep infinity", timeout=1)
    summary = call("execute", command="pytest -q | tail -1")
    run.model.say(summary)

    assert run.result()["answer"].startswith("2 passed")
    fixed = tasks.MEDIAN.replace(tasks.WRONG_LINE, tasks.RIGHT_LINE)
    assert (tmp_path / "stats.py").read_text() == padding + fixed
    assert tasks.running_sandboxes(gateway) == []
