"""NumPy meanings of the elementwise primitives that NumPy lacks."""

import math

import numpy as np

from tpx.dtypes import Array

PHILOX_ROUNDS = 7  # the fewest that pass BigCrush (Salmon et al., 2011)

_erf = np.vectorize(math.erf, otypes=[np.float64])
_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def erf(x: Array) -> Array:
    return np.asarray(_erf(x))


def gelu(x: Array) -> Array:
    return np.asarray(0.5 * _erfc(x.astype(np.float64) * -math.sqrt(0.5)) * x)


def sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, small, 1) / (1 + small))


def power(a: Array, b: Array) -> Array:
    """As NumPy's, except that an integer to a negative power truncates, as in PyTorch."""
    if a.dtype.kind != "i":
        return np.asarray(np.power(a, b))
    return np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.where(b < 0, b & 1, b)))


def pack_halves(lower: Array, upper: Array) -> Array:
    return np.stack([lower, upper], axis=-1).astype(np.float16).view(np.int32)[..., 0]


def _unsigned(x: Array) -> Array:
    return x.astype(np.uint32).astype(np.uint64)


def mul_high(a: Array, b: Array) -> Array:
    return np.asarray(_unsigned(a) * _unsigned(b) >> 32).astype(np.int32)


def philox(block: Array, call: Array, iteration: Array, run: Array, seed: Array, word: Array) -> Array:
    return np.asarray(np.choose(word, philox_words(block, call, iteration, run, seed))).astype(np.int32)


def philox_words(block: Array, call: Array, iteration: Array, run: Array, seed: Array) -> list[Array]:
    """Philox4x32 with the counter (block, call, iteration, run) and the key (seed, 0)."""
    low = 0xFFFFFFFF
    c0, c1, c2, c3, key = map(_unsigned, (block, call, iteration, run, seed))
    for step in range(PHILOX_ROUNDS):
        first, second = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        key0, key1 = (key + step * 0x9E3779B9) & low, step * 0xBB67AE85 & low
        c0, c1, c2, c3 = (second >> 32) ^ c1 ^ key0, second & low, (first >> 32) ^ c3 ^ key1, first & low
    return [c0, c1, c2, c3]
