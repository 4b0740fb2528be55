"""Starts the built server and talks to it, for the tests and the benchmark."""
