"""The object that the C runtime calls for each request.

kernels/python/engine.c calls the methods of `Kernel` by name. A method that answers a request
returns the content of the reply, as a JSON object in bytes.
"""

import _signal
import json
import os
import platform
import select
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import IPython

from cellrun_kernel import (
    _native,
    cell_definitions,
    comms,
    environment,
    forking,
    introspection,
    streams,
    tracebacks,
)
from cellrun_kernel.json_values import to_json
from cellrun_kernel.prompts import Prompts
from cellrun_kernel.results import figures, images
from cellrun_kernel.shell import Shell

if TYPE_CHECKING:
    from cellrun_kernel.tools import CellTools

_PLAIN_SUCCESS = b'{"status":"ok","payload":[],"user_expressions":{}}'
_EXIT_COMMANDS = (b"exit", b"exit()", b"quit", b"quit()")


def _ignore_interrupt(*_: object) -> None:
    """Handles SIGINT between cells, by doing nothing.

    SIG_IGN is not used, because a child process that a thread starts meanwhile would inherit it.
    """


class Kernel:
    """Handles the requests of one kernel.

    This object is also `get_ipython().kernel`, by which pandas and ipywidgets detect a notebook.
    `get_parent` and `comm_manager` are there for such libraries, as in ipykernel.
    """

    def __init__(self, max_data_mb: int | None) -> None:
        _signal.signal(_signal.SIGINT, _ignore_interrupt)
        self.shell = Shell.create()
        self.shell.kernel = self
        self.shell.max_data_mb = max_data_mb
        self.variables = environment.CellChanges()
        self._has_begun = False
        # True in a fork that has not run a cell yet. Such a fork runs no background work, so that
        # it keeps the state that it was forked with.
        self._is_unused_fork = False
        self._prompts = Prompts()
        self._tools: CellTools | None = None  # None until a cell has tools or globals
        for module in (streams, comms, cell_definitions, figures, forking, images):
            module.install()

    def get_parent(self, channel: object = None) -> dict[str, Any]:
        header = _native.parent_header()
        return {"header": json.loads(header)} if header else {}

    @property
    def comm_manager(self) -> Any:
        return __import__("comm").get_comm_manager()

    def kernel_info(self) -> bytes:
        """Returns the part of kernel_info_reply that depends on the language."""
        version = platform.python_version()
        return to_json(
            {
                "banner": f"Python {version} with IPython {IPython.__version__}, on cellrun\n",
                "help_links": [],
                "language_info": {
                    "name": "python",
                    "version": version,
                    "mimetype": "text/x-python",
                    "file_extension": ".py",
                    "codemirror_mode": {"name": "ipython", "version": 3},
                    "pygments_lexer": "ipython3",
                    "nbconvert_exporter": "python",
                },
            }
        )

    def execute(
        self,
        code: bytes,
        variables_json: bytes | None,
        globals_json: bytes | None,
        tools_json: bytes | None,
        expressions_json: bytes | None,
        count: int,
        silent: bool,
        store_history: bool,
        allow_stdin: bool,
        has_input: bool,
        is_for_jupyter: bool,
    ) -> bytes:
        """Runs a cell, and returns the content of its execute_reply.

        `variables_json` holds environment variables for this cell only, and `expressions_json`
        holds the request's user_expressions. tools.py reads `globals_json` and `tools_json`.
        `count` is the execution count. `has_input` says that descriptor 0 is a file that holds this
        cell's standard input.
        """
        if count > 0:
            self._begin_once()
        self._is_unused_fork = False
        self.shell.is_cell_for_jupyter = is_for_jupyter
        self.shell.begin_cell(count, store_history)
        figures.begin_cell()
        pid = os.getpid()
        if self.shell.serves_jupyter and allow_stdin and code.strip() in _EXIT_COMMANDS:
            # The user of a Jupyter console wants to leave it.
            self.shell.ask_exit()
            return self._reply(None, None)

        saved = environment.apply(variables_json) if variables_json else {}
        if self._tools is None and (globals_json or tools_json):
            from cellrun_kernel import tools

            self._tools = tools.CellTools(self.shell)
        self._prompts.begin_cell(allow_stdin, has_input)
        self.shell.has_input = allow_stdin or has_input
        try:
            if self._tools is not None:
                self._tools.begin_cell(globals_json, tools_json)
            source = code.decode(errors="replace")
            result = self._call_interruptibly(self.shell.run_cell, source, store_history, silent)
        finally:
            if self._tools is not None:
                self._tools.end_cell()
            self._prompts.end_cell()
            environment.restore(saved)

        error = None if result is not None and result.success else self.shell.cell_error
        if error is not None and os.getpid() != pid:
            _end_forked_child(error)
        if self.shell.serves_jupyter:
            comms.wait_for_client_reaction()
        return self._reply(error, expressions_json)

    def set_environment(self, variables_json: bytes | None) -> bytes:
        """Sets environment variables for all later cells."""
        self.variables.give(variables_json or b"{}")
        return _PLAIN_SUCCESS

    def _begin_once(self) -> None:
        """Gives a new kernel its own random state and variables, before its first request."""
        if not self._has_begun:
            self._has_begun = True
            forking.reseed()
            forking.forget_missing_directories()
            self.variables.start()

    def _call_interruptibly(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function with SIGINT raising KeyboardInterrupt, and returns its result.

        If the function does not catch the interrupt, reports it as the cell's error and returns
        None.
        """
        try:
            try:
                _signal.signal(_signal.SIGINT, _signal.default_int_handler)
                # An interrupt may have arrived before the handler was in place.
                if _native.was_interrupted():
                    raise KeyboardInterrupt
                return function(*arguments)
            finally:
                _signal.signal(_signal.SIGINT, _ignore_interrupt)
        except KeyboardInterrupt:
            _signal.signal(_signal.SIGINT, _ignore_interrupt)
            self.shell.showtraceback()
            return None
        finally:
            self.shell.loop.leave()
            streams.flush_user_streams()

    def _reply(self, error: dict[str, Any] | None, expressions_json: bytes | None) -> bytes:
        """Returns the content of an execute_reply, with the payloads that the cell has produced."""
        payload = self.shell.payload_manager.read_payload()
        if error is None and not payload and not expressions_json:
            return _PLAIN_SUCCESS

        self.shell.payload_manager.clear_payload()
        reply: dict[str, Any] = {"status": "ok", "payload": payload, "user_expressions": {}}
        if error is not None:
            reply.update(error, status="error")
        elif expressions_json:
            reply["user_expressions"] = self.shell.user_expressions(json.loads(expressions_json))
        return to_json(reply)

    def handle_message(
        self, header: bytes, metadata: bytes, content: bytes, buffers: list[bytes]
    ) -> bytes:
        """Handles a comm message or any other request, and returns the reply's content."""
        try:
            message = {"header": json.loads(header), "content": json.loads(content)}
            kind = message["header"]["msg_type"]
            if kind in introspection.HANDLERS:
                reply = introspection.HANDLERS[kind](self.shell, message["content"])
                return to_json({"status": "ok", **reply})
            if kind in ("cellrun_save_request", "cellrun_restore_request"):
                return self._save_or_restore(kind, message["content"])

            message.update(
                msg_type=kind,
                msg_id=message["header"].get("msg_id"),
                metadata=json.loads(metadata),
                buffers=[memoryview(buffer) for buffer in buffers],
            )
            self.shell.loop.enter()
            self._call_interruptibly(comms.receive, message)
            return _PLAIN_SUCCESS
        except Exception as error:
            return to_json({"status": "error", **tracebacks.describe(error, error.__traceback__)})

    def _save_or_restore(self, kind: str, content: dict[str, Any]) -> bytes:
        from cellrun_kernel.saving import requests

        self._begin_once()
        reply = self._call_interruptibly(requests.answer, self, kind, content)
        return to_json(reply or {"status": "error", "evalue": "it was interrupted"})

    def directory_changed(self) -> None:
        """Updates the shell after the runtime has changed this kernel's working directory."""
        self.shell.record_directory()

    def fork(self) -> bytes:
        """Forks this kernel. Returns in both processes, but only the parent's reply is sent."""
        self._begin_once()
        try:
            pid = self._call_interruptibly(forking.fork_running_kernel, self.shell)
        except OSError as error:
            return to_json({"status": "error", "evalue": str(error)})
        if pid == 0:
            self._is_unused_fork = True
        return to_json({"status": "ok", "pid": pid})

    def idle(self, fd: int) -> None:
        """Runs asyncio's background work until `fd` is readable, meaning that a request waits."""
        if self._is_unused_fork or not self.shell.loop.has_background_work():
            return

        def interrupt_if_request_waits(*_: object) -> None:
            waiting = select.poll()
            waiting.register(fd, select.POLLIN)
            # Interrupt the running task only if it is delaying a request.
            if waiting.poll(0):
                raise KeyboardInterrupt

        _signal.signal(_signal.SIGINT, interrupt_if_request_waits)
        try:
            self.shell.loop.run_until_readable(fd)
        finally:
            _signal.signal(_signal.SIGINT, _ignore_interrupt)


def _end_forked_child(error: dict[str, Any]) -> None:
    """Exits a child of a cell's os.fork() that raised an exception, as a script would exit."""
    raised = sys.last_value
    if not isinstance(raised, SystemExit):
        print(*error["traceback"], sep="\n", file=sys.stderr)
        os._exit(1)
    if not isinstance(raised.code, int | None):
        print(raised.code, file=sys.stderr)
        os._exit(1)
    os._exit(raised.code or 0)
