"""Tests the client subcommands: `cellrun exec`, `cellrun contexts` and `cellrun health`."""

import json
import signal
import socket
import subprocess

import pytest

from harness.mock_http import mock_http
from harness.server import checked_server
from harness.waiting import TIMEOUT_S


@pytest.fixture(scope="module")
def token_server(build):
    with checked_server(build, "--token", "abc", "--max-body-mb=1", token="abc") as server:
        yield server


@pytest.fixture
def process_options(token_server, tmp_path):
    """Arguments for `subprocess` that point the command at `token_server`."""
    env = token_server.environment.env | {
        "CELLRUN_PORT": str(token_server.port),
        "CELLRUN_TOKEN": "abc",
    }
    return {"env": env, "cwd": tmp_path, "text": True}


@pytest.fixture
def cellrun(build, process_options):
    """A function that runs `cellrun` with arguments, and returns its status, stdout and stderr."""

    def run(*arguments, stdin=""):
        command = [build / "cellrun", *arguments]
        done = subprocess.run(
            command, input=stdin, capture_output=True, timeout=TIMEOUT_S, **process_options
        )
        return done.returncode, done.stdout, done.stderr

    return run


def test_code_comes_from_an_argument_a_file_or_stdin(cellrun, tmp_path):
    assert cellrun("exec", "-c", "print('é', end=''); 6 * 7") == (0, "é\n42\n", "")
    assert cellrun("exec", "-l", "JS", "-", stdin="console.error(1); [2]") == (0, "[ 2 ]\n", "1\n")
    assert cellrun("exec", stdin="1") == (0, "1\n", "")
    (tmp_path / "my script.SH").write_bytes(b"\xef\xbb\xbfecho a\r\necho b\r\n")
    assert cellrun("exec", "my script.SH") == (0, "a\nb\n", "")


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.mts", "42 as number"),
        ("-a.js", "[42][0] ?? 1"),
        ("tool", "#!/bin/sh -e\necho 42"),
        ("tool.v2", "#!/usr/bin/env node\nconsole.log(42)"),
        ("tool", "#!/usr/bin/python3\nprint(42)"),
    ],
)
def test_the_extension_or_the_first_line_picks_the_language(cellrun, tmp_path, name, code):
    (tmp_path / name).write_text(code)
    assert cellrun("exec", "--", name) == (0, "42\n", "")


@pytest.mark.parametrize(
    ("language", "code", "status"),
    [
        ("python", "raise SystemExit", 0),
        ("python", "raise SystemExit(None)", 0),
        ("python", "raise SystemExit(0)", 0),
        ("python", "raise SystemExit(3)", 3),
        ("bash", "(exit 4)", 4),
    ],
)
def test_a_scripts_exit_status_is_passed_on(cellrun, language, code, status):
    assert cellrun("exec", "-l", language, "-c", code) == (status, "", "")


def test_a_rich_result_is_shown_in_place_of_its_placeholder(cellrun):
    code = "from IPython.display import *; display(Markdown('*a*'), HTML('<b>'), JSON([1]))"
    assert cellrun("exec", "-c", code) == (0, "*a*\n<b>\n[1]\n", "")
    status, out, err = cellrun("exec", "-c", "display({'a/b': 'c'}, raw=True)")
    assert (status, out, "--json shows it" in err) == (0, "", True)


@pytest.mark.parametrize("arguments", [["exec", "-c", "1"], ["contexts"]])
def test_output_that_cannot_be_written_is_a_failure(build, process_options, arguments):
    with open("/dev/full", "w") as full:
        command = [build / "cellrun", *arguments]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, **process_options)
    assert (done.returncode, "No space left" in done.stderr) == (1, True)


def test_a_cell_error_is_printed_and_exits_with_status_1(cellrun):
    status, out, err = cellrun("exec", "-c", "print(1); 1 / 0")
    assert (status, out, err.endswith("ZeroDivisionError: division by zero\n")) == (1, "1\n", True)
    status, _, err = cellrun("exec", "-c", "raise SystemExit('no input')")
    assert (status, err.endswith("no input\n")) == (1, True)
    status, _, err = cellrun("exec", "--timeout=50ms", "-c", "while True: pass")
    assert (status, err.startswith("ExecutionTimeout: ")) == (1, True)

    status, out, _ = cellrun("exec", "--json", "-c", "1 / 0")
    kinds = [json.loads(line)["type"] for line in out.splitlines()]
    assert (status, kinds) == (1, ["number_of_executions", "error", "end_of_execution"])


