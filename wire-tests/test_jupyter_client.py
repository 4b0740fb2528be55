"""Tests cellrun-python as a plain Jupyter kernel, driven by jupyter_client with no server."""

import sys

import pytest
import zmq
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from jupyter_client.session import Session

from harness.server import TempEnvironment
from harness.waiting import TIMEOUT_S, wait_until


class Kernel:
    """A running cellrun-python, with its jupyter_client `manager` and `client`."""

    def __init__(self, build, environment, transport, interrupt_mode, scheme="hmac-sha256"):
        argv = [
            str(build / "cellrun-python"),
            "--python",
            sys.executable,
            "-f",
            "{connection_file}",
        ]
        spec = {"argv": argv, "display_name": "x", "interrupt_mode": interrupt_mode}
        environment.add_kernelspec("ours", spec)
        specs = KernelSpecManager(kernel_dirs=[str(environment.kernelspecs)])
        self.manager = KernelManager(
            kernel_name="ours",
            kernel_spec_manager=specs,
            transport=transport,
            session=Session(signature_scheme=scheme),
            connection_file=str(environment.tmp / "connection.json"),
            ip=str(environment.tmp / "socket") if transport == "ipc" else "127.0.0.1",
        )
        self.log = environment.root / "kernel.log"
        with self.log.open("w") as log:
            self.manager.start_kernel(env=environment.env, cwd=environment.cwd, stderr=log)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(TIMEOUT_S)

    def next_reply(self):
        """Returns the content of the next shell reply.

        Replies to kernel_info are skipped, because wait_for_ready may have sent several requests.
        """
        while (message := self.client.get_shell_msg(timeout=TIMEOUT_S))[
            "msg_type"
        ] == "kernel_info_reply":
            pass
        return message["content"]

    def next_iopub(self, kind):
        """Returns the next IOPub message of type `kind`, and discards the messages before it."""
        while (message := self.client.get_iopub_msg(timeout=TIMEOUT_S))["msg_type"] != kind:
            pass
        return message

    def run(self, code, **options):
        """Runs a cell, and returns its reply's content and its IOPub messages."""
        messages = []
        reply = self.client.execute_interactive(
            code, output_hook=messages.append, timeout=TIMEOUT_S, **options
        )
        return reply["content"], messages


@pytest.fixture
def kernel(request, build):
    """A Kernel that must shut down cleanly after the test.

    An indirect parameter gives the transport, the interrupt mode and, optionally, the signature
    scheme.
    """
    environment = TempEnvironment()
    running = Kernel(build, environment, *getattr(request, "param", ("tcp", "signal")))
    try:
        yield running
        process = running.manager.provisioner.process
        running.client.shutdown()
        assert process.wait(TIMEOUT_S) == 0, running.log.read_text()
        assert environment.processes() == []
    finally:
        running.client.stop_channels()
        running.manager.shutdown_kernel(now=True)
        environment.remove()


def test_kernel_info(kernel):
    info = kernel.client.kernel_info(reply=True, timeout=TIMEOUT_S)["content"]
    assert (info["implementation"], info["language_info"]["name"]) == ("cellrun", "python")
    assert info["protocol_version"].startswith("5.")


def test_execute(kernel):
    reply, messages = kernel.run("print('hi'); x = 6; x * 7", user_expressions={"y": "x + 1"})
    assert [m["msg_type"] for m in messages] == [
        "status",
        "execute_input",
        "stream",
        "execute_result",
        "status",
    ]
    assert messages[3]["content"] == {
        "execution_count": 1,
        "data": {"text/plain": "42"},
        "metadata": {},
    }
    assert (reply["status"], reply["execution_count"]) == ("ok", 1)
    assert reply["user_expressions"]["y"]["data"] == {"text/plain": "7"}

    reply, messages = kernel.run("x", silent=True)
    assert ([m["msg_type"] for m in messages], reply["execution_count"]) == (["status"] * 2, 1)


@pytest.mark.parametrize(
    "kernel", [("tcp", "signal"), ("ipc", "message", "hmac-blake2b")], indirect=True
)
def test_an_interrupt_ends_the_cell_and_aborts_those_behind_it(kernel):
    kernel.manager.interrupt_kernel()  # An interrupt between cells must do nothing.
    wait_until(lambda: kernel.run("kept = 1")[0]["status"] == "ok", "a cell runs")
    kernel.client.execute("import time; print('started'); time.sleep(600)")
    kernel.client.execute("kept = 2")
    kernel.next_iopub("stream")
    kernel.manager.interrupt_kernel()
    assert kernel.next_reply()["ename"] == "KeyboardInterrupt"
    assert kernel.next_reply()["status"] == "aborted"
    assert kernel.run("assert kept == 1")[0]["status"] == "ok"


