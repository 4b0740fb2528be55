"""Tests the shared fork server: its copies' confinement, its own isolation, and its replacement."""

import collections
import contextlib
import json
import os
import signal
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from harness.gateway import cell_stdout, checked_gateway
from harness.prerequisites import require_root
from harness.processes import is_alive, matching
from harness.server import TempEnvironment
from harness.unprivileged import copy_build_for_other_user
from harness.waiting import wait_until

FACTS = (Path(__file__).parent / "process_facts.py").read_text()
IS_SHARED = "b'--shared' in open('/proc/self/cmdline', 'rb').read()"
SHARED_VERSION = f"[{IS_SHARED}, sys.modules['mine'].version]"


def evaluate(sandbox, expression, setup="", **options):
    code = f"import json, os, sys\n{setup}\nprint(json.dumps({expression}))"
    return json.loads(cell_stdout(sandbox, code, **options))


def shared_fork_servers(gateway):
    """Returns the processes that run as one, as opposed to their copies in sandboxes."""
    return matching(
        gateway.descendants(),
        lambda each: "--shared" in each.cmdline() and psutil.Process(each.ppid()).name() == "bwrap",
    )


@pytest.fixture(scope="module")
def gateway(build):
    templates = {
        "base": {"envs": {"OF_TEMPLATE": "é b"}, "cpus": 1},
        "code-interpreter-v1": {"envs": {"OF_TEMPLATE": "é b"}, "shared_fork_server": False},
    }
    with checked_gateway(build, "--pool=0", templates=templates) as running:
        yield running


def gateway_with_base(build, environment, base):
    """Starts a gateway on which only the template "base" has a shared fork server."""
    templates = {"base": base, "code-interpreter-v1": {"shared_fork_server": False}}
    return checked_gateway(build, "--pool=0", templates=templates, environment=environment)


@contextlib.contextmanager
def gateway_with_module(build, source, preload="mine"):
    """Yields a gateway whose template "base" preloads the module `mine`, and that module's path."""
    environment = TempEnvironment()
    module = environment.root / "modules/mine.py"
    module.parent.mkdir()
    module.write_text(source)
    base = {"preload": preload, "folders": ["modules"], "envs": {"PYTHONPATH": str(module.parent)}}
    with gateway_with_base(build, environment, base) as running:
        yield running, module


def wait_for_preloaded_context(sandbox):
    """Returns a context that has the module `mine` from its start."""

    def try_context():
        context = sandbox.create_code_context()
        if evaluate(sandbox, "'mine' in sys.modules", context=context):
            return context
        sandbox.remove_code_context(context)
        return None

    return wait_until(try_context, "mine is preloaded")


# Confinement.


def assert_cell_is_confined_like_a_command(sandbox):
    assert evaluate(sandbox, IS_SHARED)
    sandbox.files.write("/tmp/facts.py", FACTS + "import json; print(json.dumps(process_facts()))")
    of_command = json.loads(sandbox.commands.run("python /tmp/facts.py").stdout)
    assert "Seccomp:\t2" in of_command["status"]
    assert evaluate(sandbox, "process_facts()", FACTS) == of_command


def test_a_copy_is_confined_like_a_process_that_was_started_inside(gateway):
    assert_cell_is_confined_like_a_command(gateway.create("base"))


@pytest.mark.release_only
def test_a_copy_is_confined_alike_without_root(build):
    copy, options = copy_build_for_other_user(build)
    with checked_gateway(copy, "--pool=0", user="nobody", **options) as gateway:
        assert_cell_is_confined_like_a_command(gateway.create())


def test_a_copy_has_the_descriptors_and_variables_of_a_python_that_was_started_inside(gateway):
    def observe(template):
        sandbox = gateway.create(template, envs={"OF_SANDBOX": "x"})
        sandbox.run_code("import asyncio")  # the next cell then opens an event loop in either
        is_shared, fds, variables = evaluate(
            sandbox, f"[{IS_SHARED}, descriptors(), dict(os.environ)]", FACTS
        )
        assert variables.pop("E2B_SANDBOX_ID") == sandbox.sandbox_id
        assert variables.pop("E2B_TEMPLATE_ID") == template
        return is_shared, (collections.Counter(fds), variables)

    (is_shared, shared), (is_other_shared, cold) = observe("base"), observe("code-interpreter-v1")
    assert (is_shared, is_other_shared) == (True, False)
    assert shared == cold


