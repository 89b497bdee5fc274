// Vulkan lets quotients and roots be 2.5 places off. One correction by the exact remainder rounds them properly.

// The leading 12 bits. A product of two such halves is exact.
float tpx_head(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u); }

// c - a * b with no rounding of the product, for a product near c. It may be 0 where it would underflow.
float tpx_residual(float c, float a, float b) {
#if FUSES_FMA
    precise float rest = fma(-a, b, c);
    return rest;
#else
    precise float a_head = tpx_head(a), a_tail = a - a_head, b_head = tpx_head(b), b_tail = b - b_head;
    precise float rest = c - a_head * b_head - a_head * b_tail - a_tail * b_head - a_tail * b_tail;
    return min(abs(c), abs(a)) < 1e-28 ? 0.0 : rest;
#endif
}

// a / b, and the first estimate of it, for b of moderate size. Infinities make the former NaN.
float tpx_corrected_quotient(float a, float b, out float estimate) {
    precise float inverse = 1.0 / b;
#if FUSES_FMA
    estimate = a * inverse;
#else
    estimate = a / b;
#endif
    precise float quotient = fma(tpx_residual(a, estimate, b), inverse, estimate);
    return quotient;
}

float tpx_quotient(float a, float b) {
    float estimate;
    return tpx_corrected_quotient(a, b, estimate);
}

float tpx_div(float a, float b) {
    // The scale depends on b alone, so a constant or shared divisor pays for it once.
    float scale = abs(b) > TPX_TWO_32 ? 1.0 / TPX_TWO_32 : abs(b) < 1.0 / TPX_TWO_32 ? TPX_TWO_32 : 1.0;
    precise float dividend = a * scale, divisor = b * scale;
    float estimate, quotient = tpx_corrected_quotient(dividend, divisor, estimate);
    return abs(quotient) <= TPX_LARGEST ? quotient : estimate;
}

float tpx_rsqrt(float x) { return inversesqrt(x); }

// The root of a positive number of moderate size. Of 0 and infinity it is NaN.
float tpx_root(float x) {
    precise float inverse = inversesqrt(x), estimate = x * inverse;
    precise float root = fma(tpx_residual(x, estimate, estimate), 0.5 * inverse, estimate);
    return root;
}

float tpx_sqrt(float x) {
#if FUSES_FMA
    float root = tpx_root(x);
#else
    precise float scaled = x * (x < 1.0 ? TPX_TWO_32 * 256.0 : 0.25);
    precise float root = tpx_root(scaled) * (x < 1.0 ? 1.0 / 1048576.0 : 2.0);
#endif
    return x < 0.0 || abs(root) <= TPX_LARGEST ? root : x;
}

// Takes whole multiples of b > 0 out of the remainder `split.y`, and counts them in `split.x`.
vec2 tpx_take_multiples(vec2 split, float b) {
    precise float count = floor(tpx_div(split.y, b)), total = split.x + count;
    return count == 0.0 ? split : vec2(total, tpx_residual(split.y, count, b));
}

// The floor of a / b and the remainder, which has the sign of b. Exact for quotients below 2^24.
vec2 tpx_divmod(float a, float b) {
    float scale = abs(b) < 1.0 / TPX_TWO_64 ? TPX_TWO_64 : abs(b) > TPX_TWO_64 && abs(a) > 1.0 ? 0.25 : 1.0;
    precise float dividend = abs(a) * scale, divisor = abs(b) * scale;
    // Each step settles 24 bits of the quotient, and rounding may make it one too large.
    precise vec2 rough = tpx_take_multiples(vec2(0.0, dividend), divisor), split = tpx_take_multiples(rough, divisor);
    if (split.y < 0.0) split += vec2(-1.0, divisor);
    if (!(split.y >= 0.0 && split.y < divisor)) split = vec2(rough.x, 0.0);
    if (a < 0.0 != b < 0.0) split = split.y == 0.0 ? -split : vec2(-1.0 - split.x, divisor - split.y);
    split.y *= scale == 1.0 ? 1.0 : scale == 0.25 ? 4.0 : 1.0 / TPX_TWO_64;
    bool undefined = !tpx_isfinite(a) || tpx_isnan(b);
    if (b == 0.0) return vec2(a == 0.0 || tpx_isnan(a) ? TPX_NAN : tpx_with_sign(tpx_with_sign(TPX_INFINITY, a), b), TPX_NAN);
    return undefined ? vec2(TPX_NAN) : vec2(split.x, tpx_with_sign(split.y, b));
}

float tpx_floordiv(float a, float b) { return tpx_divmod(a, b).x; }

float tpx_mod(float a, float b) { return tpx_divmod(a, b).y; }
