"""Uploads a CSV, installs a package, analyses and plots the data, and downloads the plot.

Start a server with scripts/run, and then run:

    E2B_DEBUG=true python examples/full_task.py [PICTURE.png]
"""

import io
import sys
import zipfile
from pathlib import Path

from e2b_code_interpreter import Sandbox

SALES = "region,amount\nnorth,120\nsouth,80\nnorth,60\neast,140\n"

ANALYSIS = """
import pandas as pd
from shares import as_percent

totals = pd.read_csv("job/sales.csv").groupby("region").amount.sum()
totals.plot.bar().figure.savefig("job/totals.png")
f"{totals.idxmax()} leads with {as_percent(totals.max() / totals.sum())}"
"""


def make_wheel() -> bytes:
    """Returns a tiny wheel, which stands in for a package of your own."""
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("shares.py", "def as_percent(share): return f'{share:.0%}'\n")
        info = "shares-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: shares\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return wheel.getvalue()


sandbox = Sandbox.create()
sandbox.files.write("job/sales.csv", SALES)
sandbox.files.write("job/shares-1.0-py3-none-any.whl", make_wheel())
sandbox.commands.run("pip install --no-index job/*.whl")

print(sandbox.run_code(ANALYSIS).text)
picture = Path(sys.argv[1] if len(sys.argv) > 1 else "totals.png")
picture.write_bytes(sandbox.files.read("job/totals.png", format="bytes"))

sandbox.commands.run("pip uninstall --yes shares")
sandbox.files.remove("job")