def test_a_cell_sent_after_a_failure_was_seen_is_never_aborted(kernel):
    for _ in range(100):
        kernel.client.execute("1 / 0")
        assert kernel.next_reply()["status"] == "error"


def test_stdin(kernel):
    kernel.client.execute("import getpass; input('name? ') + getpass.getpass()", allow_stdin=True)
    for question, answer in [(("name? ", False), "é"), (("Password: ", True), "pw")]:
        asked = kernel.client.get_stdin_msg(timeout=TIMEOUT_S)["content"]
        assert (asked["prompt"], asked["password"]) == question
        kernel.client.input(answer)
    assert kernel.next_iopub("execute_result")["content"]["data"] == {"text/plain": "'épw'"}
    assert kernel.next_reply()["status"] == "ok"

    kernel.client.execute("input()", allow_stdin=True)
    kernel.client.get_stdin_msg(timeout=TIMEOUT_S)
    kernel.manager.interrupt_kernel()
    assert kernel.next_reply()["ename"] == "KeyboardInterrupt"


def test_heartbeat_and_shutdown_while_a_cell_runs(kernel):
    kernel.client.execute("print('started')\nwhile True: pass")
    kernel.next_iopub("stream")
    with kernel.manager.connect_hb() as socket:
        socket.send(b"ping")
        assert socket.poll(TIMEOUT_S * 1000, zmq.POLLIN)
        assert socket.recv() == b"ping"


def test_the_first_cell_waits_for_a_client_that_subscribes_late(kernel):
    kernel.client.stop_channels()
    kernel.manager.restart_kernel(now=True, stderr=None)
    kernel.client = kernel.manager.client()  # Each channel connects when it is first used.
    kernel.client.kernel_info(reply=True, timeout=TIMEOUT_S)
    kernel.client.execute("6 * 7")
    assert not kernel.client.shell_channel.socket.poll(100)
    assert kernel.next_iopub("execute_result")["content"]["data"] == {"text/plain": "42"}


def test_a_wrongly_signed_request_is_dropped_and_logged(kernel):
    socket = kernel.client.shell_channel.socket
    Session(key=b"guess").send(socket, "execute_request", {"code": "forged = True"})
    assert kernel.run("assert 'forged' not in dir()")[0]["execution_count"] == 1
    assert "its signature is wrong" in kernel.log.read_text()


ECHO_TARGET = """
import comm
def opened(channel, request):
    channel.on_msg(lambda m: (print('got'), channel.send(m['content']['data'], buffers=m['buffers'])))
comm.get_comm_manager().register_target('echo', opened)
"""


def test_comms(kernel):
    def send(kind, content, buffers=None):
        socket = kernel.client.shell_channel.socket
        return kernel.client.session.send(socket, kind, content, buffers=buffers)["msg_id"]

    def open_comms():
        return kernel.client.comm_info(reply=True, timeout=TIMEOUT_S)["content"]["comms"]

    send("comm_open", {"comm_id": "early", "target_name": "echo", "data": {}})
    assert kernel.next_iopub("comm_close")["content"]["comm_id"] == "early"

    kernel.run(ECHO_TARGET)
    send("comm_open", {"comm_id": "c", "target_name": "echo", "data": {}})
    sent = send("comm_msg", {"comm_id": "c", "data": {"n": 1}}, [b"\0\xff"])
    assert kernel.next_iopub("stream")["parent_header"]["msg_id"] == sent
    echo = kernel.next_iopub("comm_msg")
    assert (echo["content"]["data"], [*map(bytes, echo["buffers"])]) == ({"n": 1}, [b"\0\xff"])
    assert open_comms() == {"c": {"target_name": "echo"}}
    send("comm_close", {"comm_id": "c", "data": {}})
    assert open_comms() == {}


def test_completion_counts_characters_and_a_bad_request_gets_an_error(kernel):
    kernel.run("größe = 1")
    reply = kernel.client.complete("'😀'; grö", reply=True, timeout=TIMEOUT_S)["content"]
    assert (reply["matches"], reply["cursor_start"], reply["cursor_end"]) == (["größe"], 5, 8)
    kernel.client.session.send(kernel.client.shell_channel.socket, "inspect_request", {})
    assert kernel.next_reply()["status"] == "error"
