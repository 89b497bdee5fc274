{# Splits float32 in registers, for the kernels that do so. A subgroup's step is 32 terms of some rows of each operand.

   Each step scales its block of an f32 operand by a power of two, and writes an element as high + low·2⁻¹¹
   in f16. That keeps 22 bits of all that is within 2⁻²⁶ of the largest. The factor that undoes the scale,
   `unscale`, is negated if the block has anything tinier than that or than 2⁻⁶⁶. It is -inf if the block has
   a magnitude beyond 2⁴⁰, or none above 2⁻⁴⁰, unless the caller `weighs_losses`. #}
{% macro definitions(weighs_losses=false) %}
{% include "lanes.comp" %}

struct Extent {
    float largest;
    uint least; // the bits doubled, which drops the sign, and less 1, which wraps a zero around
};
const Extent NOTHING = Extent(0.0, ~0u);

void widen(inout Extent extent, float x) {
    extent.largest = max(extent.largest, abs(x));
    extent.least = min(extent.least, floatBitsToUint(x) * 2u - 1u);
}

#define UNFIT uintBitsToFloat(0xff800000u)

// The scale for a block with this largest magnitude. Gives `unscale`, as far as this lane's elements tell.
float find_scale(uint largest, uint least, out float scale) {
    int top = int(largest >> 23) - 127, exponent = clamp(top, -40, 40);
    scale = intBitsToFloat(127 + 14 - exponent << 23);
    float unscale = intBitsToFloat(127 - 14 + exponent << 23);
    bool exact = least >= uint(127 - 26 + exponent) << 24;
    return top > 40 ? UNFIT : exact ? unscale : {{ "top < -40 ? UNFIT : " if not weighs_losses }}-unscale;
}

float find_scale(Extent extent, out float scale) {
    return find_scale(subgroupMax(floatBitsToUint(extent.largest)), extent.least, scale);
}

// Veltkamp's splitting of x·scale. A round trip through f16 would be optimised away.
void split_pair(vec2 x, float scale, out f16vec2 high, out f16vec2 low) {
    precise vec2 spread = x * (scale * 8193.0), head = fma(x, vec2(scale * -8192.0), spread);
    precise vec2 rest = fma(x, vec2(-scale), head) * -2048.0;
    high = f16vec2(head), low = f16vec2(rest);
}

// The same, with a high piece that f16 holds even where it is subnormal: a tiny element loses 2¹¹ times less.
void split_pair_finely(vec2 x, float scale, out f16vec2 high, out f16vec2 low) {
    precise vec2 scaled = x * scale, spread = scaled * 8193.0, head = fma(scaled, vec2(-8192.0), spread);
    precise vec2 coarse = scaled + 0.75 - 0.75;
    head = mix(head, coarse, lessThan(abs(scaled), vec2(1.0 / 16384.0)));
    precise vec2 rest = (scaled - head) * 2048.0;
    high = f16vec2(head), low = f16vec2(rest);
}

void round_pair(vec2 x, float scale, out f16vec2 high, out f16vec2 low) {
    high = f16vec2(x * scale), low = f16vec2(0.0);
}
{% endmacro %}

{% macro fetched(side, name) %}{{ "uvec4 %s[%d]" % (name, side.held * side.pieces) if side.ahead else "float %s[%d][8]" % (name, side.held) }}{% endmacro %}

{% macro unscales(side) %}{{ "float unscale_%s[%d]; // of the block that was fetched last" % (side.name, side.scales) if side.ahead }}{% endmacro %}

{% macro fetchers(side) %}
{% for fetch in side.fetches %}
void fetch_{{ side.name }}{{ loop.index0 }}(int first, int tile, out {{ fetched(side, "values") }}) {
    {{ fetch | indent }}
}

{% endfor %}
{% endmacro %}

{# Fetches the step `tile` of each side. Only the last step of an operand can be partial, and need masks. #}
{% macro fetch(sides, depth) %}
{% for side in sides %}
{{ fetched(side, side.name) }};
{% endfor %}
{% for side in sides if not side.fetches[1:] %}
fetch_{{ side.name }}0({{ "my" if side.ahead else "unit" }}_{{ side.name }}, tile, {{ side.name }});
{% endfor %}
{% for opening in ("[[dont_flatten]] if (tile < %d)" % (depth // 32), "else") if sides | map(attribute="fetches") | map("length") | max > 1 %}
{% set last = loop.index0 %}
{{ opening }} {
{% for side in sides if side.fetches[1:] %}
    fetch_{{ side.name }}{{ last }}(unit_{{ side.name }}, tile, {{ side.name }});
{% endfor %}
}
{% endfor %}
{% endmacro %}

{% macro convert(side) %}
{% set x, fragment = side.name, "i" if side.name == "a" else "j" %}
{% if side.ahead %}
EACH(s, 2) {
    uvec4 high = {{ x }}[({{ fragment }} * 2 + s) * {{ side.pieces }}], low = {{ x }}[({{ fragment }} * 2 + s + 1) * {{ side.pieces }} - 1];
{% if x == "a" %}
    high = high.xzyw, low = low.xzyw; // they were stored in the order of the registers
{% endif %}
    FILL(high_{{ x }}[{{ fragment }}][s], high);
    FILL(low_{{ x }}[{{ fragment }}][s], low);
}
{% else %}
EACH(s, 2) [[unroll]] for (int e = 0; e < 8; e += 2) {
    int r = {{ fragment }} * 2 + e / 4, k = s * 4 + e % 4;
    f16vec2 high, low;
    {{ "round_pair" if side.pieces == 1 else "split_pair_finely" if side.fine else "split_pair" }}(vec2({{ x }}[r][k], {{ x }}[r][k + 1]), scale_{{ x }}, high, low);
    EACH(lane, 2) high_{{ x }}[{{ fragment }}][s][e + lane] = high[lane], low_{{ x }}[{{ fragment }}][s][e + lane] = low[lane];
}
{% endif %}
{% endmacro %}

{% macro each_fragment(side) %}EACH({{ "i" if side.name == "a" else "j" }}, {{ side.held // 2 }}){% endmacro %}
{% macro matrices(side) %}{{ "Left" if side.name == "a" else "Right" }} high_{{ side.name }}[{{ side.held // 2 }}][2], low_{{ side.name }}[{{ side.held // 2 }}][2];{% endmacro %}

{# Sets `scale_*` and `unscale_*` of the fetched operands, unless they were split ahead. #}
{% macro find_scales(a, b) %}
{% for side in (a, b) if not side.ahead %}
{% set x = side.name %}
float scale_{{ x }} = 1.0, unscale_{{ x }}[] = { 1.0 };
{% if side.scaled %}
Extent extent_{{ x }} = NOTHING;
EACH(r, {{ side.held }}) EACH(k, 8) widen(extent_{{ x }}, {{ x }}[r][k]);
unscale_{{ x }}[0] = find_scale(extent_{{ x }}, scale_{{ x }});
{% elif a.pieces + b.pieces == 3 %}
// An infinity would meet the other operand's low piece, whose sign may differ.
EACH(r, {{ side.held }}) EACH(k, 8) if (abs({{ x }}[r][k]) > 65504.0) unscale_{{ x }}[0] = UNFIT;
{% endif %}
{% endfor %}
{% endmacro %}

{# Sets the bits of `found` for the rows whose fetched terms, in this lane, may be other than zeros. #}
{% macro find_terms(side, found) %}
{% set x = side.name %}
EACH(r, {{ side.held }}) {
{% if side.ahead %}
    uint bits = floatBitsToUint(unscale_{{ x }}[r % {{ side.scales }}]) >> 31; // a tiny one may have left no trace
    EACH(s, 2) EACH(w, 2) bits |= {{ x }}[(r / 2 * 2 + s) * {{ side.pieces }}][{{ "w * 2 + r % 2" if x == "a" else "r % 2 * 2 + w" }}];
{% else %}
    uint bits = 0u;
    EACH(k, 8) bits |= floatBitsToUint({{ x }}[r][k]) << 1;
{% endif %}
    {{ found }} |= min(bits, 1u) << r;
}
{% endmacro %}

{% macro any_lossy(a) %}subgroupAny(({% for r in range(a.scales) %}floatBitsToInt(unscale_a[{{ r }}]) | {% endfor %}floatBitsToInt(unscale_b[0])) < 0){% endmacro %}

{# Adds one step to `sums` in float32. The caller's lines give `x` and `y`, all that this lane's results need
   of the `term`-th term of the step. #}
{% macro step_exactly(a, b) %}
{
    float part[{{ a.held }}][{{ 2 * b.held }}];
    EACH(r, {{ a.held }}) EACH(c, {{ 2 * b.held }}) part[r][c] = 0.0;
    [[dont_unroll]] for (int term = 0; term < 32; term++) {
        {{ caller() | trim | indent(8) }}
        EACH(r, {{ a.held }}) EACH(c, {{ 2 * b.held }}) part[r][c] += x[r] * y[c];
    }
    EACH(i, {{ a.held // 2 }}) EACH(j, {{ b.held // 2 }}) EACH(e, 8) sums[i][j][e] += part[i * 2 + e / 4][j * 4 + e % 4];
}
{% endmacro %}

{# Adds the fetched step, times `factor`, to `sums[a.held / 2][b.held / 2]` on the matrix units. #}
{% macro step(a, b, factor="1.0") %}
{% set down, along = a.held // 2, b.held // 2 %}
{% set scaled = a.scaled or b.scaled %}
{
{% set longer, shorter = (a, b) if down > along or (down == along and not b.ahead) else (b, a) %}
    {{ matrices(shorter) }}
    {{ each_fragment(shorter) }} {{ convert(shorter) | trim | indent }}
    {{ each_fragment(longer) }} {{ "FENCE(%s) " % ("i" if longer.name == "a" else "j") if scaled and longer.held >= 8 }}{
        {{ matrices(longer) }}
        {{ convert(longer) | trim | indent(8) }}
{% if not scaled %}
        {{ each_fragment(shorter) }} EACH(s, 2) sums[i][j] = coopMatMulAdd(high_a[i][s], high_b[j][s], sums[i][j]);
{% else %}
        {{ each_fragment(shorter) }} {
            // A matrix unit truncates as it accumulates, so it starts from zero.
            Sum large = Sum(0.0), small = Sum(0.0);
            EACH(s, 2) {
{% if a.pieces == 2 %}
                small = coopMatMulAdd(low_a[i][s], high_b[j][s], small);
{% endif %}
                large = coopMatMulAdd(high_a[i][s], high_b[j][s], large);
{% if b.pieces == 2 %}
                small = coopMatMulAdd(high_a[i][s], low_b[j][s], small);
{% endif %}
            }
            EACH(e, 8) sums[i][j][e] = fma({{ "fma(small[e], 1.0 / 2048.0, large[e])" if a.pieces + b.pieces > 2 else "large[e]" }},
                abs(unscale_a[(i * 2 + e / 4) % {{ a.scales }}]) * abs(unscale_b[0]) * {{ factor }}, sums[i][j][e]);
        }
{% endif %}
    }
}
{% endmacro %}
