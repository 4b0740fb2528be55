"""The record of the faults that the chaos test injects, which explains the errors that it accepts."""

import contextlib
import math
import time
from dataclasses import dataclass

# A process that was killed may be found dead only when it is next used.
KILL_NOTICED_WITHIN_S = 30


@dataclass
class Fault:
    kind: str
    target: str | None
    start: float
    end: float = math.inf


class Faults:
    """The faults that have been injected into one server. Any thread may use it."""

    def __init__(self):
        self._faults = []

    @contextlib.contextmanager
    def injecting(self, kind, target=None):
        """Records a fault that lasts for the `with` block. `target` is a context's id."""
        fault = Fault(kind, target, time.monotonic())
        self._faults.append(fault)
        try:
            yield
        finally:
            fault.end = time.monotonic() + (KILL_NOTICED_WITHIN_S if kind == "kill" else 0)

    def explain(self, kind, since, target=None):
        """Returns whether such a fault has been in effect at some time after `since`."""
        return any(
            fault.kind == kind and fault.end >= since and target in (None, fault.target)
            for fault in self._faults
        )

    def explain_message(self, message, since, target):
        """Returns whether `message` names a cause that a fault on the context `target` explains."""
        causes = {
            "delete": ["was deleted"],
            "restart": ["was restarted"],
            "kill": ["signal 9", "template ended", "hung or died", "kernel died"],
        }
        return any(
            self.explain(kind, since, None if kind == "kill" else target)
            for kind, symptoms in causes.items()
            if any(symptom in message for symptom in symptoms)
        )
