{# Adds the terms of a few lines into sums in shared memory, by integer atomics, whose order does not matter.

   A sum of floats is a 56-bit integer, in units of 2^-29 of the power of two under its largest term. Rounding
   65,536 terms to that stays within the error bound. Its upper word also holds that term's exponent, and both
   words start in the middle of their range, so that no borrow reaches the exponent. #}
{% set floats = scalar == "float" %}
shared uint lower[{{ lines * count }}];
{% if floats %}
shared uint upper[{{ lines * count }}];
const uint LOWER_ZERO = 0x80000000u, UPPER_ZERO = 0x800000u, NOT_FINITE = 255u;
const uint RISING = 1u, FALLING = 2u; // the infinities that a sum has met; NaN counts as both
{% endif %}

void fetch_term(int line, int place, out {{ scalar }} values[1]) {
    {{ fetch_term | indent }}
}

void fetch_index(int line, int place, out int values[1]) {
    {{ fetch_index | indent }}
}

void finish(int line, int place, {{ scalar }} values[1]) {
    {{ finish | indent }}
}

// The line and the place in it of an element of the workgroup, in the order of memory.
ivec2 located(int element, int extent) {
    return {{ "ivec2(element %% %d, element / %d)" % (lines, lines) if across else "ivec2(element / extent, element % extent)" }};
}

{% if floats %}
uint exponent_of(uint bits) { return max(bits >> 23 & 255u, 1u); }

int fixed_point(uint bits, uint peak) {
    uint significand = (bits & 0x7fffffffu) - (exponent_of(bits) - 1u << 23);
    int units = int((significand << 7 >> min(peak - exponent_of(bits), 31u)) + 1u >> 1);
    return int(bits) < 0 ? -units : units;
}

uint infinities(uint bits) {
    float term = uintBitsToFloat(bits);
    return tpx_isnan(term) ? RISING | FALLING : !tpx_isinf(term) ? 0u : int(bits) < 0 ? FALLING : RISING;
}

float sum_of(uint high, uint low) {
    precise float units = float(int((high & 0xffffffu) - UPPER_ZERO)) * TPX_TWO_32 + float(int(low - LOWER_ZERO));
    precise float sum = units * (8.0 / TPX_TWO_32) * uintBitsToFloat(high >> 24 << 23);
    if (high >> 24 != NOT_FINITE) return sum;
    return (low & FALLING) == 0u ? TPX_INFINITY : (low & RISING) == 0u ? -TPX_INFINITY : TPX_NAN;
}

{% endif %}
void main() {
    int first_line = GROUP * {{ lines }}, slots[{{ held }}];
    uint terms[{{ held }}];
    [[unroll]] for (int i = 0; i < {{ held }}; i++) {
        int element = i * {{ threads }} + LOCAL, index[1];
        {{ scalar }} term[1];
        ivec2 at = located(min(element, {{ lines * length - 1 }}), {{ length }});
        fetch_term(min(first_line + at.x, {{ all_lines - 1 }}), at.y, term);
        fetch_index(min(first_line + at.x, {{ all_lines - 1 }}), at.y, index);
        terms[i] = element < {{ lines * length }} ? {{ "floatBitsToUint" if floats else "uint" }}(term[0]) : 0u;
        slots[i] = clamp(index[0], 0, {{ count - 1 }}) {{ "* %d + at.x" % lines if across else "+ at.x * %d" % count }};
    }
    for (int slot = LOCAL; slot < {{ lines * count }}; slot += {{ threads }})
        {{ "lower[slot] = LOWER_ZERO, upper[slot] = 1u << 24 | UPPER_ZERO" if floats else "lower[slot] = 0u" }};
    barrier();
{% if floats %}
    [[unroll]] for (int i = 0; i < {{ held }}; i++)
        if (terms[i] != 0u) atomicMax(upper[slots[i]], exponent_of(terms[i]) << 24 | UPPER_ZERO);
    barrier();
    [[unroll]] for (int i = 0; i < {{ held }}; i++) {
        uint peak = upper[slots[i]] >> 24;
        if (peak == NOT_FINITE) atomicOr(lower[slots[i]], infinities(terms[i]));
        terms[i] = peak == NOT_FINITE ? 0u : uint(fixed_point(terms[i], peak));
    }
    barrier();
{% endif %}
    [[unroll]] for (int i = 0; i < {{ held }}; i++) {
        if (terms[i] == 0u) continue;
        uint before = atomicAdd(lower[slots[i]], terms[i]);
{% if floats %}
        uint carry = uint(before + terms[i] < before) - (terms[i] >> 31);
        if (carry != 0u) atomicAdd(upper[slots[i]], carry);
{% endif %}
    }
    barrier();
    for (int slot = LOCAL; slot < {{ lines * count }}; slot += {{ threads }}) {
        ivec2 at = located(slot, {{ count }});
        {{ scalar }} sum[1] = { {{ "sum_of(upper[slot], lower[slot])" if floats else "int(lower[slot])" }} };
        if (first_line + at.x < {{ all_lines }}) finish(first_line + at.x, at.y, sum);
    }
}
