{# Splits an operand ahead of the register kernel. A subgroup takes the block that one of that kernel's
   takes in a step, and stores it in the order in which the lanes will load it. #}
{% import "register_split.comp" as split %}
{% set x = side.name %}
{{ split.definitions(side.pieces == 2) }}
int batch, pair, quad;

{{ split.fetchers(side) }}
void store_words(int block, int vector, uvec4 words) {
    {{ store_words | indent }}
}

void main() {
    int block = GROUP * {{ threads // 32 }} + int(gl_SubgroupID);
    if (block >= {{ blocks }}) return;
    pair = int(gl_SubgroupInvocationID >> 2), quad = int(gl_SubgroupInvocationID & 3u);
    batch = int(uint(block) / {{ units * steps }}u);
    int tile = int(uint(block) % {{ steps }}u);
    int unit_{{ x }} = min(int(uint(block) / {{ steps }}u % {{ units }}u) * {{ side.unit }}, {{ [side.size - side.unit, 0] | max }});
    {{ split.fetch([side], depth) | trim | indent }}
    float scales[{{ side.scales }}], unscales[{{ side.scales }}];
    EACH(n, {{ side.scales }}) {
{% if side.scaled %}
        Extent extent = NOTHING;
        EACH(r, {{ side.held // side.scales }}) EACH(k, 8) widen(extent, {{ x }}[n + r][k]);
        uvec2 ends = uvec2(floatBitsToUint(extent.largest), ~extent.least);
{% if side.scales > 1 %}
        EACH(bit, 2) EACH(end, 2) ends[end] = max(ends[end], subgroupShuffleXor(ends[end], 1u << bit));
{% else %}
        EACH(end, 2) ends[end] = subgroupMax(ends[end]);
{% endif %}
        unscales[n] = find_scale(ends.x, ~ends.y, scales[n]);
{% else %}
        scales[n] = unscales[n] = 1.0;
{% endif %}
    }
    if ({{ "quad" if side.scales > 1 else "gl_SubgroupInvocationID" }} == 0) {
        {{ store_unscales | indent(8) }}
    }
    EACH(fragment, {{ side.held // 2 }}) EACH(s, 2) {
        uvec4 highs, lows;
        EACH(word, 4) {
            int r = fragment * 2 + {{ "word % 2" if x == "a" else "word / 2" }}, k = s * 4 + {{ "word / 2" if x == "a" else "word % 2" }} * 2;
            f16vec2 high, low;
            {{ "split_pair_finely" if side.pieces == 2 else "round_pair" }}(vec2({{ x }}[r][k], {{ x }}[r][k + 1]), scales[r % {{ side.scales }}], high, low);
            highs[word] = packFloat2x16(high), lows[word] = packFloat2x16(low);
        }
        store_words(block, (fragment * 2 + s) * {{ side.pieces }}, highs);
{% if side.pieces == 2 %}
        store_words(block, (fragment * 2 + s) * 2 + 1, lows);
{% endif %}
    }
}
