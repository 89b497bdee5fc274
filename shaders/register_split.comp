{# Products on matrix units straight from registers, for the kernels that use them.

   Vulkan does not say which lane holds which element of a matrix. This relies on one layout, and runs only
   where the self-test has confirmed it: of a 16×16 matrix, lane 4g + t holds rows g and g + 8, and in each
   of them columns 2t, 2t + 1, 2t + 8 and 2t + 9. Since terms may come in any order, a lane takes four
   neighbouring terms for those. A subgroup's step is 32 terms of some rows of each operand.

   Each step scales its block of an f32 operand by a power of two, and writes an element as high + low·2⁻¹¹
   in f16. That keeps 22 bits of all that is within 2⁻²⁶ of the largest; a step with anything else is
   multiplied in float32 instead. #}
{% macro definitions() %}
#define Left coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator>
#define EACH(i, n) [[unroll]] for (int i = 0; i < n; i++)

struct Extent {
    float largest;
    uint least; // the bits doubled, which drops the sign, and less 1, which wraps a zero around
};
const Extent NOTHING = Extent(0.0, ~0u);

void widen(inout Extent extent, float x) {
    extent.largest = max(extent.largest, abs(x));
    extent.least = min(extent.least, floatBitsToUint(x) * 2u - 1u);
}

// One scale for the whole subgroup, and whether this lane's elements split exactly under it.
bool find_scale(Extent extent, out float scale, inout float unscale) {
    int top = int(subgroupMax(floatBitsToUint(extent.largest)) >> 23) - 127, exponent = clamp(top, -40, 40);
    scale = intBitsToFloat(127 + 14 - exponent << 23);
    unscale *= intBitsToFloat(127 - 14 + exponent << 23);
    return top <= 40 && extent.least >= uint(127 - 26 + exponent) << 24;
}

// Veltkamp's splitting, with the scale folded in. A round trip through f16 would be optimised away.
void split_pair(vec2 x, float scale, out f16vec2 high, out f16vec2 low) {
    precise vec2 spread = x * (scale * 8193.0), head = fma(x, vec2(scale * -8192.0), spread);
    precise vec2 rest = fma(x, vec2(scale), -head) * 2048.0;
    high = f16vec2(head), low = f16vec2(rest);
}

void round_pair(vec2 x, float scale, out f16vec2 high, out f16vec2 low) {
    high = f16vec2(x * scale), low = f16vec2(0.0);
}
{% endmacro %}

{% macro convert(side, fragment, suffix) %}
EACH(s, 2) [[unroll]] for (int e = 0; e < 8; e += 2) {
    int r = {{ fragment }} * 2 + e / 4, k = s * 4 + e % 4;
    f16vec2 high, low;
    {{ "split" if side.pieces == 2 else "round" }}_pair(vec2({{ side.name }}[r][k], {{ side.name }}[r][k + 1]), scale_{{ side.name }}, high, low);
    EACH(lane, 2) high_{{ side.name }}{{ suffix }}[s][e + lane] = high[lane], low_{{ side.name }}{{ suffix }}[s][e + lane] = low[lane];
}
{% endmacro %}

{# Adds one step to `sums[a.held / 2][b.held / 2]`, given `a[a.held][8]` and `b[b.held][8]`. The caller's lines
   give `x` and `y`, all that this lane's results need of the `term`-th term of the step. #}
{% macro step(a, b) %}
{% set down, along = a.held // 2, b.held // 2 %}
{% set scaled = a.scaled or b.scaled %}
float unscale = 1.0, scale_a = 1.0, scale_b = 1.0;
bool unfit = false;
{% for side in (a, b) if side.scaled %}
Extent extent_{{ side.name }} = NOTHING;
EACH(r, {{ side.held }}) EACH(k, 8) widen(extent_{{ side.name }}, {{ side.name }}[r][k]);
if (!find_scale(extent_{{ side.name }}, scale_{{ side.name }}, unscale)) unfit = true;
{% endfor %}
{% for side in (a, b) if not side.scaled and a.pieces + b.pieces == 3 %}
// An infinity would meet the other operand's low piece, whose sign may differ.
EACH(r, {{ side.held }}) EACH(k, 8) unfit = unfit || abs({{ side.name }}[r][k]) > 65504.0;
{% endfor %}
{% if scaled %}
[[dont_flatten]] if (subgroupAny(unfit)) {
    float part[{{ a.held }}][{{ 2 * b.held }}];
    EACH(r, {{ a.held }}) EACH(c, {{ 2 * b.held }}) part[r][c] = 0.0;
    [[dont_unroll]] for (int term = 0; term < 32; term++) {
        {{ caller() | trim | indent(8) }}
        EACH(r, {{ a.held }}) EACH(c, {{ 2 * b.held }}) part[r][c] += x[r] * y[c];
    }
    EACH(i, {{ down }}) EACH(j, {{ along }}) EACH(e, 8) sums[i][j][e] += part[i * 2 + e / 4][j * 4 + e % 4];
} else
{% endif %}
{
    Right high_b[{{ along }}][2], low_b[{{ along }}][2];
    EACH(j, {{ along }}) {{ convert(b, "j", "[j]") | trim | indent }}
    EACH(i, {{ down }}) {
        Left high_a[2], low_a[2];
        {{ convert(a, "i", "") | trim | indent(8) }}
        EACH(j, {{ along }}) {
            // A matrix unit truncates as it accumulates, so it starts from zero.
            Sum large = Sum(0.0), small = Sum(0.0);
            EACH(s, 2) {
{% if a.pieces == 2 %}
                small = coopMatMulAdd(low_a[s], high_b[j][s], small);
{% endif %}
                large = coopMatMulAdd(high_a[s], high_b[j][s], large);
{% if b.pieces == 2 %}
                small = coopMatMulAdd(high_a[s], low_b[j][s], small);
{% endif %}
            }
            EACH(e, 8) sums[i][j][e] = fma({{ "fma(small[e], 1.0 / 2048.0, large[e])" if a.pieces + b.pieces > 2 else "large[e]" }}, unscale, sums[i][j][e]);
        }
    }
}
{% endmacro %}
