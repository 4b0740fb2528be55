"""POST /contexts/{id}/save, and POST /contexts with `restore`."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.client import Context
from harness.waiting import wait_until

FIXTURE = Path(__file__).parent / "cases/context-1.saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder/größe.saved"


@pytest.fixture
def save(shared_server, python, path):
    """Saves the context `python`, and returns the reply."""
    return lambda: shared_server.call("POST", f"/contexts/{python.id}/save", {"path": str(path)})


@pytest.fixture
def restore(shared_server, path):
    """Returns a context made from the file. Its attribute `record` is the reply."""
    made = []

    def make(**fields):
        record = shared_server.call("POST", "/contexts", {"restore": str(path), **fields}).json
        made.append(Context(shared_server, record["id"]))
        made[-1].record = record
        return made[-1]

    yield make
    for context in made:
        context.delete()


def value_of(context, code):
    outcome = context.run(code)
    assert outcome.error is None, outcome.error
    return outcome.main.get("text")


def reasons(record):
    return {item["name"]: item["reason"] for item in record["skipped"]}


STATE = """
import dataclasses, enum, functools, os, random, sys, xml.dom.minidom
import numpy as np, pandas as pd
from math import sqrt as root

@dataclasses.dataclass
class Point:
    x: int
    def scaled(self): return self.x * factor

class Color(enum.Enum):
    RED = 1

@functools.cache
def fail(): return 1 / 0

factor, color, _private = 2, Color.RED, "kept"
shared = [Point(3)]
holder = {"list": shared, "frame": pd.DataFrame({"a": np.arange(100_000)})}
shared.append(holder)
os.environ["MINE"] = "ü"
del os.environ["HOME"]
os.chdir("/usr")
sys.path.insert(0, "/extra")
random.seed(1); np.random.seed(2)
"""


def test_a_restored_context_has_the_state_and_the_original_is_unharmed(python, save, restore, path):
    value_of(python, STATE)
    report = save().json
    assert (report["skipped"], report["size_bytes"]) == ([], path.stat().st_size)
    assert {"Point", "np", "_private"} <= set(report["saved"])
    assert not {"In", "Out", "_i1", "exit", "get_ipython"} & set(report["saved"])
    assert list(path.parent.iterdir()) == [path]

    copy = restore()
    assert (copy.record["cwd"], copy.record["skipped"]) == ("/usr", [])
    first = copy.run("random.random(), np.random.rand()")
    original = python.run("random.random(), np.random.rand()")
    assert (first.main["text"], first.count, first.stderr) == (original.main["text"], 2, "")
    checks = [
        "holder['list'] is shared and shared[1] is holder",
        "isinstance(shared[0], Point) and color is Color.RED and root(4) == 2",
        "(factor := 5) and shared[0].scaled() == 15",
        "holder['frame'].a.sum() == 4999950000 and xml.dom.minidom.parseString('<a/>') is not None",
        "(os.environ['MINE'], os.getenv('HOME'), os.getcwd(), sys.path[0]) == ('ü', None, '/usr', '/extra')",
    ]
    assert [value_of(copy, f"bool({check})") for check in checks] == ["True"] * len(checks)
    assert value_of(copy, "holder['frame'].iloc[0, 0] = 7; int(holder['frame'].a[0])") == "7"
    assert "def fail(): return 1 / 0" in copy.run("fail()").error["traceback"]
    assert restore(cwd="/").record["cwd"] == "/"


def test_what_cannot_be_saved_costs_only_the_names_that_hold_it(python, save, restore):
    value_of(
        python,
        """
import socket, threading
class Spiteful:
    def __reduce__(self):
        good.clear(); print("noise"); raise SystemExit("no")
good = [1]
sock, lock, numbers = socket.socket(), threading.Lock(), (n for n in good)
box = {"first": (inner := [2]), "lock": lock}
same_box, alias = box, inner
spiteful = Spiteful()
""",
    )
    lost = {"sock", "lock", "numbers", "box", "same_box", "spiteful"}
    skipped = reasons(save().json)
    assert (skipped.keys(), "generator" in skipped["numbers"]) == (lost, True)
    after = python.run("good")
    assert (after.main["text"], after.stdout) == ("[1]", "")

    copy = restore()
    assert reasons(copy.record) == skipped
    first = copy.run("alias is inner, inner, 'box' in dir()")
    assert first.main["text"] == "(True, [2], False)"
    assert first.stderr.startswith("cellrun: this context was restored without ")
    assert all(name in first.stderr for name in lost)
    assert copy.run("1").stderr == ""


def test_what_cannot_be_loaded_costs_only_the_names_that_hold_it(python, save, restore, tmp_path):
    (tmp_path / "passing.py").write_text("class Thing: pass")
    value_of(
        python,
        f"""
