"""Random actions on one server's files, commands and watchers.

Each action uses names of its own, and no injected fault is aimed at it, so each must succeed.
"""

import base64
import socket

from harness.waiting import wait_until
from harness.workspace import RpcStream

OCTET_STREAM = {"Content-Type": "application/octet-stream"}


def rpc(client, method, **message):
    return client.call("POST", method, message).json


def write(client, path, text):
    assert client.call("POST", f"/files?path={path}", text, client.headers | OCTET_STREAM).json


def start(client, script, headers=None):
    """Starts a command, and returns its stream and its pid."""
    message = {"process": {"cmd": "/bin/sh", "args": ["-c", script]}}
    stream = RpcStream(client, "/process.Process/Start", message, headers)
    return stream, next(stream)["start"]["pid"]


def round_trip_a_file(client, random, tag):
    """Writes a file, abandons a second upload to it and a download of it, and reads it back."""
    text = tag * random.choice([1, 1000, 100_000])
    write(client, tag, text)

    upload = client.connect()
    headers = client.headers | OCTET_STREAM | {"Content-Length": 2 * len(text)}
    upload.request("POST", f"/files?path={tag}", text.upper(), headers)
    if random.random() < 0.5:
        upload.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")  # a reset
    upload.close()
    download = client.connect()
    download.request("GET", f"/files?path={tag}", headers=client.headers)
    download.close()

    assert client.call("GET", f"/files?path={tag}").text == text
    rpc(client, "/filesystem.Filesystem/Remove", path=tag)


def run_a_command(client, random, tag):
    lines = random.choice([1, 10, 50_000])
    stream, pid = start(client, f"read line; yes $line | head -n {lines}")
    stdin = base64.b64encode(f"{tag}\n".encode()).decode()
    rpc(client, "/process.Process/SendInput", process={"pid": pid}, input={"stdin": stdin})
    assert (b"".join(stream.chunks()).decode(), stream.end_message) == (f"{tag}\n" * lines, {})


def end_an_endless_command(client, random, tag):
    """Ends a command by its timeout, or by a signal with or without its client connected."""
    how = random.choice(["timeout", "signal", "disconnect and signal"])
    headers = {"Connect-Timeout-Ms": str(random.randint(1, 100))} if how == "timeout" else None
    stream, pid = start(client, f"while :; do echo {tag}; sleep 0.01; done", headers)
    if how == "disconnect and signal":
        stream.close()
    if how != "timeout":
        rpc(client, "/process.Process/SendSignal", process={"pid": pid}, signal="SIGNAL_SIGKILL")
    if how != "disconnect and signal":
        assert set(b"".join(stream.chunks()).split()) <= {tag.encode()}
        assert ("error" in stream.end_message) == (how == "timeout")

    def is_listed():
        return pid in [each["pid"] for each in rpc(client, "/process.Process/List")["processes"]]

    wait_until(lambda: not is_listed(), "the command has ended")


def watch_a_directory(client, random, tag):
    rpc(client, "/filesystem.Filesystem/MakeDir", path=tag)
    stream = RpcStream(client, "/filesystem.Filesystem/WatchDir", {"path": tag})
    assert "start" in next(stream)
    write(client, f"{tag}/file", "x")
    assert next(stream)["filesystem"]["name"] == "file"
    stream.close()
    rpc(client, "/filesystem.Filesystem/Remove", path=tag)


def act_on_workspace(client, random, tag):
    actions = [round_trip_a_file, run_a_command, end_an_endless_command, watch_a_directory]
    random.choice(actions)(client, random, tag)
