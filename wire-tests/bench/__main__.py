"""The benchmark's command line, which scripts/bench runs. It prints a Markdown table or JSON.

Each module lists its benchmarks in BENCHMARKS. A benchmark is a function that takes the build
directory and yields Rows. The function's name is what --only accepts.
"""

import argparse
import json
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import bench
from bench import (
    bodies,
    cells,
    contexts,
    executions,
    gateway,
    images,
    jupyter,
    languages,
    network,
    pausing,
    plot,
    previews,
    scale,
    workspace,
)

BENCHMARKS = {
    benchmark.__name__: benchmark
    for module in (
        cells,
        contexts,
        executions,
        jupyter,
        scale,
        languages,
        workspace,
        gateway,
        images,
        pausing,
        previews,
        network,
        bodies,
    )
    for benchmark in module.BENCHMARKS
}


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        **{name: version(name) for name in ("ipython", "ipykernel", "jupyter_client")},
    }


def cpu_ticks():
    """Returns the CPU ticks since boot, and how many of them the hypervisor stole from this VM."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks), ticks[-1]


def format_number(value):
    return f"{value:.3g}" if value < 1000 else f"{value:.0f}"


def format_summary(summary, unit):
    """Formats a median and its quartiles for one cell of the table."""
    if summary is None:
        return ""
    spread = f" ({format_number(summary['q1'])} to {format_number(summary['q3'])})"
    return f"{format_number(summary['median'])} {unit}" + (spread if summary["samples"] > 1 else "")


def table_line(row):
    target_status = {True: "met", False: "MISSED", None: ""}[row["met"]]
    columns = [
        row["work"],
        format_summary(row["cellrun"], row["unit"]),
        format_summary(row["baseline"], row["unit"]),
        format_summary(row["xeus"], row["unit"]),
        format_number(row["ratio"]) if row["ratio"] else "",
        f"{row['target']}: {target_status}" if target_status else "",
    ]
    return "| " + " | ".join(columns) + " |"


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=bench.__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument(
        "--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS, help="run just these"
    )
    parser.add_argument("--plot", type=Path, help="also draw the ratios into this image file")
    options = parser.parse_args()

    machine = describe_machine()
    if not options.json:
        print(", ".join(f"{name} {value}" for name, value in machine.items()), end="\n\n")
        print("| Work | cellrun | Baseline | xeus-python | Ratio | Target |\n" + "|---" * 6 + "|")

    rows = []
    before = cpu_ticks()
    for name in options.only:
        for row in BENCHMARKS[name](options.build):
            rows.append(row.as_json())
            if not options.json:
                print(table_line(rows[-1]), flush=True)
    total, stolen = (now - then for now, then in zip(cpu_ticks(), before, strict=True))
    machine["stolen_percent"] = round(100 * stolen / total, 1)
    if options.json:
        print(json.dumps({"machine": machine, "rows": rows}, indent=2))
    else:
        print(f"\nThe host took {machine['stolen_percent']}% of the processors' time.")
    if options.plot:
        plot.draw(rows, options.plot)


main()
