"""Products of tensors. Each pair of operands becomes one contraction."""

import math
import re
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from tpx.dtypes import F32, Shape
from tpx.errors import ProgramError
from tpx.ir.contraction import contract
from tpx.ir.movement import reshape, slice_axis, transpose
from tpx.ir.node import Node, broadcast_shapes, cast
from tpx.lang.arguments import need_rank
from tpx.lang.context import current
from tpx.lang.instructions.reduction import total
from tpx.lang.operands import accumulator, common_type, from_accumulator, promoted
from tpx.lang.registry import instruction
from tpx.lang.values import Value, expected, shown

GROUP = "algebra"
BATCH_LABELS = "01234567"  # for `...`; a program can write only letters
MOST_OPERANDS = 32
OTHER_PRODUCT = {  # hints, by the labels that the second matrix was taken to have
    "kn": "the last axes match: did you mean a @ b.T, which is matmul_t(a, b)?",
    "nk": "the last axes differ: did you mean a @ b?",
}


class Factor(NamedTuple):
    x: Node
    labels: str

    def extents(self) -> dict[str, int]:
        return dict(zip(self.labels, self.x.shape, strict=True))

    def arranged(self, labels: str) -> Node:
        """The tensor with its axes in the order of `labels`, and the extent 1 for those that it lacks."""
        ordered = transpose(self.x, [self.labels.index(label) for label in labels if label in self.labels])
        return reshape(ordered, tuple(self.extents().get(label, 1) for label in labels))

    def summed_to(self, kept: str) -> "Factor":
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        labels = "".join(label for label in self.labels if label in kept)
        return Factor(total(self.x, axes, keepdims=False), labels) if axes else self


def _without_repeats(factor: Factor) -> Factor:
    """Take the diagonal wherever a label stands twice."""
    x, labels = factor
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        pair = [axis for axis, label in enumerate(labels) if label == repeated][:2]
        others = [axis for axis in range(x.ndim) if axis not in pair]
        n, m = (x.shape[axis] for axis in pair)
        if n != m:
            raise ProgramError(f"the label {repeated} stands for both {n} and {m} in {shown(factor.x)}")
        square = reshape(transpose(x, others + pair), (*(x.shape[axis] for axis in others), n * n))
        x = slice_axis(square, len(others), 0, n, n + 1)
        labels = "".join(labels[axis] for axis in others) + repeated
    return Factor(x, labels)


def _multiplied(a: Factor, b: Factor, needed: str) -> Factor:
    a, b = a.summed_to(needed + b.labels), b.summed_to(needed + a.labels)
    extents = a.extents() | b.extents()
    labels = "".join(label for label in dict.fromkeys(needed) if label in extents)
    if len(labels) == len(extents):  # nothing to sum
        return Factor(a.arranged(labels) * b.arranged(labels), labels)
    shape = tuple(extents[label] for label in labels)
    return Factor(contract(a.x, b.x, (a.labels, b.labels, labels), shape), labels)


def product(operands: Sequence[Node], labels: Sequence[str], result: str) -> Node:
    """An einsum in which axes of extent 1 broadcast."""
    current().spend(4 * len(operands) ** 2)
    dtype = common_type(*operands)
    wide = [cast(x, accumulator(dtype)) for x in promoted(*operands)]
    factors = [_without_repeats(Factor(*pair)) for pair in zip(wide, labels, strict=True)]
    extents: dict[str, int] = {}
    for factor in factors:
        for label, n in factor.extents().items():
            if extents.setdefault(label, n) == 1:
                extents[label] = n
            elif n not in (1, extents[label]):
                name = "..." if label in BATCH_LABELS else label
                shapes = " and ".join(map(shown, operands))
                raise ProgramError(f"{name} stands for both {extents[label]} and {n} in {shapes}")
    for at, factor in enumerate(factors):
        full = {label: n for label, n in factor.extents().items() if n == extents[label]}
        factors[at] = Factor(reshape(factor.x, tuple(full.values())), "".join(full))

    def needed(pair: tuple[int, int]) -> str:
        return result + "".join(factor.labels for at, factor in enumerate(factors) if at not in pair)

    def work(pair: tuple[int, int]) -> int:
        return math.prod(extents[label] for label in {*factors[pair[0]].labels, *factors[pair[1]].labels})

    while len(factors) > 1:
        i, j = pair = min(combinations(range(len(factors)), 2), key=work)
        factors[i] = _multiplied(factors[i], factors[j], needed(pair))
        del factors[j]
    return from_accumulator(factors[0].summed_to(result).arranged(result), dtype)


