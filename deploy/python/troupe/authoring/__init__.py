"""Algorithms that are written in Python. `troupe.graph` and `troupe.algorithms` have the public names."""
