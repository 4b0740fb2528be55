"""A Jupyter kernel that breaks the protocol on request, for the tests of kernel faults.

Usage: scripted_kernel.py CONNECTION_FILE

The kernel ignores SIGINT, and normally answers a cell by printing "out". The words of the cell's
code select the faults: "silence" sends nothing, "garbage" adds invalid messages, "forgery" signs
the reply with a wrong key, "no-reply" and "no-idle" omit that message, and "twice" repeats both.
"""

import json
import signal
import sys
from pathlib import Path

import zmq
from jupyter_client.session import Session

connection = json.loads(Path(sys.argv[1]).read_text())
session = Session(key=connection["key"].encode())
context = zmq.Context()
shell, iopub = context.socket(zmq.ROUTER), context.socket(zmq.PUB)
shell.bind(f"tcp://127.0.0.1:{connection['shell_port']}")
iopub.bind(f"tcp://127.0.0.1:{connection['iopub_port']}")
signal.signal(signal.SIGINT, signal.SIG_IGN)


def send_garbage(request):
    """Publishes malformed messages, output for another request, and a message of unknown type."""
    header = session.pack(session.msg_header("stream"))
    parent = session.pack(request["header"])
    iopub.send_multipart([b"no delimiter"])
    iopub.send_multipart([b"<IDS|MSG>", b"", b"{}"])
    for content in (b"{", b"[]", b"\xff", b'{"text": 5}', b"[" * 100_000):
        parts = [header, parent, b"{}", content]
        iopub.send_multipart([b"<IDS|MSG>", session.sign(parts), *parts])
    session.send(
        iopub,
        "stream",
        {"name": "stdout", "text": "another's"},
        parent=session.msg_header("execute_request"),
    )
    session.send(iopub, "no_such_type", {}, parent=request)


while True:
    route, request = session.recv(shell, mode=0)
    faults = request["content"].get("code", "").split()
    if "silence" in faults:
        continue
    session.send(iopub, "status", {"execution_state": "busy"}, parent=request)
    if "garbage" in faults:
        send_garbage(request)
    session.send(iopub, "stream", {"name": "stdout", "text": "out"}, parent=request)
    kind = request["msg_type"].replace("request", "reply")
    replier = Session(key=b"wrong") if "forgery" in faults else session
    for _ in range(0 if "no-reply" in faults else 1 + ("twice" in faults)):
        replier.send(shell, kind, {"status": "ok"}, parent=request, ident=route)
    for _ in range(0 if "no-idle" in faults else 1 + ("twice" in faults)):
        session.send(iopub, "status", {"execution_state": "idle"}, parent=request)