def _batch_labels(rank: int) -> str:
    return BATCH_LABELS[len(BATCH_LABELS) - rank :]


def _matrix_product(a: Node, b: Node, b_matrix: str) -> Node:
    if not (a.ndim and b.ndim):
        raise ProgramError(f"cannot multiply {shown(a)} and {shown(b)} as matrices", hint="scale with *")
    a_labels, b_labels = "mk"[-a.ndim :], b_matrix if b.ndim > 1 else "k"
    inner = b.shape[b_labels.index("k") - len(b_labels)]
    if a.shape[-1] != inner:
        hint = None
        if b.ndim > 1 and a.shape[-1] in b.shape[-2:]:
            hint = OTHER_PRODUCT[b_matrix]
        raise ProgramError(
            f"cannot multiply {shown(a)} by {shown(b)}: the inner extents {a.shape[-1]} and {inner} differ",
            hint=hint,
        )
    if a.ndim == b.ndim == 2 and a.dtype == b.dtype == F32:  # by far the commonest, and quick to trace
        return contract(a, b, ("mk", b_matrix, "mn"), (a.shape[0], b.shape[b_matrix.index("n")]))
    batch: Shape = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    labels = [_batch_labels(len(x.shape[:-2])) + own for x, own in ((a, a_labels), (b, b_labels))]
    return product([a, b], labels, _batch_labels(len(batch)) + (a_labels + b_labels).replace("k", ""))


@instruction(GROUP)
def matmul(a: Node, b: Node) -> Node:
    """`a @ b`: the matrix product over the last two axes, broadcast over the others."""
    return _matrix_product(a, b, "kn")


@instruction(GROUP)
def matmul_t(a: Node, b: Node) -> Node:
    """`a` times the transpose of `b`: both are summed along their last axes."""
    return _matrix_product(a, b, "nk")


@instruction(GROUP)
def dot(a: Node, b: Node) -> Node:
    """The inner product of vectors, or the product of matrices."""
    for x in (a, b):
        need_rank(x, 1, "a vector or a matrix", 2)
    return matmul(a, b)


@instruction(GROUP)
def outer(a: Node, b: Node) -> Node:
    """`a[..., :, None] * b[..., None, :]`: every product of the last axes, batched over the others."""
    for x in (a, b):
        need_rank(x, 1, "a vector, or a batch of them")
    a, b = promoted(a, b)
    return reshape(a, (*a.shape, 1)) * reshape(b, (*b.shape[:-1], 1, b.shape[-1]))


def _expanded(term: str, x: Node) -> str:
    spare = x.ndim - len(term.replace("...", ""))
    if spare < 0 or (spare and "..." not in term):
        raise ProgramError(f"the labels {term!r} do not fit the {x.ndim} axes of {shown(x)}")
    return term.replace("...", _batch_labels(spare))


@instruction(GROUP)
def einsum(equation: Value, *operands: Node) -> Node:
    """A sum of products in Einstein's notation, such as `"bij,bjk->bik"`, as in NumPy."""
    if not isinstance(equation, str) or len(equation) > 1000:
        raise expected('an equation such as "ij,jk->ik"', equation)
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in (*terms, right)):
        raise expected('an equation such as "ij,jk->ik"', equation)
    if len(terms) != len(operands) or len(terms) > MOST_OPERANDS:
        raise ProgramError(
            f"the equation has {len(terms)} terms, of {MOST_OPERANDS} at most, for {len(operands)} tensors"
        )
    labels = [_expanded(term, x) for term, x in zip(terms, operands, strict=True)]
    used = "".join(labels)
    batch = "".join(label for label in BATCH_LABELS if label in used)
    if not arrow:
        right = "..." + "".join(sorted(label for label in used if label.isalpha() and used.count(label) == 1))
    result = right.replace("...", batch)
    if odd := next((label for label in result if label not in used or result.count(label) > 1), None):
        raise ProgramError(f"the result's label {odd} must stand once there, and in an operand")
    return product(operands, labels, result)
