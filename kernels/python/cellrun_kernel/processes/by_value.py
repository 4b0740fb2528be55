"""Pickles functions and classes by value, with the cloudpickle that the build adds.

cloudpickle gives each function a private copy of its globals. Here a function gets the receiver's
real module instead, and `sender` sends the globals of cells separately. This module also adds what
cloudpickle leaves out, such as `__slots__`, the attributes of enum members, and `lru_cache`.
"""

import contextlib
import contextvars
import enum
import functools
import importlib
import io
import operator
import sys
import threading
import typing
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from cellrun_kernel._cloudpickle import cloudpickle
from cellrun_kernel.processes.receiver import namespace
from cellrun_kernel.processes.sender import globals_read

Reduced = tuple[Any, ...]

_FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__type_params__"),
)

# The classes that this process has made from pickles, as opposed to those that it has defined.
# Each has the names of the attributes that came with its last pickle.
_copied_classes: weakref.WeakKeyDictionary[type, set[str]] = weakref.WeakKeyDictionary()


def _module_globals(name: str) -> dict[str, Any]:
    return namespace if name == "__main__" else vars(importlib.import_module(name))


def module_attribute(module: str, name: str) -> Any:
    return _module_globals(module)[name]


def _make_function(code: CodeType, module: str, closure: tuple[Any, ...] = ()) -> FunctionType:
    closure = closure or tuple(cloudpickle._make_empty_cell() for _ in code.co_freevars)
    return FunctionType(code, _module_globals(module), None, None, closure)


def _set_function_state(function: Any, state: tuple[dict[str, Any], Any, Any]) -> None:
    attributes, cells, _submodules = state
    for name, value in attributes.items():
        setattr(function, name, value)
    for cell, source in zip(function.__closure__ or (), cells or (), strict=True):
        # The cell may be empty.
        with contextlib.suppress(ValueError):
            cell.cell_contents = source.cell_contents


def _annotations(definition: Any) -> dict[str, Any]:
    """Returns the annotations. They are strings if, in Python 3.14, one cannot be evaluated."""
    try:
        return definition.__annotations__
    except NameError:
        library = importlib.import_module("annotationlib")
        return library.get_annotations(definition, format=library.Format.STRING)


@contextlib.contextmanager
def _without_creation_hooks(bases: tuple[Any, ...], metaclass: type) -> Iterator[None]:
    """Removes the user's `__init_subclass__` and metaclass methods while a class is being copied.

    They ran for the original, and their effects are copied. For the copy they would get neither the
    body of the class nor its keywords.
    """
    ancestors = {
        a for base in bases for a in getattr(typing.get_origin(base) or base, "__mro__", ())
    }
    hooks = [(ancestor, "__init_subclass__") for ancestor in ancestors]
    hooks += [
        (m, name) for m in metaclass.__mro__ for name in ("__prepare__", "__new__", "__init__")
    ]
    removed = [(c, n, vars(c)[n]) for c, n in hooks if c.__module__ == "__main__" and n in vars(c)]
    for cls, name, _ in removed:
        type.__delattr__(cls, name)
    try:
        yield
    finally:
        for cls, name, hook in removed:
            type.__setattr__(cls, name, hook)


def _make_class(make: Callable[..., type], arguments: Reduced, bases: Reduced, meta: type) -> type:
    """Returns the class if this process already has it, and else an empty copy."""
    tracker_id = arguments[-2]
    cls = cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.get(tracker_id)
    if cls is None:
        with _without_creation_hooks(bases, meta):
            cls = make(*arguments)
        _copied_classes[cls] = set()
    return cls


