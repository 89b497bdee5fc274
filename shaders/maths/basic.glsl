// A kernel gets the paragraphs of this folder that define the tpx_ and TPX_ names it uses.
// No function that a software driver gets loops at run time: Mesa 22 ends an invocation's loops after 65,535 rounds in all.

#define TPX_INFINITY uintBitsToFloat(0x7f800000u)

#define TPX_NAN uintBitsToFloat(0x7fc00000u)

const float TPX_LARGEST = 3.40282347e38;

const float TPX_LEAST_NORMAL = 1.17549435e-38;

const float TPX_TWO_32 = 4294967296.0;

const float TPX_TWO_64 = 18446744073709551616.0;

// Adding this rounds to a whole number, which then stands in the low bits of the sum.
const float TPX_ROUNDER = 12582912.0;

// x, negated if the sign bit of `other` is set.
float tpx_with_sign(float x, float other) {
    return uintBitsToFloat(floatBitsToUint(x) ^ floatBitsToUint(other) & 0x80000000u);
}

// x - count * (head + tail), for a head whose product is exact. `precise` does not reach into `fma`,
// so a driver that splits it would be free to add the two parts first.
float tpx_less_multiple(float x, float count, float head, float tail) {
#if FUSES_FMA
    return fma(count, -tail, fma(count, -head, x));
#else
    precise float rest = x - count * head - count * tail;
    return rest;
#endif
}

bool tpx_isfinite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) < 0x7f800000u; }

bool tpx_isnan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }

bool tpx_isinf(float x) { return (floatBitsToUint(x) & 0x7fffffffu) == 0x7f800000u; }

float tpx_maximum(float a, float b) { return a > b || tpx_isnan(a) ? a : b; }

float tpx_minimum(float a, float b) { return a < b || tpx_isnan(a) ? a : b; }

float tpx_relu(float x) { return x < 0.0 ? 0.0 : x; }

float tpx_sign(float x) { return x > 0.0 ? 1.0 : x < 0.0 ? -1.0 : x; }

int tpx_to_int(float x) {
    return tpx_isnan(x) ? 0 : x >= 2147483648.0 ? 2147483647 : int(max(x, -2147483648.0));
}
