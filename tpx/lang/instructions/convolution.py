"""Convolutions, each as one contraction with linked axes."""

from collections.abc import Sequence

from tpx.dtypes import Shape
from tpx.errors import ProgramError
from tpx.ir.contraction import Link, contract
from tpx.ir.movement import reshape
from tpx.ir.node import Node, cast
from tpx.lang import limits
from tpx.lang.arguments import Ints, as_ints, need_rank
from tpx.lang.operands import accumulator, common_type, from_accumulator
from tpx.lang.registry import instruction
from tpx.lang.values import Value, expected, shown

GROUP = "networks"
# For each spatial axis, the labels of the larger image, the smaller image and the kernel.
WIDE, NARROW, TAPS = "dhw", "zyx", "kij"


def per_axis(name: str, sizes: Sequence[int], rank: int, least: int) -> Shape:
    """One number, or one for each of `rank` axes."""
    if len(sizes) not in (1, rank):
        raise ProgramError(f"{name} is one number, or one for each of the {rank} axes, not {len(sizes)}")
    for size in sizes:
        if not least <= size <= limits.LARGEST_I32:
            raise expected(f"a {name} of {least} or more, below 2**31", size)
    return tuple(sizes) * (rank // len(sizes))


def need_images(x: Node, rank: int) -> None:
    axes = ", ".join(("depth", "height", "width")[-rank:])
    need_rank(x, rank + 1, f"[batch, channels, {axes}], where the batch is optional", rank + 2)


def _check_operands(x: Node, w: Node, rank: int, groups: int, transposed: bool) -> None:
    need_images(x, rank)
    layout = "[in, out / groups, ...]" if transposed else "[out, in / groups, ...]"
    need_rank(w, rank + 2, f"weights of {rank + 2} axes, {layout}", rank + 2)
    if groups < 1 or w.shape[0] % groups:
        raise ProgramError(
            f"the first axis of the weights {shown(w)} does not split into {shown(groups)} groups"
        )
    channels, wanted = x.shape[-rank - 1], w.shape[0] if transposed else w.shape[1] * groups
    if channels != wanted:
        hint = f"weights are {layout}" + ("; channels come before height and width" * (x.shape[-1] == wanted))
        raise ProgramError(
            f"{shown(x)} has {channels} channels, and the weights {shown(w)} take {wanted}", hint=hint
        )
    if 0 in w.shape[2:]:
        raise ProgramError(f"the kernel of the weights {shown(w)} is empty")


def _convolved(
    x: Node, w: Node, bias: Node | None, groups: int, links: Sequence[Link], extents: Shape, transposed: bool
) -> Node:
    rank = len(links)
    if min(extents) < 1:
        raise ProgramError(
            f"{shown(x)} is too small for the kernel of {shown(w)}, at this padding and dilation"
        )
    dtype = common_type(x, w, *([bias] if bias else []))
    x, w = (cast(cast(operand, dtype), accumulator(dtype)) for operand in (x, w))
    batch, outputs = x.shape[: -rank - 1], w.shape[1] * groups if transposed else w.shape[0]
    grouped = (groups,) if groups > 1 else ()
    n, g = "n" * len(batch), "g" * len(grouped)
    source, target = (NARROW, WIDE) if transposed else (WIDE, NARROW)
    y = contract(
        reshape(x, (*batch, *grouped, x.shape[-rank - 1] // groups, *x.shape[-rank:])),
        reshape(w, (*grouped, w.shape[0] // groups, *w.shape[1:])),
        (
            f"{n}{g}c{source[-rank:]}",
            f"{g}{'co' if transposed else 'oc'}{TAPS[-rank:]}",
            f"{n}{g}o{target[-rank:]}",
        ),
        (*batch, *grouped, outputs // groups, *extents),
        links,
    )
    y = reshape(y, (*batch, outputs, *extents))
    if bias is not None:
        if bias.shape != (outputs,):
            raise expected(f"a bias for each of {outputs} channels", bias)
        y = y + reshape(cast(bias, y.dtype), (outputs,) + (1,) * rank)
    return from_accumulator(y, dtype)


def _links(strides: Shape, dilations: Shape, paddings: Shape) -> list[Link]:
    rank = len(strides)
    return list(map(Link, WIDE[-rank:], NARROW[-rank:], TAPS[-rank:], strides, dilations, paddings))


def _reaches(w: Node, dilations: Shape) -> list[int]:
    return [(taps - 1) * dilation + 1 for taps, dilation in zip(w.shape[2:], dilations, strict=True)]


def _define_convolution(rank: int) -> None:
    doc = f"""Correlation over the last {("axis", "two axes", "three axes")[rank - 1]}, as in PyTorch, with
    weights [out, in / groups, ...]. `padding` may be "same"."""

    @instruction(GROUP, f"conv{rank}d", doc)
    def convolution(
        x: Node,
        w: Node,
        bias: Node | None = None,
        stride: Ints = (1,),
        padding: Value = 0,
        dilation: Ints = (1,),
        groups: int = 1,
    ) -> Node:
        _check_operands(x, w, rank, groups, transposed=False)
        strides, dilations = per_axis("stride", stride, rank, 1), per_axis("dilation", dilation, rank, 1)
        reaches = _reaches(w, dilations)
        if padding == "same":
            if max(strides) > 1:
                raise ProgramError('padding="same" needs a stride of 1', hint="give the padding as a number")
            borders = [reach - 1 for reach in reaches]
        else:
            borders = [
                2 * p for p in per_axis("padding", as_ints(0 if padding == "valid" else padding), rank, 0)
            ]
        sizes = zip(x.shape[-rank:], borders, reaches, strides, strict=True)
        extents = tuple((n + border - reach) // step + 1 for n, border, reach, step in sizes)
        links = _links(strides, dilations, tuple(border // 2 for border in borders))
        return _convolved(x, w, bias, groups, links, extents, transposed=False)


def _define_transposed(rank: int) -> None:
    @instruction(
        GROUP,
        f"conv_transpose{rank}d",
        f"The transpose of `conv{rank}d`, with weights [in, out / groups, ...].",
    )
    def convolution(
        x: Node,
        w: Node,
        bias: Node | None = None,
        stride: Ints = (1,),
        padding: Ints = (0,),
        output_padding: Ints = (0,),
        groups: int = 1,
        dilation: Ints = (1,),
    ) -> Node:
        _check_operands(x, w, rank, groups, transposed=True)
        strides, dilations = per_axis("stride", stride, rank, 1), per_axis("dilation", dilation, rank, 1)
        paddings = per_axis("padding", padding, rank, 0)
        extras = per_axis("output_padding", output_padding, rank, 0)
        if any(extra >= max(steps) for extra, *steps in zip(extras, strides, dilations, strict=True)):
            raise ProgramError("output_padding must be smaller than the stride or the dilation")
        sizes = zip(x.shape[-rank:], strides, paddings, _reaches(w, dilations), extras, strict=True)
        extents = tuple((n - 1) * step - 2 * p + reach + extra for n, step, p, reach, extra in sizes)
        return _convolved(x, w, bias, groups, _links(strides, dilations, paddings), extents, transposed=True)


for _define in (_define_convolution, _define_transposed):
    for _rank in (1, 2, 3):
        _define(_rank)
