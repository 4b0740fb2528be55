"""A client of Jupyter's kernel API, with both of the WebSocket's framings."""

import itertools
import json
import struct
import uuid
from dataclasses import dataclass

from websockets.sync.client import connect

from harness.client import Client
from harness.waiting import TIMEOUT_S

V1 = "v1.kernel.websocket.jupyter.org"
_PARTS = ("header", "parent_header", "metadata", "content")


def encode(message, is_v1):
    buffers = message.get("buffers") or []
    if is_v1:
        parts = [message["channel"].encode(), *(json.dumps(message[p]).encode() for p in _PARTS)]
        parts += buffers
        offsets = list(itertools.accumulate(map(len, parts), initial=8 * (len(parts) + 2)))
        return struct.pack(f"<{len(offsets) + 1}Q", len(offsets), *offsets) + b"".join(parts)
    if not buffers:
        return json.dumps(message)
    parts = [json.dumps({k: v for k, v in message.items() if k != "buffers"}).encode(), *buffers]
    offsets = list(itertools.accumulate(map(len, parts[:-1]), initial=4 * (len(parts) + 1)))
    return struct.pack(f">{len(parts) + 1}I", len(parts), *offsets) + b"".join(parts)


def decode(frame, is_v1):
    if isinstance(frame, str):
        return json.loads(frame)
    order, code = ("<", "Q") if is_v1 else (">", "I")
    [count] = struct.unpack_from(order + code, frame)
    offsets = struct.unpack_from(f"{order}{count + 1}{code}", frame)[1:]
    ends = offsets[1:] if is_v1 else (*offsets[1:], len(frame))
    parts = [frame[start:end] for start, end in zip(offsets, ends, strict=False)]
    if not is_v1:
        return json.loads(parts[0]) | {"buffers": parts[1:]}
    message = dict(zip(_PARTS, map(json.loads, parts[1:5]), strict=True))
    return message | {"channel": parts[0].decode(), "buffers": parts[5:]}


def type_of(message):
    return message["header"]["msg_type"]


@dataclass
class Answer:
    """The messages that one request has caused."""

    messages: list

    def contents(self, kind):
        return [each["content"] for each in self.messages if type_of(each) == kind]

    @property
    def reply(self):
        return next(each["content"] for each in self.messages if type_of(each).endswith("_reply"))

    @property
    def stdout(self):
        return "".join(each["text"] for each in self.contents("stream") if each["name"] == "stdout")

    @property
    def text(self):
        assert self.reply["status"] == "ok", self.reply
        return next((each["data"]["text/plain"] for each in self.contents("execute_result")), None)


class Socket:
    """One WebSocket to a kernel. `received` has every message that has been read."""

    def __init__(self, url, is_v1=False, **options):
        subprotocols = [V1] if is_v1 else None
        options = {"max_size": None, "compression": None, "proxy": None} | options
        self.raw = connect(url, subprotocols=subprotocols, **options).__enter__()
        assert self.raw.subprotocol == (V1 if is_v1 else None)
        self._is_v1 = is_v1
        self.received = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.raw.close()

    def send(self, kind, channel="shell", buffers=(), **content):
        """Sends a message, and returns its id."""
        header = {"msg_id": uuid.uuid4().hex, "msg_type": kind, "session": "test", "username": ""}
        header |= {"version": "5.3", "date": "2026-01-01T00:00:00.000000Z"}
        message = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
        self.raw.send(encode(message | {"channel": channel, "buffers": list(buffers)}, self._is_v1))
        return header["msg_id"]

    def read(self):
        self.received.append(decode(self.raw.recv(TIMEOUT_S), self._is_v1))
        return self.received[-1]

    def read_until(self, kind):
        while type_of(message := self.read()) != kind:
            pass
        return message

    def finish(self, request_id, has_reply=True):
        """Reads until the request has had its reply and its idle status."""
        messages, is_idle, awaits_reply = [], False, has_reply
        earlier = iter(list(self.received))
        while awaits_reply or not is_idle:
            message = next(earlier, None) or self.read()
            if message["parent_header"].get("msg_id") == request_id:
                messages.append(message)
                is_idle |= message["content"].get("execution_state") == "idle"
                awaits_reply &= not type_of(message).endswith("_reply")
        return Answer(messages)

    def start(self, code, **content):
        return self.send("execute_request", code=code, **{"silent": False} | content)

    def run(self, code, **content):
        return self.finish(self.start(code, **content))

    def ask(self, kind, **content):
        return self.finish(self.send(kind, **content)).reply


class Jupyter(Client):
    """The REST routes of a server, a gateway, or with `base` one of a gateway's sandboxes."""

    def __init__(self, port, token=None, base=""):
        super().__init__("127.0.0.1", port)
        self.url = f"http://127.0.0.1:{port}{base}"
        self.token = token
        self.headers = {"Authorization": f"token {token}"} if token else {}
        self._base = base

    def api(self, method, path, body=None, status=200):
        reply = self.call(method, f"{self._base}/api{path}", body)
        assert reply.status == status, reply.text
        return json.loads(reply.text) if reply.text else None

    def new_kernel(self, **body):
        return self.api("POST", "/kernels", body or None, 201)["id"]

    def delete_kernel(self, kernel_id):
        self.api("DELETE", f"/kernels/{kernel_id}", status=204)

    def socket_url(self, kernel_id):
        return f"ws{self.url.removeprefix('http')}/api/kernels/{kernel_id}/channels"

    def open(self, kernel_id, query="", **options):
        return Socket(
            self.socket_url(kernel_id) + query, additional_headers=self.headers, **options
        )
