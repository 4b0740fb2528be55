"""A web server that the tests of ports run inside a sandbox, as `web_app.py HOST PORT`."""

import asyncio
import hashlib
import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.asyncio.server import serve

may_go_on = threading.Semaphore(0)
has_lost_client = threading.Event()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return getattr(type(self), "serve_" + self.path[1:], Handler.describe).__get__(self)

    def chunks(self):
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers["Content-Length"] or 0)
        while left:
            left -= len(chunk := self.rfile.read(min(left, 1 << 20)))
            yield chunk

    def reply(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def begin_stream(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        self.close_connection = True

    def describe(self):
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        seen = {"line": self.requestline, "headers": self.headers.items()}
        self.reply(json.dumps(seen | {"sha256": digest.hexdigest()}).encode())

    def serve_raw(self):
        """Sends the request's body back as the whole response."""
        self.wfile.write(b"".join(self.chunks()))
        self.close_connection = True

    def serve_echo(self):
        self.begin_stream()
        for chunk in self.chunks():
            self.wfile.write(chunk)

    def serve_events(self):
        self.begin_stream()
        for number in range(2):
            self.wfile.write(b"data: %d\n\n" % number)
            may_go_on.acquire()

    def serve_go_on(self):
        may_go_on.release()
        self.reply(b"")

    def serve_endless(self):
        has_lost_client.clear()
        self.begin_stream()
        try:
            while True:
                self.wfile.write(b"x" * 65536)
        except OSError:
            has_lost_client.set()

    def serve_await_lost_client(self):
        self.reply(str(has_lost_client.wait(30)).encode())

    def serve_refuse(self):
        self.reply(b"too large", 413)
        self.close_connection = True

    def log_message(self, *arguments):
        pass


async def echo_messages(connection):
    await connection.send(json.dumps(list(connection.request.headers.raw_items())))
    async for message in connection:
        if message == "close":
            await connection.close(4000, "as asked")
        else:
            await connection.send(message)


async def main(host, port):
    """Serves HTTP on `port`, and WebSockets on the next one."""
    ThreadingHTTPServer.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    ThreadingHTTPServer.request_queue_size = 128
    threading.Thread(target=ThreadingHTTPServer((host, port), Handler).serve_forever).start()
    async with serve(echo_messages, host, port + 1, max_size=None, subprotocols=["chat"]) as server:
        print("ready", flush=True)
        await server.serve_forever()


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
