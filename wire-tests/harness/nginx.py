"""Runs Debian's nginx on loopback, as a proxy in front of cellrun or as a benchmark's baseline."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from harness.prerequisites import require
from harness.waiting import wait_until

PROGRAM = Path(sys.prefix).parent / "nginx"
SETTINGS = """
daemon off; master_process off; pid {directory}/nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path {directory}; proxy_temp_path {directory}; fastcgi_temp_path {directory};
    uwsgi_temp_path {directory}; scgi_temp_path {directory};
    server {{ listen 127.0.0.1:{port}; {directives} }}
}}
"""


@contextmanager
def nginx(parent, directives):
    """Yields the port of an nginx with one `server` block. It keeps its files under `parent`."""
    require(PROGRAM.exists(), "nginx, which scripts/test unpacks")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    directory = Path(parent, "nginx")
    directory.mkdir()
    settings = directory / "nginx.conf"
    settings.write_text(SETTINGS.format(directory=directory, port=port, directives=directives))
    process = subprocess.Popen([PROGRAM, "-e", "stderr", "-c", settings])
    try:
        wait_until((directory / "nginx.pid").exists, "nginx listens")
        yield port
    finally:
        process.terminate()
        process.wait()
