import time

TIMEOUT_S = 30


def wait_until(condition, what):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, (
            f"gave up waiting until {what() if callable(what) else what}"
        )
        time.sleep(0.005)
    return value
