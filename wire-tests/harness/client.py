"""The interpreter API over raw HTTP. Every event read is checked against the wire's rules."""

import http.client
import json
import socket
from dataclasses import dataclass

from harness.waiting import TIMEOUT_S


def _reject_non_json_constant(name):
    raise AssertionError(f"{name} is not JSON")


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        assert self.status == 200, self.text
        return json.loads(self.text)


@dataclass
class Outcome:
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
        return next((result for result in self.results if result["is_main_result"]), {})

    @property
    def text(self):
        assert self.error is None, self.error
        return self.main.get("text")

    @property
    def error(self):
        return next(iter(self.events_of("error")), None)

    @property
    def count(self):
        return self.events_of("number_of_executions")[0]["execution_count"]


class Stream:
    """One /execute request whose header has come."""

    def __init__(self, connection, body, headers):
        self._connection = connection
        connection.request("POST", "/execute", json.dumps(body), headers)
        self._socket = connection.sock
        self._response = connection.getresponse()
        assert self._response.status == 200, self._response.read()
        self.events = []

    def _read(self):
        line = self._response.readline()
        if not line:
            return None
        assert line.isascii()
        assert line.endswith(b"}\n")
        self.events.append(json.loads(line, parse_constant=_reject_non_json_constant))
        return self.events[-1]

    def read_until(self, kind):
        while (event := self._read())["type"] != kind:
            assert event["type"] != "end_of_execution", self.events
        return event

    def finish(self):
        while self._read():
            pass
        self._connection.close()
        kinds = [event["type"] for event in self.events if event["type"] != "keepalive"]
        assert kinds.index("end_of_execution") == len(kinds) - 1
        assert "number_of_executions" not in kinds[1:]
        assert kinds.count("error") <= 1
        return Outcome(self.events)

    def disconnect(self):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._response.close()
        self._connection.close()


class Client:
    def __init__(self, host, port):
        self.host = host
        self.port = port
        self.headers = {}  # sent with each request, unless it gives its own

    def connect(self):
        return http.client.HTTPConnection(self.host, self.port, timeout=TIMEOUT_S)

    def call(self, method, path, body=None, headers=None):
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
        return Stream(self.connect(), {"code": code, **fields}, self.headers)

    def run(self, code, **fields):
        return self.start(code, **fields).finish()

    def contexts(self, language=None):
        listed = self.call("GET", "/contexts").json
        return [context for context in listed if language in (None, context["language"])]

    def new_context(self, **fields):
        return Context(self, self.call("POST", "/contexts", fields).json["id"])


@dataclass
class Context:
    client: Client
    id: str

    def start(self, code, **fields):
        return self.client.start(code, context_id=self.id, **fields)

    def run(self, code, **fields):
        return self.start(code, **fields).finish()

    def post(self, action, **body):
        return self.client.call("POST", f"/contexts/{self.id}/{action}", body)

    def status(self):
        return self.client.call("GET", f"/contexts/{self.id}").json

    def pid(self):
        return int(self.run("__import__('os').getpid()").text)

    def fork(self):
        return Context(
            self.client, self.client.call("POST", f"/contexts/{self.id}/fork").json["id"]
        )

    def restart(self):
        assert self.client.call("POST", f"/contexts/{self.id}/restart").json is None

    def delete(self):
        assert self.client.call("DELETE", f"/contexts/{self.id}").json is None
