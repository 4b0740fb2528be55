"""Makes a build whose sandboxes run a script in place of `cellrun serve`, to inject its faults."""

import shutil

# `answer` gets each request's line, body and head, and the client's socket. It returns the raw
# response, or an iterable of its parts. The connection is then closed, so b"" just hangs up.
SCRIPT = r"""#!/usr/bin/python3
import contextlib, itertools, os, re, socket, sys
if sys.argv[1] == "gateway":
    os.execv(sys.argv[0] + "-gateway", sys.argv[1:])
def reply(status, text=""):
    return f"HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{text}".encode()
def answer(line, body, head, client):
    return ANSWER
print("the server has started", flush=True)
listener = socket.socket(fileno=3)
while True:
    with listener.accept()[0] as client, contextlib.suppress(OSError):
        head, _, body = client.recv(65536).partition(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        if length and len(body) < int(length[1]):
            body += client.recv(int(length[1]) - len(body), socket.MSG_WAITALL)
        response = answer(head.decode().partition("\r")[0], body.decode(), head.decode(), client)
        for part in [response] if isinstance(response, bytes) else response:
            client.sendall(part)
"""


def build_with_fake_server(build, directory, answer):
    """Fills `directory` with a build. `answer` is the expression that SCRIPT's `answer` returns."""
    directory.chmod(0o755)
    for program in ("cellrun-gateway", "cellrun-init", "cellrun-subreaper"):
        shutil.copy(build / program, directory)
    shutil.copytree(build / "gateway", directory / "gateway")
    (directory / "cellrun").write_text(SCRIPT.replace("ANSWER", answer))
    (directory / "cellrun").chmod(0o755)
    return directory
