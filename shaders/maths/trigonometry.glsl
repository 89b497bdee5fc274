// Pi in two parts. The first has 12 bits, so its product with a count up to 5,215 is exact.
const float TPX_PI_HEAD = 3.1416015625;
const float TPX_PI_TAIL = -8.90891021e-6;

// The float nearest to pi / 2, and what is missing from it.
const float TPX_HALF_PI = 1.57079637;
const float TPX_HALF_PI_LOST = -4.37113883e-8;

// The fraction of |x| / 2 pi in 64 bits, high word first, for |x| >= 1 (the method of Payne and Hanek).
// Only the 96 bits of 1 / 2 pi that x's exponent selects bear on it. They are chosen without an
// array, which drivers would copy to memory.
uvec2 tpx_turns(float x) {
    uint bits = floatBitsToUint(x), offset = (bits >> 23) - 127u, significand = bits & 0x7fffffu | 0x800000u;
    bool far = (offset & 64u) != 0u;
    uvec4 words = far ? uvec4(0x220a94feu, 0x13abe8fau, 0x9a6ee06du, 0xb14acc9eu) : uvec4(0x00000051u, 0x7cc1b727u, 0x220a94feu, 0x13abe8fau);
    if ((offset & 32u) != 0u) words = uvec4(words.yzw, far ? 0x21c820ffu : 0x9a6ee06du);
    uvec3 window = words.xyz << (offset & 31u) | words.yzw >> 1 >> (~offset & 31u);
    uvec2 high, low;
    umulExtended(window.yz, uvec2(significand), high, low);
    uint carry, second = uaddCarry(low.x, high.y, carry);
    return uvec2(window.x * significand + high.x + carry, second);
}

// count * pi / 2^32, rounded once.
float tpx_times_pi(int count) {
    precise float head = float(count & ~0xfffff), tail = float(count & 0xfffff);
    precise float rest = fma(tail, (TPX_PI_HEAD + TPX_PI_TAIL) / TPX_TWO_32, head * (TPX_PI_TAIL / TPX_TWO_32));
    precise float angle = fma(head, TPX_PI_HEAD / TPX_TWO_32, rest);
    return angle;
}

const float TPX_FAR_ANGLE = 16000.0;

// Writes x as k pi + r, and gives r, unless x is far. The sign bit of `parity` is set if k is odd.
float tpx_near_reduced(float x, out float parity) {
    precise float rounded = fma(x, 0.3183099, TPX_ROUNDER), k = rounded - TPX_ROUNDER;
    parity = uintBitsToFloat(floatBitsToUint(rounded) << 31);
    return tpx_less_multiple(x, k, TPX_PI_HEAD, TPX_PI_TAIL);
}

float tpx_far_reduced(float x, out float parity) {
    uint turns = tpx_turns(x).x;
    parity = uintBitsToFloat(turns + 0x40000000u & 0x80000000u);
    return tpx_isinf(x) ? TPX_NAN : tpx_with_sign(tpx_times_pi(int(turns << 1)), x);
}

float tpx_half_turn_reduced(float x, out float parity) {
    float r = tpx_near_reduced(x, parity);
    [[dont_flatten]] if (abs(x) > TPX_FAR_ANGLE) r = tpx_far_reduced(x, parity);
    return r;
}

// Four at once share one branch, and one copy of the long way behind it.
vec4 tpx_half_turns_reduced(vec4 x, out vec4 parity) {
    vec4 r;
    [[unroll]] for (int i = 0; i < 4; i++) r[i] = tpx_near_reduced(x[i], parity[i]);
    [[dont_flatten]] if (any(greaterThan(abs(x), vec4(TPX_FAR_ANGLE)))) {
        [[dont_unroll]] for (int i = 0; i < 4; i++) {
            if (abs(x.x) > TPX_FAR_ANGLE) r.x = tpx_far_reduced(x.x, parity.x);
            x = x.yzwx, r = r.yzwx, parity = parity.yzwx;
        }
    }
    return r;
}

float tpx_reduced_sin(float r, float parity) {
    precise float square = r * r, sine = fma(tpx_sin_polynomial(square), square * r, r);
    return tpx_with_sign(sine, parity);
}

