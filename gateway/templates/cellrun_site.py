"""Adapts the venv of a sandbox, or of one of cellrun's images, to what programs expect there.

A .pth file imports this module whenever the venv's Python starts, so it imports next to nothing.

- What `pip install --user` installs can be imported at once, even by a running process, and can be
  upgraded and uninstalled.
- `uv pip install --system` installs into the venv.
- matplotlib draws Chinese, Japanese and Korean text, if a font for them is installed.
"""

import os
import site
import sys
from importlib import machinery

TYPE_CHECKING = False  # importing typing would slow down every start of Python
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CJK_FONTS = ("WenQuanYi Micro Hei", "Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei")


def _leave_out_base_packages() -> None:
    """Keeps the packages of the venv's base Python off sys.path.

    pyvenv.cfg includes them only so that pip accepts --user. Python 3.15 has added them by now, and
    earlier versions are about to. Python 3.14 adds them regardless, but after all others.
    """
    site.PREFIXES[:] = [sys.prefix]
    base_directories = site.getsitepackages([sys.base_prefix, sys.base_exec_prefix])
    sys.path[:] = [path for path in sys.path if path not in base_directories]


def _add_user_site() -> None:
    """Puts the user site on sys.path, ahead of the host's packages, even if it does not exist yet.

    Python never looks again at a directory that it has found missing, unless that has a finder.
    """
    directory = site.getusersitepackages()
    if os.path.isdir(directory):
        site.addsitedir(directory)
        return
    sys.path.append(directory)
    sys.path_importer_cache[directory] = machinery.FileFinder(
        directory,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def _pose_as_system_python() -> None:
    """Makes the venv look like a Python installation of its own.

    `uv pip install --system` takes the first Python in PATH that is not a venv's. The link
    system/python3 in the venv is there to be that Python. Other programs never get to the link,
    because the venv's bin directory comes before it in PATH.
    """
    sys.base_prefix = sys.base_exec_prefix = sys.prefix
    sys.executable = os.path.join(sys.prefix, "bin/python")
    # With this attribute, Debian's and Fedora's sysconfig still give the paths of a venv.
    vars(sys)["real_prefix"] = sys.prefix


def _add_fallback_font(font_manager: "Any") -> None:
    """Makes a CJK font matplotlib's last resort for each character.

    A default in matplotlibrc would not last, since seaborn's themes, styles and scripts replace it.
    """
    manager = font_manager.FontManager
    find_fonts = getattr(manager, "_find_fonts_by_props", None)  # since matplotlib 3.6
    installed = {font.name for font in font_manager.fontManager.ttflist}
    family = next((name for name in _CJK_FONTS if name in installed), None)
    if find_fonts is None or family is None:
        return
    fallback = font_manager.findfont(family)

    def find_fonts_and_fallback(*args: "Any", **kwargs: "Any") -> "list[str]":
        fonts = find_fonts(*args, **kwargs)
        is_truetype = all(not font.endswith(".afm") for font in fonts)
        return [*fonts, fallback] if is_truetype and fallback not in fonts else list(fonts)

    manager._find_fonts_by_props = find_fonts_and_fallback


def _let_pip_remove_user_files(owner: "Any", check_name: str) -> None:
    """Widens one of the two checks by which pip, in a venv, removes only files under that venv.

    The check's last argument is a real path.
    """
    check = getattr(owner, check_name, None)
    user_base = os.path.realpath(site.getuserbase()) + os.sep
    if check is not None:
        setattr(owner, check_name, lambda *args: args[-1].startswith(user_base) or check(*args))


_PATCHES: "dict[str, Callable[[Any], None]]" = {
    "matplotlib.font_manager": _add_fallback_font,
    "pip._internal.utils.misc": lambda module: _let_pip_remove_user_files(module, "is_local"),
    "pip._internal.req.req_uninstall": lambda module: _let_pip_remove_user_files(
        getattr(module, "UninstallPathSet", None), "_permitted"
    ),
}


class _PatchingLoader(machinery.SourceFileLoader):
    def exec_module(self, module: "Any") -> None:
        super().exec_module(module)
        _PATCHES[self.name](module)


class _PatchingFinder:
    """A finder on sys.meta_path that has the modules in _PATCHES loaded by _PatchingLoader."""

    @staticmethod
    def find_spec(name: str, path: "Any", target: object = None) -> machinery.ModuleSpec | None:
        if name not in _PATCHES:
            return None
        spec = machinery.PathFinder.find_spec(name, path)
        if spec is not None and isinstance(spec.loader, machinery.SourceFileLoader):
            spec.loader = _PatchingLoader(name, spec.loader.path)
        return spec


_leave_out_base_packages()
if not sys.flags.no_user_site:
    _add_user_site()
if os.path.dirname(sys.executable) == os.path.join(sys.prefix, "system"):
    _pose_as_system_python()
sys.meta_path.insert(0, _PatchingFinder)
