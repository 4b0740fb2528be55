"""Handles the Jupyter requests that only ask for information, such as completions and history.

`kernel.Kernel` looks a request's type up in `HANDLERS`. Each handler takes the shell and the
content of the request, and returns the content of the reply.
"""

import fnmatch
from collections.abc import Callable
from typing import Any

from IPython.utils.tokenutil import token_at_cursor

from cellrun_kernel import comms
from cellrun_kernel.shell import Shell

Content = dict[str, Any]

# The session number of every history entry. History is not kept from one kernel to the next.
_SESSION = 1


def _cursor(request: Content) -> int:
    """Returns the request's cursor position, which defaults to the end of the code."""
    position = request.get("cursor_pos")
    return len(request["code"]) if position is None else position


def _complete(shell: Shell, request: Content) -> Content:
    from IPython.core.completer import provisionalcompleter, rectify_completions

    code, cursor = request["code"], _cursor(request)
    with provisionalcompleter():
        found = list(rectify_completions(code, shell.Completer.completions(code, cursor)))
    details = [
        {"start": c.start, "end": c.end, "text": c.text, "type": c.type, "signature": c.signature}
        for c in found
    ]
    return {
        "matches": [completion.text for completion in found],
        "cursor_start": found[0].start if found else cursor,
        "cursor_end": found[0].end if found else cursor,
        "metadata": {"_jupyter_types_experimental": details},
    }


def _inspect(shell: Shell, request: Content) -> Content:
    name = token_at_cursor(request["code"], _cursor(request))
    try:
        bundle = shell.object_inspect_mime(name, detail_level=request.get("detail_level", 0))
    except KeyError:
        return {"found": False, "data": {}, "metadata": {}}
    return {"found": True, "data": {"text/plain": bundle["text/plain"]}, "metadata": {}}


def _is_complete(shell: Shell, request: Content) -> Content:
    status, indent = shell.input_transformer_manager.check_complete(request["code"])
    if status == "incomplete":
        return {"status": status, "indent": " " * indent}
    return {"status": status}


def _history(shell: Shell, request: Content) -> Content:
    history = shell.history_manager
    sources = history.input_hist_raw if request.get("raw", True) else history.input_hist_parsed
    entries = [(number, source) for number, source in enumerate(sources) if source]

    access = request.get("hist_access_type", "tail")
    if access == "range":
        start, stop = request.get("start") or 0, request.get("stop") or len(sources)
        is_this_session = request.get("session", 0) in (0, _SESSION)
        entries = [entry for entry in entries if is_this_session and start <= entry[0] < stop]
    elif access == "search":
        entries = [e for e in entries if fnmatch.fnmatchcase(e[1], request.get("pattern") or "*")]
        if request.get("unique"):
            entries = sorted({source: (number, source) for number, source in entries}.values())
    if access != "range" and request.get("n") is not None:
        entries = entries[max(0, len(entries) - request["n"]) :]

    outputs = history.output_hist_reprs
    return {
        "history": [
            (_SESSION, number, (source, outputs.get(number)) if request.get("output") else source)
            for number, source in entries
        ]
    }


def _comm_info(shell: Shell, request: Content) -> Content:
    return {"comms": comms.describe(request.get("target_name"))}


HANDLERS: dict[str, Callable[[Shell, Content], Content]] = {
    "complete_request": _complete,
    "inspect_request": _inspect,
    "is_complete_request": _is_complete,
    "history_request": _history,
    "comm_info_request": _comm_info,
}
