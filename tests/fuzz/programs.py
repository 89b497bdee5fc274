"""Random whole programs. A program's text is the whole case: its data follows from its declarations."""

import math
import random
import re
import zlib
from typing import NamedTuple

import numpy as np
from hypothesis import strategies

import tpx
from tests.fuzz import expressions
from tpx.dtypes import DType
from tpx.lang.module import Given, parse
from tpx.lang.trace import trace

SMALL = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16, 17)
# Around the widths of vectors, tiles and workgroups, and the lengths at which a kernel splits in two.
MEDIUM = (20, 24, 31, 32, 33, 40, 63, 64, 65, 72, 100, 128, 129)
LARGE = (256, 257, 300, 520, 1024, 1030, 2048, 2049, 4100, 9001, 33000, 40004)
MOST_ELEMENTS = 140_000


class Tensor(NamedTuple):
    name: str
    shape: tuple
    dtype: str
    sources: frozenset = frozenset()  # the names that it was computed from, in this iteration

    def __str__(self):
        return self.name

    @property
    def type(self):
        return f"{self.dtype}{list(self.shape)}" if self.shape else f"{self.dtype}[]"


def too_large(shape):
    """An empty tensor counts too, since a reduction may take away its empty axis."""
    return math.prod(filter(None, shape)) > MOST_ELEMENTS


def declaration(name, type_text):
    return f"{name}: {type_text.removesuffix('[]')}"


def data_for(text):
    """Mostly small whole numbers, with which float32 is exact and ties are common."""
    values = {}
    for name, dtype, extents in re.findall(
        r"^(?:# )?([\w.]+): (f32|f16|i32|u8|bool)(?:\[([\d, ]*)\])?$", text, re.MULTILINE
    ):
        shape = tuple(int(n) for n in extents.split(",") if n)
        generator = np.random.default_rng(zlib.crc32(f"{name}{shape}".encode()))
        array, flavour = generator.integers(-4, 5, shape).astype(float), generator.random()
        if dtype in ("u8", "bool"):
            array = np.maximum(array, 0) * (60 if flavour < 0.3 else 1)
        elif dtype == "i32":
            array = generator.integers(-(2**31), 2**31, shape) if flavour < 0.1 else array
        elif flavour < 0.15:
            array = generator.standard_normal(shape)
        elif flavour < 0.19:
            array = np.where(
                generator.random(shape) < 0.05, generator.choice([np.nan, np.inf, -np.inf], shape), array
            )
        elif flavour < 0.22 and dtype == "f32":  # which the matrix units leave to float32
            array = array * 2.0 ** generator.integers(-30, 10, shape)
        values[name] = np.asarray(array).astype(DType[dtype].numpy)
    return values


