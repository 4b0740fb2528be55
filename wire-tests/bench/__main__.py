import argparse
import json
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import bench
from bench.works import WORKS


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        **{name: version(name) for name in ("ipython", "ipykernel", "jupyter_client")},
    }


def number(value):
    return f"{value:.3g}" if value < 1000 else f"{value:.0f}"


def figure(summary, unit):
    if summary is None:
        return ""
    spread = f" ({number(summary['q1'])} to {number(summary['q3'])})"
    return f"{number(summary['median'])} {unit}" + (spread if summary["samples"] > 1 else "")


def table_line(row):
    verdict = {True: "met", False: "MISSED", None: ""}[row["met"]]
    columns = [
        row["work"],
        figure(row["cellrun"], row["unit"]),
        figure(row["baseline"], row["unit"]),
        number(row["ratio"]) if row["ratio"] else "",
        f"{row['target']}: {verdict}" if verdict else "",
    ]
    return "| " + " | ".join(columns) + " |"


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=bench.__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--only", nargs="+", choices=WORKS, default=WORKS, help="run just these")
    options = parser.parse_args()

    machine = describe_machine()
    rows = (row.as_json() for name in options.only for row in WORKS[name](options.build))
    if options.json:
        print(json.dumps({"machine": machine, "rows": list(rows)}, indent=2))
        return
    print(", ".join(f"{name} {value}" for name, value in machine.items()), end="\n\n")
    print(
        "| Work | cellrun: median (quartiles) | Baseline | Ratio | Target |\n|---|---|---|---|---|"
    )
    for row in rows:
        print(table_line(row), flush=True)


main()
