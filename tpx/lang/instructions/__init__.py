"""The instructions, by family, as compositions of primitives."""
