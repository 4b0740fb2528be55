"""What the checks of all images use."""

import json
import subprocess

LIBRARIES = "numpy, pandas, matplotlib, seaborn, plotly, scipy, sklearn, sympy, PIL, openpyxl, requests, bs4, pytest, aiohttp, docx, pytz, xlrd, yaml"
PLOT = "import matplotlib.pyplot as plt, seaborn; seaborn.set_theme(); plt.plot([1, 2]); plt.title('销售额 売上 ひらがな'); plt.show()"


def buildah(*arguments):
    return subprocess.run(
        ["buildah", *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def cell_output(sandbox, code, language=None):
    """Returns a cell's stdout followed by its result's text. The cell must not fail or warn."""
    execution = sandbox.run_code(code, language=language)
    assert (execution.error, execution.logs.stderr) == (None, []), execution
    return ("".join(execution.logs.stdout) + (execution.text or "")).strip()


def image_config(name):
    return json.loads(buildah("inspect", "--type", "image", f"cellrun:{name}"))["Docker"]["config"]


def unpacked_mib(rootfs):
    return subprocess.check_output(["du", "-sxm", rootfs], text=True).split()[0]
