"""Tests forking a Python context with POST /contexts/{id}/fork.

They cover what the fork inherits, what stays with the parent, and forks that fail.
"""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness.waiting import wait_until


@pytest.fixture
def parent(shared_server):
    """A new context to fork. It and all its forks are deleted after the test."""
    yield shared_server.new_context()
    shared_server.reset()


def test_a_fork_has_the_parents_state(shared_server, parent):
    parent.run(
        "import os, random, numpy as np\nx = [1]\nos.chdir('/usr'); os.environ['TONE'] = 'mine'\n"
        "random.seed(1); np.random.seed(1)",
        env_vars={"ONCE": "1"},
    )
    reply = shared_server.call("POST", f"/contexts/{parent.id}/fork").json
    assert reply == {"id": reply["id"], "language": "python", "cwd": str(shared_server.cwd)}
    assert shared_server.contexts()[-1] == reply

    code = "x, os.getcwd(), os.getenv('TONE'), os.getenv('ONCE'), random.random(), np.random.rand(), np.ones((300, 300)).dot(np.ones((300, 300)))[0, 0].item()"
    copy, original = shared_server.run(code, context_id=reply["id"]), parent.run(code)
    assert (copy.text, copy.count) == (original.text, 2)
    assert "([1], '/usr', 'mine', None, 0.134" in copy.text.replace("\n", "")


@pytest.mark.parametrize("ending", ["restart", "delete", "crash"])
def test_a_fork_and_its_parent_are_independent(parent, ending):
    parent.run("x = 1")
    child = parent.fork()
    child.run("x = 2")
    grandchild = child.fork()
    parent.run("x = 0")

    child.run("__import__('os').abort()") if ending == "crash" else getattr(child, ending)()
    show = "print(x)\n!echo {x}"
    assert (parent.run(show).stdout, grandchild.run(show).stdout) == ("0\n0\n", "2\n2\n")
    parent.delete()
    assert grandchild.fork().run(show).stdout == "2\n2\n"


def test_an_interrupt_and_a_crash_stay_in_their_own_context(parent):
    child = parent.fork()
    code = "import time; kept = 1; print('started'); time.sleep(600)"
    streams = [context.start(code) for context in (parent, child)]
    for stream in streams:
        stream.read_until("stdout")
    streams[1].disconnect()
    assert child.run("kept").text == "1"
    assert child.run("print('last'); __import__('os').abort()").stdout == "last\n"
    parent.restart()
    assert streams[0].finish().error["name"] == "ContextRestarting"


def test_a_fork_waits_for_the_running_cell(shared_server, parent):
    stream = parent.start("import os\nwhile not os.path.exists('turn'): pass\nx = 'after'")
    with ThreadPoolExecutor() as clients:
        forks = [clients.submit(parent.fork) for _ in range(3)]
        (shared_server.cwd / "turn").touch()
        assert [fork.result().run("x").text for fork in forks] == ["after"] * 3
    stream.finish()


def test_forks_of_forks_accumulate_no_descriptors_or_threads(parent):
    parent.run("1")
    counts = []
    for _ in range(12):
        parent = parent.fork()
        process = psutil.Process(parent.pid())
        wait_until(
            lambda p=process: len(p.net_connections("unix")) >= 8 + 2, "the fork is connected"
        )
        counts.append((process.num_fds(), process.num_threads()))
    assert len(set(counts)) == 1


def test_files_open_for_reading_have_their_own_offsets(parent):
    parent.run(
        "import os\nopen('digits', 'w').write('0123456789')\n"
        "raw = open('digits', 'rb', buffering=0); raw.read(2); os.remove('digits')"
    )
    child = parent.fork()
    assert [context.run("raw.read(3)").text for context in (parent, child, parent)] == [
        "b'234'",
        "b'234'",
        "b'567'",
    ]


def test_a_fork_cannot_use_the_parents_writable_files_sockets_or_pipes(parent):
    parent.run(
        "import socket, subprocess\nlog = open('log', 'w'); log.write('once')\n"
        "listener = socket.create_server(('127.0.0.1', 0)); address = listener.getsockname()\n"
        "cat = subprocess.Popen('cat', stdin=subprocess.PIPE, stdout=subprocess.PIPE)"
    )
    child = parent.fork()
    for use in ("log.flush()", "listener.accept()"):
        assert "Bad file descriptor" in child.run(use).error["value"]
    code = "log.close(); listener.close(); socket.create_server(address).close()\nopen('log').read(), cat.communicate(b'a')[0]"
    assert parent.run(code).text == "('once', b'a')"


def test_finalizers_in_a_fork_do_not_destroy_the_parents_resources(parent):
    parent.run(
        "import gc, logging, os, sqlite3, tempfile\n"
        "folder, file = tempfile.TemporaryDirectory(), tempfile.NamedTemporaryFile()\n"
        "db = sqlite3.connect('a.db'); db.execute('create table t(n)'); db.execute('insert into t values (1)')\n"
        "logging.basicConfig(filename='a.log', filemode='a', format='%(message)s'); logging.error('one')"
    )
    outcome = parent.fork().run("folder = file = db = None; gc.collect(); logging.error('two')")
    assert (outcome.error, outcome.stderr) == (None, "")
    code = "db.commit(); os.path.isdir(folder.name), os.path.isfile(file.name), open('a.log').read().split()"
    assert parent.run(code).text == "(True, True, ['one', 'two'])"


def test_a_fork_of_an_unused_context_has_its_random_state(parent):
    child = parent.fork()
    assert (
        len({context.run("__import__('random').random()").text for context in (parent, child)}) == 1
    )


