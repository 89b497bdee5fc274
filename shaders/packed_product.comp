{# A product on the matrix units. An f32 operand arrives as two f16 pieces, high and low, and the
   product is low·high + high·low + high·high. #}
{% import "product_common.comp" as common %}
{% macro fetched_type(side) %}uvec4{% endmacro %}
{% set m, n, k = target.matrix %}
{% set a, b = sides %}
{% set down = tiling.unit_rows // m %}
{% set along = tiling.unit_columns // n %}
{# Shared memory is counted in runs of four halves. A line of a tile holds its pieces side by side, and
   16 bytes of padding that spread the lines over the banks. #}
{% macro piece_length(side) %}{{ (tiling.depth if side.along_depth else side.extent) // 4 }}{% endmacro %}
{% macro line(side) %}{{ piece_length(side) | int * side.pieces + 2 }}{% endmacro %}
{% macro size(side) %}{{ line(side) | int * (side.extent if side.along_depth else tiling.depth) }}{% endmacro %}
{% set split = a.pieces + b.pieces > 2 %}
{% set cell = "uvec2" if split else "uvec4" %}
{% set per_cell = 1 if split else 2 %}
#define Left coopmat<float16_t, gl_ScopeSubgroup, {{ m }}, {{ k }}, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, {{ k }}, {{ n }}, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, {{ m }}, {{ n }}, gl_MatrixUseAccumulator>
#define EACH_ROW [[unroll]] for (int i = 0; i < {{ down }}; i++)
#define EACH_COLUMN [[unroll]] for (int j = 0; j < {{ along }}; j++)

shared {{ cell }} tile[{{ vectors * 2 // per_cell }}];
Sum sums[{{ down }}][{{ along }}];
int my_a, my_b, unit_a, unit_b; // the subgroup's first row and column, in the tile and in all

{{ common.declarations(problem, tiling) }}
{{ common.fetching(sides, tiling, threads, fetched_type) }}
{% for side in sides %}
// Along a line, `free` or `term` counts cells.
int slot_{{ side.name }}(int stage, int piece, int free, int term) {
    return stage * {{ (size(a) | int + size(b) | int) // per_cell }} + {{ size(a) | int // per_cell if loop.last else 0 }} + piece * {{ piece_length(side) }} + {{ ("free * %d + term" if side.along_depth else "term * %d + free") % (line(side) | int // per_cell) }};
}

{% set type = "Left" if loop.first else "Right" %}
{{ type }} load_{{ side.name }}(int stage, int piece, int free, int term) {
    {{ type }} result;
    int slot = slot_{{ side.name }}(stage, piece, {{ ("free, term >> %d" if side.along_depth else "free >> %d, term") % (per_cell + 1) }});
    coopMatLoad(result, tile, slot, {{ line(side) | int // per_cell }}, gl_CooperativeMatrixLayout{{ "Row" if side.along_depth == loop.first else "Column" }}Major);
    return result;
}

{% endfor %}
void stash(int stage) {
{% for side in sides %}
{% filter indent(first=true) %}
{% call common.each_item(side, tiling, threads) %}
uvec4 words = ahead_{{ side.name }}[item];
{% if side.pieces == 2 %}
tile[slot_{{ side.name }}(stage, 0, free, term)] = words.xy;
tile[slot_{{ side.name }}(stage, 1, free, term)] = words.zw;
{% elif split %}
int slot = slot_{{ side.name }}(stage, 0, {{ "free, term * 2" if side.along_depth else "free * 2, term" }});
tile[slot] = words.xy;
tile[slot + 1] = words.zw;
{% else %}
tile[slot_{{ side.name }}(stage, 0, free, term)] = words;
{% endif %}
{% endcall %}
{% endfilter %}
{% endfor %}
}

{% if split %}
{% set steps = [tiling.depth // k, 1 if target.software or down * along > 8 else 2] | min %}
#define EACH_STEP [[unroll]] for (int step = 0; step < {{ steps }}; step++)

// A matrix unit truncates as it accumulates, so it starts from zero and an ordinary addition carries the sum.
void multiply(int stage) {
    [[{{ "dont_unroll" if target.software else "unroll" }}]] for (int term = 0; term < {{ tiling.depth }}; term += {{ steps * k }}) {
        Right b[{{ b.pieces }}][{{ steps }}][{{ along }}];
        [[unroll]] for (int piece = 0; piece < {{ b.pieces }}; piece++)
            EACH_STEP EACH_COLUMN b[piece][step][j] = load_b(stage, piece, my_b + j * {{ n }}, term + step * {{ k }});
        EACH_ROW {
            Sum part[{{ along }}];
            EACH_COLUMN part[j] = Sum(0.0);
            EACH_STEP {
                Left high = load_a(stage, 0, my_a + i * {{ m }}, term + step * {{ k }});
{% if a.pieces == 2 %}
                Left low = load_a(stage, 1, my_a + i * {{ m }}, term + step * {{ k }});
                EACH_COLUMN part[j] = coopMatMulAdd(low, b[0][step][j], part[j]);
{% endif %}
{% if b.pieces == 2 %}
                EACH_COLUMN part[j] = coopMatMulAdd(high, b[1][step][j], part[j]);
{% endif %}
                EACH_COLUMN part[j] = coopMatMulAdd(high, b[0][step][j], part[j]);
            }
            EACH_COLUMN sums[i][j] += part[j];
        }
    }
}
{% else %}
void multiply(int stage) {
    [[{{ "dont_unroll" if target.software else "unroll" }}]] for (int term = 0; term < {{ tiling.depth }}; term += {{ k }}) {
        Right b[{{ along }}];
        EACH_COLUMN b[j] = load_b(stage, 0, my_b + j * {{ n }}, term);
        EACH_ROW {
            Left a = load_a(stage, 0, my_a + i * {{ m }}, term);
            EACH_COLUMN sums[i][j] = coopMatMulAdd(a, b[j], sums[i][j]);
        }
    }
}
{% endif %}

{% include "packed_ending.comp" %}

void main() {
    place();
    my_a = int(gl_SubgroupID % {{ tiling.rows // tiling.unit_rows }}u) * {{ tiling.unit_rows }};
    my_b = int(gl_SubgroupID / {{ tiling.rows // tiling.unit_rows }}u) * {{ tiling.unit_columns }};
    unit_a = first_a + my_a, unit_b = first_b + my_b;
    EACH_ROW EACH_COLUMN sums[i][j] = Sum(0.0);
{{ common.main_loop(tiling, tiles, flush) }}
    barrier();
    [[dont_unroll]] for (int block = 0; block < {{ down }}; block++) finish_rows(block);
}
