"""The files of a session's sandbox."""

import contextlib
import datetime
import functools
import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import quote

from cellrun._errors import MissingFileError
from cellrun._http import Request

if TYPE_CHECKING:
    from cellrun._async_session import AsyncSession

StrPath = str | os.PathLike[str]
Content = str | bytes | bytearray | memoryview | IO[bytes] | IO[str] | Iterable[bytes]

_CHUNK_SIZE = 1 << 20


@dataclass(frozen=True)
class FileInfo:
    """One entry of a directory."""

    name: str
    path: str
    is_dir: bool
    size: int
    modified: datetime.datetime | None


class AsyncFiles:
    """The files of a session's sandbox. Relative paths and `~` start from its home directory."""

    def __init__(self, session: "AsyncSession") -> None:
        self._session = session

    async def read(self, path: StrPath) -> bytes:
        """Returns a file's content."""
        reply = await self._session._open(Request("GET", _target(path)))
        return await reply.read_all()

    async def read_text(self, path: StrPath, encoding: str = "utf-8") -> str:
        """Returns a file's content as text."""
        return (await self.read(path)).decode(encoding)

    async def write(self, path: StrPath, content: Content) -> None:
        """Creates or replaces a file, and creates its directories. Text is written as UTF-8.

        An open file or an iterable of bytes is streamed. If the call fails, no file changes.
        """
        if isinstance(content, str):
            content = content.encode()
        size = None
        if isinstance(content, bytes | bytearray | memoryview):
            data = bytes(content)
            size, content = len(data), io.BytesIO(data)
        request = Request("POST", _target(path), upload=_chunks(content), upload_size=size)
        await self._session._call(request)

    async def upload(self, source: StrPath, path: StrPath | None = None) -> None:
        """Streams a file of this machine to `path`, by default to the same name in the home."""
        with open(source, "rb") as file:
            await self.write(os.path.basename(source) if path is None else path, file)

    async def download(self, path: StrPath, destination: StrPath | IO[bytes]) -> None:
        """Streams a file to a path on this machine, or into an open binary file."""
        reply = await self._session._open(Request("GET", _target(path)))
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(reply.close)
            if isinstance(destination, str | os.PathLike):
                destination = stack.enter_context(open(destination, "wb"))  # noqa: SIM115
            while chunk := await reply.read():
                await self._session._transport.offload(functools.partial(destination.write, chunk))

    async def list(self, path: StrPath = ".", *, depth: int = 1) -> list[FileInfo]:
        """Returns the entries of a directory, and of its subdirectories down to `depth`."""
        listing = await self._call("ListDir", path, depth=depth)
        return [_parse_entry(entry) for entry in listing.get("entries", [])]

    async def exists(self, path: StrPath) -> bool:
        """Returns true if a file, a directory or a link has this path."""
        try:
            await self._call("Stat", path)
        except MissingFileError:
            return False
        return True

    async def remove(self, path: StrPath) -> None:
        """Removes a file, or a directory with all that it holds. A missing path is no error."""
        await self._call("Remove", path)

    async def _call(self, method: str, path: StrPath, **fields: object) -> Any:
        body = {"path": os.fspath(path), **fields}
        return await self._session._call(Request("POST", f"/filesystem.Filesystem/{method}", body))


def _target(path: StrPath) -> str:
    return f"/files?path={quote(os.fsencode(path), safe='')}"


def _chunks(source: Any) -> Iterator[bytes]:
    """Returns the content of an open file or an iterable, as parts that are not empty."""
    if hasattr(source, "read"):
        parts = iter(lambda: source.read(_CHUNK_SIZE) or None, None)
    else:
        parts = iter(source)
    return (part.encode() if isinstance(part, str) else part for part in parts if len(part) > 0)


def _parse_entry(entry: dict[str, Any]) -> FileInfo:
    modified = None
    with contextlib.suppress(KeyError, ValueError):  # a file's time can be outside datetime's range
        seconds, _, fraction = entry["modifiedTime"].rstrip("Z").partition(".")
        modified = datetime.datetime.fromisoformat(f"{seconds}.{fraction[:6]:0<6}+00:00")
    return FileInfo(
        name=entry["name"],
        path=entry["path"],
        is_dir=entry.get("type") == "FILE_TYPE_DIRECTORY",
        size=int(entry.get("size", 0)),
        modified=modified,
    )
