{# A product on the matrix units with no tile in shared memory: each subgroup loads and splits its own operands. #}
{% import "product_common.comp" as common %}
{% import "register_split.comp" as split %}
{% set a, b = sides %}
{% set down = tiling.rows // tiling.unit_rows %}
{% set along = tiling.columns // tiling.unit_columns %}
{% set pitch = tiling.unit_columns + 4 %}
{{ split.definitions() }}
shared vec4 staged[{{ vectors }}];
float sums[{{ a.held // 2 }}][{{ b.held // 2 }}][8];

{{ common.declarations(problem, tiling, scalar, width, finish) }}
{% for side in sides %}
// Which of the subgroup's rows of this operand is the r-th one of the lanes 4g to 4g + 3.
int owned_{{ side.name }}(int g, int r) { return {{ "g * %d + r" % side.held if side.blocked else "r * 8 + g" }}; }

void fetch_{{ side.name }}(int first, int g, int tile, int quad, out float values[{{ side.held }}][8]) {
    {{ side.fetch | indent }}
}

float element_{{ side.name }}(int free, int tile, int term) {
    free = min(free, {{ side.size - 1 }});
    {{ side.element | indent }}
}

{% endfor %}
void main() {
    place();
    int g = int(gl_SubgroupInvocationID >> 2), t = int(gl_SubgroupInvocationID & 3u);
    int unit = int(gl_SubgroupID % {{ down * along }}u), slice = int(gl_SubgroupID / {{ down * along }}u);
    int my_a = first_a + (unit & {{ down - 1 }}) * {{ tiling.unit_rows }}, my_b = first_b + int(uint(unit) / {{ down }}u) * {{ tiling.unit_columns }};
    EACH(i, {{ a.held // 2 }}) EACH(j, {{ b.held // 2 }}) EACH(e, 8) sums[i][j][e] = 0.0;

    int end = min((split + 1) * {{ tiles * tiling.slices }}, {{ steps }});
    [[dont_unroll]] for (int tile = split * {{ tiles * tiling.slices }} + slice; tile < end; tile += {{ tiling.slices }}) {
        float a[{{ a.held }}][8], b[{{ b.held }}][8];
        fetch_a(my_a, g, tile, t, a);
        fetch_b(my_b, g, tile, t, b);
{% filter indent(8, first=true) %}
{% call split.step(a, b) %}
float x[{{ a.held }}], y[{{ 2 * b.held }}];
EACH(r, {{ a.held }}) x[r] = element_a(my_a + owned_a(g, r), tile, term);
EACH(c, {{ 2 * b.held }}) y[c] = element_b(my_b + owned_b(2 * t + c % 2, c / 2), tile, term);
{% endcall %}
{% endfilter %}
    }

    // Sixteen rows at a time pass through shared memory, where the slices meet.
{% set meet = "barrier" if tiling.slices > 1 else "subgroupBarrier" %}
{% set strips = tiling.unit_columns // width %}
{% set turns = (16 * strips + 32 * tiling.slices - 1) // (32 * tiling.slices) %}
    [[{{ "unroll" if turns == 1 and a.held <= 4 else "dont_unroll" }}]] for (int block = 0; block < {{ a.held // 2 }}; block++) {
        if (block > 0) {{ meet }}();
        EACH(i, {{ a.held // 2 }}) if (i == block) EACH(j, {{ b.held // 2 }}) EACH(e, 8) {
            int column = owned_b(2 * t + e % 2, j * 2 + e / 2 % 2);
            staged[(int(gl_SubgroupID) * 16 + e / 4 * 8 + g) * {{ pitch // 4 }} + (column >> 2)][column & 3] = sums[i][j][e];
        }
        {{ meet }}();
        [[{{ "unroll" if turns <= 4 else "dont_unroll" }}]] for (int turn = 0; turn < {{ turns }}; turn++) {
            uint at = uint(turn * {{ tiling.slices }} + slice) * 32u + gl_SubgroupInvocationID, line = at / {{ strips }}u;
            int row = my_a + owned_a(int(line & 7u), block * 2 + int(line >> 3)), strip = int(uint(my_b) / {{ width }}u + at % {{ strips }}u);
            if (line >= 16u || row >= {{ problem.rows }} || strip >= {{ problem.columns // width }}) continue;
            {{ "vec4" if width == 4 else "float" }} sum = {{ "vec4(0.0)" if width == 4 else "0.0" }};
            EACH(other, {{ tiling.slices }})
                sum += staged[(uint(other * {{ down * along }} + unit) * 16u + line) * {{ pitch // 4 }}u + at % {{ strips }}u / {{ 4 // width }}u]{{ "[at % 4u]" if width == 1 }};
            finish(row, strip, float[]({{ "sum.x, sum.y, sum.z, sum.w" if width == 4 else "sum" }}));
        }
    }
}
