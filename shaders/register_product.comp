{# A product on the matrix units with no tile in shared memory: each subgroup loads and splits its own operands. #}
{% import "product_common.comp" as common %}
{% import "register_split.comp" as split %}
{% set a, b = sides %}
{% set down = tiling.rows // tiling.unit_rows %}
{% set along = tiling.columns // tiling.unit_columns %}
{% set pitch = tiling.unit_columns + 4 %}
{{ split.definitions() }}
shared vec4 staged[{{ vectors }}];
{{ "float sums[%d][%d][8]" % (a.held // 2, b.held // 2) if a.scaled or b.scaled else "Sum sums[%d][%d]" % (a.held // 2, b.held // 2) }};
int pair, quad;

{{ common.declarations(problem, tiling, scalar, width, finish) }}
{% for side in sides %}
{% if side.ahead %}
float unscale_{{ side.name }}; // of the block that was fetched last; 0 if that could not be split

{% endif %}
// Which of the subgroup's rows of this operand is the r-th one of the lanes of a pair.
int owned_{{ side.name }}(int pair, int r) { return {{ "pair * %d + r" % side.held if side.blocked else "r * 8 + pair" }}; }

{{ split.fetchers(side) }}float element_{{ side.name }}(int free, int tile, int term) {
    free = min(free, {{ side.size - 1 }});
    {{ side.element | indent }}
}

{% endfor %}
void main() {
    place();
    pair = int(gl_SubgroupInvocationID >> 2), quad = int(gl_SubgroupInvocationID & 3u);
    int unit = int(gl_SubgroupID % {{ down * along }}u), slice = int(gl_SubgroupID / {{ down * along }}u);
    int my_a = first_a + (unit & {{ down - 1 }}) * {{ a.unit }}, my_b = first_b + int(uint(unit) / {{ down }}u) * {{ b.unit }};
{% for side in sides %}
    int unit_{{ side.name }} = min(my_{{ side.name }}, {{ [side.size - side.unit, 0] | max }});
{% endfor %}
    EACH(i, {{ a.held // 2 }}) EACH(j, {{ b.held // 2 }}) EACH(e, 8) sums[i][j][e] = 0.0;

    int end = min((split + 1) * {{ tiles * tiling.slices }}, {{ (problem.depth + 31) // 32 }});
{% if a.size % a.extent or b.size % b.extent %}
    if (my_a >= {{ a.size }} || my_b >= {{ b.size }}) end = 0;
{% endif %}
    [[dont_unroll]] for (int tile = split * {{ tiles * tiling.slices }} + slice; tile < end; tile += {{ tiling.slices }}) {
        {{ split.fetch(sides, problem.depth) | trim | indent(8) }}
{% filter indent(8, first=true) %}
{% call split.step(a, b) %}
float x[{{ a.held }}], y[{{ 2 * b.held }}];
EACH(r, {{ a.held }}) x[r] = element_a(unit_a + owned_a(pair, r), tile, term);
EACH(c, {{ 2 * b.held }}) y[c] = element_b(unit_b + owned_b(2 * quad + c % 2, c / 2), tile, term);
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
            int column = owned_b(2 * quad + e % 2, j * 2 + e / 2 % 2);
            staged[(int(gl_SubgroupID) * 16 + e / 4 * 8 + pair) * {{ pitch // 4 }} + (column >> 2)][column & 3] = sums[i][j][e];
        }
        {{ meet }}();
        [[dont_unroll]] for (int first = 0; first < {{ turns }}; first += {{ [turns, 4] | min }}) EACH(turn, {{ [turns, 4] | min }}) {
            uint at = uint((first + turn) * {{ tiling.slices }} + slice) * 32u + gl_SubgroupInvocationID, line = at / {{ strips }}u;
            int row = unit_a + owned_a(int(line & 7u), block * 2 + int(line >> 3)), strip = int(uint(unit_b) / {{ width }}u + at % {{ strips }}u);
            if (line >= 16u || row >= {{ problem.rows }} || strip >= {{ problem.columns // width }}) continue;
{% if a.size % a.extent or b.size % b.extent %}
            if (row < my_a || strip * {{ width }} < my_b) continue; // a unit at the edge overlaps its neighbour
{% endif %}
            {{ "vec4" if width == 4 else "float" }} sum = {{ "vec4(0.0)" if width == 4 else "0.0" }};
            EACH(other, {{ tiling.slices }})
                sum += staged[(uint(other * {{ down * along }} + unit) * 16u + line) * {{ pitch // 4 }}u + at % {{ strips }}u / {{ 4 // width }}u]{{ "[at % 4u]" if width == 1 }};
            finish(row, strip, float[]({{ "sum.x, sum.y, sum.z, sum.w" if width == 4 else "sum" }}));
        }
    }
}
