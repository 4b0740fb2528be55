"""Samples, and the rows that the report makes of them."""

import statistics
import time
from dataclasses import dataclass


def milliseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def in_turns(ours, baseline, samples, turns=5):
    """Time both in alternating runs, after a warm-up, so that a slow spell hits them alike."""
    times = ([], [])
    for work in (ours, baseline):
        work()
    for _ in range(turns):
        for work, taken in zip((ours, baseline), times, strict=True):
            taken += (milliseconds(work) for _ in range(max(1, samples // turns)))
    return times


def summarize(samples):
    low, median, high = statistics.quantiles(samples * 2, method="inclusive")
    return {"median": median, "q1": low, "q3": high, "samples": len(samples)}


@dataclass
class Row:
    """`ratio` is the baseline's median over ours, so more is better."""

    work: str
    unit: str
    ours: list
    baseline: list | None = None
    least_ratio: float | None = None
    most: float | None = None

    def as_json(self):
        ours = summarize(self.ours)
        baseline = self.baseline and summarize(self.baseline)
        ratio = baseline and baseline["median"] / ours["median"]
        target, met = None, None
        if self.least_ratio is not None:
            target, met = f"ratio >= {self.least_ratio:.3g}", ratio >= self.least_ratio
        elif self.most is not None:
            target, met = f"< {self.most:g} {self.unit}", ours["median"] < self.most
        return {
            "work": self.work,
            "unit": self.unit,
            "cellrun": ours,
            "baseline": baseline,
            "ratio": ratio,
            "target": target,
            "met": met,
        }
