"""The language: program text to a tensor graph."""
