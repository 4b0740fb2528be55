"""A model behind OpenAI's API whose replies a test gives, one turn at a time.

It speaks Chat Completions and the Responses API, so each framework uses its own model client.
"""

import contextlib
import itertools
import json
import queue

from harness.mock_http import mock_http

# A framework can take this long to import on a busy machine.
TURN_TIMEOUT_S = 90


class HangUp(Exception):
    """The program has ended, so no more requests will come."""


class ScriptedModel:
    """The test's side of the conversation. Each method is one turn of the model."""

    def __init__(self):
        self._requests = queue.Queue()
        self._replies = queue.Queue()
        self._ids = itertools.count()
        self._request = None

    def call(self, tool, /, **arguments):
        """Calls a function tool, and returns the result that the framework sends back."""
        self._reply({"type": "function_call", "name": tool, "arguments": json.dumps(arguments)})
        return self.last_message()

    def call_custom(self, tool, text):
        """Calls a tool whose input is free text, and returns its result."""
        self._reply({"type": "custom_tool_call", "name": tool, "input": text})
        return self.last_message()

    def say(self, text):
        """Replies with text, which for most frameworks ends the run."""
        content = [{"type": "output_text", "text": text, "annotations": []}]
        self._reply({"type": "message", "role": "assistant", "content": content})

    def conversation(self):
        """Waits for the framework's next request, and returns all of it as JSON text."""
        return json.dumps(self._await_request())

    def last_message(self):
        """Waits for the framework's next request, and returns the content of its last message.

        The content is a string if it is all text, and else a list of parts.
        """
        request = self._await_request()
        message = (request.get("messages") or request["input"])[-1]
        content = message.get("content", message.get("output"))
        if isinstance(content, list) and all("text" in part for part in content):
            return "".join(part["text"] for part in content)
        return content

    def hang_up(self, reason):
        """Reports that the program has ended. A test that expects a request fails with `reason`."""
        self._requests.put(HangUp(reason))

    def await_hang_up(self):
        """Waits for the program to end, and fails if it sends another request instead."""
        with contextlib.suppress(HangUp):
            raise AssertionError(f"the agent has not finished: {self.last_message()}")

    def _await_request(self):
        if self._request is None:
            self._request = self._requests.get(timeout=TURN_TIMEOUT_S)
        if isinstance(self._request, HangUp):
            raise self._request
        return self._request

    def _reply(self, item):
        request = self._await_request()
        self._request = None
        number = next(self._ids)
        item |= {"id": f"item_{number}", "status": "completed"}
        if "name" in item:
            item["call_id"] = f"call_{number}"
        reply = _chat_completion(item) if "messages" in request else _response(item)
        self._replies.put((200, json.dumps(reply | {"id": f"reply_{number}", "model": "scripted"})))

    def _respond(self, _path, _headers, body):
        self._requests.put(json.loads(body))
        return self._replies.get()

    @contextlib.contextmanager
    def serve(self):
        """Serves the API on loopback, and yields its base URL."""
        with mock_http(self._respond) as url:
            try:
                yield f"{url}/v1"
            finally:
                self._replies.put((400, "the test has ended"))


def _response(item):
    return {"object": "response", "created_at": 0, "status": "completed", "output": [item]}


def _chat_completion(item):
    if item["type"] == "message":
        finish_reason, message = "stop", {"content": item["content"][0]["text"]}
    else:
        function = {"name": item["name"], "arguments": item["arguments"]}
        call = {"id": item["call_id"], "type": "function", "function": function}
        finish_reason, message = "tool_calls", {"content": None, "tool_calls": [call]}
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": message | {"role": "assistant"},
    }
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    return {"object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}
