"""Benchmarks of Jupyter's API against jupyter_server with ipykernel, through one client."""

import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager

from bench.samples import Row, milliseconds, sample_interleaved
from harness.gateway import Gateway
from harness.jupyter import Jupyter
from harness.server import Server, TempEnvironment
from harness.waiting import wait_until

# Without TCP_NODELAY, each of jupyter_server's cells would wait 40 ms for an acknowledgement.
STOCK_SERVER = """
from jupyter_server.serverapp import main
from tornado.iostream import IOStream

set_nodelay = IOStream.set_nodelay
IOStream.set_nodelay = lambda stream, _: set_nodelay(stream, True)
main()
"""


@contextmanager
def stock_server():
    environment = TempEnvironment()
    command = [sys.executable, "-c", STOCK_SERVER, "--allow-root", "--ip=127.0.0.1"]
    command += [
        "--IdentityProvider.token=bench",
        "--ZMQChannelsWebsocketConnection.limit_rate=False",
    ]
    log = environment.root / "jupyter.log"
    with log.open("w") as file:
        process = subprocess.Popen(command, env=environment.env, cwd=environment.cwd, stderr=file)
    try:
        address = wait_until(lambda: re.search(r"127.0.0.1:(\d+)/", log.read_text()), log.read_text)
        yield Jupyter(int(address[1]), "bench")
    finally:
        process.terminate()
        process.wait()
        environment.remove()


def cell_timer(socket, code):
    def run():
        socket.received.clear()
        return milliseconds(lambda: socket.run(code).text)

    return run


def first_result_timer(jupyter):
    def run():
        def start():
            opened.append(kernel_id := jupyter.new_kernel())
            opened.append(jupyter.open(kernel_id))
            assert opened[1].run("1+1").text == "2"

        opened = []
        time.sleep(0.3)  # for the pools to refill
        elapsed_ms = milliseconds(start)
        opened[1].raw.close()
        jupyter.delete_kernel(opened[0])
        return elapsed_ms

    return run


def jupyter_api(build):
    with closing(Server(build)) as server, stock_server() as stock:
        ours = Jupyter(server.port)
        with ours.open(ours.new_kernel()) as first, stock.open(stock.new_kernel()) as second:
            for name, code, samples, ratio in [
                ("Jupyter's API: `1+1`", "1+1", 500, 6),
                ("The same, 100,000 printed lines", "for n in range(100_000): print(n)", 10, 10),
            ]:
                timers = [cell_timer(socket, code) for socket in (first, second)]
                yield Row(name, "ms", *sample_interleaved(timers, samples), min_ratio=ratio)

        with closing(Gateway(build)) as gateway:
            timers = [
                first_result_timer(ours),
                first_result_timer(Jupyter(gateway.port, gateway.key)),
                first_result_timer(stock),
            ]
            kernels, sandboxes, baseline = sample_interleaved(timers, 15)
        yield Row(
            "The same, a new kernel to its first result", "ms", kernels, baseline, min_ratio=100
        )
        yield Row("The same, as a new sandbox", "ms", sandboxes, baseline, min_ratio=15)


BENCHMARKS = [jupyter_api]
