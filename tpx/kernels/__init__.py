"""Turns a fused group of nodes into GLSL and its launch shape."""
