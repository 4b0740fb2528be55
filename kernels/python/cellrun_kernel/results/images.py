"""Patches Pillow so that images become PNG results.

An image gives a result when it is a cell's value, when its show() is called, and when it is saved
to a path that is given as a string.
"""

import functools
import io
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from cellrun_kernel.import_hooks import when_imported
from cellrun_kernel.results import figures

_PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA"}


def install() -> None:
    when_imported("PIL.Image", _patch_pillow)


def _to_png(image: Any) -> bytes:
    """Returns the image as a PNG file, first converting it if PNG does not support its mode."""
    # Float pixels have no fixed range, so map the image's lowest value to black and its highest to
    # white.
    if image.mode == "F":
        low, high = image.getextrema()
        scale = 255 / (high - low) if high > low else 0
        image = image.point(lambda value: value * scale + (0.5 - low * scale)).convert("L")
    elif image.mode.startswith("I"):
        image = image.convert("I").convert("I;16")
    elif image.mode not in _PNG_MODES:
        image = image.convert("RGBA" if image.mode[-1] in "Aa" and image.mode != "LAB" else "RGB")
    out = io.BytesIO()
    image.save(out, "PNG", compress_level=1)
    return out.getvalue()


def _show(image: Any) -> None:
    display(image, include=["text/plain", "image/png"])


def _patch_pillow(module: Any) -> None:
    get_ipython().display_formatter.formatters["image/png"].for_type(module.Image, _to_png)
    save = module.Image.save

    @functools.wraps(save)
    def save_and_show(image: Any, fp: Any, *args: Any, **kwargs: Any) -> None:
        save(image, fp, *args, **kwargs)
        # matplotlib's savefig also saves through Pillow, and gives a result of its own.
        if isinstance(fp, str) and not figures.is_drawing():
            _show(image)

    @functools.wraps(module.Image.show)
    def show(image: Any, title: object = None) -> None:
        _show(image)

    module.Image.save = save_and_show
    module.Image.show = show
