"""Gives the processes of `multiprocessing` the functions, classes and variables of the cells.

pickle sends a function or a class as a name in `__main__`, and a spawned process fills its
`__main__` by running the main script again. Cells have no script, so this package sends the live
objects instead:

- `hooks` patches multiprocessing, and notes which globals each message uses.
- `sender` picks, among those globals, the ones that some child process lacks.
- `global_values` pickles them.
- `receiver` puts them into the child's own `__main__`, so that all tasks there share their globals.
- `by_value` is the pickler for functions and classes. Only it imports cloudpickle.

A global travels only from a parent to its descendants. A result comes back with the name of its
class, as it would in a script, so the result is an instance of the parent's own class.

Spawned processes import this package too, so it must not import IPython or the C runtime.
"""
