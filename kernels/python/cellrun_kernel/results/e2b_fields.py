"""Adds the fields that E2B's results have and a notebook's do not: `json`, `data` and `chart`.

Each field has a function that returns its encoded JSON, or None if the field does not apply to the
value. The function raises BufferError if the JSON would be over `limit` bytes.
"""

from collections.abc import Callable
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.utils.dir2 import get_real_method

from cellrun_kernel import _native, json_values
from cellrun_kernel.import_hooks import is_instance
from cellrun_kernel.messages import warn_omitted
from cellrun_kernel.results import dataframes

_MIB = 1024 * 1024


def _json(value: Any, limit: int) -> bytes | None:
    if not issubclass(type(value), list | dict):
        return None
    try:
        return _native.encode(value, json_values.convert_strict, limit)
    except (json_values.NotJson, RecursionError):
        # The value is not JSON, which is no reason for a warning.
        return None


def _from_hook(value: Any, name: str, limit: int) -> bytes | None:
    """Returns the JSON of what the value's method `name` returns, or None if it gives nothing."""
    hook = get_real_method(value, name)
    returned = hook() if hook is not None else None
    return (
        None if returned is None else _native.encode(returned, json_values.convert_lenient, limit)
    )


def _data(value: Any, limit: int) -> bytes | None:
    from_hook = _from_hook(value, "_repr_e2b_data_", limit)
    if from_hook is not None or not dataframes.is_frame(value):
        return from_hook
    return dataframes.encode(value, limit)


def _chart(value: Any, limit: int) -> bytes | None:
    from_hook = _from_hook(value, "_repr_e2b_chart_", limit)
    if from_hook is not None or not is_instance(value, "matplotlib.figure", "Figure"):
        return from_hook
    # Import this late, because it imports matplotlib.
    from cellrun_kernel import charts

    chart = charts.extract(value)
    return None if chart is None else _native.encode(chart, json_values.convert_lenient, limit)


# For each MIME type, the field's name in E2B's result and the function that encodes it.
_FIELDS: dict[str, tuple[str, Callable[[Any, int], bytes | None]]] = {
    "application/json": ("json", _json),
    "e2b/data": ("data", _data),
    "e2b/chart": ("chart", _chart),
}


def add(value: Any, bundle: dict[str, Any], include: Any = None, exclude: Any = None) -> None:
    """Adds to a MIME bundle each field that applies to the value and is not in the bundle yet.

    `include` and `exclude` select MIME types, as in IPython. A field that fails is left out with a
    warning, and does not affect the others.
    """
    limit_mb = None if get_ipython().serves_jupyter else get_ipython().max_data_mb
    if limit_mb is None:
        return
    for mime_type, (key, encode_field) in _FIELDS.items():
        unwanted = (include and mime_type not in include) or (exclude and mime_type in exclude)
        if unwanted or mime_type in bundle:
            continue
        try:
            encoded = encode_field(value, limit_mb * _MIB)
            if encoded is not None:
                bundle[mime_type] = json_values.Json(encoded)
        except BufferError:
            warn_omitted(key, f"it is over {limit_mb} MiB, which --max-data-mb can raise")
        except NotImplementedError:
            # A _repr_ method raises this to say that it has no such representation.
            continue
        except Exception as error:
            warn_omitted(key, error)
