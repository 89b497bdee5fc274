"""The tensor graph: nodes, primitives and their gradients."""
