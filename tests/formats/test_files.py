import json
import os
import struct
import zipfile
import zlib

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image, ImageOps

import tpx
from tpx.formats import files

rng = np.random.default_rng(0)
GRID = np.arange(6).reshape(2, 3)


def read(path):
    return files.read_tensor(str(path))


def read_all(path):
    return files.read_bundle(str(path), lambda _: True)[0]


def write(path, **tensors):
    with files.writing(str(path)) as stream:
        files.write_tensors(stream, files.suffix_of(str(path)), tensors)


@pytest.mark.parametrize(
    "array", [GRID, np.asfortranarray(GRID), GRID.astype(">f8"), np.float32(3), np.zeros((0, 2)), GRID > 2]
)
def test_npy_in_any_order_and_type(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read(tmp_path / "a.npy"), array, strict=True)


def test_a_large_npy_is_mapped(tmp_path):
    array = np.asfortranarray(rng.random((600, 500)))
    np.save(tmp_path / "a.npy", array)
    loaded = read(tmp_path / "a.npy")
    np.testing.assert_array_equal(loaded, array)
    assert not loaded.flags.writeable


@pytest.mark.parametrize("size", [3, 300_000])
@pytest.mark.parametrize("keep", [0, 4, 20, -1])
def test_a_cut_off_npy_is_refused(tmp_path, size, keep):
    path = tmp_path / "a.npy"
    np.save(path, np.zeros(size))
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(tpx.DataError, match="cut off"):
        read(path)


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    np.savez(tmp_path / "a.npz", x=np.array([{}]))
    for attempt in (lambda: read(tmp_path / "a.npy"), lambda: read_all(tmp_path / "a.npz")):
        with pytest.raises(tpx.DataError, match="pickled"):
            attempt()


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors", ".png", ".JPG", ".xlsx"])
def test_a_file_that_is_not_what_it_claims_is_named(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    path.write_bytes(b"something else entirely")
    with pytest.raises(tpx.DataError, match=path.name):
        (read_all if suffix in files.BUNDLES else read)(path)


@pytest.mark.parametrize(
    ("suffix", "load"), [(".npz", np.load), (".safetensors", safetensors.numpy.load_file)]
)
def test_bundles_open_in_their_own_libraries(tmp_path, suffix, load):
    tensors = {"file": GRID.T.astype(np.int32), "net.0": np.array(2, np.float16), "none": np.zeros(0, bool)}
    path = tmp_path / f"b{suffix}"
    write(path, **tensors)
    for loaded in (load(path), read_all(path)):
        for name, array in tensors.items():
            np.testing.assert_array_equal(loaded[name], array, strict=True)


@pytest.mark.parametrize("save", ["savez", "savez_compressed", "safetensors"])
def test_a_large_bundle_is_mapped_unless_compressed(tmp_path, save):
    tensors = {"odd": np.uint8([1, 2, 3]), "large": rng.random((400, 400)), "long": np.int64([-(2**40)])}
    path = tmp_path / ("a.safetensors" if save == "safetensors" else "a.npz")
    if save == "safetensors":
        safetensors.numpy.save_file(tensors, path)
    else:
        getattr(np, save)(path, **tensors)
    loaded = read_all(path)
    for name, array in tensors.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)
    assert loaded["large"].flags.writeable == (save == "savez_compressed")


@pytest.mark.parametrize("size", [100, 300_000])
def test_damage_inside_an_npz_is_noticed(tmp_path, size):
    path = tmp_path / "a.npz"
    np.savez(path, x=np.zeros(size))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(tpx.DataError, match="damaged"):
        read_all(path)


def test_a_cut_off_member_does_not_borrow_from_the_next(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(300_000))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", (tmp_path / "x.npy").read_bytes()[:-8])
        archive.write(tmp_path / "x.npy", "y.npy")
    with pytest.raises(tpx.DataError, match="cut off"):
        read_all(tmp_path / "a.npz")


def test_bfloat16_is_widened(tmp_path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]}}).encode()
    path = tmp_path / "w.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<2H", 0x3FC0, 0xC120))
    np.testing.assert_array_equal(read_all(path)["w"], np.float32([[1.5, -10]]), strict=True)


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 2), (4, 5, 3), (4, 5, 4)])
def test_png_round_trip(tmp_path, shape):
    pixels = rng.integers(0, 256, shape, np.uint8)
    write(tmp_path / "a.PNG", x=pixels.astype(np.float32))
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "a.PNG")), pixels)
    np.testing.assert_array_equal(read(tmp_path / "a.PNG"), pixels, strict=True)


@pytest.mark.parametrize(("colour_type", "channels"), [(0, ()), (4, (2,)), (2, (3,)), (6, (4,))])
def test_sixteen_bits_are_kept(tmp_path, colour_type, channels):
    pixels = rng.integers(0, 65536, (3, 4, *channels), np.uint16)
    chunks = [
        b"IHDR" + struct.pack(">2I5B", 4, 3, 16, colour_type, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    np.testing.assert_array_equal(read(tmp_path / "a.png"), pixels)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photographs_come_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(rng.integers(0, 256, (8, 16, 3), np.uint8)).save(tmp_path / "a.jpg", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg"))
    np.testing.assert_array_equal(read(tmp_path / "a.jpg"), np.asarray(upright))


@pytest.mark.parametrize(("options", "pixel"), [({}, [9, 8, 7]), ({"transparency": 1}, [9, 8, 7, 0])])
def test_a_palette_gives_colours(tmp_path, options, pixel):
    image = Image.new("P", (1, 1), 1)
    image.putpalette([0, 0, 0, 9, 8, 7])
    image.save(tmp_path / "a.png", **options)
    assert read(tmp_path / "a.png").tolist() == [[pixel]]


@pytest.mark.parametrize(
    "array", [np.full((2, 2), 0.5), np.full((2, 2, 3), 256), np.zeros((3, 8, 8)), np.zeros(4)]
)
def test_a_failed_write_leaves_the_old_file(tmp_path, array):
    (tmp_path / "a.png").write_text("old")
    with pytest.raises(tpx.DataError, match="an image"):
        write(tmp_path / "a.png", x=array)
    assert os.listdir(tmp_path) == ["a.png"]
    assert (tmp_path / "a.png").read_text() == "old"


def test_replacing_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    write(link, x=GRID.astype(np.int32))
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("0,1,2\n3,4,5\n", 0o600)
