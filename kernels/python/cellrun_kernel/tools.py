"""Gives a cell its request's globals, and a function for each of the application's tools."""

import inspect
import json
import keyword
import os
from collections.abc import Callable
from typing import Any

from cellrun_kernel import tool_connection

_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}
_ABSENT = object()


def _as_dict(value: Any) -> dict[str, Any]:
    """The server does not check a schema, so any part of one may have the wrong type."""
    return value if isinstance(value, dict) else {}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _annotation(schema: dict[str, Any]) -> Any:
    if schema.get("contentEncoding") == "base64":
        return bytes
    known = [_TYPES[name] for name in _TYPES if name in _as_list(schema.get("type"))]
    if len(known) != 1:
        return inspect.Parameter.empty
    return known[0] | None if "null" in _as_list(schema["type"]) else known[0]


def _make_signature(schema: Any) -> inspect.Signature:
    """Returns a parameter for each property, in their order. Only the application checks a call."""
    parameter = inspect.Parameter
    properties = _as_dict(schema).get("properties")
    if not isinstance(properties, dict) or not all(
        name.isidentifier() and not keyword.iskeyword(name) for name in properties
    ):
        return inspect.signature(lambda *args, **kwargs: None)

    required = _as_list(schema.get("required"))
    kind: Any = parameter.POSITIONAL_OR_KEYWORD
    parameters: list[inspect.Parameter] = []
    for name, member in properties.items():
        default = parameter.empty if name in required else _as_dict(member).get("default")
        if name in required and parameters and parameters[-1].default is not parameter.empty:
            kind = parameter.KEYWORD_ONLY
        annotation = _annotation(_as_dict(member))
        parameters.append(parameter(name, kind, default=default, annotation=annotation))
    return inspect.Signature(parameters)


def _make_docstring(tool: dict[str, Any]) -> str | None:
    properties = _as_dict(_as_dict(tool.get("parameters")).get("properties"))
    described = [
        f"    {name}: {member['description']}"
        for name, member in properties.items()
        if "description" in _as_dict(member)
    ]
    parts = [tool.get("description"), "\n".join(["Args:", *described]) if described else None]
    return "\n\n".join(filter(None, parts)) or None


def _make_function(tool: dict[str, Any]) -> Callable[..., Any]:
    name = tool["name"]

    def call(*args: Any, **kwargs: Any) -> Any:
        future = tool_connection.start_call(name, args, kwargs)
        try:
            error = future.exception()  # `result` would add its own frames to the traceback
        finally:
            future.cancel()
        if error is not None:
            raise error
        return future.result()

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        import asyncio

        return await asyncio.wrap_future(tool_connection.start_call(name, args, kwargs))

    signature, docstring = _make_signature(tool.get("parameters")), _make_docstring(tool)
    function: Any
    for function, qualified_name in ((call, name), (call_async, f"{name}.call_async")):
        function.__name__, function.__qualname__ = qualified_name.split(".")[-1], qualified_name
        function.__module__, function.__doc__ = "__main__", docstring
        function.__signature__, function.__annotations__ = signature, {}
    vars(call)["call_async"] = call_async
    return call


class CellTools:
    """Defines each cell's tools. They stay defined until the next cell, for completion and help."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._tools: list[dict[str, Any]] = []
        self._definitions: dict[str, Any] = {}
        self._replaced: dict[str, Any] = {}  # the variables that the definitions have hidden

    def begin_cell(self, globals_json: bytes | None, tools_json: bytes | None) -> None:
        self._remove_definitions()
        if tools_json:
            metadata = json.loads(tools_json)
            os.environ[tool_connection.SOCKET_VARIABLE] = metadata["socket"]
            self._add_definitions(metadata["tools"])
        if globals_json:
            self._shell.user_ns.update(tool_connection.decode(globals_json))

    def end_cell(self) -> None:
        os.environ.pop(tool_connection.SOCKET_VARIABLE, None)
        tool_connection.disconnect()

    def _add_definitions(self, tools: list[dict[str, Any]]) -> None:
        if tools != self._tools:
            self._tools = tools
            self._definitions = {tool["name"]: _make_function(tool) for tool in tools}
            self._definitions["ToolError"] = tool_connection.ToolError
            self._shell.tool_definitions = self._definitions
        namespace = self._shell.user_ns
        self._replaced = {name: namespace.get(name, _ABSENT) for name in self._definitions}
        namespace.update(self._definitions)

    def _remove_definitions(self) -> None:
        namespace = self._shell.user_ns
        for name, replaced in self._replaced.items():
            if namespace.get(name) is not self._definitions[name]:
                continue
            if replaced is _ABSENT:
                del namespace[name]
            else:
                namespace[name] = replaced
        self._replaced = {}
