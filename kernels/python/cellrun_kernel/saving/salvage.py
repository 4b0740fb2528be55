"""Loads the pickles of a saved context even if some objects in them cannot be made.

Loading must go on past such an object, because later pickles refer to what comes after it. So the
pure Python unpickler puts a placeholder in its place, and records which object holds which. In the
end, only the names that lead to a placeholder are lost.
"""

import os
import pickle
from collections import defaultdict
from typing import Any, BinaryIO, ClassVar

from cellrun_kernel.saving import file_format

_PythonUnpickler: Any = vars(pickle)["_Unpickler"]

# How many operands an opcode takes from the stack. None means all since the last mark.
_TUPLE_OPCODES = {pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3, pickle.TUPLE: None}
_MAKING_OPCODES = _TUPLE_OPCODES | {
    pickle.STACK_GLOBAL: 2,
    pickle.REDUCE: 2,
    pickle.NEWOBJ: 2,
    pickle.NEWOBJ_EX: 3,
    pickle.FROZENSET: None,
}
# These change the object that lies below their operands.
_CHANGING_OPCODES = {
    pickle.BUILD: 1,
    pickle.APPEND: 1,
    pickle.SETITEM: 2,
    pickle.APPENDS: None,
    pickle.SETITEMS: None,
    pickle.ADDITEMS: None,
}


class _Unpickler(_PythonUnpickler):
    dispatch: ClassVar[dict[int, Any]] = dict(_PythonUnpickler.dispatch)
    stack: list[Any]

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._file = file
        self.reasons: dict[int, str] = {}  # why the object with that id is broken
        self._holders: defaultdict[int, list[int]] = defaultdict(list)
        self._kept: list[object] = []  # so that no id is used twice

    def run_opcode(self, opcode: bytes) -> None:
        changes = opcode in _CHANGING_OPCODES
        count = (_CHANGING_OPCODES if changes else _MAKING_OPCODES)[opcode]
        below = self.metastack[-1] if count is None else self.stack
        depth, marks = len(below) - (count or 0), len(self.metastack) - (count is None)
        operands = list(self.stack) if count is None else self.stack[depth:]
        sets_state = _sets_state(opcode, operands, below, depth) and self._is_result_dropped()
        target = below[depth - 1] if changes or sets_state else None

        involved = [*operands, target]
        reason = next((self.reasons[id(o)] for o in involved if id(o) in self.reasons), None)
        # A tuple is made even if it holds a placeholder, because `_sets_state` looks into it.
        is_tuple = opcode in _TUPLE_OPCODES
        if reason is None or is_tuple:
            try:
                _PythonUnpickler.dispatch[opcode[0]](self)
            except (Exception, SystemExit) as error:
                reason = file_format.describe(error)
        if reason is not None and not is_tuple:
            del self.metastack[marks:]
            del below[depth:]
            self.stack, self.append = below, below.append
            if not changes:
                below.append(object())

        holder = self.stack[-1] if target is None else target
        self._kept += (holder, *operands)
        for operand in operands:
            self._holders[id(operand)].append(id(holder))
        if reason is not None:
            self.reasons.setdefault(id(holder), reason)

    def _is_result_dropped(self) -> bool:
        """Returns whether the next opcode is POP, as it is after a call that sets a state."""
        source = self._unframer.current_frame or self._file
        following = source.read(1)
        source.seek(-len(following), os.SEEK_CUR)
        return following == pickle.POP

    def mark_holders(self) -> None:
        """Marks the objects that got hold of another one before it turned out to be broken."""
        pending = list(self.reasons)
        for broken in pending:
            for holder in self._holders[broken]:
                if holder not in self.reasons:
                    self.reasons[holder] = self.reasons[broken]
                    pending.append(holder)


def _sets_state(opcode: bytes, operands: list[Any], stack: list[Any], depth: int) -> bool:
    """Returns whether this is the call `setter(object, state)` for the object below it."""
    if opcode != pickle.REDUCE or depth == 0 or type(operands[1]) is not tuple:
        return False
    return (
        len(operands[1]) == 2 and operands[1][0] is stack[depth - 1] and _is_mutable(operands[1][0])
    )


def _is_mutable(value: object) -> bool:
    return value is not None and not isinstance(value, str | bytes | int | float | tuple)


for _opcode in (*_MAKING_OPCODES, *_CHANGING_OPCODES):
    _Unpickler.dispatch[_opcode[0]] = lambda self, opcode=_opcode: self.run_opcode(opcode)


def load(file: BinaryIO, names: list[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the values that could be loaded, and the reason for each of the other names."""
    unpickler = _Unpickler(file)
    values = {name: unpickler.load() for name in names}
    unpickler.mark_holders()
    reasons = unpickler.reasons
    failures = {name: reasons[id(value)] for name, value in values.items() if id(value) in reasons}
    return {name: value for name, value in values.items() if name not in failures}, failures
