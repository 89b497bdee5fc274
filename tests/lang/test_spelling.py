"""What an error offers in place of a function that tpx lacks does that function's work."""

import numpy as np
import pytest

import tpx
from tpx.lang.spelling import RECIPES

X, Y = np.float32([-1.5, 0.25, 2.75]), np.float32([1, -2, 0.5])
A, INDEX = np.outer(X, Y), np.int32([3, 0, 3])
ARGUMENTS = dict.fromkeys(("cross", "hypot", "logaddexp", "searchsorted"), (X, Y))
ARGUMENTS |= {"bincount": (INDEX,), "diagonal": (A,), "trace": (A,)}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe(name):
    with pytest.raises(tpx.ProgramError) as caught:
        tpx.loads(f"{name}(1)", "cpu")()
    recipe = caught.value.hint.removeprefix("write ")
    program = tpx.loads(f"x: f32[3]\ny: f32[3]\na: f32[3, 3]\nindex: i32[3]\nn = 4\n{recipe}", "cpu")
    function = (lambda x: np.where(x > 0, x, np.exp(x) - 1)) if name == "elu" else getattr(np, name)
    result = program(x=X, y=Y, a=A, index=INDEX)["out0"]
    np.testing.assert_allclose(result, function(*ARGUMENTS.get(name, (X,))), rtol=1e-6)
