"""Run NumPy-like tensor programs on any GPU, through Vulkan."""

__version__ = "0.1.0"
