"""A TCP proxy on loopback whose connections a test can cut, as a bad network would."""

import contextlib
import socket
import threading


class CuttingProxy:
    """Passes connections on to `port`. Each is cut after `limit` bytes of replies, if that is set."""

    def __init__(self, port, limit=None, connect=socket.create_connection):
        self.limit = limit
        self.connection_count = 0
        self._port = port
        self._connect = connect
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, sockets=None):
        for each in sockets or self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut([self._listener, *self._sockets])
        for each in (self._listener, *self._sockets):
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = self._connect(("127.0.0.1", self._port))
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                self._sockets += (client, server)
                self.connection_count += 1
                for direction in ((client, server, None), (server, client, self.limit)):
                    threading.Thread(target=self._copy, args=direction, daemon=True).start()

    def _copy(self, source, target, limit):
        left = limit or 2**62
        with contextlib.suppress(OSError):
            while data := source.recv(min(left, 65536)):
                target.sendall(data)
                left -= len(data)
        self.cut([source, target])
