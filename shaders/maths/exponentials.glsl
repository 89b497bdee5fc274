const float TPX_LOG2_E = 1.44269504;

// ln 2 in two parts. The first has 15 bits, so its product with any exponent is exact.
const float TPX_LN2_HEAD = 0.693145751953125;
const float TPX_LN2_TAIL = 1.42860682e-6;

// Writes x as k ln 2 + r, and gives r. `shift` is k in the place of a float's exponent.
float tpx_exp_reduced(float x, out int shift) {
    precise float rounded = fma(x, TPX_LOG2_E, TPX_ROUNDER), k = rounded - TPX_ROUNDER;
    shift = floatBitsToInt(rounded) << 23;
    return tpx_less_multiple(x, k, TPX_LN2_HEAD, TPX_LN2_TAIL);
}

// exp(x) from its significand and shift, or 0, infinity or NaN where no normal float holds it.
float tpx_exp_assembled(float x, float significand, int shift) {
    float finite = x < -87.33654 ? 0.0 : intBitsToFloat(floatBitsToInt(significand) + shift);
    precise float beyond = x * TPX_LARGEST;
    return x > 88.72283 || tpx_isnan(x) ? beyond : finite; // a driver folds -abs(x) <= 88 to true
}

float tpx_exp(float x) {
    int shift;
    precise float r = tpx_exp_reduced(x, shift), significand = fma(fma(tpx_exp_polynomial(r), r, 1.0), r, 1.0);
    return tpx_exp_assembled(x, significand, shift);
}

// For |x| below 87.
float tpx_expm1_moderate(float x) {
    int shift;
    precise float r = tpx_exp_reduced(x, shift), scale = intBitsToFloat(shift + 0x3f800000);
    precise float result = fma(fma(tpx_exp_polynomial(r), r * r, r), scale, scale - 1.0);
    return result;
}

float tpx_expm1(float x) { return abs(x) < 80.0 ? tpx_expm1_moderate(x) : tpx_exp(x) - 1.0; }

// Writes a positive normal x as 2^exponent m, and gives m, which lies between the roots of 1/2 and 2.
float tpx_log_reduced(float x, out int exponent) {
    exponent = floatBitsToInt(x) - 0x3f3504f3 >> 23;
    return intBitsToFloat(floatBitsToInt(x) - (exponent << 23));
}

// exponent * per_octave + log(1 + f) * per_unit, which is a logarithm of x unless x is a special value.
float tpx_log_assembled(float x, int exponent, float f, float per_octave, float per_unit) {
    precise float result = fma(float(exponent), per_octave, fma(tpx_log_polynomial(f), f * f, f) * per_unit);
    float special = x < 0.0 || tpx_isnan(x) ? TPX_NAN : x < TPX_LEAST_NORMAL ? -TPX_INFINITY : x;
    return floatBitsToUint(x) - 0x00800000u < 0x7f000000u ? result : special;
}

float tpx_log(float x) {
    int exponent;
    precise float f = tpx_log_reduced(x, exponent) - 1.0;
    return tpx_log_assembled(x, exponent, f, TPX_LN2_HEAD + TPX_LN2_TAIL, 1.0);
}

float tpx_log2(float x) {
    int exponent;
    precise float f = tpx_log_reduced(x, exponent) - 1.0;
    return tpx_log_assembled(x, exponent, f, 1.0, TPX_LOG2_E);
}

float tpx_log1p(float x) {
    int exponent;
    precise float sum = 1.0 + x, lost = x - (sum - 1.0), f = tpx_log_reduced(sum, exponent) - 1.0;
    f = fma(lost, intBitsToFloat(127 - min(exponent, 100) << 23), f);
    return tpx_log_assembled(sum, exponent, f, TPX_LN2_HEAD + TPX_LN2_TAIL, 1.0);
}
