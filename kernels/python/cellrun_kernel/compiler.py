"""The compiler that `shell.Shell` uses for cells.

It differs from IPython's in two ways: it parses each cell only once, and it splits a cell into
lines as Python does, so that tracebacks show the right source lines.
"""

import ast
import codeop
import linecache

from IPython.core.compilerop import CachingCompiler

# IPython compiles with this flag, which is removed here: it makes Python report an unclosed bracket
# as just "incomplete input".
_INCOMPLETE_INPUT_FLAG = getattr(codeop, "PyCF_ALLOW_INCOMPLETE_INPUT", 0)


class Compiler(CachingCompiler):
    # The source, file name and tree of the last successful `try_parse`.
    _parsed: tuple[str, str, ast.AST] | None = None

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        """Returns the file name for a cell's code.

        The name has IPython's form, by which libraries recognize a cell, but uses a cheaper hash.
        """
        return f"<ipython-input-{number}-{hash(transformed_code) % 16**12:012x}>"

    def try_parse(self, cell: str, number: int) -> bool:
        """Returns whether the cell is plain Python. If so, keeps the tree for `ast_parse`."""
        name = self.get_code_name(cell, cell, number)
        try:
            self._parsed = (cell, name, self.ast_parse(cell, name))
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            return False
        return True

    def ast_parse(self, source: str, filename: str = "<unknown>", symbol: str = "exec") -> ast.AST:
        """Returns the source's syntax tree, reusing the tree from `try_parse` if it matches."""
        parsed, self._parsed = self._parsed, None
        if parsed is not None and parsed[:2] == (source, filename) and symbol == "exec":
            return parsed[2]
        flags = self.flags & ~_INCOMPLETE_INPUT_FLAG | ast.PyCF_ONLY_AST
        return compile(source, filename, symbol, flags, dont_inherit=True)

    def clear_history(self) -> None:
        """Removes the source of every cell from linecache."""
        for name in self._filename_map:
            linecache.cache.pop(name, None)
        self._filename_map.clear()

    def cache(self, transformed_code: str, number: int = 0, raw_code: str | None = None) -> str:
        """Stores a cell's source in linecache, and returns the cell's file name."""
        name = super().cache(transformed_code, number, raw_code)
        # Split only at newlines. IPython uses str.splitlines, which also splits at form feeds and
        # at U+2028.
        lines = [line + "\n" for line in transformed_code.removesuffix("\n").split("\n")]
        linecache.cache[name] = (len(transformed_code), None, lines, name)
        return name
