"""Convolution, pooling and resampling."""

from collections.abc import Sequence
from typing import NamedTuple

from tpx.dtypes import FLOATS
from tpx.errors import ProgramError
from tpx.onnx.call import Call, keywords, rule
from tpx.onnx.elements import UnsupportedError, numpy_of
from tpx.onnx.values import written

COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


class Window(NamedTuple):
    rank: int
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    pads: list[tuple[int, int]]
    same: str  # SAME_UPPER or SAME_LOWER, where the padding follows from the extents

    @property
    def even_padding(self) -> tuple[int, ...] | None:
        uneven = self.same or any(before != after for before, after in self.pads)
        return None if uneven else tuple(before for before, _ in self.pads)

    def options(self, **more: tuple[object, object]) -> str:
        return keywords(stride=(_short(self.stride), 1), **more, dilation=(_short(self.dilation), 1))

    def padding(self, x: str, kernel: object) -> str:
        """An expression for the pairs of widths."""
        if not self.same:
            return written(self.pads)
        return f"same_padding({x}, {kernel}, {self.stride}, {self.dilation}, {self.same == 'SAME_LOWER'})"


def _short(sizes: Sequence[int]) -> object:
    return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)


def _window(call: Call, rank: int) -> Window:
    if not 1 <= rank <= 3:
        raise UnsupportedError(f"{rank} spatial axes are not supported")
    mode = call.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    pads = call.attribute("pads")
    pads = pads if pads and mode != "VALID" else [0] * 2 * rank
    stride, dilation = (tuple(call.attribute(name) or [1] * rank) for name in ("strides", "dilations"))
    if (len(stride), len(dilation), len(pads)) != (rank, rank, 2 * rank) or min(stride + dilation) < 1:
        raise ProgramError(f"its strides, dilations or pads do not suit {rank} spatial axes")
    pairs = list(zip(pads[:rank], pads[rank:], strict=True))
    return Window(rank, stride, dilation, pairs, mode if mode.startswith("SAME") else "")


def _keep_only_leading_extents(call: Call, count: int) -> None:
    """Where ONNX's inference and its runtimes disagree on the others, the tensor itself is asked."""
    if (extents := call.value().extents) is not None:
        call.extents = (*extents[:count], *[""] * len(extents[count:]))


@rule("Conv", "ConvInteger")
def _convolution(call: Call) -> str:
    call.ignore("kernel_shape")
    window, x, w, bias = _window(call, len(call.shape(1)) - 2), call.x(), call.x(1), call.x(2)
    if call.operator == "ConvInteger":
        x = call.let(f"i32({x})" + f" - {call.x(2)}" * call.has(2))
        by_filter = (-1, *[1] * (window.rank + 1))
        w = call.let(f"i32({w})" + f" - reshape({call.x(3)}, {by_filter})" * call.has(3))
        bias = "None"
    padding = window.even_padding
    if padding is None:
        x, padding = f"pad_images({x}, {window.padding(x, f'{w}.shape[2:]')})", (0,)
    options = window.options(padding=(_short(padding), 0)) + keywords(groups=(call.attribute("group"), 1))
    return f"conv{window.rank}d({x}, {w}{f', {bias}' * (bias != 'None')}{options})"


@rule("ConvTranspose")
def _transposed_convolution(call: Call) -> str:
    call.ignore("kernel_shape")
    window, x = _window(call, len(call.shape(1)) - 2), call.x()
    extra = tuple(call.attribute("output_padding") or [0] * window.rank)
    wanted = call.attribute("output_shape")
    name, groups = f"conv_transpose{window.rank}d", keywords(groups=(call.attribute("group"), 1))
    _keep_only_leading_extents(call, 1)
    fits = all(n < max(steps) for n, *steps in zip(extra, window.stride, window.dilation, strict=True))
    if window.even_padding is not None and not wanted and fits:
        options = window.options(padding=(_short(window.even_padding), 0), output_padding=(_short(extra), 0))
        return f"{name}({x}, {call.x(1)}{f', {call.x(2)}' * call.has(2)}{options}{groups})"
    whole, pads = call.let(f"{name}({x}, {call.x(1)}{window.options()}{groups})"), written(window.pads)
    if wanted or window.same:
        sizes = (
            wanted[-window.rank :]
            if wanted
            else f"[n * step for n, step in zip({x}.shape[2:], {window.stride})]"
        )
        pads = f"margins({whole}, {extra}, {sizes}, {window.same != 'SAME_UPPER'})"
    return f"trimmed({whole}, {pads}, {extra}, {call.x(2)})"


