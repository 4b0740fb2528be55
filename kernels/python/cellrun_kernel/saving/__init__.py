"""Saves a context's state to a file, and restores it in another kernel.

- `requests` answers the server's two requests.
- `save` runs in a fork of the kernel, so that pickling cannot harm the context.
- `restore` runs in a new kernel.
- `file_format` has what the two must agree on.
- `salvage` loads what it can of a file in which some value fails to load.

`kernel.Kernel` imports this package only when a request needs it.
"""
