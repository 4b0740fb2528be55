"""The object that the C runtime calls for each request. Its answers are JSON objects."""

import _signal
import json
import os
import platform
import sys
from typing import Any

import IPython

from cellrun_kernel import display, streams, variables
from cellrun_kernel.prompts import Prompts
from cellrun_kernel.shell import Shell

_PLAIN_SUCCESS = '{"status":"ok","payload":[],"user_expressions":{}}'


def _ignore_interrupt(*_: object) -> None:
    """Between cells. SIG_IGN would be inherited by the children that threads start meanwhile."""


class Kernel:
    def __init__(self) -> None:
        _signal.signal(_signal.SIGINT, _ignore_interrupt)
        self._shell = Shell.create()
        self._prompts = Prompts()
        streams.install()

    def describe(self) -> str:
        version = platform.python_version()
        return display.to_json(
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
    ) -> str:
        shell = self._shell
        shell.cell_count = count
        shell.execution_count = count + (not store_history)
        shell.cell_error = None
        pid = os.getpid()

        saved = variables.apply(variables_json) if variables_json else {}
        self._prompts.allow(allow_stdin)
        try:
            self._run_interruptibly(code.decode(errors="replace"), store_history, silent)
        finally:
            self._prompts.allow(False)
            variables.restore(saved)
            shell.loop.leave()
            streams.flush_replacements()

        if shell.cell_error is not None and os.getpid() != pid:
            _end_forked_child(shell.cell_error)
        return self._reply(expressions_json)

    def _run_interruptibly(self, code: str, store_history: bool, silent: bool) -> None:
        try:
            try:
                _signal.signal(_signal.SIGINT, _signal.default_int_handler)
                self._shell.run_cell(code, store_history, silent)
            finally:
                _signal.signal(_signal.SIGINT, _ignore_interrupt)
        except KeyboardInterrupt:  # it landed around the cell's code and not in it
            _signal.signal(_signal.SIGINT, _ignore_interrupt)
            self._shell.showtraceback()

    def _reply(self, expressions_json: bytes | None) -> str:
        shell = self._shell
        payload = shell.payload_manager.read_payload()
        if shell.cell_error is None and not payload and not expressions_json:
            return _PLAIN_SUCCESS

        shell.payload_manager.clear_payload()
        reply: dict[str, Any] = {"status": "ok", "payload": payload, "user_expressions": {}}
        if shell.cell_error is not None:
            reply.update(shell.cell_error, status="error")
        elif expressions_json:
            reply["user_expressions"] = shell.user_expressions(json.loads(expressions_json))
        return display.to_json(reply)

    def idle(self, fd: int) -> None:
        self._shell.loop.run_until_readable(fd)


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
