"""Tries several ways to clean some data, each in a fork of one context, and keeps the best fork.

Start a server with scripts/run, and then run:

    E2B_DEBUG=true python examples/fork_search.py
"""

import os
from concurrent.futures import ThreadPoolExecutor

import httpx
from e2b_code_interpreter import Context, Sandbox

URL = os.environ.get("E2B_SANDBOX_URL", "http://localhost:49999")

# This cell stands in for slow preparation. It runs only once, and every fork inherits its result.
PREPARE = """
import statistics
readings = [10.1, 9.8, None, 10.3, 250.0, 9.9, None, 10.0]
"""

# Each alternative changes `readings` in place. The change is visible only in its own fork.
ALTERNATIVES = {
    "zeros for gaps": "readings[:] = [r or 0 for r in readings]",
    "drop gaps": "readings[:] = [r for r in readings if r]",
    "drop gaps and spikes": "readings[:] = [r for r in readings if r and r < 100]",
}

sandbox = Sandbox.create()
original = sandbox.create_code_context()
sandbox.run_code(PREPARE, context=original)


def try_in_fork(name: str) -> tuple[float, str, Context]:
    """Runs one alternative in a new fork, and returns its score (lower is better) and the fork."""
    reply = httpx.post(f"{URL}/contexts/{original.id}/fork").raise_for_status()
    fork = Context.from_json(reply.json())
    spread = sandbox.run_code(f"{ALTERNATIVES[name]}\nstatistics.stdev(readings)", context=fork)
    return float(spread.text or "inf"), name, fork


with ThreadPoolExecutor() as pool:
    attempts = sorted(pool.map(try_in_fork, ALTERNATIVES))

_, best_name, best = attempts[0]
print(f"best: {best_name}")
print("cleaned:", sandbox.run_code("readings", context=best).text)
print("original:", sandbox.run_code("readings", context=original).text)

for context in [original, *(fork for _, _, fork in attempts)]:
    sandbox.remove_code_context(context)
