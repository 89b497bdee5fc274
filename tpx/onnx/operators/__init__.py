"""For each operator, the expression that computes it on tensors. Longer ones are functions in library/."""

from tpx.onnx.call import RULES
from tpx.onnx.operators import elementwise, movement, networks, reductions, windows

__all__ = ["RULES", "elementwise", "movement", "networks", "reductions", "windows"]
