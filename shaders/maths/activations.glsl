float tpx_tanh(float x) {
    float grown = tpx_expm1_moderate(2.0 * (abs(x) > 10.0 ? 10.0 : abs(x)));
    precise float divisor = grown + 2.0;
    return tpx_with_sign(tpx_quotient(grown, divisor), x);
}

float tpx_sigmoid(float x) {
    precise float small = tpx_exp(-abs(x)), divisor = 1.0 + small;
    return tpx_quotient(x < 0.0 ? small : 1.0, divisor);
}

// Division is undefined for a huge divisor, so the exponential stays below 1.
float tpx_rough_sigmoid(float x) {
    float small = exp(-abs(x));
    return (x < 0.0 ? small : 1.0) / (1.0 + small);
}

float tpx_rough_tanh(float x) {
    float small = exp(-2.0 * abs(x));
    return tpx_with_sign((1.0 - small) / (1.0 + small), x);
}

float tpx_softplus(float x) {
    float small = tpx_exp(-abs(x));
    return fma(small, tpx_softplus_polynomial(small), tpx_relu(x));
}

// The driver's exp2 serves here and in gelu: its error grows only as its share of the result shrinks.
float tpx_erf(float x) {
    precise float near = x * tpx_erf_polynomial(x * x);
    precise float far = 1.0 - exp2(tpx_erfc_polynomial(min(abs(x), 4.0) - 1.0));
    return abs(x) > 1.0 ? tpx_with_sign(far, x) : near;
}

// The polynomial falls for ever beyond its interval, so the tail needs no clamp to reach 0.
float tpx_gelu(float x) {
    precise float tail = exp2(fma(tpx_normal_tail_polynomial(abs(x)), abs(x), -1.0));
    precise float result = x * (x < 0.0 ? tail : 1.0 - tail);
    return result;
}
