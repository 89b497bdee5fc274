import pytest

import tpx


@pytest.fixture(params=["cpu"])
def run(request):
    """`run(text, **inputs)` gives a program's outputs, on each way of running it."""
    return lambda text, **inputs: tpx.loads(text, device=request.param)(inputs)
