"""Benchmarks of a sandbox's port through the gateway, against nginx as a reverse proxy.

On both sides, the server behind the proxy is another nginx.
"""

import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from bench.samples import Row, milliseconds, sample_interleaved
from harness.gateway import Gateway
from harness.nginx import PROGRAM, SETTINGS, nginx
from harness.previews import Preview
from harness.waiting import wait_until

SITE = "root {}; sendfile on; location = /small {{ return 200 ok; }}"


def start_site_in_sandbox(gateway):
    """Returns the preview of an nginx that has /small, and /large with 500 MB."""
    sandbox = gateway.create(timeout=3600)
    settings = SETTINGS.format(directory="/tmp", port=8000, directives=SITE.format("/tmp"))
    sandbox.files.write("nginx.conf", settings)
    sandbox.files.write("nginx", PROGRAM.read_bytes())
    sandbox.commands.run("truncate -s 500MB /tmp/large && chmod +x nginx")
    sandbox.commands.run("./nginx -e stderr -c ~/nginx.conf", background=True, timeout=0)
    preview = Preview(gateway, sandbox.get_host(8000))
    wait_until(lambda: preview.call("GET", "/small").status == 200, "nginx listens")
    return preview


def start_baseline(stack):
    """Returns the plain and the TLS port of an nginx that is a proxy for the same site."""
    site, proxy = (stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")) for _ in "ab")
    with Path(site, "large").open("wb") as large:
        large.truncate(500 * 10**6)
    site_port = stack.enter_context(nginx(site, SITE.format(site)))
    make_key = (
        "openssl req -x509 -newkey ec -pkeyopt group:P-256 -noenc -subj /O=x -keyout k -out c"
    )
    subprocess.run(make_key.split(), cwd=proxy, capture_output=True, check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        tls_port = probe.getsockname()[1]
    directives = f"""
        listen 127.0.0.1:{tls_port} ssl; ssl_certificate {proxy}/c; ssl_certificate_key {proxy}/k;
        keepalive_requests 100000;
        location / {{ proxy_pass http://127.0.0.1:{site_port}; proxy_max_temp_file_size 0; }}
    """
    return stack.enter_context(nginx(proxy, directives)), tls_port


def time_download(url):
    command = ["curl", "--fail", "--silent", "--insecure", "--output", "/dev/null", f"{url}/large"]
    return milliseconds(lambda: subprocess.run(command, check=True))


def time_small_request(connection):
    def request():
        connection.request("GET", "/small")
        assert connection.getresponse().read() == b"ok"

    return milliseconds(request)


def previews(build):
    with ExitStack() as stack:
        preview = start_site_in_sandbox(stack.enter_context(closing(Gateway(build, "--pool=0"))))
        plain_port, tls_port = start_baseline(stack)
        ours = stack.enter_context(preview.connect())
        theirs = stack.enter_context(closing(HTTPConnection("127.0.0.1", plain_port)))
        times = sample_interleaved(
            [partial(time_small_request, c) for c in (ours, theirs)], 2000, 20
        )
        yield Row("A small request to a preview, against nginx", "ms", *times)

        for scheme, port in (("http", plain_port), ("https", tls_port)):
            urls = f"{scheme}://{preview.host}", f"{scheme}://127.0.0.1:{port}"
            times = sample_interleaved([partial(time_download, url) for url in urls], 5)
            yield Row(f"500 MB from a preview over {scheme.upper()}, against nginx", "ms", *times)


BENCHMARKS = [previews]
