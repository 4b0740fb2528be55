"""Polling, so that tests wait for a condition and never for a fixed time."""

import time

# How long any test waits for a condition, a response or a process before it fails.
TIMEOUT_S = 30


def wait_until(condition, what):
    """Polls `condition` until it returns a true value, and returns that value.

    Fails the test after TIMEOUT_S. `what` describes the condition for the failure message, and may
    be a function that returns the description.
    """
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, (
            f"gave up waiting until {what() if callable(what) else what}"
        )
        time.sleep(0.005)
    return value
