"""The part of cellrun's Python kernel that runs inside the interpreter.

The C runtime (`_native`) handles the Jupyter protocol and the capture of output, and calls
`kernel.Kernel` for each request. `shell.Shell` runs the cells with IPython, and `results` and
`charts` turn values into results. Start-up begins in `launch`.
"""