import sys; sys.path.append({str(tmp_path)!r}); sys.dont_write_bytecode = True
import passing
class Fussy:
    def __setstate__(self, state): raise ValueError("not again")
fussy = Fussy(); fussy.child = {{"parent": fussy}}
child = fussy.child
mixed = [passing.Thing(), ["shared"], "text"]
inner, also_inner = mixed[1], (mixed[1], "text")
def uses_default(thing=mixed[0]): pass
def plain(): return inner
import numpy; array = numpy.arange(20_000)
""",
    )
    assert save().json["skipped"] == []
    (tmp_path / "passing.py").unlink()
    copy = restore()
    skipped = reasons(copy.record)
    assert skipped.keys() == {"passing", "fussy", "child", "mixed", "uses_default"}
    assert (skipped["child"], "passing" in skipped["mixed"]) == ("ValueError: not again", True)
    check = "plain() is also_inner[0], also_inner, Fussy.__name__, int(array.sum())"
    assert value_of(copy, check) == "(True, (['shared'], 'text'), 'Fussy', 199990000)"


def test_a_save_that_crashes_or_is_interrupted_keeps_the_earlier_file(
    shared_server, python, save, path
):
    value_of(python, "x = 1")
    assert save().status == 200
    before = path.read_bytes()
    value_of(python, "import os\nclass Bad:\n    def __reduce__(self): action()\nbad = Bad()")
    value_of(python, "action = lambda: os._exit(1)")
    crashed = save()
    assert (crashed.status, "the process that was saving died" in crashed.text) == (400, True)

    value_of(python, "import time; action = lambda: time.sleep(600)")
    with ThreadPoolExecutor() as clients:
        reply = clients.submit(save)
        wait_until(lambda: len(list(path.parent.iterdir())) == 2, "the save has begun")
        shared_server.call("POST", f"/contexts/{python.id}/interrupt")
        assert "interrupted" in reply.result().text
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)
    assert value_of(python, "x") == "1"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: b"", "is not a saved context"),
        (lambda text: text[:-5], "its end is missing"),
        (lambda text: text.replace(b'context": 1', b'context": 2'), "has the format version 2"),
        (lambda text: text.replace(b"CPython 3.", b"CPython 2."), "was saved by CPython 2."),
        (lambda text: text.replace(b"\n\x80", b"\n\xff", 1), "it is damaged"),
    ],
    ids=["empty", "cut", "newer", "python", "damaged"],
)
def test_a_file_that_cannot_be_loaded_is_refused(shared_server, save, path, change, cause):
    assert save().status == 200
    path.write_bytes(change(path.read_bytes()))
    before = shared_server.contexts()
    reply = shared_server.call("POST", "/contexts", {"restore": str(path)})
    assert (reply.status, cause in reply.text) == (400, True), reply.text
    assert shared_server.contexts() == before


def test_bad_requests_name_their_cause(shared_server, python):
    bash = shared_server.new_context(language="bash")
    requests = [
        (f"/contexts/{python.id}/save", {}, 422, "path is missing"),
        (f"/contexts/{python.id}/save", {"path": "/usr"}, 400, "Is a directory"),
        (f"/contexts/{bash.id}/save", {"path": "x"}, 400, "Only cellrun's Python kernel"),
        ("/contexts", {"restore": "missing"}, 400, "No such file"),
        ("/contexts", {"restore": "x", "language": "bash"}, 400, "Only cellrun's Python kernel"),
    ]
    for route, body, status, cause in requests:
        reply = shared_server.call("POST", route, body)
        assert (reply.status, cause in reply.text) == (status, True), reply.text
    bash.delete()


@pytest.mark.release_only
def test_large_arrays_are_not_copied(python, save, restore, path):
    peak_mb = "import resource as r; r.getrusage(r.RUSAGE_{}).ru_maxrss // 1024"
    value_of(
        python,
        "import numpy, pandas; frame = pandas.DataFrame(numpy.ones((5_000_000, 8)), copy=False)",
    )
    assert save().json["size_bytes"] > 320e6
    assert int(value_of(python, peak_mb.format("CHILDREN"))) < 500
    assert int(value_of(restore(), peak_mb.format("SELF"))) < 500
    path.unlink()


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the file is from Python 3.11")
def test_a_file_in_format_1_loads(restore, path):
    path.parent.mkdir()
    shutil.copy(FIXTURE, path)
    copy = restore()
    assert list(reasons(copy.record)) == ["numbers"]
    assert value_of(copy, "point.doubled(), os.environ['MINE']") == "(6, 'set')"


def test_the_command_line_saves_and_restores(build, shared_server, python):
    def contexts(*arguments):
        command = [build / "cellrun", "contexts", f"--port={shared_server.port}", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    value_of(python, "x, numbers = 6, (n for n in [])")
    assert "left out numbers: TypeError" in contexts("save", python.id, "relative").stderr
    assert (
        json.loads((shared_server.cwd / "relative").read_bytes().partition(b"\n")[0])["count"] == 1
    )
    copy = Context(shared_server, contexts("restore", "relative").stdout.strip())
    assert value_of(copy, "x * 7") == "42"
    copy.delete()
    (shared_server.cwd / "relative").unlink()


SHARED_THINGS = """
import functools, random, sys
import numpy as np, polars as pl
from os import environ
from random import randint
from numpy.random import rand

