"""Describes the application's functions to the server, and checks the arguments that cells send."""

import contextlib
import inspect
import json
import types
import typing
from collections import abc
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Tools = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]

_JSON_TYPES: dict[Any, str] = {
    str: "string",
    bytes: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
    **dict.fromkeys((list, tuple, abc.Sequence, abc.Iterable), "array"),
    **dict.fromkeys((dict, abc.Mapping), "object"),
}
_SYNONYMS: dict[Any, Any] = {types.UnionType: typing.Union, None: type(None)}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def _split(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Returns an annotation's class or typing.Union, and what is in its brackets."""
    origin = typing.get_origin(annotation) or annotation
    if origin is typing.Annotated:
        return _split(typing.get_args(annotation)[0])
    if typing.is_typeddict(origin):
        return dict, ()
    if not isinstance(origin, abc.Hashable):
        return Any, ()
    return _SYNONYMS.get(origin, origin), typing.get_args(annotation)


def _fits(value: Any, annotation: Any) -> bool:
    """Returns whether a value has the annotated type. A type that JSON lacks accepts any value."""
    origin, inner = _split(annotation)
    if origin is typing.Union:
        return any(_fits(value, choice) for choice in inner)
    if origin is typing.Literal:
        return any(type(value) is type(choice) and value == choice for choice in inner)
    match _JSON_TYPES.get(origin):
        case None:
            return True
        case "number":
            return type(value) in (int, float)
        case "array" if type(value) is list and origin is tuple and inner and ... not in inner:
            return len(value) == len(inner) and all(map(_fits, value, inner))
        case "array":
            return type(value) is list and (not inner or all(_fits(v, inner[0]) for v in value))
        case "object":
            return type(value) is dict and (
                not inner or all(_fits(item, inner[-1]) for item in value.values())
            )
    return type(value) is origin


def _schema(annotation: Any) -> dict[str, Any]:
    origin, inner = _split(annotation)
    choices = [origin]
    if origin is typing.Union:
        choices = [_split(choice)[0] for choice in inner]
    elif origin is typing.Literal:
        choices = [type(choice) for choice in inner]
    names = list(dict.fromkeys(_JSON_TYPES.get(choice) for choice in choices))
    if None in names:
        return {}
    schema: dict[str, Any] = {"type": names if len(names) > 1 else names[0]}
    if bytes in choices and str not in choices:
        schema["contentEncoding"] = "base64"
    return schema


def _evaluate(annotation: Any, function: Callable[..., Any]) -> Any:
    """Resolves an annotation that is a string. One that cannot be resolved accepts any value."""
    if not isinstance(annotation, str):
        return annotation
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    scope = getattr(inspect.getmodule(inspect.unwrap(function)), "__dict__", {})
    try:
        return typing.get_type_hints(holder, getattr(function, "__globals__", scope))["it"]
    except Exception:
        return Any


class Tool:
    """One of the application's functions, under the name that cells know it by."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # some built-in functions have none
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        parameters = self._signature.parameters
        self._types = {
            key: _evaluate(each.annotation, function) for key, each in parameters.items()
        }

    def describe(self) -> dict[str, Any]:
        """Returns the tool as /execute takes it."""
        everything = self._signature.parameters.values()
        named = [each for each in everything if each.kind not in _VARIADIC]
        properties = {each.name: _schema(self._types[each.name]) for each in named}
        for each in named:
            with contextlib.suppress(TypeError, ValueError):  # no default, or not one in JSON
                properties[each.name]["default"] = json.loads(
                    json.dumps(each.default, allow_nan=False)
                )
        required = [each.name for each in named if each.default is each.empty]
        schema = {"type": "object", "properties": properties, "required": required}
        return {
            "name": self.name,
            "description": inspect.getdoc(self.function),
            "parameters": schema if named or not everything else None,
        }

    def check(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        """Raises TypeError unless the arguments suit the function's signature."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        for name, given in bound.arguments.items():
            kind, annotation = self._signature.parameters[name].kind, self._types[name]
            values = given.values() if kind is inspect.Parameter.VAR_KEYWORD else given
            if not all(
                _fits(each, annotation) for each in (values if kind in _VARIADIC else [given])
            ):
                wanted = inspect.formatannotation(annotation)
                raise TypeError(f"{self.name}(): {name} must be {wanted}, not {given!r:.100}")


def index_tools(tools: Tools | None) -> dict[str, Tool]:
    """Returns the tools by name. Raises TypeError or ValueError if they cannot be offered."""
    if callable(tools):
        raise TypeError("tools must be a list of functions, or a dict of them by name")
    pairs = (
        tools.items()
        if isinstance(tools, Mapping)
        else [(getattr(f, "__name__", ""), f) for f in tools or ()]
    )
    indexed = {}
    for name, function in pairs:
        if not callable(function):
            raise TypeError(f"the tool {function!r} is not a function")
        if not (name.isascii() and name.isidentifier()) or name in indexed:
            raise ValueError(
                f"a tool's name must be a unique ASCII identifier, and {name!r} is not; to choose"
                " the names, give a dict"
            )
        indexed[name] = Tool(name, function)
    return indexed
