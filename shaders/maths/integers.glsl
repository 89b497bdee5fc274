uint tpx_magnitude(int x) { return x < 0 ? 0u - uint(x) : uint(x); }

// In unsigned arithmetic, because Vulkan leaves negative operands and a zero divisor undefined.
int tpx_floordiv(int a, int b) {
    uint divisor = max(tpx_magnitude(b), 1u);
    bool negative = a < 0 != b < 0;
    uint quotient = (tpx_magnitude(a) + (negative ? divisor - 1u : 0u)) / divisor;
    return b == 0 ? 0 : int(negative ? 0u - quotient : quotient);
}

int tpx_mod(int a, int b) { return b == 0 ? 0 : a - tpx_floordiv(a, b) * b; }

// A negative power truncates, which leaves 0 of all but 1 and -1.
int tpx_pow(int a, int b) {
    int power = 1, square = a;
    [[unroll]] for (int bit = 0; bit < 31; bit++) {
        power *= (b >> bit & 1) != 0 ? square : 1;
        square *= square;
    }
    return b < 0 && tpx_magnitude(a) != 1u ? 0 : power;
}

int tpx_mul_high(int a, int b) {
    uint high, low;
    umulExtended(uint(a), uint(b), high, low);
    return int(high);
}

// One word of Philox4x32-7. Drivers share the rounds among the four calls for a block.
int tpx_philox(int block, int call, int iteration, int run, int seed, int word) {
    uvec4 c = uvec4(block, call, iteration, run);
    uvec2 key = uvec2(seed, 0);
    [[unroll]] for (int step = 0; step < 7; step++) {
        uvec2 high, low;
        umulExtended(c.xz, uvec2(0xD2511F53u, 0xCD9E8D57u), high, low);
        c = uvec4(high.y ^ c.y ^ key.x, low.y, high.x ^ c.w ^ key.y, low.x);
        key += uvec2(0x9E3779B9u, 0xBB67AE85u);
    }
    return int(word == 0 ? c.x : word == 1 ? c.y : word == 2 ? c.z : c.w);
}

uvec4 tpx_words(u64vec2 pair) { return uvec4(unpackUint2x32(pair.x), unpackUint2x32(pair.y)); }
