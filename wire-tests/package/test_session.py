"""Tests the cells, forks and files of cellrun.Session, in a real sandbox."""

import datetime
import gc
import hashlib
import io
import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import cellrun
from harness.waiting import wait_until

ENDLESS = "print('started', flush=True)\nimport time\ntime.sleep(1000)"


def process_exists(session, pid):
    return session.files.exists(f"/proc/{pid}")


# Cells.


def test_a_cell_gives_its_output_in_order(session):
    cell = "import sys\nprint('a')\ndisplay([1])\nprint('é', file=sys.stderr)\n{'n': 6 * 7}"
    execution = session.run(cell)
    assert (execution.stdout, execution.stderr, execution.text) == ("a\n", "é\n", "{'n': 42}")
    assert [result.json for result in execution.results] == [[1], {"n": 42}]
    assert [type(output).__name__ for output in execution.outputs[:2]] == ["Stdout", "Result"]
    assert (execution.execution_count, execution.raise_for_error()) == (1, execution)
    assert session.run("").text is None


def test_an_error_is_a_value_that_can_be_raised(session):
    execution = session.run("print('before')\n1 / 0")
    assert (execution.stdout, execution.error.name) == ("before\n", "ZeroDivisionError")
    with pytest.raises(cellrun.CellError, match=r"(?s)1 / 0.*ZeroDivisionError: division by zero$"):
        execution.raise_for_error()
    assert pickle.loads(pickle.dumps(execution)).error.value == "division by zero"


def test_unusual_results_arrive(session):
    assert session.run("[10 ** 5000]").result.json == [10**5000]
    assert len(session.run("print('x' * 30_000_000)").stdout) == 30_000_001
    assert session.run("'x' * 30_000_000").text == "x" * 30_000_000
    assert session.run("display({'image/png': 'é'}, raw=True)").results[0].extra == {"png": "é"}


def test_a_timeout_ends_the_cell_and_keeps_the_variables(gateway):
    with cellrun.Session(gateway, timeout=0.0001) as session:
        session.run("x = 6", timeout=math.inf)
        assert session.run("while True: pass").error.name == "ExecutionTimeout"
        assert session.run("x", timeout=60).text == "6"
        with pytest.raises(ValueError, match="positive"):
            session.run("x", timeout=0)


def test_callbacks_get_the_output_while_the_cell_runs(session):
    seen = []

    def on_stdout(text):
        seen.append(text)
        session.files.write("go", "")

    cell = "import os, sys\nprint('a')\nwhile not os.path.exists('go'): pass\nsys.stderr.write('b')"
    session.run(cell, on_stdout=on_stdout, on_stderr=seen.append, on_result=seen.append)
    assert ("".join(seen[:-1]), seen[-1].text) == ("a\nb", "1")


def test_an_exception_in_a_callback_interrupts_the_cell(session):
    with pytest.raises(ValueError, match="started"):
        session.run("x = 6\n" + ENDLESS, on_stdout=int)
    assert session.run("x").text == "6"


def test_a_stream_yields_events_and_takes_input(session):
    events = []
    for event in session.stream("print(input('Name? '))\n1 / 0", allow_input=True):
        events.append(event)
        if isinstance(event, cellrun.InputRequest):
            session.send_input("Ada")
    assert events[0] == cellrun.InputRequest("Name? ", password=False)
    assert "".join(event.text for event in events[1:-1]) == "Ada\n"
    assert events[-1].name == "ZeroDivisionError"


def test_leaving_a_stream_interrupts_the_cell(session):
    for _ in session.stream("x = 6\n" + ENDLESS):
        break
    assert session.run("x").text == "6"


def test_input_comes_from_stdin_and_then_from_the_callback(session):
    cell = "from getpass import getpass\n[input(), getpass('Key: ')]"
    execution = session.run(cell, stdin="one\n", on_input=lambda ask: f"{ask}{ask.password}")
    assert execution.result.json == ["one", "Key: True"]
    assert session.run("input()").error.name == "EOFError"


def test_an_answer_that_comes_too_late_is_dropped(session):
    def answer_late(_):
        session.interrupt()
        session.run("")  # waits behind the cell
        return "late"

    assert session.run("input()", on_input=answer_late).error.name == "KeyboardInterrupt"


