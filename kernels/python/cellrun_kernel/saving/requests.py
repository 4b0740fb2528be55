"""Answers cellrun_save_request and cellrun_restore_request. server/contexts/saving.c sends them."""

import os
from typing import TYPE_CHECKING, Any

from cellrun_kernel.saving import file_format, restore, save

if TYPE_CHECKING:
    from cellrun_kernel.kernel import Kernel


def _save(kernel: "Kernel", request: dict[str, Any]) -> dict[str, Any]:
    changes = kernel.variables.changes().items()
    environment = {os.fsdecode(n): v if v is None else os.fsdecode(v) for n, v in changes}
    header_fields = {"count": request["count"], "environment": environment}
    deadline_s = request["deadline_ms"] / 1000 or None
    return {"report": save.save(kernel.shell, request["path"], header_fields, deadline_s)}


def _restore(kernel: "Kernel", request: dict[str, Any]) -> dict[str, Any]:
    with open(request["path"], "rb") as file:
        header = file_format.read_header(file)
        saved = header["environment"].items()
        kernel.variables.adopt(
            {os.fsencode(n): v if v is None else os.fsencode(v) for n, v in saved}
        )
        report = restore.restore(kernel.shell, file, header, request)
    return {"report": report, "count": header["count"], "cwd": kernel.shell.starting_dir}


def answer(kernel: "Kernel", kind: str, request: dict[str, Any]) -> dict[str, Any]:
    """Returns the content of the reply."""
    handle = _save if kind == "cellrun_save_request" else _restore
    try:
        return {"status": "ok", **handle(kernel, request)}
    except OSError as error:
        return {"status": "error", "errno": error.errno, "evalue": error.strerror}
    except KeyError as error:
        return {"status": "error", "evalue": f"its header lacks {error}"}
    except (save.SaveError, file_format.UnusableFileError) as error:
        return {"status": "error", "evalue": str(error)}
