"""Tests that the processes of multiprocessing get what the cells have defined."""

import pytest

from harness.prerequisites import require
from harness.server import checked_server

PRELUDE = """
import multiprocessing as mp
import concurrent.futures
def ProcessPoolExecutor(*args): return concurrent.futures.ProcessPoolExecutor(*args)
spawn = mp.get_context('spawn')
"""


@pytest.fixture(
    scope="module",
    params=[
        "built",
        pytest.param("3.10", marks=pytest.mark.release_only),
        pytest.param("3.15", marks=pytest.mark.release_only),
    ],
)
def versioned_server(request, build):
    options = []
    if request.param != "built":
        python = request.config.rootpath / f".tools/python{request.param}/bin/python"
        require(python.exists(), "a Python that scripts/test installs where there is micromamba")
        options = ["--python", python]
    with checked_server(build, *options) as server:
        yield server


@pytest.fixture
def run(versioned_server, tmp_path):
    """Runs a cell that must succeed with nothing on stderr, and returns its result's text."""
    context = versioned_server.new_context(cwd=str(tmp_path))

    def run_cell(code):
        outcome = context.run(code)
        assert outcome.error is None, outcome.error["traceback"]
        assert outcome.stderr == ""
        return outcome.text if outcome.results else None

    run_cell(PRELUDE)
    yield run_cell
    context.delete()


CLASSES = """
import abc, collections, dataclasses, enum, functools, threading, typing
T = typing.TypeVar('T')
Id = typing.NewType('Id', int)
Pair = collections.namedtuple('Pair', 'left right')
class Row(typing.NamedTuple):
    id: Id
    name: str = 'x'
class Options(typing.TypedDict):
    depth: int
@dataclasses.dataclass(frozen=True, slots=True)
class Box(typing.Generic[T]):
    item: T
    tags: list = dataclasses.field(default_factory=list)
class Slotted:
    __slots__ = ('a', '__b')
    def __init__(self): self.a, self.__b = 1, 2
    def __eq__(self, other): return (self.a, self.__b) == (other.a, other.__b)
class Planet(enum.Enum):
    EARTH = (5.9, 6.3)
    HOME = (5.9, 6.3)
    def __init__(self, mass, radius): self.mass = mass
class Coded(bytes, enum.Enum):
    def __new__(cls, value):
        member = bytes.__new__(cls, [value])
        member._value_ = value
        return member
    A = 3
class Access(enum.IntFlag):
    R = 1
    W = 2
    BOTH = 3
DEFAULT = Planet.EARTH
class Failed(Exception): pass
class Registering(abc.ABCMeta):
    def __new__(meta, name, bases, body, **keywords):
        return super().__new__(meta, name, bases, body | {'size': body['SIZE']}, **keywords)
class Shape(metaclass=Registering):
    SIZE = 0
    kinds = []
    lock = threading.Lock()
    def __init_subclass__(cls, *, label): Shape.kinds.append(label)
    @abc.abstractmethod
    def area(self): ...
class Square(Shape, label='square'):
    SIZE = 2
    class Corner: pass
    def area(self): return self.side ** 2
    @functools.cached_property
    def side(self): return self.size
def make():
    with Shape.lock:
        return [
            Pair(1, 2), Row(Id(1)), Options(depth=1), Box(1), Slotted(), Planet.HOME, DEFAULT.mass,
            Coded(3), bytes(Coded.A), Access.BOTH, Access.R | Access.W, Square().area(), Shape.kinds,
            Square.Corner, dataclasses.fields(Box)[0].default is dataclasses.MISSING,
            DEFAULT is Planet.EARTH, hasattr(Slotted(), '__dict__'),
        ]
def fail(): raise Failed('no')
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_results_are_instances_of_the_cells_own_classes(run, method):
    # The worker starts first, so that a forked one lacks the classes too.
    run(f"pool = ProcessPoolExecutor(1, mp.get_context({method!r})); pool.submit(int).result()")
    run(CLASSES)
    run("area = Square.area; got = pool.submit(make).result()")
    assert run("[(a, b) for a, b in zip(got, make()) if a != b or type(a) is not type(b)]") == "[]"
    assert run("error = pool.submit(fail).exception(); type(error) is Failed") == "True"
    assert run("'<ipython-input-' in str(error.__cause__), Square.area is area") == "(True, True)"
    run("pool.shutdown()")


FUNCTIONS = """
import contextlib, functools, os, xml.dom.minidom
from os import environ
MISSING = object()
SEEN = []
ALIAS = {'seen': SEEN}
def twice(function):
    @functools.wraps(function)
    def wrapper(*args): return 2 * function(*args)
    return wrapper
