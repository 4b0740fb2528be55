"""A client for the interpreter API over raw HTTP, with no SDK in between.

`Server` and `Gateway` extend `Client`. Every event stream that is read is also checked against the
rules of the wire format, so every test checks those rules.
"""

import http.client
import json
import socket
from dataclasses import dataclass

from harness.waiting import TIMEOUT_S


def _reject_non_json_constant(name):
    """Fails on NaN and Infinity, which Python's JSON parser would otherwise accept."""
    raise AssertionError(f"{name} is not JSON")


@dataclass
class Reply:
    """A complete HTTP response."""

    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        """The parsed body. Fails the test unless the status is 200."""
        assert self.status == 200, self.text
        return json.loads(self.text)


@dataclass
class Outcome:
    """All the events of one finished cell, with shortcuts to the parts that tests compare."""

    events: list

    def events_of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def stdout(self):
        return "".join(event["text"] for event in self.events_of("stdout"))

    @property
    def stderr(self):
        return "".join(event["text"] for event in self.events_of("stderr"))

    @property
    def results(self):
        return self.events_of("result")

    @property
    def main(self):
        """The result event for the cell's last expression, or {} if there is none."""
        return next((result for result in self.results if result["is_main_result"]), {})

    @property
    def text(self):
        """The main result's text, or None. Fails the test if the cell ended with an error."""
        assert self.error is None, self.error
        return self.main.get("text")

    @property
    def error(self):
        """The error event, or None."""
        return next(iter(self.events_of("error")), None)

    @property
    def count(self):
        """The cell's execution count."""
        return self.events_of("number_of_executions")[0]["execution_count"]


class Stream:
    """A stream of events. The constructor returns when the response headers arrive.

    It posts `body` to /execute, or else gets `path`. The attribute `path` is the execution's.
    """

    def __init__(self, connection, body, headers, path=None):
        self._connection = connection
        if path is None:
            connection.request("POST", "/execute", json.dumps(body), headers)
        else:
            connection.request("GET", path, None, headers)
        self._socket = connection.sock
        self._response = connection.getresponse()
        assert self._response.status == 200, self._response.read()
        self.headers = self._response.headers
        self.path = f"/executions/{self.headers['X-Execution-Id']}"
        self.events = []

    def read(self):
        """Reads, records and returns the next event. Returns None at the end of the response."""
        line = self._response.readline()
        if not line:
            return None
        assert line.isascii()
        assert line.endswith(b"}\n")
        self.events.append(json.loads(line, parse_constant=_reject_non_json_constant))
        return self.events[-1]

    def read_until(self, kind):
        """Returns the next event of type `kind`. Fails the test if the cell ends first."""
        while (event := self.read())["type"] != kind:
            assert event["type"] != "end_of_execution", self.events
        return event

    def finish(self):
        """Reads to the end, checks the order of the events, and returns them as an Outcome."""
        while self.read():
            pass
        self._connection.close()
        kinds = [event["type"] for event in self.events if event["type"] != "keepalive"]
        assert kinds.index("end_of_execution") == len(kinds) - 1
        assert "number_of_executions" not in kinds[1:]
        assert kinds.count("error") <= 1
        return Outcome(self.events)

    def disconnect(self):
        """Drops the connection, which interrupts or dequeues the cell unless it is detached."""
        self._socket.shutdown(socket.SHUT_RDWR)
        self._response.close()
        self._connection.close()


class Client:
    """Sends requests to one host and port, each on a new connection."""

    def __init__(self, host, port):
        self.host = host
        self.port = port
        self.headers = {}  # Sent with every request that does not give its own headers.

    def connect(self):
        return http.client.HTTPConnection(self.host, self.port, timeout=TIMEOUT_S)

    def call(self, method, path, body=None, headers=None):
        """Sends one request and returns its Reply. A dict body is sent as JSON."""
        connection = self.connect()
        try:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, data, self.headers if headers is None else headers)
            response = connection.getresponse()
            return Reply(
                response.status, response.headers, response.read().decode(errors="replace")
            )
        finally:
            connection.close()

    def start(self, code, **fields):
        """Submits a cell and returns its Stream. `fields` are added to the request's body."""
        return Stream(self.connect(), {"code": code, **fields}, self.headers)

    def run(self, code, **fields):
        """Runs a cell to its end and returns its Outcome."""
        return self.start(code, **fields).finish()

    def attach(self, stream, after=None):
        """Returns a new Stream of the events of another one's execution."""
        query = "" if after is None else f"?after={after}"
        return Stream(self.connect(), None, self.headers, f"{stream.path}/events{query}")

    def answer(self, stream, call, **outcome):
        """Answers a tool_call event with `value` or `error`, and returns the Reply."""
        body = {"call_id": call["call_id"], **outcome}
        return self.call("POST", f"{stream.path}/tool-results", body)

    def contexts(self, language=None):
        listed = self.call("GET", "/contexts").json
        return [context for context in listed if language in (None, context["language"])]

    def new_context(self, **fields):
        return Context(self, self.call("POST", "/contexts", fields).json["id"])


@dataclass
class Context:
    """One context of a server, addressed by its id."""

    client: Client
    id: str

    def start(self, code, **fields):
        return self.client.start(code, context_id=self.id, **fields)

    def run(self, code, **fields):
        return self.start(code, **fields).finish()

    def post(self, action, **body):
        """Posts to /contexts/{id}/{action} and returns the Reply, whatever its status."""
        return self.client.call("POST", f"/contexts/{self.id}/{action}", body)

    def status(self):
        return self.client.call("GET", f"/contexts/{self.id}").json

    def pid(self):
        """Runs a cell to find the kernel's process id. Works only in a Python context."""
        return int(self.run("__import__('os').getpid()").text)

    def fork(self):
        return Context(
            self.client, self.client.call("POST", f"/contexts/{self.id}/fork").json["id"]
        )

    def restart(self):
        assert self.client.call("POST", f"/contexts/{self.id}/restart").json is None

    def delete(self):
        assert self.client.call("DELETE", f"/contexts/{self.id}").json is None
