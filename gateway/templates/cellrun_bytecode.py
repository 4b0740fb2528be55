"""Writes the bytecode of what sandboxes commonly import, if the installer has not.

pip compiles what it installs, but uv does not. Python would do it at the first import, but the
host's packages are read-only in a sandbox, so each sandbox would compile them again.
"""

import compileall
import os
import re
from importlib import import_module, metadata
from importlib.util import cache_from_source, find_spec
from pathlib import Path

_DATA_PACKAGES = ("numpy", "pandas", "matplotlib")


def _lacks_bytecode(source: Path) -> bool:
    """Returns whether a file has no bytecode, and we are allowed to write it."""
    return not os.path.exists(cache_from_source(str(source))) and os.access(source.parent, os.W_OK)


def _package_lacks_bytecode(name: str) -> bool:
    try:
        spec = find_spec(name)
    except ValueError:
        return False
    origin = (spec and spec.origin) or ""
    return origin.endswith(".py") and _lacks_bytecode(Path(origin))


def _compile_distribution(name: str, seen: set[str]) -> None:
    """Compiles a distribution and those that it requires, without running any of their code."""
    if name in seen:
        return
    seen.add(name)
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return
    for file in distribution.files or []:
        if file.suffix == ".py" and "tests" not in file.parts:
            compileall.compile_file(str(file.locate()), quiet=2)
    for requirement in distribution.requires or []:
        if not re.search(r";.*\bextra\b", requirement):
            _compile_distribution(re.split(r"[^\w.-]", requirement)[0].lower(), seen)


def write_missing(preload: list[str]) -> None:
    """Compiles the Python kernel, IPython, the data packages, and those of `preload`'s modules."""
    kernel = Path(__file__).parent.parent / "python"
    if _lacks_bytecode(kernel / "cellrun_kernel/kernel.py"):
        compileall.compile_dir(kernel, quiet=2)
    if _package_lacks_bytecode("IPython"):
        # An import also covers the standard library, which uv's Pythons do not have compiled.
        import_module("IPython")
    seen: set[str] = set()
    for name in [*_DATA_PACKAGES, *(module.partition(".")[0] for module in preload)]:
        if _package_lacks_bytecode(name):
            _compile_distribution(name, seen)
