"""IPython's shell, fitted to a kernel that nobody types at."""

import functools
import inspect
import os
import subprocess
import sys
from pathlib import Path
from types import CodeType
from typing import Any

from IPython.core import interactiveshell
from IPython.core.history import HistoryManager
from IPython.core.inputtransformer2 import leading_indent
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.core.profiledir import ProfileDir
from IPython.utils.text import LSString, SList
from traitlets.config import Config

from cellrun_kernel import (
    cell_definitions,
    messages,
    script_builtins,
    shell_commands,
    source,
    tracebacks,
)
from cellrun_kernel.compiler import Compiler
from cellrun_kernel.lazy_loop import LazyLoop
from cellrun_kernel.results import display_hooks, formatter
from cellrun_kernel.site_packages import Installs


class _History(HistoryManager):
    _i = _ii = _iii = _i00 = ""


class Shell(InteractiveShell):
    # Like those of _History, these are traits no more: each cell sets them, and none is observed.
    execution_count = 1
    last_execution_result = None
    last_execution_succeeded = True

    max_data_mb: int | None = None  # None leaves out E2B's fields, which a notebook may not hold
    notice = ""  # for the next cell's stderr
    cell_count = 0
    cell_source = ""
    cell_error: dict[str, Any] | None = None  # the last one that the cell reported

    @classmethod
    def create(cls) -> "Shell":
        config = Config()
        config.HistoryManager.enabled = False  # SQLite, a thread, and a file shared by all kernels
        config.HistoryManager.hist_file = ":memory:"
        config.PlainTextFormatter.max_seq_length = 0
        # The store behind %bookmark and %store, for which older versions make a directory at once.
        vars(interactiveshell)["PickleShareDB"] = lambda path: {}
        shell = cls.instance(
            config=config,
            colors="nocolor",
            xmode="Plain",
            compiler_class=Compiler,
            displayhook_class=display_hooks.ResultHook,
            display_pub_class=display_hooks.Publisher,
        )
        shell.db = {}
        LazyLoop(shell).install()
        shell.installs = Installs()
        shell.set_hook("show_in_pager", cls._page, 99)
        shell.builtin_trap.auto_builtins.update(script_builtins.EXITS)
        shell.input_transformer_manager.cleanup_transforms.remove(leading_indent)
        return shell

    def init_ipython_dir(self, ipython_dir: object) -> None:
        """A kernel here keeps nothing on disk."""

    def init_profile_dir(self, profile_dir: object) -> None:
        self.profile_dir = ProfileDir()

    def init_virtualenv(self) -> None:
        """The kernel serves the environment it was given, whichever one is activated."""

    def init_completer(self) -> None:
        """Put off until it is used, which under the server is hardly ever."""

    @functools.cached_property
    def Completer(self) -> Any:
        super().init_completer()
        return vars(self)["Completer"]

    def init_history(self) -> None:
        self.history_manager = _History(shell=self, parent=self)
        self.configurables.append(self.history_manager)

    def init_display_formatter(self) -> None:
        self.display_formatter = formatter.Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def begin_cell(self, count: int, store_history: bool) -> None:
        """The runtime does the counting. IPython skips empty cells, but In[n] must be cell n."""
        self.cell_count = count
        self.execution_count = count + (not store_history)
        self.cell_error = None
        if self.notice:
            sys.stderr.write(self.notice)
            self.notice = ""
        for inputs in (self.history_manager.input_hist_parsed, self.history_manager.input_hist_raw):
            inputs += [""] * (count - len(inputs))

    def forget_cells(self) -> None:
        self.displayhook.flush_results()
        self.history_manager.output_hist_reprs.clear()
        self.compile.forget_cells()
        self.last_execution_result = None
        for name in ("last_type", "last_value", "last_traceback", "last_exc"):
            vars(sys).pop(name, None)

    def note_directory(self) -> None:
        """The context starts in the current directory, which is not where the shell was made."""
        self.starting_dir = os.environ["PWD"] = os.getcwd()
        self.history_manager.dir_hist[:] = [Path(self.starting_dir)]

    def get_parent(self) -> dict[str, Any]:
        return self.kernel.get_parent()

    def set_next_input(self, text: str, replace: bool = False) -> None:
        """For %load and %recall."""
        payload = {"source": "set_next_input", "text": text, "replace": replace}
        self.payload_manager.write_payload(payload)

    def enable_gui(self, gui: object = None) -> None:
        """There is no screen, but %matplotlib calls this."""

    def init_user_ns(self) -> None:
        super().init_user_ns()
        self.push(script_builtins.NAMES, interactive=False)

    def ask_exit(self) -> None:
        self.payload_manager.write_payload({"source": "ask_exit", "keepkernel": False})

    def _page(self, data: Any, start: int = 0, screen_lines: int = 0) -> None:
        """For `name?`."""
        bundle = data if isinstance(data, dict) else {"text/plain": data}
        payload = {"source": "page", "data": bundle, "start": start}
        self.payload_manager.write_payload(payload, single=False)

    def system(self, command: str) -> None:
        status = self.user_ns["_exit_code"] = shell_commands.run(self.var_expand(command, depth=1))
        self.installs.refresh()
        if status != 0 and getattr(self, "system_raise_on_error", False):
            raise subprocess.CalledProcessError(status, command)

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        """For `lines = !command`."""
        self.user_ns["_exit_code"], text = shell_commands.capture(
            self.var_expand(cmd, depth=depth + 1)
        )
        self.installs.refresh()
        return SList(text.splitlines()) if split else LSString(text)

    def transform_cell(self, raw_cell: str) -> str:
        cell = source.normalize(raw_cell)
        if self._is_plain_python(cell):
            return "".join(self._post_transform(cell))
        blank_lines, rest = source.split_blank_lines(cell)
        try:
            return blank_lines + super().transform_cell(rest)
        except IndentationError:
            return cell  # the tokenizer's complaint names no cell; the compiler's will

    def _is_plain_python(self, cell: str) -> bool:
        """IPython's transforms are slow, and can alter the inside of a string."""
        if self.automagic and cell.strip().count("\n") == 0:
            first_word = (cell.split(maxsplit=1) or [""])[0]
            if first_word not in self.user_ns and self.find_magic(first_word):  # `ls -l`, `pwd`
                return False
        return self.compile.accepts(cell, self.execution_count)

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
        """Unlike IPython's, this keeps no copy of the output and leaves sys.stdout alone."""
        try:
            cell, failure = self.transform_cell(raw_cell), None
        except Exception:
            cell, failure = raw_cell, sys.exc_info()

        outer_source, self.cell_source = self.cell_source, cell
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
            self.events.trigger("post_execute")
            if not silent:
                self.events.trigger("post_run_cell", result)
        return result

    async def run_code(
        self, code_obj: CodeType, result: Any = None, *, async_: bool = False
    ) -> bool:
        """Run one top-level statement, and return whether it raised."""
        try:
            self.loop.enter()
            outcome = eval(code_obj, self.user_global_ns, self.user_ns)
            if code_obj.co_flags & inspect.CO_COROUTINE:
                self.loop.complete(outcome)
            cell_definitions.note_classes(code_obj, self.user_ns)
        except BaseException as error:
            if result is not None:
                result.error_in_exec = error
            self.showtraceback()
            return True
        return False

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
        try:
            _, error, frames = self._get_exc_info(exc_tuple)
        except ValueError:
            print("No traceback available to show.", file=sys.stderr)
            return
        if formatter.is_formatting():
            messages.tell_left_out(formatter.failed_format(frames), error)
        else:
            self.cell_error = tracebacks.describe(error, frames)
            messages.publish("error", self.cell_error)

    def showsyntaxerror(self, *args: Any, **kwargs: Any) -> None:
        self.showtraceback()

    def _format_exception_for_storage(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """IPython 9 would format each error a second time, for a history that we do not keep."""
        return {"ename": "", "evalue": "", "traceback": []}


# rich, plotly and others decide by these two names whether they are in a notebook. tqdm looks for
# the module itself, which stays absent, so it keeps its text bar.
Shell.__name__ = Shell.__qualname__ = "ZMQInteractiveShell"
Shell.__module__ = "ipykernel.zmqshell"
