"""A small internet in network and mount namespaces of its own, from which no packet can leave.

Every address of it has the same servers:

    80, 443     HTTP and HTTPS; see `_Site`
    8000        an echo on TCP, and a recorder on UDP
    1080, 1081  a SOCKS5 proxy, without and with TLS

Its resolver knows NAMES and ADDRESS_LISTS, and answers for any other name with OTHER. Only the
proxy can resolve PROXY_ONLY_NAME.
"""

import contextlib
import ctypes
import hashlib
import io
import shutil
import socket
import socketserver
import ssl
import struct
import subprocess
import tempfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from harness.cutting_proxy import CuttingProxy
from harness.dns import serve_dns
from harness.gateway import Gateway
from harness.prerequisites import require_root

API, FILES, OTHER, PROXY = (f"203.0.113.{number}" for number in range(1, 5))
PRIVATE, LAN, HOST = "10.9.0.7", "192.168.7.7", "198.51.100.1"
NAMES = {
    "api.example.test": API,
    "files.example.test": FILES,
    "proxy.example.test": PROXY,
    "private.example.test": PRIVATE,
    "lan.example.test": LAN,
    "host.example.test": HOST,
    "loopback.example.test": "127.0.0.1",
}
PROXY_ONLY_NAME = "intranet.example.test"
ADDRESS_LISTS = {
    PROXY_ONLY_NAME: [],
    "mixed.example.test": [PRIVATE, API],
    "many.example.test": [*(f"203.0.113.{number}" for number in range(11, 19)), PRIVATE],
}
HOSTS_FILE = f"127.0.0.1 localhost\n{FILES} in-hosts.example.test\n"
CERTIFIED = [*NAMES, "other.example.test", "*.wild.example.test", "*.deep.wild.example.test"]
PROXY_USER, PROXY_PASSWORD = "me", "pass wörd"
COMMIT = "1" * 40

_CLONE_NEWNS, _CLONE_NEWNET = 0x20000, 0x40000000


@dataclass
class Request:
    """What a site has been asked. `address` is the one that it was reached at."""

    address: str
    path: str
    headers: object


def _make_wheel():
    files = {
        "greeter.py": "",
        "greeter-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1\n",
        "greeter-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greeter-1.dist-info/RECORD": "",
    }
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return output.getvalue()


class _Site(BaseHTTPRequestHandler):
    """A package index, a git repository, /zeros/SIZE, /last and an echo after an upgrade.

    Any other path gives the address that the site was reached at, and a POST its body's hash.
    """

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *arguments):
        pass

    def _reply(self, body, size=None):
        address = self.connection.getsockname()[0]
        self.server.internet.requests.append(Request(address, self.path, self.headers))
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(size or len(body or address)))
        self.end_headers()
        self.wfile.write(address.encode() if body is None else body)

    def do_GET(self):
        if self.headers["Upgrade"]:
            self.server.internet.requests.append(Request("", self.path, self.headers))
            head = b"HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
            self.connection.sendall(head)
            _copy(self.connection, self.connection)
            self.close_connection = True
        elif self.path == "/last":
            self._reply(None)
            self.wfile.flush()
            self.rfile.readline()  # the connection is closed when its next request has come
            self.close_connection = True
        elif self.path.startswith("/zeros/"):
            size, block = int(self.path.split("/")[2]), bytes(1 << 20)
            self._reply(b"", size)
            for start in range(0, size, len(block)):
                self.wfile.write(block[: size - start])
        else:
            pages = {
                "/simple/greeter/": b'<a href="/greeter-1-py3-none-any.whl">greeter</a>',
                "/greeter-1-py3-none-any.whl": self.server.internet.wheel,
                "/repo/info/refs": f"{COMMIT}\trefs/heads/main\n".encode(),
                "/repo/HEAD": b"ref: refs/heads/main\n",
            }
            self._reply(pages.get(self.path.partition("?")[0]))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self._reply(hashlib.sha256(body).hexdigest().encode())

    def do_TRACE(self):
        self._reply(str(self.headers).encode())


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


class _Echo(socketserver.BaseRequestHandler):
    def handle(self):
        _copy(self.request, self.request)


class _Socks(socketserver.StreamRequestHandler):
    rbufsize = 0

    def _read_counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def _log_in(self):
        self.rfile.read(1)
        if 2 not in self._read_counted():
            self.wfile.write(b"\5\xff")
            return False
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        given = (self._read_counted().decode(), self._read_counted().decode())
        is_right = given == (PROXY_USER, PROXY_PASSWORD)
        self.wfile.write(bytes([1, not is_right]))
        return is_right

    def handle(self):
        if not self._log_in():
            return
        is_name = self.rfile.read(4)[3] == 3
        host = self._read_counted().decode() if is_name else socket.inet_ntoa(self.rfile.read(4))
        [port] = struct.unpack("!H", self.rfile.read(2))
        self.server.internet.proxied.append(f"{host}:{port}")
        address = FILES if host == PROXY_ONLY_NAME else NAMES.get(host, host)
        with socket.create_connection((address, port)) as target:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            threading.Thread(target=_copy, args=[target, self.connection], daemon=True).start()
            _copy(self.connection, target)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 1024
    tls = None

    def finish_request(self, request, client):
        if self.tls is None:
            return super().finish_request(request, client)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with self.tls.wrap_socket(request, server_side=True) as encrypted:
            return super().finish_request(encrypted, client)

    def handle_error(self, request, client):
        pass  # the tests cut connections and refuse certificates


