"""Benchmarks of sandboxes that start from an image, and of builds. They need root."""

import json
import os
import shutil
import subprocess
import time
from contextlib import closing

from e2b import Template

from bench.clients import Connection
from bench.gateway import POOL_REFILL_S, run_job
from bench.samples import Row, milliseconds, sample_interleaved
from harness.gateway import Gateway
from harness.images import import_debian, import_image, make_tar, small_root, temporary_state_dir

PYTHON_START_S = 1  # Long enough for a spare sandbox to start the image's own Python.

# What the SDKs run for the command `true`.
COMMAND = ["/bin/bash", "-l", "-c", "true"]


def time_first_command(gateway, template="base"):
    """Creates a sandbox, runs a command and kills it. Returns the milliseconds to the command's end."""
    time.sleep(POOL_REFILL_S)
    message = json.dumps({"process": {"cmd": COMMAND[0], "args": COMMAND[1:]}}).encode()
    with closing(Connection(gateway)) as connection:
        start = time.perf_counter()
        [record] = connection.call("POST", "/v2/sandboxes", {"templateID": template})
        client = gateway.sandbox_client(record)
        reply = client.call(
            "POST",
            "/process.Process/Start",
            b"\0" + len(message).to_bytes(4, "big") + message,
            headers=client.headers | {"Content-Type": "application/connect+json"},
        )
        elapsed = (time.perf_counter() - start) * 1000
        assert "exit status 0" in reply.text, reply.text
        connection.call("DELETE", f"/sandboxes/{record['sandboxID']}")
    return elapsed


def write_runc_bundle(bundle, root):
    """Writes runc's default configuration, with our command."""
    subprocess.run(["runc", "spec"], cwd=bundle, check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["root"]["path"] = str(root)
    config["process"] |= {"terminal": False, "args": COMMAND, "env": ["HOME=/tmp"]}
    (bundle / "config.json").write_text(json.dumps(config))


def time_bare_runc(bundle):
    time.sleep(POOL_REFILL_S)
    command = ["runc", f"--root={bundle}/runc", "run", f"bench-{os.getpid()}"]
    return milliseconds(lambda: subprocess.run(command, cwd=bundle, check=True))


def image_create(build):
    def time_from_pool(gateway):
        time.sleep(PYTHON_START_S)
        return run_job(gateway, "1+1")

    with temporary_state_dir() as state_dir:
        import_debian(build, state_dir)
        arguments = [f"--state-dir={state_dir}", "--image=debian"]
        with closing(Gateway(build, *arguments)) as image, closing(Gateway(build)) as host:
            times = sample_interleaved(
                [lambda: time_from_pool(image), lambda: time_from_pool(host)], 15
            )
        name = "An image sandbox from the pool, to its first result, against a host sandbox"
        yield Row(name, "ms", *times, min_ratio=0.9)

        write_runc_bundle(state_dir.parent, next(state_dir.glob("images/layers/*/root")))
        with closing(Gateway(build, *arguments, "--pool=0")) as cold:
            timers = [lambda: time_first_command(cold), lambda: time_bare_runc(state_dir.parent)]
            times = sample_interleaved(timers, 30)
        yield Row(
            "With no pool, to its first command, against `runc run`",
            "ms",
            *times,
            min_ratio=1 / 1.5,
        )


def rebuild(build):
    def time_build(**options):
        template = (
            Template()
            .from_image("debian")
            .set_workdir("/app")
            .run_cmd("python3 -m compileall -fq /usr/lib/python3.11", user="root")
            .run_cmd("echo 'int main(void) {}' >main.c && make main")
            .set_start_cmd("python3 -m http.server 8000", "curl -sf localhost:8000")
        )
        return milliseconds(lambda: gateway.build(template, "bench", **options))

    with temporary_state_dir() as state_dir:
        import_debian(build, state_dir)
        with closing(Gateway(build, f"--state-dir={state_dir}", "--pool=0")) as gateway:
            first, again = sample_interleaved([lambda: time_build(skip_cache=True), time_build], 5)
    yield Row(
        "A rebuild with nothing changed, against the first build", "ms", again, first, min_ratio=20
    )


def import_padded(build, state_dir, name, size_mb):
    """Stores an image of that size, with ten files for each MB."""
    root = state_dir.with_name(name)
    root.mkdir()
    subprocess.run(["tar", "-x"], input=make_tar(small_root()), cwd=root, check=True)
    content = os.urandom(100_000)
    for number in range(size_mb * 10):
        (root / f"data-{number // 1000}").mkdir(exist_ok=True)
        (root / f"data-{number // 1000}/{number}").write_bytes(content)
    import_image(build, state_dir, name, root)
    shutil.rmtree(root)


def image_size(build):
    def measure_disk_kb(name):
        with gateway.create(name) as sandbox:
            return sandbox.get_metrics()[-1].disk_used / 1000

    sizes_mb = {"large": 5000, "small": 200}
    with temporary_state_dir() as state_dir:
        for name, size_mb in sizes_mb.items():
            import_padded(build, state_dir, name, size_mb)
        templates = {name: {"image": name} for name in sizes_mb}
        arguments = [f"--state-dir={state_dir}", "--pool=0"]
        with closing(Gateway(build, *arguments, templates=templates)) as gateway:
            timers = [lambda name=name: time_first_command(gateway, name) for name in sizes_mb]
            times = sample_interleaved(timers, 30)
            disks = [[measure_disk_kb(name)] for name in sizes_mb]
    yield Row(
        "To the first command with an image of 5 GB, against 200 MB", "ms", *times, min_ratio=0.9
    )
    yield Row("The same, the sandbox's own disk", "kB", *disks, min_ratio=0.9)


BENCHMARKS = [image_create, rebuild, image_size]
