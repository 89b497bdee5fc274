import shutil
import subprocess

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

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


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize(
    ("layout", "standard", "full_range"),
    [("nv12", "bt601", False), ("nv21", "bt709", False), ("i420", "bt601", True), ("i420", "bt709", True)],
)
def test_from_yuv_agrees_with_ffmpeg(run, layout, standard, full_range):
    frame = np.random.default_rng(0).integers(16, 236, (48, 64), np.uint8)
    scale = f"scale=in_color_matrix={standard}:in_range={'pc' if full_range else 'tv'}"
    command = (
        f"ffmpeg -v error -f rawvideo -s 64x32 -pix_fmt {layout.replace('i420', 'yuv420p')} -i - "
        f"-vf {scale}:flags=neighbor+accurate_rnd+full_chroma_int -f rawvideo -pix_fmt rgb24 -"
    )
    theirs = subprocess.run(command.split(), input=frame.tobytes(), capture_output=True, check=True).stdout
    ours = run(
        f"x: u8[48, 64]\noutput(y=from_yuv(x, '{layout}', 'rgb', '{standard}', {full_range}))", x=frame
    )
    np.testing.assert_allclose(ours["y"].ravel(), np.frombuffer(theirs, np.uint8).astype(int), atol=1, rtol=0)


def test_orient_agrees_with_pillow(run):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    outputs = run("x: u8[5, 7, 3]\noutput([orient(x, n) for n in range(1, 9)])", x=pixels)
    for orientation, ours in zip(range(1, 9), outputs.values(), strict=True):
        image = Image.fromarray(pixels)
        image.getexif()[ExifTags.Base.Orientation] = orientation
        np.testing.assert_array_equal(ours, ImageOps.exif_transpose(image))
