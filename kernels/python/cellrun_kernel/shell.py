"""The IPython shell that runs the cells.

`Shell` adapts IPython's InteractiveShell to a kernel that programs drive. It has no profile,
skips the work that only an interactive user needs, and reports results and errors as Jupyter
messages. `kernel.Kernel` owns the one instance. Most methods override IPython's.
"""

import functools
import inspect
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import CodeType
from typing import Any

from IPython.core import async_helpers, interactiveshell
from IPython.core.inputtransformer2 import leading_indent
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.core.profiledir import ProfileDir
from IPython.utils.text import LSString, SList
from traitlets.config import Config

from cellrun_kernel import (
    _native,
    cell_definitions,
    magics,
    messages,
    script_builtins,
    shell_commands,
    source,
    tracebacks,
)
from cellrun_kernel.compiler import Compiler
from cellrun_kernel.import_hooks import is_instance
from cellrun_kernel.lazy_loop import LazyLoop
from cellrun_kernel.magics import interactive
from cellrun_kernel.magics.history import HistoryManager
from cellrun_kernel.results import display_hooks, failures, formatter
from cellrun_kernel.site_packages import SitePackages


class Shell(InteractiveShell):
    # These override IPython's traits with plain attributes, which are faster. Every cell sets them,
    # and nothing observes them.
    execution_count = 1
    last_execution_result = None
    last_execution_succeeded = True

    # The size limit of E2B's result fields. None leaves those fields out, because a notebook may
    # not hold them.
    max_data_mb: int | None = None
    # Whether the server has forwarded the latest cell from a Jupyter client.
    is_cell_for_jupyter = False
    # Whether the current cell has standard input, or may ask the client for it.
    has_input = False
    # Text to write to the next cell's stderr.
    pending_warning = ""
    # What tools.py has defined, by name. A saved context leaves these out.
    tool_definitions: dict[str, Any] | None = None
    cell_number = 0
    cell_source = ""
    # The last error that the current cell has reported.
    cell_error: dict[str, Any] | None = None
    # While a cell runs, the failures to show a value that wait to be reported. Otherwise None.
    _deferred: list[failures.Failure] | None = None

    @classmethod
    def create(cls) -> "Shell":
        """Creates and configures the process's one shell."""
        config = Config()
        # The history database would need SQLite, a thread, and a file shared by all kernels.
        config.HistoryManager.enabled = False
        config.HistoryManager.hist_file = ":memory:"
        config.PlainTextFormatter.max_seq_length = 0
        # IPython 8 makes its own `db`, and would create a directory for it at once.
        vars(interactiveshell)["PickleShareDB"] = lambda path: {}
        shell = cls.instance(
            config=config,
            colors="nocolor",
            xmode="Plain",
            compiler_class=Compiler,
            displayhook_class=display_hooks.ResultHook,
            display_pub_class=display_hooks.Publisher,
        )
        vars(shell).pop("db", None)
        magics.register(shell)
        interactive.install()
        LazyLoop(shell).install()
        shell.site_packages = SitePackages()
        shell.set_hook("show_in_pager", cls._page, 99)
        shell.builtin_trap.auto_builtins.update(script_builtins.EXITS)
        shell.input_transformer_manager.cleanup_transforms.remove(leading_indent)
        return shell

    @property
    def serves_jupyter(self) -> bool:
        """Whether the client is one of Jupyter's. Only the cellrun server sets `max_data_mb`."""
        return self.max_data_mb is None or self.is_cell_for_jupyter

    @functools.cached_property
    def db(self) -> Any:
        from cellrun_kernel.magics.database import Database

        return Database()

    def init_ipython_dir(self, ipython_dir: object) -> None:
        """Does nothing, because this kernel has no profile on disk."""

    def init_profile_dir(self, profile_dir: object) -> None:
        self.profile_dir = ProfileDir()

    def init_virtualenv(self) -> None:
        """Does nothing: the kernel uses its own Python's environment, whichever venv is active."""

    def init_completer(self) -> None:
        """Does nothing. `Completer` is created at first use, which under the server is rare."""

    @functools.cached_property
    def Completer(self) -> Any:
        super().init_completer()
        return vars(self)["Completer"]

    def init_history(self) -> None:
        self.history_manager = HistoryManager(shell=self, parent=self)
        self.configurables.append(self.history_manager)

    def init_display_formatter(self) -> None:
        self.display_formatter = formatter.DisplayFormatter(parent=self)
        self.configurables.append(self.display_formatter)

    def begin_cell(self, count: int, store_history: bool) -> None:
        """Prepares for the cell with the execution count `count`, which the C runtime assigns.

        IPython does not count empty cells, so this pads the history to keep In[n] equal to cell n.
        """
        self.cell_number = count
        self.execution_count = count + (not store_history)
        self.cell_error = None
        if self.pending_warning:
            sys.stderr.write(self.pending_warning)
            self.pending_warning = ""
        for inputs in (self.history_manager.input_hist_parsed, self.history_manager.input_hist_raw):
            inputs += [""] * (count - len(inputs))

    def clear_history(self) -> None:
        """Forgets the results, sources and errors of the cells so far. Used after warm-up cells."""
        self.displayhook.flush_results()
        self.history_manager.output_hist_reprs.clear()
        self.compile.clear_history()
        self.last_execution_result = None
        for name in ("last_type", "last_value", "last_traceback", "last_exc"):
            vars(sys).pop(name, None)

    def record_directory(self) -> None:
        """Records the working directory as the one that this context started in.

        A forked kernel needs this, because its shell was created in the fork server's directory.
        """
        self.starting_dir = os.environ["PWD"] = os.getcwd()
        self.history_manager.dir_hist[:] = [Path(self.starting_dir)]

    def get_parent(self) -> dict[str, Any]:
        return self.kernel.get_parent()

    def set_next_input(self, text: str, replace: bool = False) -> None:
        """Asks the client to put `text` in the next cell. %load and %recall call this."""
        if not self.serves_jupyter:
            magics.explain("there is no next cell to fill in, so the code is shown and not run")
            self._page(text)
            return
        payload = {"source": "set_next_input", "text": text, "replace": replace}
        self.payload_manager.write_payload(payload)

    enable_gui = staticmethod(interactive.enable_gui)
    ask_yes_no = staticmethod(interactive.ask_yes_no)

    def enable_matplotlib(self, gui: str | None = None) -> Any:
        return super().enable_matplotlib(interactive.choose_backend(gui))

    def init_user_ns(self) -> None:
        super().init_user_ns()
        self.push(script_builtins.NAMES, interactive=False)

    def ask_exit(self) -> None:
        """Adds the payload that tells a Jupyter console to exit."""
        self.payload_manager.write_payload({"source": "ask_exit", "keepkernel": False})

    def _page(self, data: Any, start: int = 0, screen_lines: int = 0) -> None:
        """Adds a payload for the client's pager, which shows the output of `name?`."""
        bundle = data if isinstance(data, dict) else {"text/plain": data}
        payload = {"source": "page", "data": bundle, "start": start}
        self.payload_manager.write_payload(payload, single=False)

    def system(self, command: str) -> None:
        """Runs `!command`."""
        status = self.user_ns["_exit_code"] = shell_commands.run(self.var_expand(command, depth=1))
        self.site_packages.refresh()
        if status != 0 and getattr(self, "system_raise_on_error", False):
            raise subprocess.CalledProcessError(status, command)

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        """Runs `lines = !command`, and returns the command's output."""
        self.user_ns["_exit_code"], text = shell_commands.capture(
            self.var_expand(cmd, depth=depth + 1)
        )
        self.site_packages.refresh()
        return SList(text.splitlines()) if split else LSString(text)

    def transform_cell(self, raw_cell: str) -> str:
        """Returns the cell as Python source, with magics translated and line numbers unchanged."""
        cell = source.normalize(raw_cell)
        if self._is_plain_python(cell):
            return "".join(self._post_transform(cell))
        blank_lines, rest = source.split_blank_lines(cell)
        try:
            return blank_lines + super().transform_cell(rest)
        except IndentationError:
            # Let the compiler raise the error instead. Its error names the cell, and the
            # tokenizer's does not.
            return cell

    def _is_plain_python(self, cell: str) -> bool:
        """Returns whether the cell can skip IPython's input transforms.

        The transforms are slow, and they can alter the inside of a string literal.
        """
        if cell.strip().count("\n") == 0:
            # A one-line cell such as `ls -l` parses as Python, but may be a magic or a macro.
            first_word = (cell.split(maxsplit=1) or [""])[0]
            if first_word in self.user_ns:
                value = self.user_ns[first_word]
                if self.autocall or is_instance(value, "IPython.core.macro", "Macro"):
                    return False
            elif self.automagic and self.find_magic(first_word):
                return False
        return self.compile.try_parse(cell, self.execution_count)

    def _post_transform(self, cell: str) -> list[str]:
        lines = cell.splitlines(keepends=True)
        for transform in self.input_transformers_post:
            lines = transform(lines)
        return lines

    def run_cell(
        self,
        raw_cell: str,
        store_history: bool = False,
        silent: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> ExecutionResult:
        """Runs a cell. Unlike IPython's, keeps no copy of output and leaves sys.stdout alone."""
        try:
            cell, failure = self.transform_cell(raw_cell), None
        except Exception:
            cell, failure = raw_cell, sys.exc_info()

        outer_source, self.cell_source = self.cell_source, cell
        outer_deferred, self._deferred = self._deferred, []
        result = None
        try:
            # run_code never suspends, so one step runs the whole cell.
            self.run_cell_async(
                raw_cell,
                store_history,
                silent,
                transformed_cell=cell,
                preprocessing_exc_tuple=failure,
            ).send(None)
        except StopIteration as stop:
            result = stop.value
        finally:
            self.cell_source = outer_source
            # matplotlib shows the open figures in this event.
            self.events.trigger("post_execute")
            deferred, self._deferred = self._deferred, outer_deferred
            if deferred:
                self._report_deferred(deferred, result)
            if not silent:
                self.events.trigger("post_run_cell", result)
        return result

    def defer_error(self, failure: failures.Failure) -> bool:
        """Makes a failure to show a value the cell's error, once the cell has run to its end.

        Returns False if no cell is running in this thread.
        """
        if self._deferred is None or threading.current_thread() is not threading.main_thread():
            return False
        self._deferred.append(failure)
        return True

    def _report_deferred(self, deferred: list[failures.Failure], result: Any) -> None:
        """Reports the first failure as the cell's error, unless it has one. Warns of the rest."""
        if result is None or self.cell_error is not None:
            failures.warn(deferred)
            return
        failures.warn(deferred[1:])
        _, error, frames = deferred[0]
        result.error_in_exec = error
        self.last_execution_succeeded = False
        self.showtraceback((type(error), error, frames))

    async def run_code(
        self, code_obj: CodeType, result: Any = None, *, async_: bool = False
    ) -> bool:
        """Runs one top-level statement, and returns whether it raised an exception."""
        try:
            self.loop.enter()
            outcome = eval(code_obj, self.user_global_ns, self.user_ns)
            if code_obj.co_flags & inspect.CO_COROUTINE:
                self._run_awaiting(outcome)
            cell_definitions.record_classes(code_obj, self.user_ns)
        except BaseException as error:
            if isinstance(error, MemoryError):
                _native.release_memory_reserve()
            if result is not None:
                result.error_in_exec = error
            self.showtraceback()
            if self.call_pdb:
                interactive.debug_error(error)
            return True
        return False

    def _run_awaiting(self, statement: Any) -> None:
        """Runs a statement that awaits: on the cells' loop, or with what %autoawait has chosen."""
        if self.loop_runner is async_helpers._asyncio_runner:
            self.loop.run_statement(statement)
        else:
            self.loop_runner(statement)

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
        """Publishes an exception as the cell's error, unless a repr method raised it."""
        try:
            _, error, frames = self._get_exc_info(exc_tuple)
        except ValueError:
            print("No traceback available to show.", file=sys.stderr)
            return
        if failures.is_formatting():
            failures.record(error, frames)
            return
        # IPython formats the traceback only if %xmode has asked for one of its other layouts.
        layout = None if self.InteractiveTB.mode == "Plain" else self.InteractiveTB
        self.cell_error = tracebacks.describe(error, frames, layout)
        messages.publish("error", self.cell_error)

    def showsyntaxerror(self, *args: Any, **kwargs: Any) -> None:
        self.showtraceback()

    def _format_exception_for_storage(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Returns the error as it was published, so that IPython 9 does not format it again."""
        return self.cell_error or {"ename": "", "evalue": "", "traceback": []}


# Take the name of ipykernel's shell class, because rich, plotly and others check these names to
# detect a notebook. tqdm checks for the ipykernel module itself, which is not imported, so tqdm
# keeps its text bar.
Shell.__name__ = Shell.__qualname__ = "ZMQInteractiveShell"
Shell.__module__ = "ipykernel.zmqshell"
