"""The object that the C runtime calls for each request. Its answers are JSON objects."""

import _signal
import json
import os
import platform
import select
import sys
from collections.abc import Callable
from typing import Any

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

_PLAIN_SUCCESS = b'{"status":"ok","payload":[],"user_expressions":{}}'
_FAREWELLS = (b"exit", b"exit()", b"quit", b"quit()")


def _ignore_interrupt(*_: object) -> None:
    """Between cells. SIG_IGN would be inherited by the children that threads start meanwhile."""


class Kernel:
    """Also `get_ipython().kernel`, by which pandas and ipywidgets know a notebook."""

    def __init__(self, max_data_mb: int | None) -> None:
        _signal.signal(_signal.SIGINT, _ignore_interrupt)
        self.shell = Shell.create()
        self.shell.kernel = self
        self.shell.max_data_mb = max_data_mb
        self._serves_jupyter = max_data_mb is None  # only our server gives the limit
        self._is_seeded = False
        self._is_checkpoint = False  # a copy that has run no cell, and must not change
        self._prompts = Prompts()
        for part in (streams, comms, cell_definitions, figures, forking, images):
            part.install()

    def get_parent(self, channel: object = None) -> dict[str, Any]:
        header = _native.parent_header()
        return {"header": json.loads(header)} if header else {}

    @property
    def comm_manager(self) -> Any:
        return __import__("comm").get_comm_manager()

    def describe(self) -> bytes:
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
        expressions_json: bytes | None,
        count: int,
        silent: bool,
        store_history: bool,
        allow_stdin: bool,
        has_input: bool,
    ) -> bytes:
        if count > 0:
            self._seed_once()
        self._is_checkpoint = False
        self.shell.begin_cell(count, store_history)
        figures.begin_cell()
        pid = os.getpid()
        if (
            self._serves_jupyter and allow_stdin and code.strip() in _FAREWELLS
        ):  # somebody is leaving a console
            self.shell.ask_exit()
            return self._reply(None, None)

        saved = environment.apply(variables_json) if variables_json else {}
        self._prompts.begin_cell(allow_stdin, has_input)
        try:
            source = code.decode(errors="replace")
            result = self._as_user_code(self.shell.run_cell, source, store_history, silent)
        finally:
            self._prompts.end_cell()
            environment.restore(saved)

        error = None if result is not None and result.success else self.shell.cell_error
        if error is not None and os.getpid() != pid:
            _end_forked_child(error)
        if self._serves_jupyter:
            comms.let_client_answer()
        return self._reply(error, expressions_json)

    def keep_variables(self, variables_json: bytes | None) -> bytes:
        environment.apply(variables_json or b"{}")
        return _PLAIN_SUCCESS

    def _seed_once(self) -> None:
        if not self._is_seeded:
            self._is_seeded = True
            forking.reseed()

    def _as_user_code(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call it with interrupts on. If one lands outside its own handlers, give None."""
        try:
            try:
                _signal.signal(_signal.SIGINT, _signal.default_int_handler)
                if _native.was_interrupted():  # before there was a handler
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
            streams.flush_replacements()

    def _reply(self, error: dict[str, Any] | None, expressions_json: bytes | None) -> bytes:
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

    def answer(self, header: bytes, metadata: bytes, content: bytes, buffers: list[bytes]) -> bytes:
        try:
            message = {"header": json.loads(header), "content": json.loads(content)}
            kind = message["header"]["msg_type"]
            if kind in introspection.HANDLERS:
                reply = introspection.HANDLERS[kind](self.shell, message["content"])
                return to_json({"status": "ok", **reply})

            message.update(
                msg_type=kind,
                msg_id=message["header"].get("msg_id"),
                metadata=json.loads(metadata),
                buffers=[memoryview(buffer) for buffer in buffers],
            )
            self.shell.loop.enter()
            self._as_user_code(comms.receive, message)
            return _PLAIN_SUCCESS
        except Exception as error:
            return to_json({"status": "error", **tracebacks.describe(error, error.__traceback__)})

    def moved(self) -> None:
        self.shell.note_directory()

    def fork(self) -> bytes:
        self._seed_once()
        try:
            pid = self._as_user_code(forking.fork_live, self.shell)
        except OSError as error:
            return to_json({"status": "error", "evalue": str(error)})
        self._is_checkpoint |= pid == 0
        return to_json({"status": "ok", "pid": pid})

    def idle(self, fd: int) -> None:
        if self._is_checkpoint or not self.shell.loop.has_background_work():
            return

        def interrupt_if_in_the_way(*_: object) -> None:
            waiting = select.poll()
            waiting.register(fd, select.POLLIN)
            if waiting.poll(0):  # a task is keeping a request from its turn
                raise KeyboardInterrupt

        _signal.signal(_signal.SIGINT, interrupt_if_in_the_way)
        try:
            self.shell.loop.run_until_readable(fd)
        finally:
            _signal.signal(_signal.SIGINT, _ignore_interrupt)


def _end_forked_child(error: dict[str, Any]) -> None:
    """End a child of os.fork() that raised, the way that it would end in a script."""
    raised = sys.last_value
    if not isinstance(raised, SystemExit):
        print(*error["traceback"], sep="\n", file=sys.stderr)
        os._exit(1)
    if not isinstance(raised.code, int | None):
        print(raised.code, file=sys.stderr)
        os._exit(1)
    os._exit(raised.code or 0)
