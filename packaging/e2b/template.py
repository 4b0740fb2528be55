"""Builds an E2B template that runs cellrun in place of E2B's code-interpreter server.

Push the default image to a registry that E2B can read, set E2B_API_KEY, and then run:

    python packaging/e2b/template.py REGISTRY/cellrun:latest NAME
"""

import sys

from e2b import Template
from e2b.template.main import TemplateClass

LOG = "/var/log/cellrun.log"

# The server runs with --no-auth because E2B's proxy checks the requests. PATH and LANG are set here
# because E2B does not pass the image's environment variables to a start command.
START = (
    "PATH=/opt/venv/bin:$PATH LANG=C.UTF-8 cellrun serve --host 0.0.0.0 --no-auth"
    " --envd-url http://localhost:49983 --workspace=false --cwd /home/user"
    f" --preload numpy,pandas,matplotlib.pyplot >{LOG} 2>&1"
)

# E2B takes a snapshot when this command succeeds, and resumes every sandbox from that snapshot. The
# command waits for preloading, so that the snapshot already has the modules.
READY = f"cellrun health && grep -q preloaded {LOG} && sleep 1"


def define(image: str) -> TemplateClass:
    """Returns the template. The server and its kernels run as root, as in E2B's own template."""
    return Template().from_image(image).set_user("root").set_start_cmd(START, READY)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    Template.build(define(sys.argv[1]), sys.argv[2], cpu_count=2, memory_mb=2048)
