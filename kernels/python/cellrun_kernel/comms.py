"""Supports Jupyter comms, the message channels that widgets use.

The kernel does not depend on the `comm` package. If the user's code imports that package, this
module makes its comms publish through this kernel, and routes clients' comm messages to it.
"""

import sys
import time
from typing import Any

from cellrun_kernel import messages
from cellrun_kernel.import_hooks import when_imported

_CLIENT_REACTION_S = 0.05

# The ids of the comms that have sent a message since the last execute_reply.
_recent_senders: set[str] = set()


def install() -> None:
    when_imported("comm", _patch_comm)


def _patch_comm(package: Any) -> None:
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
                _recent_senders.add(self.comm_id)

    # Let pickle find the class by the name of the function that it replaces.
    Comm.__module__, Comm.__qualname__ = package.__name__, "create_comm"
    package.create_comm = Comm


def wait_for_client_reaction() -> None:
    """Pauses briefly if a comm has sent a message. Call this before replying to a Jupyter client.

    nbclient reacts to an Output widget's message by sending on its shell socket, and it loses an
    execute_reply that arrives at that moment. ipykernel replies late enough that this seldom
    happens there.
    """
    if _recent_senders:
        _recent_senders.clear()
        time.sleep(_CLIENT_REACTION_S)


def manager() -> Any:
    """Returns the comm manager, or None if `comm` is not imported, in which case no comm exists."""
    get_manager = getattr(sys.modules.get("comm"), "get_comm_manager", None)
    return None if get_manager is None else get_manager()


def receive(message: dict[str, Any]) -> None:
    """Passes a client's comm message to the manager. With no manager, rejects a comm_open."""
    if manager() is not None:
        getattr(manager(), message["msg_type"])(None, None, message)
    elif message["msg_type"] == "comm_open":
        messages.publish("comm_close", {"comm_id": message["content"]["comm_id"], "data": {}})


def describe(target_name: str | None) -> dict[str, Any]:
    """Returns the `comms` of a comm_info_reply: all open comms, or those of one target."""
    comms = manager().comms if manager() is not None else {}
    return {
        comm_id: {"target_name": comm.target_name}
        for comm_id, comm in comms.items()
        if target_name in (None, comm.target_name)
    }
