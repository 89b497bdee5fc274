bool tpx_isnan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }

bool tpx_isinf(float x) { return (floatBitsToUint(x) & 0x7fffffffu) == 0x7f800000u; }

float tpx_maximum(float a, float b) { return a > b || tpx_isnan(a) ? a : b; }

float tpx_minimum(float a, float b) { return a < b || tpx_isnan(a) ? a : b; }

float tpx_relu(float x) { return x < 0.0 ? 0.0 : x; }

float tpx_sign(float x) { return x > 0.0 ? 1.0 : x < 0.0 ? -1.0 : x; }

int tpx_to_int(float x) {
    return tpx_isnan(x) ? 0 : x >= 2147483648.0 ? 2147483647 : int(max(x, -2147483648.0));
}

// Rounds to the nearest f16, ties to even, by adding a number whose last place is the f16's.
float tpx_half(float x) {
    float magic = uintBitsToFloat(clamp(floatBitsToUint(x) & 0x7f800000u, 0x38800000u, 0x47800000u) + 0x06c00000u);
    precise float rounded = (x + magic) - magic;
    return abs(rounded) > 65504.0 ? uintBitsToFloat(floatBitsToUint(x) & 0x80000000u | 0x7f800000u) : rounded;
}

int tpx_mul_high(int a, int b) {
    uint high, low;
    umulExtended(uint(a), uint(b), high, low);
    return int(high);
}

// The first word of Philox4x32-7.
int tpx_philox(int element, int call, int iteration, int run, int seed) {
    uvec4 c = uvec4(element, call, iteration, run);
    uvec2 key = uvec2(seed, 0);
    [[unroll]] for (int step = 0; step < 7; step++) {
        uvec2 high, low;
        umulExtended(c.xz, uvec2(0xD2511F53u, 0xCD9E8D57u), high, low);
        c = uvec4(high.y ^ c.y ^ key.x, low.y, high.x ^ c.w ^ key.y, low.x);
        key += uvec2(0x9E3779B9u, 0xBB67AE85u);
    }
    return int(c.x);
}