@pytest.mark.release_only
def test_a_fork_waits_for_a_thread_in_blas(parent):
    parent.run(
        "import threading, numpy as np\na, go = np.ones((700, 700)), True\n"
        "def work():\n  while go: a @ a\nthread = threading.Thread(target=work); thread.start()"
    )
    for _ in range(3):
        assert parent.fork().run("(a @ a)[0, 0].item()").text == "700.0"
    assert parent.run("go = False; thread.join()").error is None


@pytest.mark.release_only
def test_openmp_works_in_a_fork_and_polars_causes_a_warning(parent):
    parallel = "gomp.GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0);"
    outcome = parent.run(
        f"import ctypes, polars as pl\ngomp = ctypes.CDLL('libgomp.so.1'); {parallel}\n"
        "pl.DataFrame({'a': [1]}).group_by('a').len();"
    )
    assert outcome.error is None
    child = parent.fork()
    assert "polars's threads are not in this fork" in child.run(parallel).stderr
    assert [context.run(parallel).stderr for context in (parent, child)] == ["", ""]


USE_POOLS = """
import asyncio, concurrent.futures as cf, multiprocessing as mp, subprocess
def double(n): return 2 * n
async def child_status(): return await (await asyncio.create_subprocess_exec('true')).wait()
with cf.ThreadPoolExecutor() as threads: a = threads.submit(double, 1).result()
with mp.Pool(1) as pool: b = pool.apply(double, [2])
with cf.ProcessPoolExecutor(1, mp.get_context('spawn')) as pool: c = pool.submit(abs, -5).result()
d = asyncio.run(child_status())
get_ipython().run_cell_magic('bash', '', 'echo script')
[a, b, c, await asyncio.to_thread(double, 3), d, await child_status()]
"""


def test_asyncio_and_new_pools_work_in_parent_and_fork(parent):
    before = parent.run(USE_POOLS)
    assert before.error is None
    assert (before.main["json"], before.stdout) == ([2, 4, 5, 6, 0, 0], "script\n")
    child = parent.fork()
    for context in (child, parent):
        outcome = context.run(USE_POOLS)
        assert (outcome.main["json"], outcome.stdout, outcome.stderr) == (
            before.main["json"],
            "script\n",
            "",
        )


def test_a_forks_asyncio_tasks_are_paused_until_its_first_cell(shared_server, parent):
    parent.run(
        "import asyncio, os\nasync def note():\n"
        "  while not os.path.exists('note'): await asyncio.sleep(0.001)\n"
        "  with open('notes', 'a') as notes: notes.write('x')\n"
        "task = asyncio.create_task(note())"
    )
    child = parent.fork()
    (shared_server.cwd / "note").touch()
    assert parent.run("await task; await asyncio.sleep(0.05); open('notes').read()").text == "x"
    assert child.run("await task; open('notes').read()").text == "xx"


THREAD_HOLDS_LOCK = """
import os, threading, time
kept, lock = 1, threading.Lock()
threading.Thread(target=lambda: (lock.acquire(), time.sleep(600)), daemon=True).start()
while not lock.locked(): pass
"""


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("handler", "cause"),
    [("lock.acquire", "did not answer in time"), ("lambda: os._exit(7)", "status 7")],
)
def test_a_fork_that_fails_to_start_leaves_the_parent_unharmed(
    shared_server, parent, handler, cause
):
    parent.run(f"{THREAD_HOLDS_LOCK}os.register_at_fork(after_in_child={handler})")
    before = shared_server.contexts()
    reply = shared_server.call("POST", f"/contexts/{parent.id}/fork")
    assert (reply.status, cause in reply.text) == (500, True), reply.text
    assert (parent.run("kept").text, shared_server.contexts()) == ("1", before)


@pytest.mark.release_only
def test_a_parent_blocked_in_a_before_fork_hook_is_unblocked(parent):
    parent.run(f"{THREAD_HOLDS_LOCK}os.register_at_fork(before=lock.acquire)")
    assert [context.run("kept").text for context in (parent.fork(), parent)] == ["1", "1"]


def test_a_third_party_kernel_cannot_fork(shared_server):
    context = shared_server.new_context(language="python3")
    reply = shared_server.call("POST", f"/contexts/{context.id}/fork")
    assert (reply.status, "cannot fork" in reply.text) == (400, True)
    assert context.run("1").text == "1"
    assert shared_server.call("POST", "/contexts/nobody/fork").status == 404


@pytest.mark.parametrize("method", ["DELETE", "POST"], ids=["delete", "restart"])
def test_a_fork_whose_original_ends_meanwhile_names_that_cause(server, method):
    original, marker = server.new_context(), server.cwd / "forked"
    # The copy is held up before it answers, while it is still starting.
    original.run(
        f"import os, time; os.register_at_fork(after_in_child=lambda: (open({str(marker)!r}, 'w').write(str(os.getpid())), time.sleep(600)))"
    )
    with ThreadPoolExecutor(1) as thread:
        fork = thread.submit(server.call, "POST", f"/contexts/{original.id}/fork")
        wait_until(lambda: len(server.contexts("python")) == 3, "the copy is listed")
        server.call(method, f"/contexts/{original.id}" + ("/restart" if method == "POST" else ""))
        with contextlib.suppress(ProcessLookupError):
            os.kill(
                int(wait_until(lambda: marker.exists() and marker.read_text(), "its pid")),
                signal.SIGKILL,
            )
        reply = fork.result()
    cause = "was deleted" if method == "DELETE" else "was restarted"
    assert (reply.status, cause in reply.text) == (503, True), reply.text
