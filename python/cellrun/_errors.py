"""The package's exceptions."""


class CellrunError(Exception):
    """The base of all of cellrun's exceptions."""


class StartError(CellrunError):
    """A private gateway or server did not start. The message is the program's own."""


class UnreachableError(CellrunError):
    """The connection to the server or gateway could not be made, or broke."""


class ClosedError(CellrunError):
    """The session has been closed, or its sandbox has ended."""


class RequestError(CellrunError):
    """The server or gateway refused a request. `status` is the HTTP status."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class MissingFileError(RequestError, FileNotFoundError):
    """A path does not exist in the sandbox."""


class CellError(CellrunError):
    """The error of a cell. A session returns it as a value, and never raises it by itself."""

    def __init__(self, name: str, value: str, traceback: str = "") -> None:
        super().__init__(name, value, traceback)
        self.name = name
        self.value = value
        self.traceback = traceback

    def __str__(self) -> str:
        summary = f"{self.name}: {self.value}" if self.value else self.name
        if summary in self.traceback:
            return self.traceback
        return f"{self.traceback}\n{summary}".lstrip("\n")

    def __repr__(self) -> str:
        return f"CellError({self.name!r}, {self.value!r})"
