"""Samples, and the rows that the report makes of them."""

import statistics
import time
from dataclasses import dataclass


def milliseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def in_turns(measures, samples, turns=5):
    """Sample each measure in alternating runs, after a warm-up, so that a slow spell hits all alike."""
    taken = [[] for _ in measures]
    for measure in measures:
        measure()
    for _ in range(min(turns, samples)):
        for measure, values in zip(measures, taken, strict=True):
            values += (measure() for _ in range(max(1, samples // turns)))
    return taken


def percentile_99(samples):
    return [statistics.quantiles(samples, n=100, method="inclusive")[98]]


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
    xeus: list | None = None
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
            target, met = f"< {self.most:.3g} {self.unit}", ours["median"] < self.most
        return {
            "work": self.work,
            "unit": self.unit,
            "cellrun": ours,
            "baseline": baseline,
            "xeus": self.xeus and summarize(self.xeus),
            "ratio": ratio,
            "least_ratio": self.least_ratio,
            "target": target,
            "met": met,
        }


def within(work, extra_ms, ours, baseline):
    return Row(work, "ms", ours, baseline, most=statistics.median(baseline) + extra_ms)
