"""Checks a built container image. scripts/image runs it as `python -m image_checks NAME`.

It starts the image cellrun:NAME with the image's own CMD, and uses the server through the E2B SDK.
The checks are in the function check_NAME, or in check_minimal if there is no such function.
"""

import contextlib
import os
import re
import secrets
import subprocess
import sys
import time

import psutil
from e2b_code_interpreter import Sandbox

from harness.packages import make_npm_package, make_wheel, upload
from harness.waiting import TIMEOUT_S, wait_until
from image_checks.common import LIBRARIES, PLOT, buildah, cell_output, image_config, unpacked_mib


def check_one_path(sandbox):
    path = cell_output(sandbox, "import os; print(os.environ['PATH'])")
    for shell in ("sh -c", "sh -lc", "bash -lc", "bash -ic"):
        command = f"{shell} 'echo $PATH' 2>/dev/null"
        assert cell_output(sandbox, command, "bash") == path, shell


def check_python_installer(sandbox, installer, name):
    sandbox.commands.run(f"{installer} --no-index {upload(sandbox, make_wheel(name))}")
    assert cell_output(sandbox, f"import {name}; print({name}.name)") == name
    assert sandbox.commands.run(f"sh -lc {name}").stdout == f"{name}\n"


def check_slim(sandbox):
    check_python_installer(sandbox, "pip install --user", "by_user")
    sandbox.commands.run("mkdir -p ~/.local/bin; ln -s /bin/true ~/.local/bin/mine; sh -lc mine")
    check_one_path(sandbox)
    sandbox.files.write("note", "shared")
    assert sandbox.commands.run("cat ~/note; command -v pip").stdout == "shared/opt/venv/bin/pip\n"
    assert cell_output(sandbox, "id -un; pwd", "bash") == "user\n/home/user"
    assert cell_output(sandbox, "type -P cc gcc g++ make cmake ninja || :", "bash") == ""
    assert (
        cell_output(
            sandbox,
            "!pip install --quiet --no-deps iniconfig==2.0.0 2>/dev/null\nimport iniconfig; 1",
        )
        == "1"
    )


def check_default(sandbox):
    assert cell_output(sandbox, "import sys; 'pandas' in sys.modules") == "True"
    cell_output(sandbox, f"import {LIBRARIES}")
    figure = sandbox.run_code(PLOT)
    assert (bool(figure.results[0].png), figure.logs.stderr) == (True, []), figure.logs
    cell_output(
        sandbox,
        "git --version && curl --version && jq --version && npm install --silent is-odd",
        "bash",
    )
    assert cell_output(sandbox, "import isOdd from 'is-odd'; isOdd(3 as number)", "ts") == "true"
    assert cell_output(sandbox, "6 * 7", "js") == "42"
    sandbox.commands.run(f"npm install -g {upload(sandbox, make_npm_package('by_npm'))}")
    assert sandbox.commands.run("sh -lc by_npm").stdout == "by_npm\n"
    assert cell_output(sandbox, "console.log(require('by_npm').name)", "js") == "by_npm"
    check_python_installer(sandbox, "uv pip install --system", "by_uv")
    check_slim(sandbox)


def check_full(sandbox):
    check_default(sandbox)
    assert sandbox.run_code("plot(1:3)", language="r").results[0].png
    assert cell_output(sandbox, "6 * 7", "java") == "42"


def check_existing(sandbox):
    """Checks cellrun added to a user's image, where it must use that image's own Python."""
    assert cell_output(sandbox, "import sys; sys.executable") == "/opt/python/bin/python3"
    check_one_path(sandbox)
    # This Python is older than the headers that the kernel was built with. Its None is not
    # immortal, so the kernel must count its references to None correctly.
    code = "n = sys.getrefcount(None)\nfor _ in range(1000): sys.stdout.flush()\nsys.getrefcount(None) > n - 500"
    assert cell_output(sandbox, code) == "True"


def check_minimal(sandbox):
    assert cell_output(sandbox, "echo $((6 * 7))", "bash") == "42"


def main(name):
    config = image_config(name)
    token = secrets.token_hex()
    with contextlib.ExitStack() as stack:
        container = buildah("from", "--pull-never", f"cellrun:{name}")
        stack.callback(buildah, "rm", container)
        size = unpacked_mib(buildah("mount", container))

        # The container shares the machine's network, so the server must listen only on loopback.
        run = [
            "buildah",
            "run",
            "--env",
            f"CELLRUN_TOKEN={token}",
            "--env",
            "CELLRUN_HOST=localhost",
        ]
        command = [word.replace("0.0.0.0", "localhost") for word in config["Cmd"]]
        log = stack.enter_context(open(f"build-image/{name}.server.log", "w+"))
        process = subprocess.Popen(
            [*run, container, *command, "--port", "0"],
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
        stack.callback(process.kill)
        address = re.search(r"localhost:(\d+)", process.stdout.readline())
        assert address, f"the server did not start; see {log.name}"
        port = address[1]
        server = next(
            p for p in psutil.Process(process.pid).children(True) if p.name() == "cellrun"
        )
        stack.callback(lambda: server.is_running() and server.kill())

        os.environ.update(E2B_DEBUG="true", E2B_SANDBOX_URL=f"http://localhost:{port}/t/{token}")
        sandbox = Sandbox.create()
        first = sandbox.run_code("6 * 7", context=sandbox.create_code_context())
        assert first.text == "42", first
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - (server.create_time() - psutil.boot_time())
        if name in ("default", "full"):
            wait_until(lambda: log.seek(0) or "preloaded 3 of 3" in log.read(), "the preload ends")
        globals().get(f"check_{name}", check_minimal)(sandbox)
        if name != "clone":
            subprocess.run([*run, container, "cellrun", "doctor"], check=True)
        if "Healthcheck" in config:
            subprocess.run(
                [*run, container, *config["Healthcheck"]["Test"][1:], "--port", port],
                check=True,
                capture_output=True,
            )

        server.terminate()
        assert process.wait(TIMEOUT_S) == 0
    print(f"{name}: {size} MiB unpacked; first result {age:.2f} s after the server's start")


main(sys.argv[1])
