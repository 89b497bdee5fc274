// Rounds to the nearest f16, ties to even, by adding a number whose last place is the f16's.
float tpx_half(float x) {
    float magic = uintBitsToFloat(clamp(floatBitsToUint(x) & 0x7f800000u, 0x38800000u, 0x47800000u) + 0x06c00000u);
    precise float rounded = (x + magic) - magic;
    return abs(rounded) > 65504.0 ? uintBitsToFloat(floatBitsToUint(x) & 0x80000000u | 0x7f800000u) : rounded;
}

// Rounds to the nearest bfloat16, ties to even.
float tpx_bfloat(float x) {
    uint bits = floatBitsToUint(x);
    return tpx_isnan(x) ? TPX_NAN : uintBitsToFloat(bits + 0x7fffu + (bits >> 16 & 1u) & 0xffff0000u);
}

// A kernel that uses this gets the execution modes that make it exact.
#define TPX_HALF float16_t

// Drivers would drop a plain round trip.
float tpx_native_half(float x) {
    return float(unpackFloat2x16(packFloat2x16(f16vec2(TPX_HALF(x), 0.0)) | uint(launch.zero)).x);
}