def test_saved_images_never_overwrite_a_file(cellrun, tmp_path):
    (tmp_path / "image-1.png").write_text("mine")
    code = "display.png(Buffer.from([0, 255, 1])); display.svg('<svg/>')"
    assert cellrun("exec", "-l", "js", "-c", code) == (0, "./image-2.png\n./image-1.svg\n", "")
    saved = [
        (tmp_path / name).read_bytes() for name in ("image-1.png", "image-2.png", "image-1.svg")
    ]
    assert saved == [b"mine", b"\0\xff\1", b"<svg/>"]


def test_output_streams_and_ctrl_c_interrupts_the_cell(build, process_options, cellrun):
    command = [
        "env",
        "--default-signal",
        build / "cellrun",
        "exec",
        "-c",
        "kept = 5; print('on')\nwhile True: pass",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **process_options) as process:
        assert process.stdout.readline() == "on\n"
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert cellrun("exec", "-c", "kept") == (0, "5\n", "")


def test_a_short_option_may_have_its_value_attached(cellrun):
    assert cellrun("exec", "-lbash", "-cx=5; echo $x") == (0, "5\n", "")
    assert cellrun("exec", "-l=bash", "-c=echo $x") == (0, "5\n", "")
    for name in ("node", "text", "sort"):  # With the "c" in front, each resembles a long option.
        assert cellrun("exec", f"-c{name}=1; {name}") == (0, "1\n", "")


def test_contexts_are_created_forked_restarted_and_deleted(cellrun):
    first = cellrun("contexts", "create", "--cwd", "/usr")[1].strip()
    cellrun("exec", "--context", first, "-c", "x = 1")
    fork = cellrun("contexts", "fork", first)[1].strip()
    assert cellrun("contexts", "restart", first) == (0, "", "")
    assert [
        cellrun("exec", "--context", context_id, "-c", "x")[0] for context_id in (first, fork)
    ] == [1, 0]
    assert cellrun("contexts", "delete", first) == (0, "", "")

    listed = cellrun("contexts")[1]
    assert (listed.splitlines()[-1].split(), first in listed) == ([fork, "python", "/usr"], False)
    assert json.loads(cellrun("contexts", "list", "--json")[1])[-1]["id"] == fork
    assert (
        json.loads(cellrun("contexts", "create", "-l", "bash", "--json")[1])["language"] == "bash"
    )


@pytest.mark.parametrize(
    ("arguments", "status", "fix"),
    [
        (["exec", "--langauge", "js"], 2, "did you mean --language?"),
        (["exec", "-language", "js"], 2, "did you mean --language?"),
        (["exec", "-json"], 2, "did you mean --json?"),
        (["serve", "--prot", "1"], 2, "did you mean --port?"),
        (["context"], 2, "did you mean cellrun contexts?"),
        (["exec", "-c", "1", "file.py"], 2, "give one of"),
        (["exec", "--url", "https://localhost"], 2, "http://HOST:PORT"),
        (["contexts", "fork"], 2, "with an id"),
        (["contexts", "delete", ""], 2, "with an id"),
        (["exec", "print(1)"], 1, "give code with -c"),
        (["exec", "large.py"], 1, "--max-body-mb"),
        (["exec", "no-such.py"], 1, "cannot read no-such.py"),
        (["exec", "latin1.py"], 1, "latin1.py is not UTF-8"),
        (["exec", "-l", "cobol", "-c", "1"], 1, "Known: python"),
        (["exec", "--token", "wrong", "-c", "1"], 1, "set CELLRUN_TOKEN"),
        (["contexts", "delete", "a/b c"], 1, "Context a/b c not found"),
    ],
)
def test_a_usage_error_prints_one_line_with_the_fix(cellrun, tmp_path, arguments, status, fix):
    (tmp_path / "latin1.py").write_bytes(b"'\xe9'")
    (tmp_path / "large.py").write_text("#" * 8_000_000)
    code, out, err = cellrun(*arguments)
    assert (code, out, err.count("\n"), fix in err) == (status, "", 1, True), err


def test_health_distinguishes_cellrun_from_a_closed_port_and_another_server(cellrun, token_server):
    assert cellrun("health", "--url", f"{token_server.url}/t/abc/")[0] == 0
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        status, _, err = cellrun("health", "--port", str(closed_port.getsockname()[1]))
    assert (status, "start a server with `cellrun serve`" in err) == (1, True)
    with mock_http(lambda *_: (200, "<html>")) as url:
        assert "is not cellrun" in cellrun("health", "--url", url)[2]


@pytest.mark.parametrize(
    ("response", "message"),
    [((200, "{}"), "is that cellrun?"), ((502, "<html>\n</html>"), "Bad Gateway (HTTP 502)")],
)
def test_exec_reports_a_server_that_is_not_cellrun(cellrun, response, message):
    with mock_http(lambda *_: response) as url:
        status, _, err = cellrun("exec", "--url", url, "-c", "1")
    assert (status, err.endswith(f"{message}\n")) == (1, True), err
