"""Pictures as [h, w] or [h, w, c] arrays of their own, unscaled, values."""

import io
import warnings
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from tpx.dtypes import Array
from tpx.errors import DataError

_FORMATS = ("PNG", "JPEG")
_KEPT_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16")


def read_image(stream: BinaryIO, origin: str) -> Array:
    data = stream.read()
    try:
        with warnings.catch_warnings(action="ignore"):  # odd EXIF data and large sizes do no harm
            return _pixels(data)
    except UnidentifiedImageError:
        raise DataError(f"{origin} is not a PNG or JPEG image") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"cannot read the image {origin}: {error}") from None


def _pixels(data: bytes) -> Array:
    # Pillow keeps only the high byte of 16-bit colour, so the low one is decoded in a pass of its own.
    tiles = Image.open(io.BytesIO(data), formats=_FORMATS).tile
    stored = tiles[0].args if tiles else None
    if stored in ("RGB;16B", "RGBA;16B"):
        high, low = _decoded(data), _decoded(data, stored.replace("16B", "16L"))
        return np.stack([low, high], axis=-1).view("<u2")[..., 0]
    if stored == "LA;16B":
        return _decoded(data, "RGBA").view(">u2").astype(np.uint16)
    return _decoded(data)


def _decoded(data: bytes, stored_as: str | None = None) -> Array:
    image: Image.Image = (file := Image.open(io.BytesIO(data), formats=_FORMATS))
    if stored_as:
        file.tile = [tile._replace(args=stored_as) for tile in file.tile]
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode not in _KEPT_MODES:
        image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)


def write_png(stream: BinaryIO, array: Array) -> None:
    Image.fromarray(_samples(array, channels=(1, 2, 3, 4), grey_limit=65535)).save(stream, "PNG")


def write_jpeg(stream: BinaryIO, array: Array) -> None:
    Image.fromarray(_samples(array, channels=(1, 3), grey_limit=255)).save(stream, "JPEG", quality=95)


def _samples(array: Array, channels: tuple[int, ...], grey_limit: int) -> Array:
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in channels)):
        raise DataError(
            f"an image is [h, w], or [h, w, c] with c one of {list(channels)}, not {list(array.shape)}",
            hint="transpose(x, axes=(1, 2, 0)) puts the channels last" if array.ndim == 3 else None,
        )
    if array.shape[2:] == (1,):
        array = array[..., 0]
    if array.dtype == np.uint8:
        return array
    if array.dtype == bool:
        return array.astype(np.uint8) * np.uint8(255)
    with np.errstate(invalid="ignore"):
        deep = array.ndim == 2 and array.dtype.kind == "i" and 255 < array.max() <= grey_limit
        samples = array.astype(np.uint16 if deep else np.uint8)
    if (lost := samples != array).any():
        raise DataError(
            f"an image holds whole numbers from 0 to 255, not {array[lost][0]!s}",
            hint="output u8(round(x)), or u8(round(x * 255)) for values from 0 to 1",
        )
    return samples
