"""Cells that print numbered lines, for the tests of clients that do not read."""

from harness.waiting import wait_until

WIDTH = 9999

# Each prints for ever, and sets the variable `kept` first.
ENDLESS = {
    "python": f"kept = 5\nfor n in range(10**9): print(f'{{n:0{WIDTH}}}')",
    "js": f"var kept = 5; for (let n = 0; ; n++) console.log(String(n).padStart({WIDTH}, '0'))",
    "bash": f"kept=5; for ((n = 0; ; n++)); do printf '%0{WIDTH}d\\n' $n; done",
}
PRINT_KEPT = {"python": "print(kept)", "js": "console.log(kept)", "bash": "echo $kept"}


def count_lines(text):
    """Checks that the whole lines are numbered from 0 without a gap, and returns their count."""
    lines = text.split("\n")[:-1]
    wrong = next((n for n, line in enumerate(lines) if line != f"{n:0{WIDTH}}"), None)
    assert wrong is None
    return len(lines)


def wait_until_blocked(context):
    """Waits until a context is busy, but has used no CPU time over many polls."""
    samples = []

    def is_blocked():
        status = context.status()
        samples.append(status["cpu_seconds"] if status["state"] == "busy" else None)
        return len(samples) > 25 and None not in samples[-25:] and samples[-25] == samples[-1]

    wait_until(is_blocked, "the cell waits")
