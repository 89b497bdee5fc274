{# A subgroup takes tile after tile of rows through a chain; see tpx/kernels/lane_chain.py. The workgroup
   first splits each layer's weights into shared memory, in the order in which lanes will want them. #}
{% import "register_split.comp" as split %}
{% set subgroups = threads // subgroup %}
int pair, quad; // g and t of the lane 4g + t
{% if layers %}
{{ split.definitions() }}
{% endif %}
{% for layer in layers %}
{% set n, steps, blocks, exact = loop.index0, layer.steps, layer.blocks, layer.exact %}
shared uvec4 weights{{ n }}[{{ steps * blocks }}][{{ 2 if exact else 1 }}][32];
float unscale{{ n }} = 1.0;

float weight{{ n }}(int column, int term) {
    {{ layer.weight | indent }}
}

// The lane's e-th element of a fragment. Columns are dealt out so that its results are neighbours.
float held{{ n }}(int fragment, int e) {
    return weight{{ n }}(fragment / {{ steps }} * 16 + pair * 2 + e / 4, fragment % {{ steps }} * 16 + quad * 4 + e % 4);
}

void prepare{{ n }}() {
    float scale = 1.0;
{% if exact %}
    Extent extent = NOTHING;
    for (int fragment = 0; fragment < {{ steps * blocks }}; fragment++) EACH(e, 8) widen(extent, held{{ n }}(fragment, e));
    unscale{{ n }} = find_scale(extent, scale);
{% endif %}
    for (int fragment = int(gl_SubgroupID); fragment < {{ steps * blocks }}; fragment += {{ subgroups }}) {
        uvec4 highs, lows;
        EACH(word, 4) {
            f16vec2 high, low;
            {{ "split_pair" if exact else "round_pair" }}(vec2(held{{ n }}(fragment, 2 * word), held{{ n }}(fragment, 2 * word + 1)), scale, high, low);
            highs[word] = packFloat2x16(high), lows[word] = packFloat2x16(low);
        }
        weights{{ n }}[fragment][0][gl_SubgroupInvocationID] = highs;
{% if exact %}
        weights{{ n }}[fragment][1][gl_SubgroupInvocationID] = lows;
{% endif %}
    }
}

Right fragment{{ n }}(int fragment, int piece) {
    uvec4 words = weights{{ n }}[fragment][piece][gl_SubgroupInvocationID];
    Right result;
    FILL(result, words);
    return result;
}

// False, with nothing done, if the operands do not fit f16's range.
bool multiply{{ n }}(float left[{{ 8 * steps }}], inout float sums[{{ 8 * blocks }}]) {
    float scale = 1.0, unscale = unscale{{ n }};
{% if exact %}
    Extent extent = NOTHING;
    EACH(k, {{ 8 * steps }}) widen(extent, left[k]);
    float own = find_scale(extent, scale);
    if (subgroupAny(min(own, unscale) < 0.0)) return false;
    unscale *= own;
{% endif %}
    Left highs[{{ steps }}], lows[{{ steps }}];
    EACH(s, {{ steps }}) EACH(word, 4) {
        int k = word / 2 * {{ 4 * steps }} + s * 4 + word % 2 * 2;
        f16vec2 high, low;
        {{ "split_pair" if exact else "round_pair" }}(vec2(left[k], left[k + 1]), scale, high, low);
        EACH(e, 2) highs[s][2 * word + e] = high[e], lows[s][2 * word + e] = low[e];
    }
    EACH(j, {{ blocks }}) {
        Sum large = Sum(0.0), small = Sum(0.0);
        EACH(s, {{ steps }}) {
            Right high = fragment{{ n }}(j * {{ steps }} + s, 0);
            large = coopMatMulAdd(highs[s], high, large);
{% if exact %}
            small = coopMatMulAdd(lows[s], high, small);
            small = coopMatMulAdd(highs[s], fragment{{ n }}(j * {{ steps }} + s, 1), small);
{% endif %}
        }
        EACH(e, 8) sums[e / 4 * {{ 4 * blocks }} + j * 4 + e % 2 * 2 + e / 2 % 2] = {{ "fma(small[e], 1.0 / 2048.0, large[e]) * unscale" if exact else "large[e]" }};
    }
    return true;
}

{% endfor %}
void main() {
    pair = int(gl_SubgroupInvocationID >> 2), quad = int(gl_SubgroupInvocationID & 3u);
{% for layer in layers %}
    prepare{{ loop.index0 }}();
{% endfor %}
{% if layers %}
    barrier();
{% endif %}
    int first = GROUP * {{ turns * subgroups }} + int(gl_SubgroupID);
    int end = min(first + {{ turns * subgroups }}, {{ (chain.rows + chain.tile_rows - 1) // chain.tile_rows }});
    [[dont_unroll]] for (int tile = first; tile < end; tile += {{ subgroups }}) {
        // A last tile that would overhang overlaps the one before it instead, and writes the same values there.
        int row = min(tile * {{ chain.tile_rows }}, {{ chain.rows - chain.tile_rows }}) + pair;
        quad += tile & launch.zero; // or every bias would be hoisted out of the loop, into registers that are needed
        {{ body | indent(8) }}
    }
}
