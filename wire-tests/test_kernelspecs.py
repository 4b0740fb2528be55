"""Tests third-party kernels that the server finds through their Jupyter kernelspecs."""

import sys

import psutil

from harness.server import IPYKERNEL
from harness.waiting import wait_until


def test_a_spec_installed_after_the_start_works_by_its_name(server):
    spec = {"argv": IPYKERNEL, "language": "Python", "env": {"SHADE": "${HOME}/teal"}}
    server.environment.add_kernelspec("My-Kernel", spec | {"interrupt_mode": "message"})
    code = "import os, time; print(os.environ['SHADE'], flush=True); time.sleep(600)"
    stream = server.start(code, language="my-kernel")
    assert stream.read_until("stdout")["text"] == f"{server.environment.home}/teal\n"
    stream.disconnect()

    shell = server.run("type(get_ipython()).__module__", language="MY-KERNEL")
    assert (shell.text, shell.count) == ("ipykernel.zmqshell", 2)
    assert [context["language"] for context in server.contexts()] == [
        "python",
        "javascript",
        "my-kernel",
    ]


def test_env_vars_are_refused_for_a_kernel_of_an_unknown_language(server):
    server.environment.add_kernelspec("odd", {"argv": IPYKERNEL, "language": "other"})
    server.run("x = 1", language="odd")
    outcome = server.run("x = 2", language="odd", env_vars={"A": "b"})
    assert outcome.error["name"] == "VariablesUnsupported"
    assert server.run("x", language="odd").text == "1"


def test_child_output_is_not_duplicated_when_the_kernel_also_publishes_it(server):
    stream = server.start(
        "import os; os.system('echo child')\nwhile not os.path.exists('go'): pass",
        language="python3",
    )
    stream.read_until("stdout")
    (server.cwd / "go").touch()
    assert stream.finish().stdout == "child\n"


def test_a_kernel_that_cannot_start_says_why_and_leaves_nothing(server):
    server.environment.add_kernelspec("dies", {"argv": ["sh", "-c", "echo no licence >&2; exit 4"]})
    server.environment.add_kernelspec("absent", {"argv": ["no-such-program"]})
    server.environment.add_kernelspec("broken", {"argv": "python"})

    for language, status, cause in [
        ("dies", 500, "exited with status 4: no licence"),
        ("absent", 500, "cannot run no-such-program"),
        ("broken", 400, "broken/kernel.json: argv must be"),
    ]:
        reply = server.call("POST", "/contexts", {"language": language})
        assert (reply.status, cause in reply.text) == (status, True), reply.text
    error = server.run("1", language="dies").error
    assert (error["name"], "no licence" in error["value"]) == ("KernelStartError", True)
    assert len(server.contexts()) == 2


def test_a_context_whose_cwd_is_gone_works_again_once_it_is_back(server):
    (server.cwd / "work").mkdir()
    context = server.new_context(cwd="work")
    (server.cwd / "work").rmdir()
    reply = server.call("POST", f"/contexts/{context.id}/restart")
    assert (reply.status, "cannot enter" in reply.text) == (500, True)
    (server.cwd / "work").mkdir()
    assert context.run("1").text == "1"


SEND_WRONG_SIGNATURE = """
kernel = get_ipython().kernel
forger = type(kernel.session)(key=b"guess")
forged = {"name": "stdout", "text": "forged"}
forger.send(kernel.iopub_socket, "stream", forged, parent=kernel.get_parent())
print("signed")
"""


def test_a_wrongly_signed_message_is_dropped_and_logged(server):
    assert server.run(SEND_WRONG_SIGNATURE, language="python3").stdout == "signed\n"
    assert wait_until(lambda: "its signature is wrong" in server.log, "the drop is logged")


def test_prefix_is_the_environment_of_the_servers_python(server):
    argv = ["{prefix}/bin/python", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    server.environment.add_kernelspec("ir", {"argv": argv})
    for_stock_language = server.run("import sys; sys.orig_argv[0]", language="r")
    assert for_stock_language.text == f"{sys.prefix}/bin/python"


def test_the_server_seldom_wakes_while_a_slow_kernel_starts(server):
    def count_wakeups():
        threads = server.psutil_process.threads()
        return sum(psutil.Process(thread.id).num_ctx_switches().voluntary for thread in threads)

    server.environment.add_kernelspec(
        "slow", {"argv": ["sh", "-c", 'sleep 2; exec "$@"', "sh", *IPYKERNEL]}
    )
    server.wait_for_spares()
    before = count_wakeups()
    context = server.new_context(language="slow")
    assert count_wakeups() - before < 500
    assert context.run("1").text == "1"
