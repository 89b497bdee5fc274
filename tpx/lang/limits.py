"""The limits that keep compiling quick, whatever the program says."""

INSTRUCTIONS = 100_000
STEPS = 2_000_000
NESTING = 200
OPERATORS = 1_000
ITEMS = 1_000_000
INTEGER_BITS = 4_096
RANK = 8
LARGEST_I32 = 2**31 - 1  # also the most elements of a tensor, and the most iterations of a loop