def make_counter():
    n = 0
    def add():
        nonlocal n
        n += 1
    return add, lambda: n

class Circle:
    @functools.cached_property
    def area(self): return 3

def log(text, file=sys.stderr): return file

add, get = make_counter()
_2024, circle = [1], Circle()
chunks = pl.concat([pl.DataFrame({"a": [1, 2], "b": ["x", "y"]})] * 3)
mapped = np.memmap(mapped_path, "u1", "w+", shape=(2,))
"""


def test_closures_module_state_and_mapped_files_stay_connected(python, save, restore, tmp_path):
    value_of(python, f"mapped_path = {str(tmp_path / 'mapped')!r}" + SHARED_THINGS + "42")
    report = save().json
    assert (report["skipped"], {"_", "_1", "_i"} & set(report["saved"])) == ([], set())
    copy = restore()
    checks = [
        "add() or get() == 1",
        "(random.seed(3) or randint(0, 10**9)) == random.Random(3).randint(0, 10**9)",
        "(np.random.seed(3) or rand()) == np.random.RandomState(3).rand()",
        "environ is __import__('os').environ and log('') is sys.stderr",
        "_2024 == [1] and circle.area == 3 and chunks['a'].sum() == 9",
    ]
    assert [value_of(copy, f"bool({check})") for check in checks] == ["True"] * len(checks)
    value_of(copy, "mapped[:] = 7; mapped.flush()")
    assert (tmp_path / "mapped").read_bytes() == b"\7\7"


@pytest.mark.parametrize("failure", ["raise ImportError", "raise SystemExit"])
def test_an_object_that_fails_to_load_spares_its_own_argument(
    python, save, restore, tmp_path, failure
):
    module = tmp_path / "fitting.py"
    module.write_text(
        "class Fit:\n def __init__(self, *a): self.a = a\n def __reduce__(self): return Fit, self.a"
    )
    value_of(
        python, f"import sys; sys.dont_write_bytecode = True; sys.path.append({str(tmp_path)!r})"
    )
    value_of(
        python, "both = (lambda d: (d, __import__('fitting').Fit(d, 3)))([1]); data, model = both"
    )
    assert save().json["skipped"] == []
    module.write_text(failure)
    copy = restore()
    assert set(reasons(copy.record)) == {"both", "model"}
    fork = copy.fork()
    assert "restored without both" in fork.run("").stderr
    fork.delete()
    assert value_of(copy, "data") == "[1]"


def test_a_save_stops_when_its_client_leaves(shared_server, python, path):
    value_of(
        python, "class Slow:\n def __reduce__(self): __import__('time').sleep(600)\nslow = Slow()"
    )
    connection = shared_server.connect()
    connection.request("POST", f"/contexts/{python.id}/save", json.dumps({"path": str(path)}))
    wait_until(lambda: path.parent.exists() and any(path.parent.iterdir()), "the save has begun")
    connection.close()
    assert (value_of(python, "1"), list(path.parent.iterdir())) == ("1", [])
