"""The C runtime. Messages are sent for the request that is being served."""

from cellrun_kernel.kernel import Kernel

def prepare(kernel: Kernel, /) -> None:
    """Create the runtime. Makes no thread or socket."""

def serve(connection_file: str, /) -> None:
    """Call the kernel for each request, until a shutdown_request."""

def write_stdout(text: str, /) -> int: ...
def write_stderr(text: str, /) -> int: ...
def write_bytes(fd: int, data: bytes, /) -> int: ...
def flush() -> None:
    """Put what was written before whatever reaches descriptors 1 and 2 later."""

def publish(message_type: str, content_json: str, /) -> None: ...
def ask(prompt: str, password: bool, /) -> str:
    """Send an input_request and wait. Only from the main thread, in a cell that allows stdin."""

def last_words() -> None:
    """Deliver pending output and disconnect, just before the process ends."""
