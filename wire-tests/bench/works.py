"""What is measured. Each work takes the build directory and yields rows."""

from contextlib import closing

from bench.figures import Row, in_turns
from bench.subjects import Baseline, Connection
from harness.server import Server

# name, code, samples, least ratio
CELLS = [
    ("1+1", "1+1", 1000, 5),
]


def checked(subject, code):
    def work():
        error = subject.run(code)
        assert error is None, error

    return work


def cells(build):
    with (
        closing(Server(build)) as server,
        closing(Connection(server)) as ours,
        closing(Baseline(server.sandbox)) as baseline,
    ):
        for name, code, samples, least_ratio in CELLS:
            times = in_turns(checked(ours, code), checked(baseline, code), samples)
            yield Row(name, "ms", *times, least_ratio=least_ratio)


def rest(build):
    with closing(Server(build)) as server:
        server.run("1+1")
        yield Row(
            "the server at rest, PSS", "MB", [server.stats.memory_full_info().pss / 1e6], most=10
        )


WORKS = {work.__name__: work for work in (cells, rest)}
