{# A register-tiled product. Each thread owns blocks of 4×4 results, and `slices` teams share out the depth. #}
{% import "product_common.comp" as common %}
{% import "product_ending.comp" as ending %}
{% macro fetched_type(side) %}{{ "Quad" if side.width == 4 else scalar }}{% endmacro %}
{% set down = tiling.rows // tiling.unit_rows %}
{% set along = tiling.columns // tiling.unit_columns %}
{% set quads = tiling.unit_columns // 4 %}
{% set stage_size = (tiling.rows + tiling.columns) * tiling.depth // 4 %}
{% set strips = tiling.columns // width %}
{% set turns = (down * 4 * strips + threads - 1) // threads %}
{% set together = ending.together(turns, width, target) | int %}
#define Quad {{ "vec4" if scalar == "float" else "ivec4" }}

shared Quad tile[{{ vectors }}];
Quad sums[{{ tiling.unit_rows }}][{{ quads }}]{{ ", totals[%d][%d]" % (tiling.unit_rows, quads) if flush }};
int my_row, my_column, my_slice;

{{ common.declarations(problem, tiling) }}
{{ ending.definitions(problem, tiling, scalar, width, epilogue, together) }}
{{ common.fetching(sides, tiling, threads, fetched_type) }}
{% for side in sides %}
{% set run = [tiling.depth // 4, 8] | min %}
// Tiles lie term by term. One that is fetched along its terms is shuffled, to spread its stores over the banks.
int slot_{{ side.name }}(int stage, int term, int quad) {
{% if side.along_depth %}
    quad ^= (term >> 2) * {{ 8 // run }} & {{ [side.extent // 4, 8] | min - 1 }};
{% endif %}
    return stage * {{ stage_size }} + {{ loop.index0 * tiling.rows * tiling.depth // 4 }} + term * {{ side.extent // 4 }} + quad;
}

{% endfor %}
void stash(int stage) {
{% for side in sides %}
{% filter indent(first=true) %}
{% call common.each_item(side, tiling, threads) %}
{% if side.width == 1 %}
tile[slot_{{ side.name }}(stage, term, free >> 2)][free & 3] = ahead_{{ side.name }}[item];
{% elif side.along_depth %}
[[unroll]] for (int lane = 0; lane < 4; lane++)
    tile[slot_{{ side.name }}(stage, term * 4 + lane, free >> 2)][free & 3] = ahead_{{ side.name }}[item][lane];
{% else %}
tile[slot_{{ side.name }}(stage, term, free)] = ahead_{{ side.name }}[item];
{% endif %}
{% endcall %}
{% endfilter %}
{% endfor %}
}

void multiply(int stage) {
    [[{{ "dont_unroll" if target.software else "unroll" }}]] for (int turn = 0; turn < {{ tiling.depth // tiling.slices }}; turn++) {
        int term = my_slice * {{ tiling.depth // tiling.slices }} + turn;
        Quad b[{{ quads }}];
        [[unroll]] for (int j = 0; j < {{ quads }}; j++) b[j] = tile[slot_b(stage, term, j * {{ along }} + my_column)];
        [[unroll]] for (int i = 0; i < {{ tiling.unit_rows // 4 }}; i++) {
            Quad a = tile[slot_a(stage, term, i * {{ down }} + my_row)];
            [[unroll]] for (int lane = 0; lane < 4; lane++)
                [[unroll]] for (int j = 0; j < {{ quads }}; j++) sums[i * 4 + lane][j] += a[lane] * b[j];
        }
    }
}

#define EACH_SUM [[unroll]] for (int i = 0; i < {{ tiling.unit_rows }}; i++) [[unroll]] for (int j = 0; j < {{ quads }}; j++)
{% if flush %}

void flush() {
    EACH_SUM {
        totals[i][j] += sums[i][j];
        sums[i][j] = Quad(0);
    }
}
{% endif %}

// Results pass through shared memory, where the slices meet and neighbouring threads get neighbouring columns.
void finish_rows(int block) {
    barrier();
    EACH_SUM if (i / 4 == block)
        tile[((my_slice * {{ down }} + my_row) * 4 + i % 4) * {{ tiling.columns // 4 }} + j * {{ along }} + my_column] = {{ "totals" if flush else "sums" }}[i][j];
    barrier();
    [[dont_unroll]] for (int first = 0; first < {{ turns }}; first += {{ together }}) {
{% if down * 4 * strips < threads %}
        if (LOCAL >= {{ down * 4 * strips }}) break;
{% endif %}
        Strip strips[{{ together }}];
        EACH_TURN {
            uint at = uint((LOCAL & {{ threads - 1 }}) + (first + turn) * {{ threads }});
            {{ "Quad" if width == 4 else scalar }} sum = {{ "Quad" if width == 4 else scalar }}(0);
            [[unroll]] for (uint slice = 0u; slice < {{ tiling.slices }}u; slice++)
                sum += tile[at / {{ 4 // width }}u + slice * {{ down * tiling.columns }}u]{{ "[at % 4u]" if width == 1 }};
            int row = first_a + block * {{ down * 4 }} + int(at / {{ strips }}u), strip = first_b / {{ width }} + int(at % {{ strips }}u);
            strips[turn] = Strip(row, strip, true, {{ scalar }}[]({{ "sum.x, sum.y, sum.z, sum.w" if width == 4 else "sum" }}));
        }
        finish(strips);
    }
}

void main() {
    place();
{% if along > 1 and down > 1 %}
    // Lanes form squares of four, so that both operands' reads are broadcasts, which take half the time.
    my_column = LOCAL & 1 | LOCAL >> 1 & {{ along - 2 }};
    my_row = LOCAL >> 1 & 1 | int(uint(LOCAL) / {{ along }}u) & {{ down - 2 }};
{% else %}
    my_column = LOCAL & {{ along - 1 }};
    my_row = LOCAL & {{ down - 1 }};
{% endif %}
    my_slice = {{ "int(uint(LOCAL) / %du)" % (along * down) if tiling.slices > 1 else 0 }};
    EACH_SUM {{ "totals[i][j] = " if flush }}sums[i][j] = Quad(0);
{{ common.main_loop(tiling, tiles, flush) }}
    [[dont_unroll]] for (int block = 0; block < {{ tiling.unit_rows // 4 }}; block++) finish_rows(block);
}