def test_another_thread_can_interrupt(session):
    with ThreadPoolExecutor() as pool:
        execution = session.run(ENDLESS, on_stdout=lambda _: pool.submit(session.interrupt))
    assert execution.error.name == "KeyboardInterrupt"


def test_completion_and_inspection(session):
    session.run("def triple(n):\n    'Three times n.'\n    return 3 * n")
    assert session.complete("'😀', trip + 1", 9) == cellrun.Completion(["triple"], 5, 9)
    assert "Three times n." in session.inspect("triple")
    assert "return 3 * n" in session.inspect("triple", source=True)
    assert session.inspect("no_such_name") is None


def test_each_language_keeps_its_state_until_a_restart(session):
    assert {"python", "bash"} <= set(session.languages())
    session.run("x = 1")
    session.run("x=2", language="bash")
    assert (session.run("x").text, session.run("echo $x", language=" Bash").stdout) == ("1", "2\n")
    session.restart()
    assert session.run("x").error.name == "NameError"
    assert session.run("echo $x", language="bash").stdout == "\n"
    with pytest.raises(cellrun.RequestError, match="cobol") as refusal:
        session.run("", language="cobol")
    assert refusal.value.status == 400


def test_threads_that_start_a_language_together_get_one_context(session):
    with ThreadPoolExecutor() as pool:
        pids = set(pool.map(lambda _: session.run("echo $$", language="bash").stdout, range(4)))
    assert len(pids) == 1


# Forks.


def test_a_fork_has_a_copy_of_the_variables(session):
    session.run("x = 6")
    trial = session.fork()
    assert trial.run("x *= 7; x").text == "42"
    assert session.run("x").text == "6"


def test_a_saved_state_is_restored_in_another_session(session):
    session.run("x, numbers = 6, (n for n in [])")
    assert list(session.save("state.saved")) == ["numbers"]
    session.run("x = 0")
    with session.restore("state.saved") as restored:
        assert restored.run("x * 7").text == "42"


def test_closing_a_fork_ends_its_forks_but_not_its_parent(session):
    child = session.fork()
    grandchild = child.fork()
    pids = [each.run("import os; os.getpid()").text for each in (child, grandchild)]
    child.close()
    child.close()
    assert (child.closed, grandchild.closed, session.closed) == (True, True, False)
    assert not any(process_exists(session, pid) for pid in pids)
    with pytest.raises(cellrun.ClosedError):
        grandchild.run("1")


def test_a_fork_ends_when_it_is_collected_and_keeps_its_parent_until_then(session):
    grandchild = session.fork().fork()
    gc.collect()
    pid = grandchild.run("import os; os.getpid()").text
    assert process_exists(session, pid)
    del grandchild
    wait_until(lambda: not process_exists(session, pid), "the fork's kernel has ended")


@pytest.mark.parametrize("closes_fork", [False, True])
def test_closing_during_a_cell_ends_the_call(gateway, closes_fork):
    with cellrun.Session(gateway) as session, pytest.raises(cellrun.ClosedError):  # noqa: PT012
        target = session.fork() if closes_fork else session
        target.run(ENDLESS, on_stdout=lambda _: target.close())


# Files.


def test_files_are_written_listed_read_and_removed(session):
    name = "notes/a b&c=%41+#é.txt"
    session.files.write(name, "héllo\r\n")
    session.files.write("notes/empty", b"")
    session.files.write("notes/deep/parts", [b"a", b"", b"b"])
    session.files.write("notes/text", io.StringIO("é"))
    assert session.run(f"open({name!r}, 'rb').read() == 'héllo\\r\\n'.encode()").text == "True"
    assert session.files.read_text(name) == "héllo\r\n"
    others = [session.files.read(f"notes/{each}") for each in ("empty", "deep/parts", "text")]
    assert others == [b"", b"ab", "é".encode()]

    first, deep, *_ = session.files.list("notes")
    assert (first.path, first.size, first.is_dir) == (f"/home/user/{name}", 8, False)
    assert (deep.name, deep.is_dir) == ("deep", True)
    assert abs(datetime.datetime.now(datetime.timezone.utc) - first.modified).days == 0
    assert len(session.files.list("notes", depth=2)) == 5
    session.files.remove("notes")
    assert not session.files.exists("notes")


