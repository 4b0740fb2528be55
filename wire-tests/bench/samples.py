"""Takes the benchmark's samples, and summarizes them as the rows of its report."""

import statistics
import time
from dataclasses import dataclass


def milliseconds(function):
    """Calls `function` once, and returns how long it took."""
    start = time.perf_counter()
    function()
    return (time.perf_counter() - start) * 1000


def sample_interleaved(timers, samples, turns=5):
    """Calls each timer about `samples` times, and returns one list of values for each timer.

    After one warm-up call each, the timers alternate for `turns` rounds, so that a slow period of
    the machine affects them all alike.
    """
    results = [[] for _ in timers]
    for timer in timers:
        timer()
    for _ in range(min(turns, samples)):
        for timer, values in zip(timers, results, strict=True):
            values += (timer() for _ in range(max(1, samples // turns)))
    return results


def percentile_99(samples):
    """Returns the 99th percentile as a list of one sample, which is what a Row takes."""
    return [statistics.quantiles(samples, n=100, method="inclusive")[98]]


def summarize(samples):
    low, median, high = statistics.quantiles(samples * 2, method="inclusive")
    return {"median": median, "q1": low, "q3": high, "samples": len(samples)}


@dataclass
class Row:
    """One row of the report: the samples of cellrun, of its baseline and of xeus-python.

    The reported ratio is the baseline's median divided by cellrun's, so a higher ratio is better. A
    row's target is either `min_ratio`, or `max_value` for cellrun's median.
    """

    name: str
    unit: str
    ours: list
    baseline: list | None = None
    xeus: list | None = None
    min_ratio: float | None = None
    max_value: float | None = None

    def as_json(self):
        ours = summarize(self.ours)
        baseline = self.baseline and summarize(self.baseline)
        ratio = baseline and baseline["median"] / ours["median"]
        target, met = None, None
        if self.min_ratio is not None:
            target, met = f"ratio >= {self.min_ratio:.3g}", ratio >= self.min_ratio
        elif self.max_value is not None:
            target, met = f"< {self.max_value:.3g} {self.unit}", ours["median"] < self.max_value
        return {
            "work": self.name,
            "unit": self.unit,
            "cellrun": ours,
            "baseline": baseline,
            "xeus": self.xeus and summarize(self.xeus),
            "ratio": ratio,
            "least_ratio": self.min_ratio,
            "target": target,
            "met": met,
        }


def overhead_row(name, extra_ms, ours, baseline):
    """Returns a Row whose target is to take less than `extra_ms` longer than the baseline."""
    return Row(name, "ms", ours, baseline, max_value=statistics.median(baseline) + extra_ms)
