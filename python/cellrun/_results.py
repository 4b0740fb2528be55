"""What a cell gives back: its events, and the Execution that collects them."""

import base64
from dataclasses import dataclass, field, fields
from typing import Any

from cellrun import _notebook
from cellrun._errors import CellError

_REPR_CHARACTERS = 400


@dataclass(frozen=True)
class Stdout:
    """Text that the cell has printed. One event may hold several lines, or part of one."""

    text: str


@dataclass(frozen=True)
class Stderr:
    """Text that the cell has printed on its standard error."""

    text: str


@dataclass(frozen=True)
class InputRequest:
    """The cell waits for a line of input. As a string, this is the prompt."""

    prompt: str
    password: bool

    def __str__(self) -> str:
        return self.prompt


@dataclass(frozen=True)
class Completion:
    """Each of the `matches` can replace `code[start:end]`."""

    matches: list[str]
    start: int
    end: int


@dataclass(frozen=True, repr=False)
class Result:
    """A value that the cell displayed or ended with, in each format that the value has."""

    is_main: bool = False
    """True for the cell's last expression, and false for a display."""
    text: str | None = None
    html: str | None = None
    markdown: str | None = None
    latex: str | None = None
    svg: str | None = None
    png: bytes | None = None
    jpeg: bytes | None = None
    pdf: bytes | None = None
    javascript: str | None = None
    json: Any = None
    data: Any = None
    chart: Any = None
    extra: dict[str, Any] = field(default_factory=dict)
    """The other formats, by MIME type."""

    @property
    def formats(self) -> list[str]:
        """The names of the attributes above that are not None, and the MIME types of `extra`."""
        return [name for name in _FORMATS if getattr(self, name) is not None] + list(self.extra)

    def __repr__(self) -> str:
        others = [name for name in self.formats if name != "text"]
        return f"Result({_shorten(self.text)}" + (f", formats={others})" if others else ")")

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        return _notebook.result_bundle(self)


_FORMATS = [each.name for each in fields(Result) if each.name not in ("is_main", "extra")]
_BINARY_FORMATS = ("png", "jpeg", "pdf")

Event = Stdout | Stderr | Result | CellError | InputRequest


@dataclass(repr=False)
class Execution:
    """All that one cell has produced."""

    outputs: list[Stdout | Stderr | Result] = field(default_factory=list)
    """What the cell printed and displayed, in order."""
    error: CellError | None = None
    execution_count: int | None = None
    """The cell's number in its kernel, or None if the cell never started."""

    @property
    def stdout(self) -> str:
        return "".join(output.text for output in self.outputs if isinstance(output, Stdout))

    @property
    def stderr(self) -> str:
        return "".join(output.text for output in self.outputs if isinstance(output, Stderr))

    @property
    def results(self) -> list[Result]:
        return [output for output in self.outputs if isinstance(output, Result)]

    @property
    def result(self) -> Result | None:
        """The value of the cell's last expression, if the cell has one."""
        return next((result for result in reversed(self.results) if result.is_main), None)

    @property
    def text(self) -> str | None:
        """The text of `result`."""
        result = self.result
        return None if result is None else result.text

    def raise_for_error(self) -> "Execution":
        """Raises the cell's error if it has one, and otherwise returns this execution."""
        if self.error is not None:
            raise self.error
        return self

    def __repr__(self) -> str:
        texts = {"stdout": self.stdout, "stderr": self.stderr}
        parts = [f"{name}={_shorten(text)}" for name, text in texts.items() if text]
        if results := self.results:
            shown = [*map(repr, results[:5]), *(["..."] if len(results) > 5 else [])]
            parts.append(f"results=[{', '.join(shown)}]")
        if self.error is not None:
            parts.append(f"error=CellError({self.error.name!r}, {_shorten(self.error.value)})")
        return f"Execution({', '.join(parts)})"

    def _ipython_display_(self) -> None:
        """Shows the outputs and the error as if the cell had run in the notebook itself."""
        import sys

        from IPython.display import display

        for output in self.outputs:
            if isinstance(output, Result):
                display(_notebook.result_bundle(output), raw=True)
            else:
                stream = sys.stdout if isinstance(output, Stdout) else sys.stderr
                print(output.text, end="", file=stream, flush=True)
        if self.error is not None:
            print(self.error, file=sys.stderr, flush=True)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        """Returns everything as one output, for notebooks that do not run on IPython."""
        parts = [
            _notebook.result_html(output)
            if isinstance(output, Result)
            else _notebook.text_html(output.text)
            for output in self.outputs
        ]
        if self.error is not None:
            parts.append(_notebook.text_html(str(self.error)))
        return {"text/plain": repr(self), "text/html": "".join(parts)}


def _shorten(text: str | None) -> str:
    """Returns the repr of a text, without its middle if it is long."""
    if text is None or len(text) <= _REPR_CHARACTERS:
        return repr(text)
    half = _REPR_CHARACTERS // 2
    return f"{text[:half]!r}...{text[-half:]!r}"


def parse_event(message: dict[str, Any]) -> Event | None:
    """Returns the event for a line of /execute, or None if the line is not for the user."""
    match message["type"]:
        case "stdout":
            return Stdout(message["text"])
        case "stderr":
            return Stderr(message["text"])
        case "result":
            return _parse_result(message)
        case "error":
            return CellError(message["name"], message["value"], message["traceback"])
        case "input_request":
            return InputRequest(message["prompt"], message["password"])
    return None


def _parse_result(message: dict[str, Any]) -> Result:
    """A cell can display anything under any MIME type. What does not fit goes to `extra`."""
    formats: dict[str, Any] = {}
    extra = dict(message["extra"])
    for name in _FORMATS:
        if (value := message.get(name)) is None:
            continue
        try:
            if name not in ("json", "data", "chart") and not isinstance(value, str):
                raise ValueError
            formats[name] = base64.b64decode(value) if name in _BINARY_FORMATS else value
        except ValueError:
            extra[name] = value
    return Result(is_main=message["is_main_result"], extra=extra, **formats)
