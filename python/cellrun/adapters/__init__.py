"""Adapters through which agent frameworks run code in a Session. Each needs its framework."""