class Writer:
    """Writes one program, and asks the front end for the type of each expression."""

    def __init__(self, chooser: random.Random):
        self.random, self.choice, self.sample = chooser.random, chooser.choice, chooser.sample
        self.randint, self.randrange, self._choices = chooser.randint, chooser.randrange, chooser.choices
        self.declared, self.lines, self.tensors = {}, [], {}
        self.depth = self.names = 0
        self.sizes = self.choice([SMALL, SMALL, SMALL + MEDIUM, MEDIUM + SMALL[::3], SMALL + MEDIUM + LARGE])
        self.sizes += (0, 0, 0) * self.chance(0.1)
        # Each program leans on a few families, so that they meet each other often.
        self.weights = [weight * self.choice([0.2, 1, 1, 4]) for weight in expressions.FAMILIES.values()]

    def chance(self, share):
        return self.random() < share

    def extent(self):
        return self.choice(self.sizes)

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def recent(self):
        tensors = list(self.tensors.values())
        return self.choice(tensors[-2:] if self.chance(0.6) else tensors)

    def new_input(self, shape, dtype):
        tensor = Tensor(self.name("a"), shape, dtype)
        self.declared[tensor.name] = tensor
        return tensor

    def operand(self, shape, dtype):
        """An expression of this shape and type: a tensor of the program, bent to fit, or a new input."""
        fitting = [x for x in self.tensors.values() if x.shape == shape]
        if fitting and self.chance(0.7):
            x = self.choice(fitting)
            return x if x.dtype == dtype else f"{dtype}({x})"
        if self.tensors and self.chance(0.3):
            return self.fitted(self.recent(), shape, dtype)
        return self.new_input(shape, dtype)

    def fitted(self, x, shape, dtype):
        size, wanted, text = math.prod(x.shape), math.prod(shape), x.name
        if x.shape[::-1] == shape != x.shape:
            text = f"{x}.T"
        elif size == wanted and x.shape != shape:
            text = f"reshape({x}, {shape})"
        elif size > wanted and self.chance(0.7):
            text = f"reshape(flatten({x})[{size - wanted}:], {shape})"
        elif x.shape != shape:
            text = f"broadcast_to({'max' if size else 'sum'}({x}), {shape})"
        return text if x.dtype == dtype and size else f"{dtype}({text})"

    def named_in(self, text):
        known = self.declared | self.tensors
        return [known[name] for name in dict.fromkeys(re.findall(r"\b[avi]\d+\b", text)) if name in known]

    def attempt(self, statement, name):
        """Add a statement that assigns `name`, if the front end takes it and no tensor is too large."""
        used = self.named_in(statement)
        if any(too_large(x.shape) for x in used):
            return False
        heading = "".join(declaration(x.name, x.type) + "\n" for x in used)
        given = {x.name: Given(x.shape, DType[x.dtype]) for x in used}
        try:
            node = trace(parse(f"{heading}{statement}\noutput(y={name})"), {}, given).outputs["y"]
        except tpx.Error:
            return False
        if too_large(node.shape) or node.ndim > 5:
            return False
        self.tensors |= {x.name: x for x in used if x.name not in self.tensors}
        sources = frozenset().union(*({x.name, *x.sources} for x in used))
        self.assigned(statement, Tensor(name, node.shape, node.dtype.name, sources))
        return True

    def assigned(self, statement, tensor):
        self.tensors.pop(tensor.name, None)
        self.tensors[tensor.name] = tensor
        self.line(f"{statement}  # {tensor.type}")

    def expression(self):
        name, family = self.name("v"), self._choices(list(expressions.FAMILIES), self.weights)[0]
        return self.attempt(f"{name} = {family(self, self.recent())}", name)

    def assignment(self, x):
        """To a part of `x`, which a loop does in place."""
        axis = expressions.axis_of(self, x)
        before, extent = ":, " * axis, (x.shape or (1,))[axis]
        row, count = expressions.replaced(x.shape, axis), self.extent()
        place, value = self.choice(
            [
                lambda: (
                    f"{x}[{before}{expressions.index_below(self, extent, ())}]",
                    self.operand(row, x.dtype),
                ),
                lambda: (
                    f"{x}[{before}{self.counter()} % {extent}]",
                    f"{x}[{before}{self.counter()} % {extent} - 1]",
                ),
                lambda: (
                    f"{x}[{before}{expressions.index_below(self, extent, (count,))}]",
                    self.operand(expressions.replaced(x.shape, axis, count), x.dtype),
                ),
                lambda: (f"{x}[{before}1:]", f"{x}[{before}:-1]"),
                lambda: (expressions.slicing(self, x), self.operand((), x.dtype)),
                lambda: (f"{x}[{self.operand(x.shape, 'bool')}]", 1),
            ]
        )()
        return self.attempt(f"{place} {self.choice(['=', '=', '+='])} {value}", x.name)

    def counter(self):
        counters = [name for name in self.tensors if name.startswith("i")]
        return self.choice(counters) if counters else self.operand((), "i32")

    def gradient(self):
        y = self.recent()
        sources = [x for x in self.tensors.values() if x.name in y.sources and x.dtype[0] == "f"]
        if y.dtype[0] != "f" or not sources:
            return False
        x, name = self.choice(sources), self.name("v")
        weight = self.new_input(y.shape, "f32") if self.chance(0.6) else y
        self.assigned(f"{name} = grad(sum({y} * {weight}), {x})", Tensor(name, x.shape, x.dtype, y.sources))
        return True

    def network(self):
        """Dense layers, with something along the rows between them, and often the way back."""
        x, weights = self.recent(), []
        if (
            self.chance(0.5)
            or len(x.shape) not in (2, 3)
            or math.prod(x.shape[:-1]) * x.shape[-1] ** 2 > 10 * MOST_ELEMENTS
        ):
            shape = (self.choice((*MEDIUM, 1, 7, 200, 257, 300)), self.choice(SMALL + MEDIUM))
            if not self.attempt(f"{(name := self.name('v'))} = copy({self.operand(shape, 'f32')})", name):
                return False
            x = self.tensors[name]
        for _ in range(self.randint(2, 4)):
            width, name = self.choice(SMALL + MEDIUM), self.name("v")
            weights.append(self.new_input((x.shape[-1], width), "f32"))
            layer = f"{x} @ {self.choice(['sign({})', '{}']).format(weights[-1])}"
            layer += (
                f" + {self.operand(self.choice([(width,), (*x.shape[:-1], width)]), 'f32')}"
                * self.chance(0.6)
            )
            if not self.attempt(f"{name} = {self.choice(expressions.ACTIVATIONS).format(layer)}", name):
                return False
            x = self.tensors[name]
        names, loss = [self.name("v") for _ in weights], f"sum({x} * {self.new_input(x.shape, 'f32')})"
        if self.chance(0.6):
            self.line(f"{', '.join(names)} = grad({loss}, [{', '.join(map(str, weights))}])")
            self.tensors |= {name: w._replace(name=name) for name, w in zip(names, weights, strict=True)}
        return True

    def forget_sources(self):
        self.tensors = {name: x._replace(sources=frozenset()) for name, x in self.tensors.items()}

    def loop(self):
        carries = []
        for _ in range(self.randint(1, 3)):
            first = self.choice([self.recent(), *carries])
            carries.append(first._replace(name=self.name("v")))
            self.assigned(f"{carries[-1]} = {first}", carries[-1])
        count = self.choice(
            [0, 1, 2, 2, 3, 3, 4, 5, 7] + [70, 131] * (self.depth == 0 and self.sizes == SMALL)
        )
        counter, outside = Tensor(self.name("i"), (), "i32"), set(self.tensors)
        self.line(f"for {counter} in repeat({count}):")
        self.depth += 1
        self.forget_sources()
        self.tensors = {counter.name: counter} | self.tensors
        self.statements(self.randint(0, 5), carries)
        self.advance(carries)
        if self.chance(0.25):
            self.line(
                f"stop_if({self.choice([f'{counter} >= {self.randint(0, 4)}', f'sum({self.recent()}) > 3'])})"
            )
        if (
            self.depth == 1
            and self.chance(0.3)
            and math.prod((x := self.recent()).shape) * count < MOST_ELEMENTS
        ):
            self.line(f"record({self.name('r')}={x}, every={self.randint(1, 3)})")
        self.depth -= 1
        survivors = outside | {name for name in self.tensors if count and self.chance(0.15)} - {counter.name}
        self.tensors = {name: x for name, x in self.tensors.items() if name in survivors}
        self.forget_sources()
        for x in carries:
            self.tensors[x.name] = self.tensors.pop(x.name)
        return True

    def advance(self, carries):
        """All carries at once, so that they may swap."""
        values = []
        for x in carries:
            value = self.fitted(
                self.choice([self.recent(), self.recent(), self.choice(carries)]), x.shape, x.dtype
            )
            forms = [
                value,
                value,
                f"{x} + {value}",
                f"({x} + {value}) % 7",
                f"clip({x} - {value}, 0, 5)",
                x.name,
            ]
            forms.append(f"{x} + roll({x}, 1)")
            values.append(f"{x.dtype}({self.choice(forms)})" if x.dtype != "bool" else value)
        self.line(f"{', '.join(x.name for x in carries)} = {', '.join(values)}")

    def statements(self, count, carries=()):
        for _ in range(count * 5):
            kind = self.random()
            if count <= 0:
                return
            if kind < 0.1 and self.depth < 3:
                count -= 2 * self.loop()
            elif kind < 0.3 and carries:
                count -= self.assignment(self.tensors[self.choice(carries).name])
            elif kind < 0.17 and not self.depth and self.recent().name[0] == "v":
                count -= self.assignment(self.choice([x for x in self.tensors.values() if x.name[0] == "v"]))
            elif kind > 0.965:
                count -= 4 * self.network()
            elif kind > 0.85:
                count -= self.gradient()
            else:
                count -= self.expression()

    def program(self):
        shape = (MOST_ELEMENTS + 1,)
        while too_large(shape):
            shape = tuple(self.extent() for _ in range(self.choice([0, 1, 2, 2, 2, 2, 3, 3, 4])))
        first = self.new_input(shape, self.choice(expressions.TYPES))
        self.tensors[first.name] = first
        self.statements(self.randint(2, 12))
        body = "\n".join(self.lines)
        unread = [name for name in self.tensors if len(re.findall(rf"\b{name}\b", body)) <= 1]
        outputs = dict.fromkeys(
            [*unread, list(self.tensors)[-1], *(x for x in self.tensors if self.chance(0.1))]
        )
        body += "".join(f"\noutput({self.name('y')}={name})" for name in outputs)
        return self.heading([x for x in self.named_in(body) if x.name in self.declared]) + body + "\n"

    def heading(self, inputs):
        """Some inputs have defaults, and some are weights, which a comment declares."""
        lines, weighted = [], self.chance(0.2)
        for x in inputs:
            if weighted and self.chance(0.5):
                lines += ["net: weights"] * ("net: weights" not in lines)
                lines += ["# " + declaration(f"net.{x}", x.type), f"{x} = net['{x}']"]
            else:
                lines.append(
                    declaration(x.name, x.type) + f" = {x.dtype}(randint(3, {x.shape}))" * self.chance(0.04)
                )
        return "".join(f"{line}\n" for line in lines)


def program(seed):
    return Writer(random.Random(seed)).program()


def programs():
    """Drawn from one seed each: Hypothesis's own choices favour tiny cases, and each case costs a second."""
    return strategies.randoms(use_true_random=True).map(lambda chooser: Writer(chooser).program())
