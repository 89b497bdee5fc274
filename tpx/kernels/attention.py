"""The attention kernel: a subgroup takes 16 queries through the keys, and keeps their scores in registers.

An `attention` node's operands are those of its two products, whose attributes are `scoring` and `mixing`, and
then the other operands of its `steps`, which turn the first product into scores.
"""

import math

from tpx.dtypes import F32
from tpx.ir.node import Node
from tpx.kernels import accessors
from tpx.kernels.buffers import Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.kernels.index import flatten, variable
from tpx.kernels.product_loads import Loads
from tpx.kernels.tiling import LANES, REGISTER_STEP, Problem
from tpx.target import Target

QUERIES = 16
MOST_FEATURES = 128
MOST_SLICES = 8
# As the left side of the second product.
WEIGHTS = {"name": "a", "held": 2, "ahead": False, "fine": False, "scales": 1}


def least_slices(keys: int) -> int:
    """Subgroups that must share out the keys, so that no chain of additions breaks the error bound."""
    return 1 << (math.ceil(keys / REGISTER_STEP / (2.5 * math.sqrt(keys))) - 1).bit_length()


def problems(node: Node) -> list[Problem]:
    return [dict(node.attrs[name])["problem"] for name in ("scoring", "mixing")]


def _score(node: Node, others: list[Node], scoring: Loads, keys: int) -> str:
    """The body of the function that makes a score of a product."""
    code = scoring.code()
    index = scoring.result_index(variable("row", scoring.problem.rows), variable("key", keys))
    score = given = Node("scores", (), (*scoring.node.shape[:-1], keys), F32)
    for op, count, place in node.attrs["steps"]:
        args = [score if at == place else others.pop(0) for at in range(count)]
        score = Node(op, tuple(args), given.shape, F32)
    code.provide(given, flatten(index, given.shape), "product")
    code.line(f"return {code.value(score, index)};")
    return code.text


def generate(group: Group, target: Target) -> Shader:
    node, buffers = group.members[0], Buffers(group, target)
    args, products = list(node.args), []
    for attrs in map(dict, (node.attrs["scoring"], node.attrs["mixing"])):
        own = tuple(args.pop(0) for _ in attrs["operands"])
        shape = tuple(dict(attrs["sizes"])[label] for label in attrs["result"])
        products.append(Loads(Node("product", own, shape, F32, **attrs), group, buffers))
    scoring, mixing = products
    problem, tiling = mixing.problem, mixing.tiling

    width = 2 - problem.columns % 2
    first = variable("strip", problem.columns // width) * width
    indices = [mixing.result_index(variable("row", problem.rows), first + lane) for lane in range(width)]

    scaled = 2 in problem.pieces or mixing.node.attrs["keeps_range"]
    weights = WEIGHTS | {"scaled": scaled, "pieces": problem.pieces[0]}
    return shader(
        "attention.comp",
        buffers,
        tiling.threads(target),
        problem.batch * -(-problem.rows // tiling.rows),
        f"{problem.rows} queries, {problem.depth} keys, {tiling.slices} slices",
        subgroup=LANES,
        problem=problem,
        tiling=tiling,
        features=scoring.problem.depth,
        scoring=[scoring.side(name) for name in "ab"],
        mixing=[weights, mixing.side("b")],
        score=_score(node, args, scoring, problem.depth),
        width=width,
        finish=accessors.finish(group, buffers, indices),
        headroom=2.0 ** -problem.depth.bit_length(),
    )