def _set_class_state(cls: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    """Fills in a copied class. An original that comes back from a child stays as it is."""
    attributes, members = state
    if cls not in _copied_classes:
        return
    # A ctypes structure takes its fields only once, and after `_pack_` and the like.
    fields = attributes.pop("_fields_", None) if "ctypes" in type(cls).__module__ else None
    for deleted in (_copied_classes[cls] - attributes.keys()) & vars(cls).keys():
        delattr(cls, deleted)
    _copied_classes[cls] = set(attributes)
    cloudpickle._class_setstate(cls, (attributes, {}))
    if fields is not None and "_fields_" not in vars(cls):
        cls._fields_ = fields
    for name, member_attributes in members.items():
        vars(cls[name]).update(member_attributes)
        # The value may be unhashable.
        with contextlib.suppress(TypeError):
            cls._value2member_map_[cls[name]._value_] = cls[name]


def _enum_arguments(member: Any) -> Any:
    """Returns what makes an equal member in an enum that lacks the user's own `__new__`."""
    data_type = type(member)._member_type_
    if data_type in (int, float, str, bytes):
        return data_type.__getnewargs__(member)[0]
    return member._value_


def _reduce_ctypes_class(cls: Any) -> Reduced | None:
    """Reduces the classes of ctypes that cannot be imported, such as `c_char * 4`."""
    if type(cls).__name__ == "PyCArrayType" and "_Array_" in cls.__name__:
        return operator.mul, (cls._type_, cls._length_)
    if type(cls).__name__ == "PyCPointerType" and cls.__name__.startswith("LP_"):
        return sys.modules["ctypes"].POINTER, (cls._type_,)
    if cls.__module__ == "_ctypes":
        for base in vars(sys.modules["_ctypes"]).values():
            if type(base) is cls:
                return type, (base,)
    return None


def _reduce_class(cls: Any) -> Reduced:
    annotations = _annotations(cls) if "__annotate_func__" in vars(cls) else None
    make, arguments, (attributes, _), *_ = cloudpickle._dynamic_class_reduce(cls)
    # Setting `_fields_` makes the fields of a ctypes structure again.
    attributes = {n: a for n, a in attributes.items() if type(a).__name__ != "CField"}
    attributes["__qualname__"] = cls.__qualname__
    # These are caches. With them, a class that has only been used would seem to have changed.
    for name in ("__slotnames__", "__annotations_cache__"):
        attributes.pop(name, None)
    if annotations is not None:
        attributes["__annotations__"] = annotations

    members = {}
    if issubclass(cls, enum.Enum):
        # cloudpickle leaves out aliases, and the flags that combine other flags.
        arguments[3].update({name: _enum_arguments(m) for name, m in cls.__members__.items()})
        for name, member in cls.__members__.items():
            attributes.pop(name, None)
            members[name] = {k: v for k, v in vars(member).items() if k != "_inverted_"}
    elif "__slots__" in vars(cls):
        arguments[3]["__slots__"] = cls.__slots__
        if typing.NamedTuple in arguments[2]:
            # NamedTuple refuses `__slots__`, so derive from the bases that it stands for.
            arguments[3]["__orig_bases__"] = arguments[2]
            arguments = (*arguments[:2], cls.__bases__, *arguments[3:])
    parts = (make, arguments, cls.__bases__, type(cls))
    return _make_class, parts, (attributes, members), None, None, _set_class_state


def _reduce_code(code: CodeType) -> Reduced:
    """Keeps the name of the cell, which cloudpickle would drop, for tracebacks."""
    make, arguments = cloudpickle._code_reduce(code)
    is_file_name = [type(a) is str and a == "<dynamic-code>" for a in arguments]
    index = is_file_name.index(True)
    return make, (*arguments[:index], code.co_filename, *arguments[index + 1 :])


def _make_lru_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_lru_cache(cached: Any) -> Reduced:
    attributes = {k: v for k, v in vars(cached).items() if k != "cache_parameters"}
    attributes.pop("__annotate__", None)
    return _make_lru_cache, (cached.__wrapped__, cached.cache_parameters()), attributes


def _reduce_text_file(file: object) -> Any:
    """Refuses all but the standard streams. cloudpickle would send a copy of the file's text."""
    for name in ("stdin", "stdout", "stderr"):
        if file is getattr(sys, name):
            return module_attribute, ("sys", name)
    return NotImplemented


def _refuse_connection(connection: object) -> Reduced:
    raise TypeError("cannot pickle a Connection, whose descriptor belongs to one process")


def _make_context_variable(name: str, options: dict[str, Any]) -> object:
    return contextvars.ContextVar(name, **options)


def _reduce_context_variable(variable: Any) -> Reduced:
    """Keeps the variable's name and its default, which is its value in an empty context."""
    options = {}
    with contextlib.suppress(LookupError):
        options["default"] = contextvars.Context().run(variable.get)
    return _make_context_variable, (variable.name, options)


def _make_type_alias(name: str, value: object, parameters: Reduced) -> Any:
    return vars(typing)["TypeAliasType"](name, value, type_params=parameters)


# The reducers that this module adds, by the name of the type. Some of the types exist only in newer
# Pythons. A lock starts out free, and a thread's data empty, as if the script had run again.
_REDUCERS: dict[str, Callable[[Any], Any]] = {
    "builtins.code": _reduce_code,
    "_contextvars.ContextVar": _reduce_context_variable,
    "_io.TextIOWrapper": _reduce_text_file,
    "_struct.Struct": lambda packer: (type(packer), (packer.format,)),
    "_thread.lock": lambda _: (_make_lock, ()),
    "_thread.RLock": lambda _: (threading.RLock, ()),
    "_thread._local": lambda _: (threading.local, ()),
    "dataclasses._MISSING_TYPE": lambda _: (module_attribute, ("dataclasses", "MISSING")),
    "functools._lru_cache_wrapper": _reduce_lru_cache,
    "multiprocessing.connection.Connection": _refuse_connection,
    "typing.NewType": lambda new: (type(new), (new.__name__, new.__supertype__), vars(new)),
    "typing.ParamSpec": lambda spec: (type(spec), (spec.__name__,)),
    "typing.TypeVarTuple": lambda types: (type(types), (types.__name__,)),
    "typing.TypeAliasType": lambda a: (
        _make_type_alias,
        (a.__name__, a.__value__, a.__type_params__),
    ),
    "weakref.WeakKeyDictionary": lambda weak: (
        type(weak),
        (),
        None,
        None,
        iter(list(weak.items())),
    ),
    "weakref.WeakValueDictionary": lambda weak: (
        type(weak),
        (),
        None,
        None,
        iter(list(weak.items())),
    ),
}


def _make_lock() -> object:
    return threading.Lock()


class Pickler(cloudpickle.Pickler):
    """Pickles by value, and notes which of the cells' globals the pickled functions read."""

    dispatch_table = cloudpickle.Pickler.dispatch_table.parents

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.reads: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is FunctionType and not cloudpickle._should_pickle_by_reference(obj):
            return self._reduce_function(obj)
        if issubclass(type(obj), type):
            if obj.__module__ != "builtins" and not cloudpickle._should_pickle_by_reference(obj):
                return _reduce_ctypes_class(obj) or _reduce_class(obj)
            return cloudpickle._class_reduce(obj)
        return self.reduce_other(obj)

    def reduce_other(self, obj: Any) -> Any:
        """Reduces what is neither a function nor a class, or returns NotImplemented."""
        kind: Any = type(obj)
        reducer = _REDUCERS.get(f"{kind.__module__}.{kind.__name__}")
        if reducer is not None and not _is_importable(obj):
            return reducer(obj)
        if isinstance(kind, enum.EnumMeta) and obj._name_ in vars(kind)["_member_map_"]:
            return _enum_member, (kind, obj._name_)
        if issubclass(kind, ModuleType):
            return cloudpickle._module_reduce(obj)
        reducer = cloudpickle.Pickler._dispatch_table.get(kind)
        return NotImplemented if reducer is None else reducer(obj)

    def _reduce_function(self, function: Any) -> Reduced:
        code, scope = function.__code__, function.__globals__
        module = scope.get("__name__")
        if scope is namespace:
            module = "__main__"
            self.reads |= globals_read(code)
        elif (
            module == "__main__" or getattr(sys.modules.get(module), "__dict__", None) is not scope
        ):
            # `exec` has made this function, with globals that belong to no module.
            return self._dynamic_function_reduce(function)

        attributes = {n: getattr(function, n) for n in _FUNCTION_ATTRIBUTES if hasattr(function, n)}
        attributes["__annotations__"] = _annotations(function)
        used = [scope.get(name) for name in sorted(globals_read(code))]
        used += map(cloudpickle._get_cell_contents, function.__closure__ or ())
        packages = [value for value in used if type(value) is ModuleType]
        state = (attributes, function.__closure__, _submodules(code, packages))
        return _make_function, (code, module), state, None, None, _set_function_state


def _is_importable(obj: object) -> bool:
    """Returns whether another process can import the object by its module and its name."""
    name = getattr(obj, "__qualname__", None) or getattr(obj, "__name__", None)
    if name is None or getattr(obj, "__module__", None) is None:
        return False
    return cloudpickle._lookup_module_and_qualname(obj, name) is not None


def _enum_member(cls: Any, name: str) -> Any:
    return cls[name]


def _submodules(code: CodeType, packages: list[ModuleType]) -> list[ModuleType]:
    """Returns the imported submodules that the code may reach as attributes, such as `xml.dom`."""
    names: set[str] = set()
    codes = [code]
    for inner in codes:
        names.update(inner.co_names)
        codes += [constant for constant in inner.co_consts if type(constant) is CodeType]
    found = list(packages)
    for package in found:
        candidates = (sys.modules.get(f"{package.__name__}.{name}") for name in sorted(names))
        found += [m for m in candidates if isinstance(m, ModuleType) and m not in found]
    return found[len(packages) :]
