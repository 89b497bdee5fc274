{# A product on the matrix units with no tile in shared memory: each subgroup loads and splits its own operands. #}
{% import "product_common.comp" as common %}
{% import "product_ending.comp" as ending %}
{% import "register_split.comp" as split %}
{% set a, b = sides %}
{% set down = tiling.rows // tiling.unit_rows %}
{% set along = tiling.columns // tiling.unit_columns %}
{% set pitch = tiling.unit_columns + 4 %}
{% set strips = tiling.unit_columns // width %}
{% set turns = (16 * strips + 32 * tiling.slices - 1) // (32 * tiling.slices) %}
{% set together = ending.together(turns, width, target) | int %}
{{ split.definitions(2 in problem.pieces) }}
shared vec4 staged[{{ vectors }}];
{{ "float sums[%d][%d][8]" % (a.held // 2, b.held // 2) if a.scaled or b.scaled else "Sum sums[%d][%d]" % (a.held // 2, b.held // 2) }};
int pair, quad, my_a, my_b, unit_a, unit_b;

{{ common.declarations(problem, tiling) }}
{{ ending.definitions(problem, tiling, scalar, width, epilogue, together) }}
{% for side in sides %}
{{ split.unscales(side) }}

// Which of the subgroup's rows of this operand is the r-th one of the lanes of a pair.
int owned_{{ side.name }}(int pair, int r) { return {{ "pair * %d + r" % side.held if side.blocked else "r * 8 + pair" }}; }

{{ split.fetchers(side) }}float element_{{ side.name }}(int free, int tile, int term) {
    free = min(free, {{ side.size - 1 }});
    {{ side.element | indent }}
}

{% endfor %}
#define EACH_SUM EACH(i, {{ a.held // 2 }}) EACH(j, {{ b.held // 2 }}) EACH(e, 8)
#define EACH_STEP [[dont_unroll]] for (int tile = begin; tile < end; tile += {{ tiling.slices }})

// For each scale of `a`, the most that one lane's tiny elements may have cost a result of this one. It is seldom needed.
#define SLACK(r) staged[gl_SubgroupID * {{ 4 * pitch }}u + gl_SubgroupInvocationID + r / 4 * 32][r % 4]
bool lossy = false;

{# Eight terms, each off by 2⁻²⁵ or, split finely, 2⁻³⁵, times less than 2¹⁶. #}
{% macro loss(side) %}{{ "%.9e" % (8 * 2.0 ** (16 - (35 if side.fine and side.pieces == 2 else 25))) }}{% endmacro %}
void multiply(int begin, int end) {
    EACH_STEP {
        {{ split.fetch(sides, problem.depth) | trim | indent(8) }}
        {{ split.find_scales(a, b) | trim | indent(8) }}
{% if a.scaled or b.scaled %}
        [[dont_flatten]] if ({{ split.any_lossy(a) }}) {
            // Only the lanes that hold a result's row or column can have cost it anything.
            bool tiny_b = unscale_b[0] < 0.0;
            tiny_b = (subgroupBallot(tiny_b).x >> 8 * quad & 255u) != 0u || tiny_b;
            EACH(r, {{ a.scales }}) {
                bool tiny_a = (subgroupBallot(unscale_a[r] < 0.0).x >> 4 * pair & 15u) != 0u;
                float loss = (tiny_a ? {{ loss(a) }} : 0.0) + (tiny_b ? {{ loss(b) }} : 0.0);
                SLACK(r) = abs(unscale_a[r] * unscale_b[0]) * loss + (lossy ? SLACK(r) : 0.0);
            }
            lossy = true;
        }
{% endif %}
        {{ split.step(a, b) | trim | indent(8) }}
    }
}

{% if a.scaled or b.scaled %}
void multiply_exactly(int begin, int end) {
    EACH_SUM sums[i][j][e] = 0.0;
{% filter indent(first=true) %}
EACH_STEP {% call split.step_exactly(a, b) %}
float x[{{ a.held }}], y[{{ 2 * b.held }}];
EACH(r, {{ a.held }}) x[r] = element_a(unit_a + owned_a(pair, r), tile, term);
EACH(c, {{ 2 * b.held }}) y[c] = element_b(unit_b + owned_b(2 * quad + c % 2, c / 2), tile, term);
{% endcall %}
{% endfilter %}
}

{% if 2 in problem.pieces %}
// A row or a column of nothing but zeros, such as a dead unit's or one in the padding, has exact results.
void acquit_empty_lines(int begin, int end, inout uvec2 doubts) {
    uint rows = 0u, columns = 0u;
    EACH_STEP {
        {{ split.fetch(sides, problem.depth) | trim | indent(8) }}
        {{ split.find_terms(a, "rows") | trim | indent(8) }}
        {{ split.find_terms(b, "columns") | trim | indent(8) }}
    }
    EACH(bit, 2) rows |= subgroupShuffleXor(rows, 1u << bit), columns |= subgroupShuffleXor(columns, 1u << bit);
    uint own[] = { subgroupShuffle(columns, uint(8 * quad)), subgroupShuffle(columns, uint(8 * quad + 4)) };
    EACH_SUM {
        int item = (i * {{ b.held // 2 }} + j) * 8 + e;
        doubts[item / 32] &= ~((~(rows >> i * 2 + e / 4 & own[e % 2] >> j * 2 + e / 2 % 2) & 1u) << item % 32);
    }
}

{% endif %}
// Tiny elements, such as a GELU's, seldom matter: a result's Σ|term| is so large that their slack stays within
// what the error bound has to spare. Most results show that by their own size. For one whose terms have
// cancelled, the subgroup adds some up.
bool is_trusted(int begin, int end) {
    float most = 0.0;
    EACH(r, {{ a.scales }}) most = max(most, SLACK(r));
    if (subgroupAny(!tpx_isfinite(most))) return false;
{% if 2 not in problem.pieces %}
    return true; // sixteen bits promise less
{% else %}
{# Of the bound's 8 + 4√K units, a step takes less than 24, and each later addition one. Four lanes share a row. #}
{% set spare = [4 * root - 16 - tiles - tiling.slices - tiling.splits, 0.5] | max %}
    float needs[{{ a.scales }}];
    EACH(r, {{ a.scales }}) needs[r] = SLACK(r) * {{ "%.9e" % (4 * 2.0 ** 24 / spare) }};
    uvec2 doubts = uvec2(0u);
    bool some_zero = false;
    EACH_SUM {
        int item = (i * {{ b.held // 2 }} + j) * 8 + e;
        if (abs(sums[i][j][e]) < needs[(i * 2 + e / 4) % {{ a.scales }}]) doubts[item / 32] |= 1u << item % 32;
        some_zero = some_zero || sums[i][j][e] == 0.0;
    }
    [[dont_flatten]] if (subgroupAny(some_zero)) acquit_empty_lines(begin, end, doubts);
    // Steps of checking, beyond which starting again is quicker.
    [[dont_unroll]] for (int left = {{ 8 * tiles + 8 }}; left > 0; left--) {
        uint waiting = subgroupBallot(doubts != uvec2(0u)).x;
        if (waiting == 0u) return true;
        int lane = findLSB(waiting);
        int item = subgroupShuffle(doubts.x != 0u ? findLSB(doubts.x) : 32 + findLSB(doubts.y), uint(lane));
        if (lane == int(gl_SubgroupInvocationID)) doubts ^= uvec2(item < 32, item >= 32) << (item & 31);
        int own = item / {{ 4 * b.held }} * 2 + (item >> 2 & 1), row = unit_a + owned_a(lane >> 2, own);
        int column = unit_b + owned_b(2 * (lane & 3) + (item & 1), (item >> 3) % {{ b.held // 2 }} * 2 + (item >> 1 & 1));
        float need = needs[0];
        EACH(r, {{ a.scales }}) if (r == own) need = needs[r];
        need = subgroupShuffle(need, uint(lane));
        EACH_STEP {
            int term = int(gl_SubgroupInvocationID);
            precise float size = abs(element_a(row, tile, term) * element_b(column, tile, term));
            EACH(bit, 5) size += subgroupShuffleXor(size, 1u << bit);
            if ((need -= size) <= 0.0) break;
            left--;
        }
        if (need > 0.0) return false;
    }
    return false;
{% endif %}
}

{% endif %}
void main() {
    place();
    pair = int(gl_SubgroupInvocationID >> 2), quad = int(gl_SubgroupInvocationID & 3u);
    int unit = int(gl_SubgroupID % {{ down * along }}u), slice = int(gl_SubgroupID / {{ down * along }}u);
    my_a = first_a + (unit & {{ down - 1 }}) * {{ a.unit }}, my_b = first_b + int(uint(unit) / {{ down }}u) * {{ b.unit }};
{% for side in sides %}
    unit_{{ side.name }} = min(my_{{ side.name }}, {{ [side.size - side.unit, 0] | max }});
{% endfor %}

    int begin = split * {{ tiles * tiling.slices }} + slice, end = min((split + 1) * {{ tiles * tiling.slices }}, {{ (problem.depth + 31) // 32 }});
{% if a.size % a.extent or b.size % b.extent %}
    if (my_a >= {{ a.size }} || my_b >= {{ b.size }}) end = 0;
{% endif %}
    EACH_SUM sums[i][j][e] = 0.0;
    multiply(begin, end);
{% if a.scaled or b.scaled %}
    [[dont_flatten]] if (lossy && !is_trusted(begin, end)) multiply_exactly(begin, end);
    subgroupBarrier();
{% endif %}

    // Sixteen rows at a time pass through shared memory, where the slices meet.
{% set meet = "barrier" if tiling.slices > 1 else "subgroupBarrier" %}
    [[{{ "unroll" if turns == 1 and a.held <= 4 else "dont_unroll" }}]] for (int block = 0; block < {{ a.held // 2 }}; block++) {
        if (block > 0) {{ meet }}();
        EACH(i, {{ a.held // 2 }}) if (i == block) EACH(j, {{ b.held // 2 }}) EACH(e, 8) {
            int column = owned_b(2 * quad + e % 2, j * 2 + e / 2 % 2);
            staged[(int(gl_SubgroupID) * 16 + e / 4 * 8 + pair) * {{ pitch // 4 }} + (column >> 2)][column & 3] = sums[i][j][e];
        }
        {{ meet }}();
        [[dont_unroll]] for (int first = 0; first < {{ turns }}; first += {{ together }}) {
            Strip strips[{{ together }}];
{% if 16 * strips < 32 * tiling.slices %}
            if (slice >= {{ strips // 2 }}) break;
{% endif %}
            EACH_TURN {
                uint at = uint((first + turn) * {{ tiling.slices }} + slice) * 32u + gl_SubgroupInvocationID, line = at / {{ strips }}u;
                int row = unit_a + owned_a(int(line & 7u), block * 2 + int(line >> 3)), strip = int(uint(unit_b) / {{ width }}u + at % {{ strips }}u);
                {{ "vec4" if width == 4 else "float" }} sum = {{ "vec4(0.0)" if width == 4 else "0.0" }};
                EACH(other, {{ tiling.slices }})
                    sum += staged[(uint(other * {{ down * along }} + unit) * 16u + line) * {{ pitch // 4 }}u + at % {{ strips }}u / {{ 4 // width }}u]{{ "[at % 4u]" if width == 1 }};
                // A unit at the edge overlaps its neighbour.
                bool mine = {{ "row >= my_a && strip * %d >= my_b" % width if a.size % a.extent or b.size % b.extent else "true" }};
                strips[turn] = Strip(row, strip, mine, float[]({{ "sum.x, sum.y, sum.z, sum.w" if width == 4 else "sum" }}));
            }
            finish(strips);
        }
    }
}
