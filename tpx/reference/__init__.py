"""Runs a graph with NumPy: the `cpu` device, and in float64 the oracle of `--check`."""
