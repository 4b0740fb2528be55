"""A CodeInterpreter for DSPy: `dspy.RLM(signature, interpreter_factory=Interpreter)`."""

from collections.abc import Callable
from typing import Any

from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput

from cellrun import CellrunError, Session

# SUBMIT hands its values to a tool, and ends the cell with an error that `except Exception` misses.
_DEFINE_SUBMIT = """
class _Submitted(BaseException):
    pass

def SUBMIT(*args, **kwargs):
    _submit(args, kwargs)
    raise _Submitted
"""

_SYNTAX_ERRORS = ("SyntaxError", "IndentationError", "TabError")
_STATE_LOST = ("ContextRestarting", "ContextDeleted", "KernelStartError", "ServerStopping")


class Interpreter:
    """Runs DSPy's code in a sandbox, and its tools in this process. `options` go to Session."""

    execution_instructions = (
        "Code runs in CPython in a Linux sandbox. Variables, imports and files last between steps. "
        "The tools and SUBMIT are global functions, which take and return JSON values."
    )

    def __init__(
        self,
        tools: dict[str, Callable[..., Any]] | None = None,
        output_fields: list[dict[str, Any]] | None = None,
        **options: Any,
    ) -> None:
        self.tools = dict(tools or {})
        self.output_fields = output_fields
        self._options = options
        self._session: Session | None = None

    @property
    def session(self) -> Session:
        """The sandbox, which starts at its first use."""
        if self._session is None:
            self._session = Session(**self._options)
            self._session.run(_DEFINE_SUBMIT).raise_for_error()
        return self._session

    def start(self) -> None:
        self.execute("")

    def execute(self, code: str, variables: dict[str, Any] | None = None) -> Any:
        """Returns a FinalOutput after SUBMIT. Otherwise returns the cell's output, or None."""
        outputs = []

        def submit(args: list[Any], kwargs: dict[str, Any]) -> None:
            outputs.append(FinalOutput(self._name_outputs(args, kwargs)))

        try:
            done = self.session.run(
                code, variables=variables, tools={**self.tools, "_submit": submit}
            )
        except (CellrunError, TypeError, ValueError) as failure:
            raise CodeInterpreterError(str(failure)) from failure
        if (error := done.error) is None:
            return done.stdout + done.stderr + (done.text or "") or None
        if error.name == "_Submitted" and outputs:
            return outputs[-1]
        if error.name in _SYNTAX_ERRORS:
            raise SyntaxError(error.value)
        if error.name in _STATE_LOST:
            raise CodeInterpreterError(error.value)
        raise CodeExecutionError(f"{error.name}: {error.value}")

    def shutdown(self) -> None:
        if self._session is not None:
            self._session.close()

    def __enter__(self) -> "Interpreter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()

    def _name_outputs(self, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = [field["name"] for field in self.output_fields or [{"name": "output"}]]
        if len(args) > len(names):
            raise TypeError(f"SUBMIT takes only {', '.join(names)}")
        return dict(zip(names, args, strict=False), **kwargs)