CHANGE_THROUGH_PROC = """
import errno, glob
def failure(attempt, *arguments):
    try:
        attempt(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
def is_host_file(link):
    target = os.readlink(link) if os.path.lexists(link) else ''
    return target.startswith('/') and not target.startswith(('/dev/', '/memfd:'))
copies = [path for path in glob.glob('/proc/[0-9]*') if b'--shared' in open(path + '/cmdline', 'rb').read()]
links = [link for copy in copies for pattern in ('exe', 'fd/*', 'map_files/*') for link in glob.glob(f'{copy}/{pattern}')]
links = list(filter(is_host_file, links))
failures = {failure(*attempt) for link in links for attempt in [(os.open, link, os.O_WRONLY), (os.utime, link)]}
"""


def test_a_copy_can_change_no_file_through_proc(build):
    with gateway_with_module(build, "kept = open(__file__)") as (gateway, module):
        module.chmod(0o666)
        copies, targets, failures = evaluate(
            gateway.create("base"),
            "[len(copies), list(map(os.readlink, links)), list(failures)]",
            CHANGE_THROUGH_PROC,
        )
        assert copies == 2
        assert str(module) in targets
        assert set(failures) <= {"EROFS", "EPERM", "EACCES", "ETXTBSY"}


@pytest.mark.release_only
def test_the_fork_server_is_outside_every_sandbox_and_sees_none_of_its_variables(gateway):
    require_root()
    sandbox = gateway.create("base", envs={"SECRET": "swordfish-7"})
    namespaces = evaluate(sandbox, "process_facts()['namespaces']", FACTS)
    [server] = shared_fork_servers(gateway)
    proc = Path(f"/proc/{server.pid}")
    for kind in ("user", "mnt", "pid", "net", "ipc", "uts"):
        assert os.readlink(proc / "ns" / kind) != namespaces[kind]
    assert 0 not in server.uids()
    assert [line.split()[0] for line in (proc / "net/dev").read_text().splitlines()[2:]] == ["lo:"]
    wait_until(lambda: server.num_fds() == 4, "it holds nothing of the sandbox's")

    contents = b""
    with (proc / "mem").open("rb", buffering=0) as memory:
        for line in (proc / "maps").read_text().splitlines():
            start, end = (int(number, 16) for number in line.split()[0].split("-"))
            if line.split()[1] == "rw-p":
                contents += os.pread(memory.fileno(), end - start, start)
    texts = ("OF_TEMPLATE", "swordfish-7", sandbox.sandbox_id)
    assert [text.encode() in contents for text in texts] == [True, False, False]


def test_a_sandbox_that_signals_all_it_can_leaves_the_fork_server_alone(gateway):
    sandbox = gateway.create("base")
    [server] = shared_fork_servers(gateway)
    sandbox.run_code("import os; os.kill(-1, 9); os.kill(0, 9)")
    assert evaluate(sandbox, "1") == 1
    assert evaluate(gateway.create("base"), IS_SHARED)
    assert shared_fork_servers(gateway) == [server]


def test_sandboxes_that_are_killed_as_they_start_do_the_fork_server_no_harm(gateway):
    [server] = shared_fork_servers(gateway)

    def abandon_create(number):
        with contextlib.closing(gateway.connect()) as connection:
            connection.request("POST", "/sandboxes", '{"templateID": "base"}', gateway.headers)
            for _ in range(number):  # so that the kills fall in different steps of the start
                gateway.call("GET", "/health")

    with ThreadPoolExecutor(2) as clients:
        list(clients.map(abandon_create, range(30)))
    assert evaluate(gateway.create("base"), IS_SHARED)
    assert shared_fork_servers(gateway) == [server]
    assert "start slowly" not in gateway.log


# What sandboxes have in common, and what they do not.


