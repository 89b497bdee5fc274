import numpy as np
import pytest

from tests.instructions.samples import SAMPLES

FRAME = SAMPLES["frame"]
# The published matrices: the gain of Y, then V in red, U and V in green, and U in blue.
MATRICES = {
    ("bt601", False): (1.164383, 1.596027, 0.391762, 0.812968, 2.017232),
    ("bt709", False): (1.164383, 1.792741, 0.213249, 0.532909, 2.112402),
    ("bt601", True): (1, 1.402, 0.344136, 0.714136, 1.772),
}
CHROMA = {
    "nv12": lambda flat: (flat[0::2], flat[1::2]),
    "nv21": lambda flat: (flat[1::2], flat[0::2]),
    "i420": lambda flat: np.split(flat, 2),
}


@pytest.mark.parametrize(
    ("layout", "to", "standard", "full_range"),
    [
        ("nv12", "rgb", "bt601", False),
        ("nv21", "bgr", "bt709", False),
        ("i420", "rgba", "bt601", True),
        ("i420", "gray", "bt709", False),
    ],
)
def test_from_yuv(run, layout, to, standard, full_range):
    gain, v_red, u_green, v_green, u_blue = MATRICES[standard, full_range]
    y = gain * (FRAME[:6] - (0.0 if full_range else 16.0))
    u, v = (
        np.kron(plane.reshape(3, 5) - 128.0, np.ones((2, 2))) for plane in CHROMA[layout](FRAME[6:].ravel())
    )
    planes = {"r": y + v_red * v, "g": y - u_green * u - v_green * v, "b": y + u_blue * u, "a": y * 0 + 255}
    expected = y if to == "gray" else np.stack([planes[letter] for letter in to], -1)
    text = f"x: u8[9, 10]\noutput(y=from_yuv(x, '{layout}', '{to}', '{standard}', {full_range}))"
    actual = run(text, x=FRAME)["y"]
    assert actual.dtype == np.uint8
    np.testing.assert_allclose(actual, np.clip(expected, 0, 255), atol=0.501, rtol=0)