@twice
def decorated(n): return n + 1
@functools.lru_cache(maxsize=None)
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
@functools.singledispatch
def kind(value): return 'other'
@kind.register
def _(value: int): return 'int'
@contextlib.contextmanager
def managed(): yield 5
def adder(n): return lambda m: n + m + OFFSET
OFFSET = 100
add = adder(1)
class Node: pass
first, second = Node(), Node()
first.other, second.other = second, first
def others(default=MISSING):
    class Local:
        offset = OFFSET
    environ['SET_IN_CHILD'] = '1'
    with managed() as five:
        return [
            default is MISSING, ALIAS['seen'] is SEEN, first.other is second, second.other is first,
            five, Local.offset, kind(1), kind(''), xml.dom.minidom.parseString('<a/>').firstChild.tagName,
            os.getenv('SET_IN_CHILD'),
        ]
def local_class():
    class Local:
        def scaled(self): return OFFSET
    return Local
"""


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_lambdas_closures_and_decorated_functions_are_sent(run, method):
    run(f"pool = mp.get_context({method!r}).Pool(1)")
    run(FUNCTIONS)
    tasks = "(lambda n: n * OFFSET, adder(2), add, decorated, fib, functools.partial(max, 3), kind)"
    assert (
        run(f"[pool.apply(f, [30]) for f in {tasks}]") == "[3000, 132, 131, 62, 832040, 30, 'int']"
    )
    assert run("pool.apply(others) == others()") == "True"
    run("Local = local_class(); scaled = Local.scaled; got = pool.apply(Local)")
    assert run("type(got) is Local, Local.scaled is scaled") == "(True, True)"
    run("pool.terminate()")


def test_each_task_of_a_spawned_pool_sees_the_current_values(run):
    run(
        "class Settings: rate = 1\nSCALE, TABLE, LARGE = 1, {'k': 1}, [1] * 100_000\n"
        "def helper(): return 1\n"
        "def read(): return Settings.rate, SCALE, TABLE['k'], helper(), LARGE[0]\n"
        "pool = spawn.Pool(1)"
    )
    assert run("pool.apply(read)") == "(1, 1, 1, 1, 1)"
    for n in (2, 1):
        change = f"Settings.rate = SCALE = TABLE['k'] = LARGE[0] = {n}\ndef helper(): return {n}"
        assert run(f"{change}\npool.apply(read)") == str((n,) * 5)
    run(
        "seen = []\nfor SCALE in range(3): Settings.rate = TABLE['k'] = SCALE; seen.append(pool.apply(read)[:3])"
    )
    assert run("seen") == "[(0, 0, 0), (1, 1, 1), (2, 2, 2)]"
    run("del Settings.rate\ndef read(): return hasattr(Settings, 'rate')")
    assert run("pool.apply(read)") == "False"
    run("pool.terminate()")


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_worker_keeps_what_its_initializer_and_its_tasks_have_set(run, method):
    run(
        "import sqlite3\ndb, name, calls, STATE = sqlite3.connect(':memory:'), None, 0, {}\n"
        "class Holder: value = None\n"
        "def start(given):\n    global db, name\n"
        "    db, name = sqlite3.connect(':memory:'), given\n    STATE['k'] = Holder.value = 7\n"
        f"pool = mp.get_context({method!r}).Pool(1, start, ['worker'])"
    )
    run(
        "def task(_):\n    global calls\n    calls += 1\n"
        "    return db.execute('select 1').fetchone()[0], name, STATE['k'], Holder.value, calls"
    )
    assert run("pool.apply(task, [Holder()])") == "(1, 'worker', 7, 7, 1)"
    assert run("name = 'parent'; pool.apply(task, [Holder()])") == "(1, 'worker', 7, 7, 2)"
    assert run("pool.terminate(); calls, STATE, Holder.value") == "(0, {}, None)"


def test_an_unpicklable_global_fails_only_the_task_that_uses_it(run):
    run(
        "numbers = (n for n in range(3)); log = open('log', 'w+'); end, _end = mp.Pipe()\n"
        "def use(name): return {'numbers': lambda: next(numbers), 'log': lambda: log.read(),"
        " 'end': lambda: end.poll(), 'none': int}[name]()\n"
        "class Broken: source = numbers\n"
        "pool = ProcessPoolExecutor(1, spawn)"
    )
    assert run("pool.submit(use, 'none').result()") == "0"
    for name, reason in [("numbers", "generator"), ("log", "TextIOWrapper"), ("end", "Connection")]:
        error = run(f"e = pool.submit(use, {name!r}).exception(); f'{{type(e).__name__}}: {{e}}'")
        assert f"NameError: the global '{name}' could not be sent" in error
        assert reason in error
    assert "cannot send 'Broken'" in run("str(pool.submit(Broken).exception())")
    run("pool.shutdown()")


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_large_global_is_not_pickled_for_each_task(run, method):
    run(
        "class Counted:\n"
        "    def __reduce__(self): open('pickled', 'a').write('x'); return bytes, (bytes(100_000),)\n"
        "    def __len__(self): return 100_000\n"
        "large = Counted(); open('pickled', 'w').close()\ndef size(_): return len(large)"
    )
    run(f"with mp.get_context({method!r}).Pool(1) as pool: sizes = pool.map(size, range(50), 1)")
    expected = "xx" if method == "spawn" else ""  # for the spawn, and for the call of `map`
    assert run("set(sizes), open('pickled').read()") == str(({100_000}, expected))


@pytest.mark.parametrize("pool", ["spawn.Pool(1)", "ProcessPoolExecutor(1, spawn)"])
def test_a_change_inside_a_large_global_is_seen_within_the_cell(run, pool):
    run("weights = bytearray(100_000); seen = []\ndef first(_): return weights[0]")
    run(
        f"with {pool} as pool:\n"
        "    for weights[0] in (1, 2, 2, 3): seen += pool.map(first, range(2))"
    )
    assert run("seen") == "[1, 1, 2, 2, 2, 2, 3, 3]"


def test_a_costly_global_that_stays_the_same_is_not_checked_for_every_submission(run):
    run(
        "import time\nchecks = []\nclass Costly:\n    def __reduce__(self):\n"
        "        __import__('__main__').checks.append(end := time.thread_time() + 0.3)\n"
        "        while time.thread_time() < end: pass\n"
        "        return bytes, (bytes(100_000),)\n"
        "costly, weights = Costly(), bytearray(100_000)\n"
        "def read(): return costly[0] + weights[0]"
    )
    run("with spawn.Pool(1) as pool:\n    seen = [pool.apply(read) for weights[0] in range(20)]")
    assert run("seen == list(range(20)), len(checks)") == "(True, 3)"


def test_a_forked_pool_keeps_the_inherited_variables_for_inherited_functions(run):
    run(
        "data, shared = [1], mp.Value('i', 5)\ndef helper(): return 1\n"
        "def read(): return data, shared.value, helper()\n"
        "Anonymous = type('Other', (), {})\ndef make(): return Anonymous()\npool = mp.Pool(1)"
    )
    assert run("data = None; pool.apply(read)") == "([1], 5, 1)"
    assert run("type(pool.apply(make)) is Anonymous") == "True"
    assert run("def helper(): return 2\npool.apply(read)") == "([1], 5, 2)"
    assert run("def read(): return data, shared.value\npool.apply(read)") == "(None, 5)"
    run("pool.terminate()")


def test_an_older_process_does_not_change_what_a_newer_forked_pool_gets(run):
    run("manager = mp.Manager()")
    run(
        "class Counted:\n    def __reduce__(self): pickled.append(1); return int, ()\n"
        "pickled, counted, lock, shared = [], Counted(), mp.Lock(), manager.list()\n"
        "def task():\n    with lock: shared.append(type(counted).__name__)"
    )
    run("with mp.Pool(1) as pool: pool.apply(task)")
    run("with ProcessPoolExecutor(1) as pool: pool.submit(task).result()")
    assert run("list(shared), pickled") == "(['Counted', 'Counted'], [])"
    run("manager.shutdown()")


def test_processes_queues_pipes_managers_and_nested_spawns(run):
    run(
        "import dataclasses\nfrom multiprocessing.managers import BaseManager\n"
        "@dataclasses.dataclass\nclass Item: n: int\nSCALE = 3\n"
        "def inner(item): return Item(item.n * SCALE)\n"
        "class Worker(spawn.Process):\n"
        "    def run(self):\n"
        "        with spawn.Pool(1) as pool: self.pipe.send(pool.apply(self.queue.get(), [Item(2)]))\n"
        "class Store:\n    def get(self): return Item(SCALE)\n"
        "class Manager(BaseManager): pass\nManager.register('Store', Store)"
    )
    run(
        "worker = Worker(); ours, worker.pipe = spawn.Pipe(); worker.queue = spawn.SimpleQueue()\n"
        "worker.queue.put(lambda item: inner(item)); worker.start()"
    )
    assert run("got = ours.recv(); worker.join(); got == Item(6)") == "True"
    run("with Manager(ctx=spawn) as manager: got = manager.Store().get()")
    assert run("got == Item(3)") == "True"
    run(
        "with spawn.Manager() as manager:\n"
        "    class Late(Item): pass\n    got = manager.list([Late(1)])[0]"
    )
    assert run("got == Late(1)") == "True"


def test_a_spawned_process_has_the_imports_and_definitions_that_no_function_names(run):
    run(
        "import os, pickle\nos.mkdir('sub'); os.chdir('sub'); open('local.py', 'w').write('N = 4')\n"
        "import local\nfrom math import pi, sqrt\nfrom random import randint, random\n"
        "__file__ = 'missing.py'\nclass Saved: pass\ndef helper(): return local.N\n"
        "def find(data): return eval('sqrt(helper()), int(pi)'), type(pickle.loads(data)).__name__\n"
        "def draw(): return randint(0, 2**60), random()"
    )
    run(
        "with spawn.Pool(1, maxtasksperchild=1) as pool:\n"
        "    found = pool.apply(find, [pickle.dumps(Saved())])\n"
        "    a, b = pool.apply(draw), pool.apply(draw)"
    )
    assert run("found, a[0] != b[0], a[1] != b[1]") == "(((2.0, 3), 'Saved'), True, True)"


def test_spawning_works_in_a_script_that_a_cell_runs_and_after_a_reset(run, tmp_path):
    script = (
        "import multiprocessing as mp\ndef double(n): return 2 * n\nif __name__ == '__main__':\n"
        "    with mp.get_context('spawn').Pool(1) as pool: got = pool.apply(double, [4])\n"
    )
    (tmp_path / "script.py").write_text(script)
    run("%run script.py")
    assert run("got") == "8"
    run("%reset -f")
    assert run(script + "got") == "8"


def test_the_newest_syntax_for_types_is_sent(run):
    if run("import sys; sys.version_info >= (3, 14)") == "False":
        run("from __future__ import annotations\nVector = list[float]\nclass Tree: left: Tree")
        run("def same(value: Undefined): return value")
    else:
        run("type Vector = list[float]\nclass Tree[T]: left: Tree")
        run("def same[T](value: Undefined) -> T: return value")
    run("import typing\ndef hints(): return same(typing.get_type_hints(Tree)), str(Vector)")
    assert run("with spawn.Pool(1) as pool: got = pool.apply(hints)\ngot == hints()") == "True"


def test_our_cloudpickle_is_imported_only_when_needed_and_under_its_own_name(run):
    loaded = "[name for name in sys.modules if name.endswith('cloudpickle')]"
    run("import sys; open('cloudpickle.py', 'w').write('1 / 0')\ndef one(): return 1")
    assert run(f"with mp.Pool(1) as pool: pool.apply(one)\n{loaded}") == "[]"
    assert "cellrun_kernel._cloudpickle" in run(
        f"with spawn.Pool(1) as pool: pool.apply(one)\n{loaded}"
    )


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_does_not_keep_a_deleted_global_alive(run, method):
    run(f"import weakref\nPool = mp.get_context({method!r}).Pool\ndef size(): return len(data)")
    make = "data = [{1}]; item = weakref.ref(data[0])\n"
    assert run(make + "with Pool(1) as pool: pool.apply(size)\ndel data\nitem()") is None
    run(make + "pool = Pool(1); pool.apply(size); del data")
    assert run("item()") is None
    run("pool.terminate()")


def test_repeated_tasks_of_a_forked_pool_are_analysed_once_and_follow_a_new_helper(run):
    run(
        "from cellrun_kernel.processes import sender\nimport unittest.mock\n"
        "sender._reachable = spy = unittest.mock.Mock(wraps=sender._reachable)\n"
        "def helper(): return 1\ndef task(_): return helper()"
    )
    run(
        "with mp.Pool(1) as pool:\n"
        "    before = set(pool.map(task, range(100), 1)); walks = spy.call_count\n"
        "    def helper(): return 2\n    after = pool.apply(task, [0])"
    )
    assert run("before, walks, after") == "({1}, 1, 2)"


def test_a_spawned_process_has_the_globals_that_are_named_in_strings(run):
    run("TABLE = {'k': 5}\ndef find(name): return globals().get(name), eval(name + '[\"k\"]')")
    assert (
        run("with spawn.Pool(1) as pool: got = pool.apply(find, ['TABLE'])\ngot") == "({'k': 5}, 5)"
    )


def test_structures_and_context_variables_are_sent(run):
    run(
        "import contextvars, ctypes, struct\n"
        "HEADER, user = struct.Struct('<hh'), contextvars.ContextVar('user', default=7)\n"
        "class Point(ctypes.Structure):\n    _pack_ = 1\n    _layout_ = 'ms'\n    scale = 1\n"
        "    _fields_ = [('tag', ctypes.c_char * 3), ('x', ctypes.c_double), ('to', ctypes.POINTER(ctypes.c_int))]\n"
        "def move(points): points[1].x += HEADER.size + user.get()\n"
        "def measure(): return ctypes.sizeof(Point) * Point.scale"
    )
    run("points = spawn.Array(Point, [(b'a', 1), (b'b', 2)])")
    run("child = spawn.Process(target=move, args=[points]); child.start(); child.join()")
    assert run("points[1].tag, points[1].x") == "(b'b', 13.0)"
    run("with spawn.Pool(1) as pool: sizes = [pool.apply(measure) for Point.scale in (1, 2)]")
    assert run("sizes") == "[19, 38]"


def test_a_spawned_process_has_the_globals_that_a_pandas_query_names(python):
    outcome = python.run(
        "import multiprocessing, pandas\nALLOWED = [1, 2]\n"
        "def query(): return len(pandas.DataFrame({'a': [2, 3]}).query('a in @ALLOWED'))\n"
        "with multiprocessing.get_context('spawn').Pool(1) as pool: got = pool.apply(query)\ngot"
    )
    assert outcome.text == "1"
