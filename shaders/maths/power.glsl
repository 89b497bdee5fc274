// pow multiplies the error of a logarithm by up to 88, so it works on pairs: a float and what rounding took from it.

// For |large| >= |small|, or large = 0.
vec2 tpx_pair_sum(float large, float small) {
    precise float sum = large + small, lost = (large - sum) + small;
    return vec2(sum, lost);
}

// By log m = 2 atanh((m - 1) / (m + 1)).
vec2 tpx_pair_log(float x) {
    int exponent;
    precise float f = tpx_log_reduced(x, exponent) - 1.0, octaves = float(exponent);
    vec2 divisor = tpx_pair_sum(2.0, f);
    precise float inverse = 1.0 / divisor.x, s = f * inverse, square = s * s;
    precise float s_lost = fma(-s, divisor.y, tpx_residual(f, s, divisor.x)) * inverse;
    precise float tail = fma(s * square, tpx_atanh_polynomial(square), fma(s_lost, square, s_lost));
    vec2 head = tpx_pair_sum(octaves * TPX_LN2_HEAD, 2.0 * s);
    precise float rest = fma(2.0, tail, fma(octaves, TPX_LN2_TAIL, head.y));
    return tpx_pair_sum(head.x, rest);
}

// Rounds only once, so that a power which a float can hold comes out exactly.
float tpx_pair_exp(vec2 x) {
    precise float rounded = fma(x.x, TPX_LOG2_E, TPX_ROUNDER), k = rounded - TPX_ROUNDER;
    precise float r_head = fma(k, -TPX_LN2_HEAD, x.x), r_tail = fma(k, -TPX_LN2_TAIL, x.y);
    vec2 r = tpx_pair_sum(r_head, r_tail), linear = tpx_pair_sum(1.0, r.x);
    precise float significand = linear.x + fma(tpx_exp_polynomial(r.x), r.x * r.x, fma(r.y, linear.x, linear.y));
    // Two factors, so that the multiplication itself overflows or vanishes where it should.
    int octaves = floatBitsToInt(rounded) - floatBitsToInt(TPX_ROUNDER), first = octaves >> 1;
    precise float result = significand * intBitsToFloat(first + 127 << 23) * intBitsToFloat(octaves - first + 127 << 23);
    return x.x < -100.0 ? 0.0 : x.x > 100.0 ? TPX_INFINITY : result;
}

float tpx_pow(float a, float b) {
    vec2 logarithm = tpx_pair_log(abs(a));
    precise float product = b * logarithm.x, lost = fma(b, logarithm.y, -tpx_residual(product, b, logarithm.x));
    float power = abs(a) == 1.0 ? 1.0 : tpx_pair_exp(vec2(product, lost));
    bool vanishes = abs(a) < TPX_LEAST_NORMAL, whole = floor(b) == b;
    if (vanishes || tpx_isinf(a)) power = vanishes == b < 0.0 ? TPX_INFINITY : 0.0;
    else if (a < 0.0 && !whole) power = TPX_NAN;
    if (whole && floor(0.5 * b) != 0.5 * b) power = tpx_with_sign(power, a);
    if (tpx_isnan(a) || tpx_isnan(b)) power = TPX_NAN;
    return a == 1.0 || abs(b) < TPX_LEAST_NORMAL ? 1.0 : power;
}