float tpx_reduced_cos(float r, float parity) {
    precise float square = r * r, cosine = fma(tpx_cos_polynomial(square), square, 1.0);
    return tpx_with_sign(cosine, parity);
}

float tpx_sin(float x) {
    float parity, r = tpx_half_turn_reduced(x, parity);
    return tpx_reduced_sin(r, parity);
}

float tpx_cos(float x) {
    float parity, r = tpx_half_turn_reduced(x, parity);
    return tpx_reduced_cos(r, parity);
}

vec4 tpx_sin4(vec4 x) {
    vec4 parity, r = tpx_half_turns_reduced(x, parity);
    [[unroll]] for (int i = 0; i < 4; i++) r[i] = tpx_reduced_sin(r[i], parity[i]);
    return r;
}

vec4 tpx_cos4(vec4 x) {
    vec4 parity, r = tpx_half_turns_reduced(x, parity);
    [[unroll]] for (int i = 0; i < 4; i++) r[i] = tpx_reduced_cos(r[i], parity[i]);
    return r;
}

// Writes |x| as k pi / 2 + r, and gives r with all its digits, however near x is to such a multiple.
float tpx_quarter_turn_reduced(float x, out bool odd) {
    uvec2 turns = tpx_turns(x), rest = uvec2(turns.x << 2 | turns.y >> 30, turns.y << 2);
    bool negative = int(rest.x) < 0;
    rest = negative ? ~rest : rest;
    int shift = 30 - findMSB(rest.x | 1u);
    int leading = int(rest.x << shift | rest.y >> 1 >> 31 - shift);
    precise float far = tpx_times_pi(negative ? -leading : leading) * intBitsToFloat(126 - shift << 23);
    precise float near = (abs(x) - TPX_HALF_PI) - TPX_HALF_PI_LOST;
    odd = abs(x) < 1.0 ? abs(x) > 0.5 * TPX_HALF_PI : (turns.x + 0x20000000u & 0x40000000u) != 0u;
    return abs(x) < 1.0 ? (odd ? near : abs(x)) : far;
}

float tpx_tan(float x) {
    bool odd;
    precise float r = tpx_quarter_turn_reduced(x, odd), square = r * r;
    precise float tangent = fma(tpx_tan_polynomial(square), square * r, r);
    return tpx_isfinite(x) ? tpx_with_sign(odd ? tpx_quotient(-1.0, tangent) : tangent, x) : TPX_NAN;
}

// asin |x| up to 1/2, and beyond that half of acos |x|.
float tpx_folded_asin(float x) {
    precise float square = abs(x) > 0.5 ? fma(abs(x), -0.5, 0.5) : x * x, r = abs(x) > 0.5 ? tpx_sqrt(square) : abs(x);
    precise float angle = fma(tpx_asin_polynomial(square), square * r, r);
    return angle;
}

// quarters * pi / 2 - angle
float tpx_short_of(float quarters, float angle) {
    precise float rest = fma(quarters, TPX_HALF_PI, -angle) + quarters * TPX_HALF_PI_LOST;
    return rest;
}

float tpx_asin(float x) {
    float angle = tpx_folded_asin(x);
    return tpx_with_sign(abs(x) > 0.5 ? tpx_short_of(1.0, 2.0 * angle) : angle, x);
}

float tpx_acos(float x) {
    float angle = tpx_folded_asin(x);
    return x > 0.5 ? 2.0 * angle : x < -0.5 ? tpx_short_of(2.0, 2.0 * angle) : tpx_short_of(1.0, tpx_with_sign(angle, x));
}

float tpx_atan2(float y, float x) {
    bool steep = abs(y) > abs(x), left = floatBitsToInt(x) < 0;
    float less = steep ? abs(x) : abs(y), more = steep ? abs(y) : abs(x);
    precise float slope = less == more ? float(more > 0.0) : tpx_div(less, more), square = slope * slope;
    precise float angle = fma(tpx_atan_polynomial(square), square * slope, slope);
    angle = steep ? tpx_short_of(1.0, left ? -angle : angle) : left ? tpx_short_of(2.0, angle) : angle;
    return tpx_with_sign(angle, y);
}

float tpx_atan(float x) { return tpx_atan2(x, 1.0); }
