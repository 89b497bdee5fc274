{# The packed convolution with no tile in shared memory: each lane loads its own part of the matrices, and
   subgroups that want the same rows meet in the core's cache. They never wait for one another. #}
{% import "product_common.comp" as common %}
{% set m, n, per_cell = 16, 16, 2 %}
{% set a, b = sides %}
{% set down, along, steps = a.unit // 16, b.unit // 16, tiling.depth // 16 %}
{% set whole = problem.depth // tiling.depth %}
{% include "lanes.comp" %}

#define EACH_ROW EACH(i, {{ down }})
#define EACH_COLUMN EACH(j, {{ along }})

shared uvec4 tile[{{ vectors }}];
Sum sums[{{ down }}][{{ along }}];
int pair, quad, my_a, my_b, unit_a, unit_b;

{{ common.declarations(problem, tiling) }}
{% for side in sides %}
{% set x, type = side.name, "Left" if loop.first else "Right" %}
uvec4 {{ x }}[{{ side.unit // 8 }}][{{ steps * side.pieces // 2 }}];

{% for fetch in side.fetches %}
void fetch_{{ x }}{{ loop.index0 }}(int first, int tile, out uvec4 values[{{ side.unit // 8 }}][{{ steps * side.pieces // 2 }}]) {
    {{ fetch | indent }}
}

{% endfor %}
{{ type }} matrix_{{ x }}(int fragment, int step, int piece) {
    int at = step * {{ side.pieces }} + piece;
    uvec4 upper = {{ x }}[2 * fragment][at / 2], lower = {{ x }}[2 * fragment + 1][at / 2];
    uvec4 words = at % 2 == 0 ? uvec4(upper.xy, lower.xy) : uvec4(upper.zw, lower.zw);
    {{ type }} result;
    FILL(result, words);
    return result;
}

{% endfor %}
{% set split = a.pieces + b.pieces > 2 %}
{% if split %}
// A matrix unit truncates as it accumulates, so it starts from zero and an ordinary addition carries the sum.
void add_fragment(int i, int j) {
    Sum part = Sum(0.0);
{% for step in range(steps) %}
{% for piece_a, piece_b in [(1, 0), (0, 1), (0, 0)] if piece_a < a.pieces and piece_b < b.pieces %}
    part = coopMatMulAdd(matrix_a(i, {{ step }}, {{ piece_a }}), matrix_b(j, {{ step }}, {{ piece_b }}), part);
{% endfor %}
{% endfor %}
    sums[i][j] += part;
}

{% endif %}
void multiply() {
{% if split %}
{% for outer in range(down) %}
    FENCE({{ outer }}) {
{% for inner in range(along) %}
        add_fragment({{ outer }}, {{ inner }});
{% endfor %}
    }
{% endfor %}
{% else %}
    EACH(step, {{ steps }}) EACH_ROW EACH_COLUMN sums[i][j] = coopMatMulAdd(matrix_a(i, step, 0), matrix_b(j, step, 0), sums[i][j]);
{% endif %}
}

void multiply_steps(int begin, int end) {
    [[dont_unroll]] for (int step = begin; step < end; step++) {
        fetch_b0(unit_b, step, b);
        fetch_a0(unit_a, step, a);
        multiply();
    }
}

{% include "packed_ending.comp" %}

void main() {
    place();
    pair = int(gl_SubgroupInvocationID >> 2), quad = int(gl_SubgroupInvocationID & 3u);
    my_a = int(gl_SubgroupID % {{ a.extent // a.unit }}u) * {{ a.unit }};
    my_b = int(gl_SubgroupID / {{ a.extent // a.unit }}u) * {{ b.unit }};
    if (first_a + my_a >= {{ a.size }} || first_b + my_b >= {{ b.size }}) return;
{% for side in sides %}
    unit_{{ side.name }} = min(first_{{ side.name }} + my_{{ side.name }}, {{ [side.size - side.unit, 0] | max }}); // at the edge, it overlaps its neighbour
{% endfor %}
    EACH_ROW EACH_COLUMN sums[i][j] = Sum(0.0);

    int begin = split * {{ tiles }}, end = min(begin + {{ tiles }}, {{ whole }});
{% if flush %}
    float totals[{{ down * along * 8 }}]; // its index keeps it out of the registers
#define EACH_TOTAL EACH_ROW EACH_COLUMN EACH(e, 8)
#define TOTAL totals[launch.zero + (i * {{ along }} + j) * 8 + e]
    EACH_TOTAL TOTAL = 0.0;
    [[dont_unroll]] for (int first = begin; first < end; first += {{ flush }}) {
        multiply_steps(first, min(first + {{ flush }}, end));
        EACH_TOTAL TOTAL += sums[i][j][e], sums[i][j][e] = 0.0;
    }
    EACH_TOTAL sums[i][j][e] = TOTAL;
{% else %}
    multiply_steps(begin, end);
{% endif %}
{% if problem.depth % tiling.depth %}
    if (split == {{ whole // tiles }}) {
        fetch_b{{ b.fetches | length - 1 }}(unit_b, 0, b);
        fetch_a{{ a.fetches | length - 1 }}(unit_a, 0, a);
        multiply();
    }
{% endif %}
    [[dont_unroll]] for (int block = 0; block < {{ down }}; block++) finish_rows(block);
}
