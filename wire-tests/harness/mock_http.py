"""A scripted HTTP server on loopback. It stands in for envd, a model's API or a wrong server."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def mock_http(respond):
    """Serves GET and POST on a thread, and yields the server's URL.

    `respond(path, headers, body)` returns the status and the text of each response.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, text = respond(self.path, self.headers, body)
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", len(text.encode()))
                self.end_headers()
                self.wfile.write(text.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://localhost:{server.server_port}"
        finally:
            server.shutdown()
