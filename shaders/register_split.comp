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
{% endmacro %}

{% macro measure(side) %}
uint largest_{{ side.name }}, least_{{ side.name }} = ~0u; // doubling drops the sign, and less 1 a zero wraps around
{
    float largest = 0.0;
    EACH(r, {{ side.held }}) EACH(k, 8) {
        largest = max(largest, abs({{ side.name }}[r][k]));
        least_{{ side.name }} = min(least_{{ side.name }}, floatBitsToUint({{ side.name }}[r][k]) * 2u - 1u);
    }
    largest_{{ side.name }} = subgroupMax(floatBitsToUint(largest));
}
int exponent_{{ side.name }} = clamp(int(largest_{{ side.name }} >> 23) - 127, -40, 40);
float scale_{{ side.name }} = intBitsToFloat(127 + 14 - exponent_{{ side.name }} << 23);
unscale *= intBitsToFloat(127 - 14 + exponent_{{ side.name }} << 23);
unfit = unfit || largest_{{ side.name }} >= {{ (127 + 41) * 2 ** 23 }}u || least_{{ side.name }} < uint(127 - 26 + exponent_{{ side.name }}) << 24;
{% endmacro %}

{% macro convert(side, fragment, suffix) %}
EACH(s, 2) [[unroll]] for (int e = 0; e < 8; e += 2) {
    vec2 x = vec2({{ side.name }}[{{ fragment }} * 2 + e / 4][s * 4 + e % 4], {{ side.name }}[{{ fragment }} * 2 + e / 4][s * 4 + e % 4 + 1]);
{% if side.pieces == 2 %}
    // Veltkamp's splitting, with the scale folded in. A round trip through f16 would be optimised away.
    precise vec2 spread = x * (scale_{{ side.name }} * 8193.0), high = fma(x, vec2(scale_{{ side.name }} * -8192.0), spread);
    precise vec2 rest = fma(x, vec2(scale_{{ side.name }}), -high) * 2048.0;
    f16vec2 low = f16vec2(rest);
    low_{{ side.name }}{{ suffix }}[s][e] = low.x, low_{{ side.name }}{{ suffix }}[s][e + 1] = low.y;
{% else %}
    vec2 high = x{{ " * scale_" ~ side.name if side.scaled }};
{% endif %}
    f16vec2 halves = f16vec2(high);
    high_{{ side.name }}{{ suffix }}[s][e] = halves.x, high_{{ side.name }}{{ suffix }}[s][e + 1] = halves.y;
}
{% endmacro %}

{# Adds one step to `sums[a.held / 2][b.held / 2]`, given `a[a.held][8]` and `b[b.held][8]`. The caller's lines
   give `x` and `y`, all that this lane's results need of the `term`-th term of the step. #}
{% macro step(a, b) %}
{% set down, along = a.held // 2, b.held // 2 %}
{% set scaled = a.scaled or b.scaled %}
float unscale = 1.0;
bool unfit = false;
{% for side in (a, b) if side.scaled %}
{{ measure(side) }}
{%- endfor %}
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