def test_a_missing_file_leaves_the_destination_alone(session, tmp_path):
    (tmp_path / "kept").write_text("old")
    with pytest.raises(FileNotFoundError, match="/home/user/missing") as failure:
        session.files.download("missing", tmp_path / "kept")
    assert (tmp_path / "kept").read_text() == "old"
    assert pickle.loads(pickle.dumps(failure.value)).status == 404


def test_a_failed_write_changes_nothing(session):
    def failing():
        yield b"new"
        raise OSError("the source failed")

    session.files.write("kept", "old")
    with pytest.raises(OSError, match="the source failed"):
        session.files.write("kept", failing())
    assert session.files.read("kept") == b"old"
    with pytest.raises(cellrun.RequestError, match="Read-only"):
        session.files.write("/usr/file", bytes(20_000_000))


def test_large_files_are_streamed(session, tmp_path):
    content = bytes(range(256)) * (64 << 12)
    (tmp_path / "large").write_bytes(content)
    tracemalloc.start()
    try:
        session.files.upload(tmp_path / "large")
        session.files.download("large", tmp_path / "copy")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    session.files.remove("large")
    assert peak < len(content) / 4
    assert hashlib.sha1((tmp_path / "copy").read_bytes()).digest() == hashlib.sha1(content).digest()


# Showing results.


def test_the_repr_is_short_and_names_what_there_is(session):
    execution = session.run("print('a' * 10_000)\ndisplay([1])\n1 / 0")
    assert len(repr(execution)) < 600
    assert repr(execution).endswith(
        "results=[Result('[1]', formats=['json'])], "
        "error=CellError('ZeroDivisionError', 'division by zero'))"
    )


def test_a_notebook_shows_output_images_html_and_errors(session, shared_server, tmp_path):
    cell = (
        "from IPython.display import HTML, Image\nprint('printed')\n"
        "display(Image(b'\\x89PNG\\r\\n\\x1a\\n'), HTML('<b>bold</b>'))\n1 / 0"
    )
    execution = session.run(cell)
    (tmp_path / "execution").write_bytes(pickle.dumps(execution))
    with cellrun.Session(shared_server.url) as notebook:
        notebook.run(f"import pickle, sys; sys.path.append({cellrun.__path__[0]!r} + '/..')")
        shown = notebook.run(f"pickle.load(open({str(tmp_path)!r} + '/execution', 'rb'))")
    assert (shown.stdout, shown.error) == ("printed\n", None)
    assert (shown.results[0].png, shown.results[1].html) == (b"\x89PNG\r\n\x1a\n", "<b>bold</b>")
    assert "ZeroDivisionError: division by zero" in shown.stderr

    page = execution._repr_mimebundle_()["text/html"]
    assert all(part in page for part in ("printed", "image/png", "<b>bold</b>", "ZeroDivision"))


def test_a_results_scripts_cannot_reach_the_notebooks_page(session):
    def bundle(formats):
        return session.run(f"display({formats!r}, raw=True)").results[0]._repr_mimebundle_()

    for active in ("<script>f()</script>", '<b onclick="f()">', '<style><b id="</style><a>">'):
        shown = bundle({"text/html": active, "text/markdown": active})
        assert shown["text/html"].startswith('<iframe sandbox="allow-scripts" ')
        assert (shown["text/html"].count('"'), "<" in shown["text/markdown"]) == (6, False)
    shown = bundle({"application/javascript": "f()", "image/svg+xml": "<svg onload='f()'/>"})
    assert (sorted(shown), shown["text/html"][:4]) == (["text/html", "text/plain"], "<img")

    table = session.run("import pandas; pandas.DataFrame({'a': ['<i>']})").result
    assert table._repr_mimebundle_()["text/html"] == table.html


def test_a_style_that_one_result_leaves_open_does_not_let_the_next_out_of_its_frame():
    results = [cellrun.Result(html="<style>"), cellrun.Result(html="</style><img onerror=f()>")]
    assert "<img" not in cellrun.Execution(results)._repr_mimebundle_()["text/html"]


def test_a_markdown_link_cannot_run_a_script():
    def shown(markdown):
        return cellrun.Result(markdown=markdown)._repr_mimebundle_()["text/markdown"]

    for active in ("[a](javascript:f())", "[a]( java&#115;cript:f())", "> [a]:\n> JavaScript:f()"):
        assert "]" not in shown(active)
    passive = "[a](https://example.com/?b&c) [d](#e) ![](data:image/png;base64,AA) `f[0](g)`"
    assert shown(passive) == passive
