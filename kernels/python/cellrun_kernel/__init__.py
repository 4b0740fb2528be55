"""The part of cellrun's Python kernel that must run inside the interpreter."""
