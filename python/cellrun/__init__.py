"""Runs code in isolated sandboxes on this machine, with `Session` or with E2B's SDKs.

    with cellrun.Session() as session:
        print(session.run("6 * 7").text)

    with cellrun.gateway():
        ...  # E2B's SDKs now use local sandboxes

Each name is imported at its first use, so that the `cellrun` command and pytest start fast.
"""

TYPE_CHECKING = False  # importing this name from `typing` would take several milliseconds

if TYPE_CHECKING:
    from cellrun._async_session import AsyncSession as AsyncSession
    from cellrun._blocking import Files as Files
    from cellrun._blocking import Session as Session
    from cellrun._errors import CellError as CellError
    from cellrun._errors import CellrunError as CellrunError
    from cellrun._errors import ClosedError as ClosedError
    from cellrun._errors import MissingFileError as MissingFileError
    from cellrun._errors import RequestError as RequestError
    from cellrun._errors import StartError as StartError
    from cellrun._errors import UnreachableError as UnreachableError
    from cellrun._files import AsyncFiles as AsyncFiles
    from cellrun._files import FileInfo as FileInfo
    from cellrun._gateway import Gateway as Gateway
    from cellrun._gateway import gateway as gateway
    from cellrun._results import Completion as Completion
    from cellrun._results import Event as Event
    from cellrun._results import Execution as Execution
    from cellrun._results import InputRequest as InputRequest
    from cellrun._results import Result as Result
    from cellrun._results import Stderr as Stderr
    from cellrun._results import Stdout as Stdout
else:
    _MODULES = {
        "AsyncFiles": "_files",
        "AsyncSession": "_async_session",
        "CellError": "_errors",
        "CellrunError": "_errors",
        "ClosedError": "_errors",
        "Completion": "_results",
        "Event": "_results",
        "Execution": "_results",
        "FileInfo": "_files",
        "Files": "_blocking",
        "Gateway": "_gateway",
        "InputRequest": "_results",
        "MissingFileError": "_errors",
        "RequestError": "_errors",
        "Result": "_results",
        "Session": "_blocking",
        "StartError": "_errors",
        "Stderr": "_results",
        "Stdout": "_results",
        "UnreachableError": "_errors",
        "gateway": "_gateway",
    }
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'cellrun' has no attribute {name!r}")
        import importlib

        value = getattr(importlib.import_module(f"cellrun.{_MODULES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return __all__
