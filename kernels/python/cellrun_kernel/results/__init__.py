"""From a Python object to the fields of a result."""
