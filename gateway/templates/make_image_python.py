"""Adds the Python that runs this script to the layer of cellrun's programs (program_layer.h).

    make_image_python.py CELLRUN_PATH

The working directory is the layer's root. A sandbox sees each host path that this Python needs
under CELLRUN_PATH/host. The script prints a JSON object with two lists:

    binaries  the interpreter, which the caller must copy there, and then its extension modules
    mounts    pairs of a host's path and a sandbox's path
"""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import cellrun_bytecode
import make_venv

# IPython, and all that some version of it imports.
IPYTHON_MODULES = """
    IPython asttokens backcall decorator exceptiongroup executing ipython_pygments_lexers jedi
    matplotlib_inline parso pexpect pickleshare prompt_toolkit psutil ptyprocess pure_eval pygments
    six stack_data traitlets typing_extensions wcwidth
"""


def link_ipython(directory: Path, host_root: str) -> None:
    directory.mkdir()
    for name in IPYTHON_MODULES.split():
        spec = find_spec(name)
        if spec is not None and spec.origin is not None:
            path = Path(spec.origin)
            path = path.parent if spec.submodule_search_locations else path
            # matplotlib finds the inline backend through its package's metadata.
            for each in (path, *path.parent.glob(f"{name.lower()}-*-info")):
                (directory / each.name).symlink_to(f"{host_root}{each.resolve()}")


def main(cellrun_path: str) -> None:
    host_root = f"{cellrun_path}/host"
    venv = f"{cellrun_path}/venv"
    packages = make_venv.write_venv(Path(f".{venv}"), venv, host_root)
    link_ipython(Path(f".{cellrun_path}/ipython"), host_root)
    cellrun_bytecode.write_missing([])

    interpreter = make_venv.find_interpreter()
    library = Path(os.__file__).parent.resolve()
    places = {library, *(path if path.is_dir() else path.parent for path in map(Path, packages))}
    mounted = sorted(path for path in places if places.isdisjoint(path.parents))
    for path in (interpreter.parent, *mounted):
        os.makedirs(f".{host_root}{path}", exist_ok=True)
    report = {
        "binaries": [str(path) for path in (interpreter, *library.glob("lib-dynload/*.so"))],
        "mounts": [[str(path), f"{host_root}{path}"] for path in mounted],
    }
    json.dump(report, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