@rule("MaxPool", "AveragePool", "LpPool")
def _pool(call: Call) -> list[str]:
    kernel = tuple(call.attribute("kernel_shape"))
    window, x, ceil = _window(call, len(kernel)), call.x(), bool(call.attribute("ceil_mode"))
    counts_padding = bool(call.attribute("count_include_pad"))
    by_columns = bool(call.attribute("storage_order"))
    if ceil and counts_padding and max(window.dilation) > 1:  # ONNX's tests and its runtime disagree on it
        raise UnsupportedError("dilations together with ceil_mode and count_include_pad are not supported")
    _keep_only_leading_extents(call, 2)
    padding, largest = window.even_padding, call.operator == "MaxPool"
    native = f"{'max' if largest else 'avg'}_pool{window.rank}d"
    general = f"{x}, {kernel}, {window.stride}, {window.dilation}, {window.padding(x, kernel)}, {ceil}"
    lowest = "-inf" if call.dtype() in FLOATS else -(2**31) * (numpy_of(call.elements[0]).kind == "i")
    if call.operator == "LpPool":
        return [f"pool_norms({native}, {general}, {call.attribute('p')})"]
    if (
        padding is not None
        and not ceil
        and max(window.dilation) == 1
        and all(2 * p <= size for p, size in zip(padding, kernel, strict=True))
        and (largest or counts_padding or not any(padding))
    ):
        options = keywords(stride=(_short(window.stride), _short(kernel)), padding=(_short(padding), 0))
        y = f"{native}({x}, {_short(kernel)}{options})"
    elif largest:
        y = f"pool_maxima({native}, {general}, {lowest})"
    else:
        y = f"pool_means({native}, {general}, {counts_padding})"
    return [y, f"pool_positions({general}, {lowest}, {by_columns})"] if largest else [y]


@rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(call: Call) -> str:
    name = {"GlobalAveragePool": "mean", "GlobalMaxPool": "max", "GlobalLpPool": "norm"}[call.operator]
    options = keywords(ord=(call.attribute("p", 2), 2))
    return f"{name}({call.x()}, axis={tuple(range(2, len(call.shape())))}, keepdims=True{options})"


@rule("MaxUnpool")
def _unpool(call: Call) -> str:
    kernel = tuple(call.attribute("kernel_shape"))
    window, shape = _window(call, len(kernel)), written(call.terms(2)) if call.has(2) else None
    _keep_only_leading_extents(call, 2)
    return f"unpool({call.x()}, {call.x(1)}, {kernel}, {window.stride}, {written(window.pads)}, {shape})"


@rule("Resize", "Upsample")
def _resize(call: Call) -> str:
    early = call.operator == "Upsample" or call.version < 11
    mode = call.choice("mode", "nearest", "linear", "cubic")
    coordinates = "asymmetric" if early else call.choice("coordinate_transformation_mode", *COORDINATES)
    rounding = (
        "floor"
        if early
        else call.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    )
    policy = call.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    axes = [call.axis(axis) for axis in call.attribute("axes") or range(len(call.shape()))]
    sizes = call.terms(3)
    call.ignore(1, 2)
    if sizes:
        targets = f'sized({call.x()}, {axes}, {written(sizes)}, "{policy}")'
    else:
        targets = f"scaled({call.x()}, {axes}, {written(call.terms(1 if early else 2, 'scales'))})"
    cubic, outside = call.attribute("cubic_coeff_a"), call.attribute("extrapolation_value", 0)
    smooth, excluding = bool(call.attribute("antialias")), bool(call.attribute("exclude_outside"))
    sampler = {
        "nearest": f'nearest_sampler("{rounding}")',
        "linear": f"weighted_sampler(linear_weight, 1, {smooth}, {excluding})",
        "cubic": f"weighted_sampler(cubic_weight({cubic}), 2, {smooth}, {excluding})",
    }[mode]
    region = f", {written(call.terms(1))}, {outside}" if coordinates == "tf_crop_and_resize" else ""
    call.extents = tuple("" for _ in call.shape())
    like = ""
    if (mode, coordinates, rounding) == ("nearest", "asymmetric", "floor"):
        like = ', like="nearest"'
    elif mode == "linear" and coordinates in ("half_pixel", "pytorch_half_pixel") and not smooth:
        like = ', like="bilinear"'
    text = f'resample({call.x()}, {targets}, "{coordinates}", {sampler}{region}{like})'
    return text if mode == "nearest" and not region else call.typed(text)


@rule("GridSample")
def _grid_sample(call: Call) -> str:
    mode = call.choice("mode", "linear", "bilinear", "nearest")
    padding = call.choice("padding_mode", "zeros", "border", "reflection")
    settings = f'{mode == "nearest"}, "{padding}", {bool(call.attribute("align_corners"))}'
    return call.typed(f"grid_sample({call.x()}, f32({call.x(1)}), {settings})")
