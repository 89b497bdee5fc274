"""Turns a graph and a target into a plan, by plain passes."""
