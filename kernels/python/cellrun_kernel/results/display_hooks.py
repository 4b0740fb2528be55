"""IPython's output hooks, overridden to publish results and displays as Jupyter messages.

`shell.Shell` installs both classes.
"""

import io
import tokenize
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher

from cellrun_kernel.messages import publish, publish_bundle

_IGNORED_TOKENS = {
    tokenize.COMMENT,
    tokenize.NL,
    tokenize.NEWLINE,
    tokenize.DEDENT,
    tokenize.ENDMARKER,
}


class ResultHook(DisplayHook):
    """Publishes the value of a cell's last expression as an execute_result."""

    # A plain attribute in place of IPython's trait, which would be validated twice in every cell.
    exec_result = None
    # The value of the last expression while it is being formatted, or None.
    pending_result: Any = None

    def write_output_prompt(self) -> None:
        """Does nothing, because clients draw their own Out[n] prompt."""

    def compute_format_data(self, result: Any) -> Any:
        self.pending_result = result
        try:
            return super().compute_format_data(result)
        finally:
            self.pending_result = None

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        count = self.shell.cell_number
        publish_bundle("execute_result", format_dict, execution_count=count, metadata=md_dict or {})

    def log_output(self, format_dict: Any) -> None:
        """Keeps only the result's text. IPython would keep every image and table as well."""
        reprs = self.shell.history_manager.output_hist_reprs
        text = reprs[self.shell.cell_number] = format_dict.get("text/plain")
        if text is not None and self.shell.logger.log_output:
            self.shell.logger.log_write(text, "output")

    def finish_displayhook(self) -> None:
        self._is_active = False

    def quiet(self) -> bool:
        """Returns whether the cell ends with a semicolon, which suppresses its result."""
        source = self.shell.cell_source
        if ";" not in source:
            return False
        tokens = tokenize.generate_tokens(io.StringIO(source).readline)
        return [token.string for token in tokens if token.type not in _IGNORED_TOKENS][-1:] == [";"]

    def flush_results(self) -> None:
        """Forgets all results, as IPython's `flush` does, but without a garbage collection."""
        while self.shell.user_ns["_oh"]:
            self.cull_cache()
        self._ = self.__ = self.___ = ""
        self.shell.push(dict.fromkeys(["_", "__", "___"], ""), interactive=False)

    def cull_cache(self) -> None:
        """Forgets the oldest result, without the warning that IPython would print in this cell."""
        results = self.shell.user_ns["_oh"]
        oldest = next(iter(results))
        del results[oldest]
        self.shell.history_manager.output_hist_reprs.pop(oldest, None)
        self.shell.user_ns.pop(f"_{oldest}", None)
        self.shell.user_ns_hidden.pop(f"_{oldest}", None)


class Publisher(DisplayPublisher):
    """Publishes what a cell passes to display(), as display_data or update_display_data."""

    def publish(
        self,
        data: Any,
        metadata: Any = None,
        source: Any = None,
        *,
        transient: Any = None,
        update: bool = False,
        **kwargs: Any,
    ) -> None:
        self._validate_data(data, metadata)
        message_type = "update_display_data" if update else "display_data"
        publish_bundle(message_type, data, metadata=metadata or {}, transient=transient or {})

    def clear_output(self, wait: bool = False) -> None:
        publish("clear_output", {"wait": wait})
