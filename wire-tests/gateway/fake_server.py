"""Makes a build whose sandboxes run a script in place of `cellrun serve`, to inject its faults."""

import shutil

# `answer` gets each request's line and body, and returns the raw response. The connection is closed
# afterwards, so b"" hangs up without a reply.
SCRIPT = r"""#!/usr/bin/python3
import os, re, socket, sys
if sys.argv[1] == "gateway":
    os.execv(sys.argv[0] + "-gateway", sys.argv[1:])
def reply(status, text=""):
    return f"HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{text}".encode()
def answer(line, body):
    return ANSWER
print("the server has started", flush=True)
listener = socket.socket(fileno=3)
while True:
    with listener.accept()[0] as client:
        head, _, body = client.recv(65536).partition(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        while length and len(body) < int(length[1]):
            body += client.recv(65536)
        client.sendall(answer(head.decode().splitlines()[0], body.decode()))
"""


def build_with_fake_server(build, directory, answer):
    """Fills `directory` with a build. `answer` is a Python expression in `line` and `body`."""
    directory.chmod(0o755)
    for program in ("cellrun-gateway", "cellrun-subreaper"):
        shutil.copy(build / program, directory)
    shutil.copytree(build / "gateway", directory / "gateway")
    (directory / "cellrun").write_text(SCRIPT.replace("ANSWER", answer))
    (directory / "cellrun").chmod(0o755)
    return directory
