"""Starts the built server or gateway and talks to it, for the tests and the benchmark."""
