"""IPython's compiler, with one parse for each cell and source lines that match Python's own."""

import ast
import codeop
import linecache

from IPython.core.compilerop import CachingCompiler

# With this, an unclosed bracket is reported as "incomplete input".
_CONSOLE_FLAG = getattr(codeop, "PyCF_ALLOW_INCOMPLETE_INPUT", 0)


class Compiler(CachingCompiler):
    _parsed: tuple[str, str, ast.AST] | None = None

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        """The form that libraries know IPython's cells by, with a cheaper hash."""
        return f"<ipython-input-{number}-{hash(transformed_code) % 16**12:012x}>"

    def accepts(self, cell: str, number: int) -> bool:
        """Whether the cell is plain Python. If so, the tree is kept for ast_parse."""
        name = self.get_code_name(cell, cell, number)
        try:
            self._parsed = (cell, name, self.ast_parse(cell, name))
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            return False
        return True

    def ast_parse(self, source: str, filename: str = "<unknown>", symbol: str = "exec") -> ast.AST:
        parsed, self._parsed = self._parsed, None
        if parsed is not None and parsed[:2] == (source, filename) and symbol == "exec":
            return parsed[2]
        flags = self.flags & ~_CONSOLE_FLAG | ast.PyCF_ONLY_AST
        return compile(source, filename, symbol, flags, dont_inherit=True)

    def forget_cells(self) -> None:
        for name in self._filename_map:
            linecache.cache.pop(name, None)
        self._filename_map.clear()

    def cache(self, transformed_code: str, number: int = 0, raw_code: str | None = None) -> str:
        name = super().cache(transformed_code, number, raw_code)
        # str.splitlines, which IPython uses, also splits at form feeds and at U+2028.
        lines = [line + "\n" for line in transformed_code.removesuffix("\n").split("\n")]
        linecache.cache[name] = (len(transformed_code), None, lines, name)
        return name
