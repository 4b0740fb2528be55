"""Results and displays: from IPython's hooks to messages."""

import io
import tokenize
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher

from cellrun_kernel.messages import publish, publish_bundle

_LAYOUT = {tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.DEDENT, tokenize.ENDMARKER}


class ResultHook(DisplayHook):
    """Publishes the value of a cell's last expression."""

    exec_result = None  # no longer a trait, which would be validated twice in every cell

    def write_output_prompt(self) -> None:
        """Clients draw their own."""

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        count = self.shell.cell_count
        publish_bundle("execute_result", format_dict, execution_count=count, metadata=md_dict or {})

    def log_output(self, format_dict: Any) -> None:
        """IPython would also keep every image and table for the life of the kernel."""
        reprs = self.shell.history_manager.output_hist_reprs
        reprs[self.shell.cell_count] = format_dict.get("text/plain")

    def finish_displayhook(self) -> None:
        self._is_active = False

    def quiet(self) -> bool:
        source = self.shell.cell_source
        if ";" not in source:
            return False
        tokens = tokenize.generate_tokens(io.StringIO(source).readline)
        return [token.string for token in tokens if token.type not in _LAYOUT][-1:] == [";"]

    def flush_results(self) -> None:
        """Like IPython's flush, without its garbage collection."""
        while self.shell.user_ns["_oh"]:
            self.cull_cache()
        self._ = self.__ = self.___ = ""
        self.shell.push(dict.fromkeys(["_", "__", "___"], ""), interactive=False)

    def cull_cache(self) -> None:
        """Forget the oldest result, without IPython's warning in an unrelated cell's stderr."""
        results = self.shell.user_ns["_oh"]
        oldest = next(iter(results))
        del results[oldest]
        self.shell.history_manager.output_hist_reprs.pop(oldest, None)
        self.shell.user_ns.pop(f"_{oldest}", None)
        self.shell.user_ns_hidden.pop(f"_{oldest}", None)


class Publisher(DisplayPublisher):
    """Publishes what display() is given."""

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
