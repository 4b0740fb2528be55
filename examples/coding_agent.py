"""Builds a coding agent's template, and then compiles, tests and serves a small project in it.

    scripts/run gateway -- .venv/bin/python examples/coding_agent.py [IMAGE]

IMAGE is a Debian or an Ubuntu, either stored or in a registry. The first run pulls it and installs
the tools. Later runs take every step from the cache.
"""

import sys

import httpx
from e2b import Template, wait_for_url
from e2b_code_interpreter import Sandbox

# These stand in for the files that an agent would write.
PROJECT = {
    "Makefile": "public/result.txt: collatz\n\t./collatz 27 >$@\n",
    "collatz.c": r"""
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int steps = 0;
    for (long n = atol(argv[1]); n > 1; n = n % 2 ? 3 * n + 1 : n / 2)
        steps++;
    printf("collatz(%s) takes %d steps\n", argv[1], steps);
}
""",
    "test_collatz.py": """
import subprocess
import pytest

@pytest.mark.parametrize(("start", "steps"), [(1, 0), (6, 8)])
def test_steps(start, steps):
    assert f" {steps} steps" in subprocess.check_output(["./collatz", str(start)], text=True)
""",
}

template = (
    Template()
    .from_image(sys.argv[1] if len(sys.argv) > 1 else "debian:12")
    .apt_install(["curl", "gcc", "git", "libc6-dev", "make", "python3-pytest"])
    .set_workdir("/home/user/project")
    .make_dir("public")
    .set_start_cmd("python3 -m http.server -d public 8000", wait_for_url("http://localhost:8000"))
)
Template.build(template, "coding-agent", on_build_logs=lambda entry: print(entry.message))

with Sandbox.create("coding-agent") as sandbox:
    for path, text in PROJECT.items():
        sandbox.files.write(path, text)
    print(sandbox.commands.run("make && python3 -m pytest -q").stdout)
    print(httpx.get(f"http://{sandbox.get_host(8000)}/result.txt").text, end="")
