"""The fields that E2B's results have beyond a notebook's: json, data and chart."""

from collections.abc import Callable
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.utils.dir2 import get_real_method

from cellrun_kernel import _native, json_values
from cellrun_kernel.import_hooks import is_instance
from cellrun_kernel.messages import tell_left_out
from cellrun_kernel.results import dataframes

_MIB = 1024 * 1024


def _json(value: Any, limit: int) -> bytes | None:
    if not issubclass(type(value), list | dict):
        return None
    try:
        return _native.encode(value, json_values.strictly, limit)
    except (json_values.NotJson, RecursionError):
        return None  # it is simply not JSON


def _from_hook(value: Any, name: str, limit: int) -> bytes | None:
    hook = get_real_method(value, name)
    given = hook() if hook is not None else None
    return None if given is None else _native.encode(given, json_values.leniently, limit)


def _data(value: Any, limit: int) -> bytes | None:
    own = _from_hook(value, "_repr_e2b_data_", limit)
    return dataframes.encode(value, limit) if own is None and dataframes.is_frame(value) else own


def _chart(value: Any, limit: int) -> bytes | None:
    own = _from_hook(value, "_repr_e2b_chart_", limit)
    if own is not None or not is_instance(value, "matplotlib.figure", "Figure"):
        return own
    from cellrun_kernel import charts  # which imports matplotlib

    chart = charts.extract(value)
    return None if chart is None else _native.encode(chart, json_values.leniently, limit)


_FIELDS: dict[str, tuple[str, Callable[[Any, int], bytes | None]]] = {
    "application/json": ("json", _json),
    "e2b/data": ("data", _data),
    "e2b/chart": ("chart", _chart),
}


def add(value: Any, bundle: dict[str, Any], include: Any = None, exclude: Any = None) -> None:
    """Add the fields that apply and that the bundle lacks. One that fails costs only itself."""
    limit_mb = get_ipython().max_data_mb
    if limit_mb is None:
        return
    for mime_type, (key, make) in _FIELDS.items():
        unwanted = (include and mime_type not in include) or (exclude and mime_type in exclude)
        if unwanted or mime_type in bundle:
            continue
        try:
            if (encoded := make(value, limit_mb * _MIB)) is not None:
                bundle[mime_type] = json_values.Json(encoded)
        except BufferError:
            tell_left_out(key, f"it is over {limit_mb} MiB, which --max-data-mb can raise")
        except NotImplementedError:
            continue  # how a hook declines
        except Exception as error:
            tell_left_out(key, error)
