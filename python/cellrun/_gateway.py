"""A private gateway, and the environment variables that point E2B's SDKs at it."""

import contextlib
import json
import os
import shlex
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from cellrun._errors import StartError
from cellrun._process import PrivateProcess

Templates = Mapping[str, Mapping[str, Any]] | str | os.PathLike[str]

# E2B_DEBUG sends the SDKs to fixed ports, and E2B_ACCESS_TOKEN is a credential for E2B's cloud.
_REMOVED_VARIABLES = ("E2B_DEBUG", "E2B_ACCESS_TOKEN")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


class Gateway:
    """A gateway on a free port, which runs until it is closed or collected, or this Python ends.

    Creating one changes no environment variable; `cellrun.gateway()` does that too. The keyword
    arguments are the flags of `cellrun gateway`, such as `memory_mb=512`.
    """

    url: str
    api_key: str
    variables: dict[str, str]
    """The environment variables that point the SDKs at this gateway."""

    def __init__(self, *, templates: Templates | None = None, **options: object) -> None:
        if isinstance(templates, Mapping):
            with tempfile.TemporaryFile("w+") as file:
                file.write(encode_templates(templates))
                file.flush()
                options["templates"] = f"/proc/self/fd/{file.fileno()}"
                self._process = PrivateProcess("gateway", options, pass_fds=[file.fileno()])
        else:
            self._process = PrivateProcess("gateway", {**options, "templates": templates})
        weakref.finalize(self, self._process.stop)  # a closed session may still refer to it

        banner = self._process.wait_for_banner()
        if not banner.startswith("export "):
            self.close()
            raise StartError(f"cellrun gateway did not print its variables, but: {banner}")
        self.variables = dict(word.split("=", 1) for word in shlex.split(banner)[1::2])
        self.url = self.variables["E2B_API_URL"]
        self.api_key = self.variables["E2B_API_KEY"]
        self._process.wait_for_port(self.url)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def log(self) -> str:
        """All that the gateway has logged so far."""
        return self._process.log

    def environment(self) -> contextlib.AbstractContextManager[None]:
        """Returns a context manager that points the SDKs at this gateway, through os.environ."""
        changes: dict[str, str | None] = dict.fromkeys(_REMOVED_VARIABLES)
        return _changed_environment({**changes, **self._proxy_exemptions(), **self.variables})

    def close(self) -> None:
        """Ends the gateway and all of its sandboxes."""
        self._process.stop()

    def __repr__(self) -> str:
        return f"<cellrun.Gateway at {self.url}>"

    def _proxy_exemptions(self) -> dict[str, str]:
        """Returns the variables that keep a proxy, if there is one, from getting our requests."""
        if not any(name.lower() in _PROXY_VARIABLES for name in os.environ):
            return {}
        host = self.url.partition("://")[2].rpartition(":")[0].strip("[]")
        domain = self.variables["E2B_DOMAIN"].partition(":")[0]
        exemptions = {}
        for name in ("no_proxy", "NO_PROXY"):
            hosts = os.environ.get(name) or os.environ.get(name.swapcase(), "")
            if hosts.strip() != "*":
                exemptions[name] = f"{hosts},{host},.{domain}".lstrip(",")
        return exemptions


@contextlib.contextmanager
def gateway(*, templates: Templates | None = None, **options: object) -> Iterator[Gateway]:
    """Starts a private gateway, and points E2B's SDKs at it until the `with` block ends.

    The keyword arguments are the flags of `cellrun gateway`, such as `memory_mb=512` or
    `preload=["pandas"]`. `templates` is a templates file, or a dict of the same shape.
    """
    started = Gateway(templates=templates, **options)
    with contextlib.closing(started), started.environment():
        yield started


def encode_templates(templates: Mapping[str, Mapping[str, Any]]) -> str:
    """Returns the text of a templates file. Relative paths start from the current directory."""
    document = json.loads(json.dumps(dict(templates), default=_encode_value))
    for settings in document.values():
        if not isinstance(settings, dict):
            continue  # the gateway names the mistake
        for key in settings.keys() & {"folders", "files"}:
            settings[key] = _make_absolute(settings[key])
        if "/" in str(settings.get("python")):  # a bare name is looked up in PATH
            settings["python"] = _make_absolute(settings["python"])
    return json.dumps(document)


def _encode_value(value: Any) -> object:
    return dict(value) if isinstance(value, Mapping) else os.fspath(value)


def _make_absolute(paths: object) -> object:
    if isinstance(paths, list):
        return [_make_absolute(path) for path in paths]
    if isinstance(paths, str) and paths:
        return os.path.join(os.getcwd(), os.path.expanduser(paths))
    return paths


# For each open `_changed_environment` block, oldest first: the values that the block replaced.
_replaced_values: dict[object, dict[str, str | None]] = {}
_environment_lock = threading.RLock()


@contextlib.contextmanager
def _changed_environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Sets variables, or removes those that are None, for the length of a `with` block."""
    block = object()
    with _environment_lock:
        _replaced_values[block] = {name: os.environ.get(name) for name in changes}
        for name, value in changes.items():
            _set_variable(name, value)
    try:
        yield
    finally:
        with _environment_lock:
            _restore_environment(block)


def _restore_environment(block: object) -> None:
    """Undoes one block's changes.

    Threads and tasks can end their blocks in any order. If a later block has replaced a variable
    again, the variable stays as it is, and that block inherits the value to restore.
    """
    position = list(_replaced_values).index(block)
    later_blocks = list(_replaced_values.values())[position + 1 :]
    for name, value in _replaced_values.pop(block).items():
        heir = next((replaced for replaced in later_blocks if name in replaced), None)
        if heir is None:
            _set_variable(name, value)
        else:
            heir[name] = value


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _renew_lock() -> None:
    """Runs in a forked child, which lacks any other thread that held the lock."""
    global _environment_lock
    _environment_lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
