"""Comms, which widgets use, through the `comm` package when the user's code brings it."""

import sys
import time
from typing import Any

from cellrun_kernel import messages
from cellrun_kernel.import_hooks import when_imported

_CLIENT_TURN_S = 0.05

_unanswered: set[str] = set()  # the comms that have sent a message since the last reply


def install() -> None:
    when_imported("comm", _adapt)


def _adapt(package: Any) -> None:
    class Comm(package.base_comm.BaseComm):
        def publish_msg(
            self,
            msg_type: str,
            data: Any = None,
            metadata: Any = None,
            buffers: Any = None,
            **keys: Any,
        ) -> None:
            content = {"comm_id": self.comm_id, "data": data or {}, **keys}
            messages.publish(msg_type, content, metadata, buffers or ())
            if msg_type == "comm_msg":
                _unanswered.add(self.comm_id)

    package.create_comm = Comm


def let_client_answer() -> None:
    """Call before a cell's reply to a Jupyter client.

    nbclient answers an Output widget on its shell socket, and misses for good a reply that arrives
    at that moment. ipykernel's replies are late enough that it seldom happens there.
    """
    if _unanswered:
        _unanswered.clear()
        time.sleep(_CLIENT_TURN_S)


def manager() -> Any:
    """None until the package is imported; no comm or target can exist before that."""
    return getattr(sys.modules.get("comm"), "get_comm_manager", lambda: None)()


def receive(message: dict[str, Any]) -> None:
    if manager() is not None:
        getattr(manager(), message["msg_type"])(None, None, message)
    elif message["msg_type"] == "comm_open":
        messages.publish("comm_close", {"comm_id": message["content"]["comm_id"], "data": {}})


def describe(target_name: str | None) -> dict[str, Any]:
    comms = manager().comms if manager() is not None else {}
    return {
        comm_id: {"target_name": comm.target_name}
        for comm_id, comm in comms.items()
        if target_name in (None, comm.target_name)
    }
