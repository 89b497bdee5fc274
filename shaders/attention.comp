{# Attention in one pass. For each 32 keys a subgroup finds its queries' scores, weighs them against the
   greatest so far, and adds the weighted values; when the greatest grows, what it has is scaled down.
   (The online softmax is Milakov and Gimelshein's.) A lane holds rows `pair` and `pair` + 8. #}
{% import "register_split.comp" as split %}
{% set queries, keys = scoring %}
{% set weights, values = mixing %}
{% set units = (values.size + values.unit - 1) // values.unit %}
{% set along, slices = values.held // 2, tiling.slices %}
{% set held = units * along * 8 %}
{{ split.definitions() }}
#define EACH_TOTAL EACH(u, {{ units }}) EACH(j, {{ along }}) EACH(e, 8)
#define LOWEST uintBitsToFloat(0xff800000u)

{# One step, in float32 unless both operands split exactly. #}
{% macro step(a, b, factor="1.0") %}
{{ split.find_scales(a, b) }}
{% if a.scaled %}
{% set lines = caller() %}
[[dont_flatten]] if ({{ split.any_lossy(a) }}) {% call split.step_exactly(a, b) %}{{ lines }}{% endcall %} else
{% endif %}
{{ split.step(a, b, factor) }}
{% endmacro %}

int batch, pair, quad, first_query;
{{ split.unscales(queries) }}
{{ split.unscales(keys) }}
{{ "float totals[%d][1][%d][8]" % (units, along) if weights.scaled else "Sum totals[%d][1][%d]" % (units, along) }};
float peaks[2], masses[2]; // of each row: the greatest score, and this lane's part of the sum of weights

{% for name, side in (("query", queries), ("key", keys), ("value", values)) %}
void fetch_{{ name }}(int first, int tile, out {{ split.fetched(side, "values") }}) {
    {{ side.fetches[0] | indent }}
}

float {{ name }}_element(int free, int tile, int term) {
    free = min(free, {{ side.size - 1 }});
    {{ side.element | indent }}
}

{% endfor %}
float score(int row, int key, float product) {
    {{ score | indent }}
}

void finish(int row, int strip, float values[{{ width }}]) {
    {{ finish | indent }}
}

void find_scores(int unit, int step, out float scores[2][8]) {
    {{ "float sums[1][2][8]" if queries.scaled else "Sum sums[1][2]" }};
    EACH(j, 2) EACH(e, 8) sums[0][j][e] = 0.0;
    EACH(tile, {{ (features + 31) // 32 }}) {
        {{ split.fetched(queries, "a") }};
        {{ split.fetched(keys, "b") }};
        fetch_query(unit, tile, a);
        fetch_key(step * 32, tile, b);
{% filter indent(8, first=true) %}
{% call step(queries, keys) %}
float x[2], y[8];
EACH(r, 2) x[r] = query_element(first_query + 8 * r + pair, tile, term);
EACH(c, 8) y[c] = key_element(step * 32 + c / 2 * 8 + 2 * quad + c % 2, tile, term);
{% endcall %}
{% endfilter %}
    }
    EACH(r, 2) EACH(k, 8) {
        int key = step * 32 + k / 4 * 16 + quad * 4 + k % 4;
        float found = score(first_query + 8 * r + pair, {{ "min(key, %d)" % (problem.depth - 1) if problem.depth % 32 else "key" }}, sums[0][k / 4][r * 4 + k % 4]);
        scores[r][k] = {{ "key < %d ? found : LOWEST" % problem.depth if problem.depth % 32 else "found" }};
    }
}

// What to subtract from scores. A row of nothing but -inf so far has weights of zero.
float shift_for(float peak) { return peak == LOWEST ? 0.0 : peak; }

void rescale(float peak[2]) {
    float factors[2];
    EACH(r, 2) {
        factors[r] = tpx_exp(peaks[r] - shift_for(peak[r]));
        masses[r] *= factors[r];
        peaks[r] = peak[r];
    }
    EACH_TOTAL totals[u][0][j][e] *= factors[e / 4];
}

void weigh(inout float scores[2][8]) {
    float peak[2];
    EACH(r, 2) {
        peak[r] = peaks[r];
        EACH(k, 8) peak[r] = max(peak[r], scores[r][k]);
        EACH(bit, 2) peak[r] = max(peak[r], subgroupShuffleXor(peak[r], 1u << bit));
    }
    rescale(peak);
    EACH(r, 2) {
        float mass = 0.0;
        EACH(k, 8) mass += scores[r][k] = tpx_exp(scores[r][k] - shift_for(peak[r]));
        masses[r] += mass;
    }
}

{# The totals are kept smaller by `headroom`, so that they overflow only where the result does. #}
{% set headroom = "%.9e" % headroom if weights.scaled else "1.0" %}
{% for u in range(units) %}
#define sums totals[{{ u }}]
void mix_values{{ u }}(int tile, float weights[2][8]) {
    {{ split.fetched(values, "b") }};
    fetch_value({{ u * values.unit }}, tile, b);
    float a[2][8] = weights;
{% if weights.scaled %}
    // Weights span more than one split can hold, so they go in bands from the greatest down.
    [[dont_unroll]] for (int band = 0; band < 6; band++) {
        float greatest = 0.0;
        EACH(r, 2) EACH(k, 8) greatest = max(greatest, weights[r][k]);
        greatest = uintBitsToFloat(subgroupMax(floatBitsToUint(greatest)));
        if (greatest == 0.0 && (band > 0 || unscale_b[0] > 0.0)) break;
        float least = unscale_b[0] < 0.0 ? 0.0 : greatest * {{ "%.9e" % 2.0 ** -25 }};
        EACH(r, 2) EACH(k, 8) {
            a[r][k] = weights[r][k] >= least ? weights[r][k] : 0.0;
            weights[r][k] -= a[r][k];
        }
{% else %}
    {
{% endif %}
{% filter indent(8, first=true) %}
{% call step(weights, values, headroom) %}
float x[2], y[{{ 2 * values.held }}];
EACH(r, 2) {
    x[r] = 0.0;
    EACH(k, 8) if (k == term / 16 * 4 + term % 4) x[r] = a[r][k];
    x[r] = subgroupShuffle(x[r], uint(pair * 4 + term % 16 / 4));
}
EACH(c, {{ 2 * values.held }})
    y[c] = value_element({{ [u * values.unit, [values.size - values.unit, 0] | max] | min }} + c / 2 * 8 + 2 * quad + c % 2, tile, term) * {{ headroom }};
{% endcall %}
{% endfilter %}
    }
}
#undef sums

{% endfor %}
{% if slices > 1 %}
shared float handed[{{ threads // 64 }}][{{ held + 4 }}][32];

// The upper half of the slices hands what it has to the lower half, until one is left.
void join(int slice, int block) {
    [[dont_unroll]] for (int left = {{ slices // 2 }}; left > 0; left >>= 1) {
        int at = block * {{ slices // 2 }} + (slice & left - 1);
        uint lane = gl_SubgroupInvocationID;
        if (slice >= left && slice < 2 * left) {
            EACH_TOTAL handed[at][(u * {{ along }} + j) * 8 + e][lane] = totals[u][0][j][e];
            EACH(r, 2) handed[at][{{ held }} + r][lane] = peaks[r], handed[at][{{ held + 2 }} + r][lane] = masses[r];
        }
        barrier();
        if (slice < left) {
            float peak[2], factors[2];
            EACH(r, 2) peak[r] = max(peaks[r], handed[at][{{ held }} + r][lane]);
            rescale(peak);
            EACH(r, 2) {
                factors[r] = tpx_exp(handed[at][{{ held }} + r][lane] - shift_for(peak[r]));
                masses[r] += handed[at][{{ held + 2 }} + r][lane] * factors[r];
            }
            EACH_TOTAL totals[u][0][j][e] += handed[at][(u * {{ along }} + j) * 8 + e][lane] * factors[e / 4];
        }
        barrier();
    }
}

{% endif %}
{% set down = (problem.rows + tiling.rows - 1) // tiling.rows %}
void main() {
    pair = int(gl_SubgroupInvocationID >> 2), quad = int(gl_SubgroupInvocationID & 3u);
    int slice = int(gl_SubgroupID % {{ slices }}u), block = int(gl_SubgroupID / {{ slices }}u);
    batch = int(uint(GROUP) / {{ down }}u);
    int unit = int(uint(GROUP) % {{ down }}u) * {{ tiling.rows }} + block * 16;
    first_query = min(unit, {{ problem.rows - 16 }}); // at the edge, it overlaps its neighbour
    EACH_TOTAL totals[u][0][j][e] = 0.0;
    EACH(r, 2) peaks[r] = LOWEST, masses[r] = 0.0;

    int steps = unit < {{ problem.rows }} ? {{ (problem.depth + 31) // 32 }} : 0;
    [[dont_unroll]] for (int step = slice; step < steps; step += {{ slices }}) {
        float scores[2][8];
        find_scores(unit, step, scores);
        weigh(scores);
{% for u in range(units) %}
        mix_values{{ u }}(step, scores);
{% endfor %}
    }
{% if slices > 1 %}
    join(slice, block);
    if (slice > 0) return;
{% endif %}
    EACH(r, 2) {
        EACH(bit, 2) masses[r] += subgroupShuffleXor(masses[r], 1u << bit);
        masses[r] *= {{ headroom }};
    }
    EACH(u, {{ units }}) EACH(j, {{ along }}) [[unroll]] for (int e = 0; e < 8; e += {{ width }}) {
        int row = first_query + e / 4 * 8 + pair;
        int column = min(u * {{ values.unit }}, {{ [values.size - values.unit, 0] | max }}) + j * 16 + e / 2 % 2 * 8 + 2 * quad + e % 2;
        float result[{{ width }}];
        EACH(lane, {{ width }}) result[lane] = tpx_div(totals[u][0][j][e + lane], masses[e / 4]);
        if (row >= unit && column >= u * {{ values.unit }} && column < {{ values.size }}) finish(row, column / {{ width }}, result);
    }
}
