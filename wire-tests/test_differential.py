"""Runs the same cells on cellrun-python and on stock ipykernel, and compares what a client sees.

The cells are in cases/differential.txt. Every difference must be listed in docs/reference/python.md.
"""

import base64
import hashlib
import io
import json
import re
from pathlib import Path

import pytest
from PIL import Image

HERE = Path(__file__).parent
_, *PARTS = re.split(r"^--- ?(.*)\n", (HERE / "cases/differential.txt").read_text(), flags=re.M)
CELLS = list(zip(PARTS[::2], PARTS[1::2], strict=True))

ADDRESS_OR_ID = re.compile(r"0x[0-9a-f]{6,}|[0-9a-f]{32}")


def describe_pixels(png):
    """Returns a short text for a PNG's pixels. The kernels compress the same pixels differently."""
    image = Image.open(io.BytesIO(base64.b64decode(png)))
    return [
        *image.size,
        image.mode,
        base64.b32encode(hashlib.sha256(image.tobytes()).digest()).decode(),
    ]


def observe(context, code):
    """Runs a cell, and returns the parts of its outcome that the two kernels should agree on.

    Tracebacks, addresses, ids and the result fields that only cellrun adds are left out.
    """
    outcome = context.run(code)
    error = outcome.error or {}
    seen = {
        "count": outcome.count,
        "stdout": outcome.stdout,
        "stderr": outcome.stderr,
        "error": error.get("name"),
        # The kernels give a cell different file names, so the name is removed.
        "value": re.sub(r" \(\S+, line", " (line", error.get("value", "")),
        "results": [
            {key: value for key, value in result.items() if key not in ("data", "chart")}
            for result in outcome.results
        ],
    }
    for result in seen["results"]:
        if not result.get("text", "").startswith("<IPython"):
            result.pop("json", None)
        if result.get("text", "").startswith("<Figure") and "png" in result:
            result["png"] = describe_pixels(result["png"])
    return json.loads(ADDRESS_OR_ID.sub("ID", json.dumps(seen)))


@pytest.mark.release_only
def test_only_the_documented_cells_differ(server):
    assert len(CELLS) >= 100
    manual = (HERE.parent / "docs/reference/python.md").read_text()
    ours, stock = server.new_context(), server.new_context(language="python3")
    mismatches = []
    for documented_difference, code in CELLS:
        seen = observe(ours, code), observe(stock, code)
        if (seen[0] != seen[1]) != bool(documented_difference):
            mismatches.append((code, *(str(observed)[:600] for observed in seen)))
        assert not documented_difference or f"| {documented_difference} |" in manual
    assert not mismatches, "\n\n".join(map("\n".join, mismatches))
