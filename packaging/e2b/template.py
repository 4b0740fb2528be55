"""An E2B template that runs cellrun in place of E2B's interpreter.

Push the default image to a registry that E2B can read, and then, with E2B_API_KEY set:

    python packaging/e2b/template.py REGISTRY/cellrun:latest NAME
"""

import sys

from e2b import Template
from e2b.template.main import TemplateClass

LOG = "/var/log/cellrun.log"

# E2B's proxy checks the requests. The image's own variables do not reach a start command.
START = (
    "PATH=/opt/venv/bin:$PATH LANG=C.UTF-8 cellrun serve --host 0.0.0.0 --no-auth"
    " --envd-url http://localhost:49983 --workspace=false --cwd /home/user"
    f" --preload numpy,pandas,matplotlib.pyplot >{LOG} 2>&1"
)

# Every sandbox resumes from a snapshot that is taken now, so it should have the modules already.
READY = f"cellrun health && grep -q preloaded {LOG} && sleep 1"


def define(image: str) -> TemplateClass:
    """The server and its kernels are root, as in E2B's own template."""
    return Template().from_image(image).set_user("root").set_start_cmd(START, READY)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    Template.build(define(sys.argv[1]), sys.argv[2], cpu_count=2, memory_mb=2048)
