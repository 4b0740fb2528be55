"""A PythonExecutor for smolagents: `CodeAgent(tools, model, executor=Executor())`."""

import inspect
from collections.abc import Callable
from typing import Any

from smolagents import serialization
from smolagents.local_python_executor import CodeOutput, InterpreterError, PythonExecutor
from smolagents.serialization import SafeSerializer

from cellrun import Session

# Values travel as smolagents' own safe JSON, which also carries images, arrays and tuples.
_SETUP = """
exec(_serialization, _module := {})
SafeSerializer = _module["SafeSerializer"]

class _FinalAnswer(BaseException):
    pass

def _define_tool(name):
    def tool(*args, **kwargs):
        result = SafeSerializer.loads(_call_tool(name, SafeSerializer.dumps([args, kwargs])))
        if name == "final_answer":
            raise _FinalAnswer
        return result

    tool.__name__ = tool.__qualname__ = name
    globals()[name] = tool
"""


class Executor(PythonExecutor):
    """Runs an agent's code in a sandbox, and its tools and managed agents in this process.

    `options` are those of Session. The agent's `cleanup`, or its `with` block, ends the sandbox.
    """

    def __init__(self, **options: Any) -> None:
        self.session = Session(**options)
        self.state = {"_print_outputs": ""}  # the agent reads this after an error
        self._tools: dict[str, Callable[..., Any]] = {}
        self._answers: list[Any] = []
        source = inspect.getsource(serialization)  # it needs only the standard library
        self.session.run(_SETUP, variables={"_serialization": source}).raise_for_error()

    def send_tools(self, tools: dict[str, Any]) -> None:
        self._tools = dict(tools)
        code = "for _name in _names: _define_tool(_name)"
        self.session.run(code, variables={"_names": list(tools)}).raise_for_error()

    def send_variables(self, variables: dict[str, Any]) -> None:
        code = "globals().update(SafeSerializer.loads(_values))"
        self.session.run(
            code, variables={"_values": SafeSerializer.dumps(variables)}
        ).raise_for_error()

    def __call__(self, code_action: str) -> CodeOutput:
        self._answers.clear()
        done = self.session.run(code_action, tools={"_call_tool": self._call_tool})
        logs = self.state["_print_outputs"] = done.stdout + done.stderr
        if done.error is None:
            return CodeOutput(output=done.text, logs=logs, is_final_answer=False)
        if done.error.name == "_FinalAnswer" and self._answers:
            return CodeOutput(output=self._answers[-1], logs=logs, is_final_answer=True)
        raise InterpreterError(str(done.error))

    def cleanup(self) -> None:
        self.session.close()

    def _call_tool(self, name: str, arguments: str) -> str:
        args, kwargs = SafeSerializer.loads(arguments)
        result = self._tools[name](*args, **kwargs)
        if name == "final_answer":
            self._answers.append(result)
            result = None
        return SafeSerializer.dumps(result)
