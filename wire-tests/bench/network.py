"""Benchmarks of network rules, against sandboxes without them, in the tests' own internet."""

from contextlib import closing
from functools import partial

from e2b import Secret

from bench.gateway import run_job_at_rest
from bench.samples import Row, overhead_row, sample_interleaved
from harness.gateway import cell_stdout, command_stdout
from harness.internet import Internet
from harness.probes import EVERYTHING, header_rule, only

NAME = "api.example.test"

# The client trusts any certificate, because only sandboxes with a header rule have a CA for ours.
TIMERS = f"""
import http.client, ssl, time
context = ssl._create_unverified_context()
kept = http.client.HTTPSConnection("{NAME}", context=context)

def time_request(is_new):
    connection = http.client.HTTPSConnection("{NAME}", context=context) if is_new else kept
    start = time.perf_counter()
    connection.request("GET", "/")
    reply = connection.getresponse()
    assert reply.status == 200 and reply.read()
    print((time.perf_counter() - start) * 1000)
"""


def time_download(sandbox):
    command = f"curl -fsSk -o /dev/null -w '%{{time_total}}' https://{NAME}/zeros/200000000"
    return float(command_stdout(sandbox, command)) * 1000


def time_request(sandbox, is_new):
    return float(cell_stdout(sandbox, f"time_request({is_new})"))


def measure_traffic(gateway, rules):
    unlimited, limited, intercepted = (
        gateway.create(network=each, timeout=3600) for each in ({}, only(NAME), {"rules": rules})
    )
    times = sample_interleaved([partial(time_download, each) for each in (limited, unlimited)], 10)
    yield Row("200 MB through an allow-list, against an open sandbox", "ms", *times, min_ratio=1)

    for sandbox in (intercepted, unlimited):
        cell_stdout(sandbox, TIMERS)
    for is_new, name in (
        (False, "A request with an injected header, against one without"),
        (True, "The same, each on a new connection"),
    ):
        timers = [partial(time_request, each, is_new) for each in (intercepted, unlimited)]
        yield overhead_row(name, 2, *sample_interleaved(timers, 200, 20))


def measure_create(gateway, rules, where):
    allow_list = {"allowOut": [NAME], "denyOut": [EVERYTHING]}
    timers = [
        partial(run_job_at_rest, gateway, network=each)
        for each in (allow_list, {"rules": rules}, {})
    ]
    *ours, baseline = sample_interleaved(timers, 30, 30)
    for kind, times in zip(("an allow-list", "a header rule"), ours, strict=True):
        name = f"A sandbox with {kind}, {where}, against one without"
        yield Row(name, "ms", times, baseline, min_ratio=1 / 1.2)


def network(build):
    rules = header_rule(NAME, Authorization=Secret.fill("key"))
    with closing(Internet()) as internet:
        with internet.gateway(build) as gateway:
            Secret.create("key", "value", **gateway.options)
            yield from measure_create(gateway, rules, "from the pool")
            yield from measure_traffic(gateway, rules)
        with internet.gateway(build, "--pool=0") as gateway:
            yield from measure_create(gateway, rules, "with no pool")


BENCHMARKS = [network]