@pytest.mark.release_only
def test_random_state_is_fresh_but_the_hash_seed_is_shared(build):
    source = "import numpy.random, random, ssl, tempfile; ssl.RAND_bytes(1); tempfile.mktemp()"
    draws = "[random.random(), numpy.random.rand(), ssl.RAND_bytes(8).hex(), tempfile.mktemp()]"
    with gateway_with_module(build, source) as (gateway, _):
        first, second = (
            evaluate(gateway.create("base"), f"[hash('a'), *{draws}]", source) for _ in range(2)
        )
        assert [a == b for a, b in zip(first, second, strict=True)] == [True] + [False] * 4
        assert len({evaluate(gateway.create(), "hash('a')") for _ in range(2)}) == 2


def test_each_sandbox_has_its_own_copy_of_what_an_import_wrote_or_opened(build):
    source = """import os, tempfile
directory = tempfile.mkdtemp()
with open(directory + '/cache', 'w') as file: file.write('abc')
kept = open(directory + '/cache', 'rb', buffering=0); kept.read(1)
os.utime(directory + '/cache', (5, 5)); os.umask(0o77)
os.environ['PATH'] += ':/mine'
"""
    use = "[kept.read().decode(), open(directory + '/cache', 'a').write('d'), os.environ['PATH'][-6:]]"
    with gateway_with_module(build, source) as (gateway, _):
        for _ in range(2):
            sandbox = gateway.create("base")
            assert evaluate(sandbox, f"[{IS_SHARED}, 'mine' in sys.modules]") == [True, True]
            kept = "[os.path.getmtime(directory + '/cache'), os.umask(0)]"
            assert evaluate(sandbox, kept, "from mine import *") == [5, 0o77]
            assert evaluate(sandbox, use, "from mine import *") == ["bc", 1, ":/mine"]


def test_a_module_with_shared_memory_is_imported_in_each_sandbox_instead(build):
    with gateway_with_module(build, "import mmap; memory = mmap.mmap(-1, 1)") as (gateway, _):
        assert "as shared memory" in gateway.log
        for _ in range(2):
            sandbox = gateway.create("base")
            context = wait_for_preloaded_context(sandbox)
            use = "[memory[0], memory.write(b'x')]"
            assert evaluate(sandbox, use, "from mine import memory", context=context) == [0, 1]


def test_a_module_that_writes_to_dev_shm_is_imported_in_each_sandbox_instead(build):
    with gateway_with_module(build, "open('/dev/shm/cache', 'w').close()") as (gateway, _):
        assert "the imports wrote /dev/shm/cache" in gateway.log
        sandbox = gateway.create("base")
        wait_for_preloaded_context(sandbox)
        assert sandbox.files.exists("/dev/shm/cache")


def test_a_module_that_fails_everywhere_leaves_the_others_shared(build):
    with gateway_with_module(build, "raise ValueError", preload="mine, wave") as (gateway, _):
        wait_until(lambda: 'cannot preload "mine"' in gateway.log, "a sandbox has tried mine")
        has_wave = f"{IS_SHARED} and 'wave' in sys.modules"
        wait_until(lambda: evaluate(gateway.create("base"), has_wave), "wave is shared")


def test_a_sandbox_sees_its_time_zone_and_a_search_path_that_is_made_later(build):
    with gateway_with_base(build, None, {"envs": {"PYTHONPATH": "/home/user/lib"}}) as gateway:
        sandbox = gateway.create("base", envs={"TZ": "JST-9"})
        sandbox.files.write("lib/late.py", "answer = 42")
        assert evaluate(sandbox, "[late.answer, time.tzname[0]]", "import late, time") == [
            42,
            "JST",
        ]


# Staying up to date.

# Installs another version of a package that IPython has imported.
INSTALL = """cd /opt/sandbox/venv/lib/*/site-packages
cp -r $(python -c 'import traitlets; print(traitlets.__path__[0])') .
echo 'is_mine = True' >>traitlets/__init__.py"""


