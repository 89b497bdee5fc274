"""Where tpx is known to be slow: scatters, which use no float atomics, and products of awkward data."""

from benchmarks.rows import Row


def _scatter(terms: int, count: int, width: int = 1) -> Row:
    rest = f", {width}" * (width > 1)
    text = f"""
terms: int = {terms}
count: int = {count}
x: f32[count{rest}] = 0
index: i32[terms] = randint(count, (terms,))
rows: f32[terms{rest}] = randn((terms{rest},))
output(y=scatter_add(x, index, rows))"""
    name = f"scatter_add of {terms:,} {f'rows of {width}' if rest else 'numbers'} into {count:,}"
    return Row(name, "scatter_add", {"terms": 500, "count": 50}, text=text, ratio=False)


def _product(n: int, data: str, made_from_a: str) -> Row:
    text = f"""
n: int = {n}
a: f32[n, n] = {made_from_a.format(a="randn((n, n))")}
b: f32[n, n] = randn((n, n))
output(y=matmul_t(a, b))"""
    return Row(f"matmul{n}, {data}", "matmul_t", {"n": 32}, text=text, ratio=False)


def _classifier_gradient(spread: int) -> Row:
    text = f"""
n: int = 8192
x: f32[n, 1024] = randn((n, 1024))
w: f32[1024, 1000] = randn((1024, 1000)) * {spread} / 32
labels: i32[n] = randint(1000, (n,))
output(y=grad(cross_entropy(x @ w, labels), w))"""
    name = f"cross_entropy's gradient, logits of deviation {spread}"
    return Row(name, "classifier_gradient", {"n": 8}, text=text, ratio=False)


AWKWARD_DATA = {
    "GELU outputs": "gelu(3 * {a})",
    "rows of scales 2^±20": "{a} * 2.0 ** (40 * rand((n, 1)) - 20)",
    "elements of scales 2^±20": "{a} * 2.0 ** (40 * rand((n, n)) - 20)",
    "magnitudes of 2^50": "{a} * 2.0 ** 50",
}
HARD = [
    _scatter(100_000, 1_000_000),
    _scatter(1_000_000, 30_000),
    _scatter(20_000_000, 65_536),
    _scatter(20_000_000, 1_000_000),
    _scatter(2_700_000, 500_000, 3),
    *(_product(n, *data) for n in (512, 4096) for data in AWKWARD_DATA.items()),
    _classifier_gradient(1),
    _classifier_gradient(8),
]
