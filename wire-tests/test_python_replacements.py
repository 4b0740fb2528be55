"""Tests that what the kernel puts in place of standard functions pickles as the original does."""

import pytest

from harness.server import checked_server

# Finds the replacements by searching every module and class, so that a new one is tested too.
FIND_REPLACEMENTS = """
import asyncio, getpass, multiprocessing.pool, multiprocessing.popen_spawn_posix, tempfile
import comm, matplotlib.pyplot, matplotlib.backends.backend_agg, pandas, PIL.Image
import cellrun_kernel, cloudpickle, os, pickle, subprocess, sys, types
HOME = os.path.dirname(cellrun_kernel.__file__)

def is_ours(value):
    if type(value) in (classmethod, staticmethod, types.MethodType):
        return is_ours(value.__func__)
    if type(value) is types.FunctionType:
        return value.__code__.co_filename.startswith(HOME)
    if issubclass(type(value), type):
        return any(type(m) is types.FunctionType and is_ours(m) and '<locals>' in m.__qualname__ for m in vars(value).values())
    return str(type(value).__module__).startswith('cellrun_kernel') and callable(value)

def find():
    found = {'exit': exit, 'quit': quit, 'open': open}
    for module_name, module in list(sys.modules.items()):
        # IPython is a part of the kernel, and is not sent to other processes.
        if module_name.startswith(('cellrun_kernel', 'IPython', '__main__', '__mp_main__')):
            continue
        for name, value in list(getattr(module, '__dict__', {}).items()):
            if is_ours(value):
                found[f'{module_name}.{name}'] = value
            if issubclass(type(value), type) and value.__module__ == module_name:
                for attribute, member in vars(value).items():
                    if is_ours(member) and value.__qualname__ == name != 'create_comm':
                        found[f'{module_name}.{name}.{attribute}'] = getattr(value, attribute)
    # This is the shell's own object, as it is in any IPython.
    del found['sys.displayhook']
    return found
found = find()
"""

# Loads each pickle in a Python without the kernel, and compares it with what the name means there.
CHECK_ELSEWHERE = """
import pickle, pkgutil, sys
for name, data in pickle.load(sys.stdin.buffer).items():
    expected = pkgutil.resolve_name(name if '.' in name else 'builtins.' + name)
    if pickle.loads(data) != expected:
        print(name)
"""


@pytest.fixture(scope="module")
def context(build, request):
    python = request.config.rootpath / ".tools/venv/bin/python"
    with checked_server(build, "--python", python) as server:
        context = server.new_context()
        assert context.run(FIND_REPLACEMENTS).error is None
        yield context


def test_the_search_finds_the_known_replacements(context):
    assert set(context.run("list(found)").main["json"]) >= {
        "PIL.Image.Image.show",
        "asyncio.base_events.BaseEventLoop.run_forever",
        "asyncio.run",
        "asyncio.set_event_loop",
        "builtins.input",
        "comm.create_comm",
        "getpass.getpass",
        "inspect.getfile",
        "matplotlib.figure.Figure.savefig",
        "matplotlib.use",
        "multiprocessing.connection.Pipe",
        "os.system",
    }


@pytest.mark.parametrize("library", ["pickle", "cloudpickle"])
def test_every_replacement_is_the_original_in_another_python(context, library):
    outcome = context.run(
        f"pickles = {{name: {library}.dumps(value) for name, value in found.items()}}\n"
        f"subprocess.run([sys.executable, '-c', {CHECK_ELSEWHERE!r}], input=pickle.dumps(pickles)).returncode"
    )
    assert (outcome.error, outcome.stdout, outcome.stderr, outcome.text) == (None, "", "", "0")


def test_a_joblib_task_can_use_the_streams_and_their_methods(context):
    outcome = context.run(
        "import joblib\nwrite, flush, errors, ask = sys.stdout.write, sys.stdout.flush, sys.stderr, input\n"
        "def task(): write('out'); flush(); print('err', file=errors, flush=True); return repr(ask)\n"
        "got = joblib.Parallel(2)([joblib.delayed(task)()])\n"
        "joblib.externals.loky.get_reusable_executor().shutdown(); got"
    )
    assert (outcome.stdout, outcome.stderr) == ("out", "err\n")
    assert outcome.text == "['<built-in function input>']"


def test_what_cannot_be_pickled_in_a_script_cannot_be_here(context):
    for name in ("sys.stdout", "sys.stdout.buffer", "sys.stderr.write"):
        assert context.run(f"pickle.dumps({name})").error["name"] == "TypeError"


def test_a_patched_module_keeps_a_plain_loader(context):
    assert context.run("pickle.loads(pickle.dumps(asyncio.__spec__)).name").text == "asyncio"


def test_a_replaced_builtin_does_not_become_a_method(context):
    code = "class A: run, read = os.system, open\nA().run('exit 0'), A().read(os.devnull).read()"
    assert context.run(code).text == "(0, '')"