def test_only_the_sandbox_that_installs_a_package_sees_it_in_its_next_context(gateway):
    sandbox = gateway.create("base")
    sandbox.commands.run("python -c pass")
    assert evaluate(sandbox, IS_SHARED, context=sandbox.create_code_context())

    sandbox.commands.run(INSTALL)
    is_installed = "hasattr(sys.modules['traitlets'], 'is_mine')"
    assert evaluate(sandbox, is_installed, context=sandbox.create_code_context())
    assert not evaluate(gateway.create("base"), is_installed)


@pytest.mark.release_only
def test_it_is_replaced_when_the_hosts_packages_change(build):
    environment = TempEnvironment()
    venv.create(environment.root / "venv", symlinks=True)
    [site] = (environment.root / "venv").glob("lib/*/site-packages")
    [ours] = Path(sys.prefix).resolve().glob("lib/*/site-packages")
    for entry in ours.iterdir():
        (site / entry.name).symlink_to(entry)
    (site / "mine").mkdir()
    (site / "mine/__init__.py").write_text("from mine.values import version")
    (site / "mine/values.py").write_text("version = 1")
    base = {"python": "venv/bin/python", "preload": "mine", "folders": [str(ours)]}
    with gateway_with_base(build, environment, base) as gateway:
        older = gateway.create("base")
        (site / "mine/values.py").write_text("version = 22")
        (site / "mine-22.dist-info").mkdir()
        assert evaluate(gateway.create("base"), SHARED_VERSION) == [True, 22]
        assert evaluate(older, SHARED_VERSION) == [True, 1]


def test_it_is_replaced_each_time_that_a_preloaded_file_is_edited(build):
    with gateway_with_module(build, "version = 1") as (gateway, module):
        for version in (22, 333):
            module.write_text(f"version = {version}")
            assert evaluate(gateway.create("base"), SHARED_VERSION) == [True, version]


def test_it_is_replaced_when_it_dies_and_sandboxes_carry_on(build):
    with checked_gateway(build, "--pool=0") as gateway:
        older = gateway.create()
        [server] = shared_fork_servers(gateway)
        server.kill()
        assert evaluate(gateway.create(), "1") == 1
        wait_until(lambda: evaluate(gateway.create(), IS_SHARED), "sandboxes get copies again")
        assert evaluate(older, IS_SHARED, context=older.create_code_context())
        assert not is_alive(server)


def test_one_death_during_the_imports_does_not_end_the_sharing_of_preloads(build):
    source = (
        "import os, time\nwhile os.path.exists(__file__ + '.hold'): time.sleep(0.01)\nversion = 1"
    )
    with gateway_with_module(build, source) as (gateway, module):
        hold = module.with_suffix(".py.hold")
        hold.touch()
        [first] = shared_fork_servers(gateway)
        first.kill()

        def find_importing():
            others = set(shared_fork_servers(gateway)) - {first}
            return [p for p in others if "nanosleep" in Path(f"/proc/{p.pid}/wchan").read_text()]

        wait_until(find_importing, "the replacement is importing")[0].kill()
        hold.unlink()
        has_mine = f"{IS_SHARED} and 'mine' in sys.modules"
        wait_until(lambda: evaluate(gateway.create("base"), has_mine), "mine is shared again")


@pytest.mark.release_only
def test_a_create_survives_a_fork_server_that_hangs(build):
    with checked_gateway(build, "--pool=0") as gateway:
        [server] = shared_fork_servers(gateway)
        server.send_signal(signal.SIGSTOP)
        assert evaluate(gateway.create(), "1") == 1
        assert "did not answer in time" in gateway.log


def test_a_copy_has_pandas_and_matplotlib_which_closes_its_fonts_at_a_fork(build):
    with gateway_with_base(build, None, {"preload": "pandas, matplotlib.pyplot"}) as gateway:
        wait_until(lambda: evaluate(gateway.create("base"), IS_SHARED), "the imports have finished")
        sandbox = gateway.create("base")
        assert evaluate(sandbox, "'matplotlib.pyplot' in sys.modules")
        assert sandbox.run_code("import pandas; pandas.Series([1, 2]).plot();").results[0].png