class Internet:
    """The namespaces belong to one thread. `inside` runs a function there.

    The servers record what reaches them in `requests`, `queries` and `proxied`.
    """

    def __init__(self):
        require_root()
        self.requests, self.queries, self.proxied = [], [], []
        self.wheel = _make_wheel()
        self._folder = Path(tempfile.mkdtemp(prefix="wire-internet-"))
        self._folder.chmod(0o755)
        self.ca_path = self._folder / "ca.pem"
        self._servers = []
        self._thread = ThreadPoolExecutor(1)
        self._make_certificates()
        self.inside(self._make_network)
        self.inside(self._start_servers)

    def inside(self, function, *arguments, **options):
        return self._thread.submit(function, *arguments, **options).result()

    def _make_certificates(self):
        request = "openssl req -x509 -newkey ec -pkeyopt group:P-256 -noenc"
        names = ",".join(f"DNS:{name}" for name in CERTIFIED)
        for words in (
            "-subj /CN=internet -keyout ca-key.pem -out ca.pem -addext keyUsage=keyCertSign",
            "-subj /CN=site -keyout key.pem -out site.pem -CA ca.pem -CAkey ca-key.pem "
            f"-addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
        ):
            command = f"{request} {words}".split()
            subprocess.run(command, cwd=self._folder, capture_output=True, check=True)

    def _make_network(self):
        assert ctypes.CDLL(None).unshare(_CLONE_NEWNET | _CLONE_NEWNS) == 0
        assert subprocess.check_output(["ip", "route"]) == b""
        (self._folder / "resolv.conf").write_text("nameserver 127.0.0.53\n")
        (self._folder / "hosts").write_text(HOSTS_FILE)
        for command in (
            "mount --make-rslave /",
            f"mount --bind {self._folder}/resolv.conf /etc/resolv.conf",
            f"mount --bind {self._folder}/hosts /etc/hosts",
            "ip link set lo up",
            "ip link add near type veth peer name far",
            "ip link set near up",
            "ip link set far up",
            f"ip address add {HOST} dev near",
            "ip route add default dev near",
            *(f"ip route add local {each} dev lo" for each in ("203.0.113.0/24", PRIVATE, LAN)),
        ):
            subprocess.run(command.split(), check=True)

    def _start_servers(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._folder / "site.pem", self._folder / "key.pem")
        handlers = {80: _Site, 443: _Site, 8000: _Echo, 1080: _Socks, 1081: _Socks}
        for port, handler in handlers.items():
            server = _Server(("", port), handler)
            server.internet, server.tls = self, tls if port in (443, 1081) else None
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            self._servers.append(server)
        self._udp = socket.socket(type=socket.SOCK_DGRAM)
        self._udp.bind(("", 8000))
        self._resolver = socket.socket(type=socket.SOCK_DGRAM)
        self._resolver.bind(("127.0.0.53", 53))
        threading.Thread(
            target=serve_dns, args=[self._resolver, self._resolve], daemon=True
        ).start()

    def _resolve(self, name):
        self.queries.append(name)
        return ADDRESS_LISTS.get(name, [NAMES.get(name, OTHER)])

    def take_datagrams(self):
        """Returns the texts that have come to UDP port 8000 since the last call."""
        texts = []
        with contextlib.suppress(BlockingIOError):
            while True:
                texts.append(self._udp.recv(99, socket.MSG_DONTWAIT).decode())
        return texts

    def start_gateway(self, build, *arguments, env=None, **options):
        """Starts a gateway that trusts the sites. Only `inside` can connect to it."""
        trust = dict.fromkeys(("SSL_CERT_FILE", "CURL_CA_BUNDLE"), str(self.ca_path))
        env = {"RES_OPTIONS": "", **trust, **(env or {})}
        return self.inside(Gateway, build, *arguments, env=env, **options)

    @contextlib.contextmanager
    def gateway(self, build, *arguments, **options):
        """Does the same as checked_gateway. Clients reach the gateway through a port outside."""
        with contextlib.closing(self.start_gateway(build, *arguments, **options)) as gateway:
            proxy = CuttingProxy(gateway.port, connect=self.connect)
            with contextlib.closing(proxy):
                gateway.url = gateway.options["api_url"] = gateway.options["sandbox_url"] = (
                    proxy.url
                )
                gateway.port = int(proxy.url.rpartition(":")[2])
                yield gateway
                if gateway.process.returncode is None:
                    gateway.stop()

    def connect(self, address):
        return self.inside(socket.create_connection, address)

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()
        with contextlib.suppress(OSError):  # it wakes the resolver, although it reports ENOTCONN
            self._resolver.shutdown(socket.SHUT_RD)
        self._udp.close()
        self._thread.shutdown()
        shutil.rmtree(self._folder)
