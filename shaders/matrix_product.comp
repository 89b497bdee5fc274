{# A product on the matrix units. An f32 operand arrives as two f16 pieces, high and low, and the
   product is low·high + high·low + high·high. #}
{% import "product_common.comp" as common %}
{% macro fetched_type(side) %}uvec4{% endmacro %}
{% set m, n, k = target.matrix %}
{% set a, b = sides %}
{% set down = tiling.unit_rows // m %}
{% set along = tiling.unit_columns // n %}
{# A line of a tile holds its pieces side by side and one vector of padding, which spreads lines over the banks. #}
{% macro piece_length(side) %}{{ (tiling.depth if side.along_depth else side.extent) // 8 }}{% endmacro %}
{% macro line(side) %}{{ piece_length(side) | int * side.fetches | length + 1 }}{% endmacro %}
{% macro size(side) %}{{ line(side) | int * (side.extent if side.along_depth else tiling.depth) }}{% endmacro %}
#define Left coopmat<float16_t, gl_ScopeSubgroup, {{ m }}, {{ k }}, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, {{ k }}, {{ n }}, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, {{ m }}, {{ n }}, gl_MatrixUseAccumulator>
#define EACH_SUM [[unroll]] for (int i = 0; i < {{ down }}; i++) [[unroll]] for (int j = 0; j < {{ along }}; j++)

shared uvec4 tile[{{ vectors }}];
Sum sums[{{ down }}][{{ along }}]{{ ", totals[%d][%d]" % (down, along) if flush }};
int my_a, my_b; // the subgroup's first row and column in the tile

{{ common.declarations(problem, tiling, sides, scalar, width, finish, fetched_type) }}
{{ common.fetching(sides, tiling, threads, fetched_type) }}
{% for side in sides %}
// Along a line, `free` or `term` counts vectors.
int slot_{{ side.name }}(int stage, int piece, int free, int term) {
    return stage * {{ size(a) | int + size(b) | int }} + {{ size(a) if loop.last else 0 }} + piece * {{ piece_length(side) }} + {{ "free * %s + term" % line(side) if side.along_depth else "term * %s + free" % line(side) }};
}

{% set type = "Left" if loop.first else "Right" %}
{{ type }} load_{{ side.name }}(int stage, int piece, int free, int term) {
    {{ type }} result;
    int slot = slot_{{ side.name }}(stage, piece, {{ "free, term >> 3" if side.along_depth else "free >> 3, term" }});
    coopMatLoad(result, tile, slot, {{ line(side) }}, gl_CooperativeMatrixLayout{{ "Row" if side.along_depth == loop.first else "Column" }}Major);
    return result;
}

{% endfor %}
void stash(int stage) {
{% for side in sides %}
{% filter indent(first=true) %}
{% call common.each_item(side, tiling, threads) %}
{% for _ in side.fetches %}
tile[slot_{{ side.name }}(stage, {{ loop.index0 }}, free, term)] = ahead_{{ side.name }}[{{ loop.index0 }}][item];
{% endfor %}
{% endcall %}
{% endfilter %}
{% endfor %}
}

void multiply(int stage) {
    [[unroll]] for (int term = 0; term < {{ tiling.depth }}; term += {{ k }}) {
        Right b[{{ b.fetches | length }}][{{ along }}];
        [[unroll]] for (int j = 0; j < {{ along }}; j++)
            [[unroll]] for (int piece = 0; piece < {{ b.fetches | length }}; piece++) b[piece][j] = load_b(stage, piece, my_b + j * {{ n }}, term);
        [[unroll]] for (int i = 0; i < {{ down }}; i++) {
            Left high = load_a(stage, 0, my_a + i * {{ m }}, term);
{% if a.fetches | length == 2 %}
            Left low = load_a(stage, 1, my_a + i * {{ m }}, term);
            [[unroll]] for (int j = 0; j < {{ along }}; j++) sums[i][j] = coopMatMulAdd(low, b[0][j], sums[i][j]);
{% endif %}
{% if b.fetches | length == 2 %}
            [[unroll]] for (int j = 0; j < {{ along }}; j++) sums[i][j] = coopMatMulAdd(high, b[1][j], sums[i][j]);
{% endif %}
            [[unroll]] for (int j = 0; j < {{ along }}; j++) sums[i][j] = coopMatMulAdd(high, b[0][j], sums[i][j]);
        }
    }
}
{% if flush %}

// A matrix unit truncates as it accumulates, so long sums are carried by ordinary additions.
void flush() {
    EACH_SUM {
        totals[i][j] += sums[i][j];
        sums[i][j] = Sum(0.0);
    }
}
{% endif %}
{% if guard %}

{% for name in ("a_scale", "a_slack") %}
float {{ name }}(int row) {
    {{ guard[name] | indent }}
}

{% endfor %}
{% for name in ("b_scale", "b_slack") %}
float[{{ width }}] {{ name }}(int strip) {
    {{ guard[name] | indent }}
}

{% endfor %}
float exact_term(int row, int column, int term) {
    {{ guard.term | indent }}
}

// Every `apart`-th term of one result in float32, from the operands as they were given.
float exact_sum(int row, int column, int start, int apart) {
    int end = min((split + 1) * {{ tiles * tiling.depth }}, {{ problem.depth }});
    float total = 0.0;
    for (int first = split * {{ tiles * tiling.depth }} + start; first < end; first += apart * {{ root }}) {
        float sum = 0.0;
        for (int term = first; term < min(first + apart * {{ root }}, end); term += apart) sum += exact_term(row, column, term);
        total += sum;
    }
    return total;
}

// Where few lanes are in doubt the subgroup helps each in turn; where many are, each helps itself.
float repair(float result, bool doubtful, int row, int column) {
    uvec4 waiting = subgroupBallot(doubtful);
    uint count = subgroupBallotBitCount(waiting);
    if (count > {{ subgroup // 4 }}u) return doubtful ? exact_sum(row, column, 0, 1) : result;
    for (uint turn = 0u; turn < count; turn++) {
        uint lane = subgroupBallotFindLSB(waiting);
        waiting[lane / 32u] ^= 1u << (lane % 32u);
        float sum = exact_sum(subgroupShuffle(row, lane), subgroupShuffle(column, lane), int(gl_SubgroupInvocationID), {{ subgroup }});
        [[unroll]] for (uint apart = 1u; apart < {{ subgroup }}u; apart *= 2u) sum += subgroupShuffleXor(sum, apart);
        if (gl_SubgroupInvocationID == lane) result = sum;
    }
    return result;
}
{% endif %}

{% set pitch = tiling.unit_columns // 4 + 1 %}
{% set strips = tiling.unit_columns // width %}
{% set turns = m * strips // subgroup %}
// A matrix's layout in registers is the driver's secret, so results pass through shared memory.
void finish_rows(int block) {
    int base = int(gl_SubgroupID) * {{ m * pitch }};
    subgroupBarrier();
    EACH_SUM if (i == block)
        coopMatStore({{ "totals" if flush else "sums" }}[i][j], tile, base + j * {{ n // 4 }}, {{ pitch }}, gl_CooperativeMatrixLayoutRowMajor);
    subgroupBarrier();
#define PLACE(turn) \
    uint at = gl_SubgroupInvocationID + uint(turn) * {{ subgroup }}u; \
    int row = first_a + my_a + block * {{ m }} + int(at / {{ strips }}u), strip = (first_b + my_b) / {{ width }} + int(at % {{ strips }}u); \
    int slot = base + int(at / {{ strips }}u * {{ pitch }}u + at % {{ strips }}u / {{ 4 // width }}u); \
    bool live = row < {{ problem.rows }} && strip < {{ problem.columns // width }}; \
    row = min(row, {{ problem.rows - 1 }}), strip = min(strip, {{ problem.columns // width - 1 }})
#define STAGED(lane) tile[slot][{{ "lane" if width == 4 else "at % 4u" }}]
{% set unrolling = "unroll" if turns <= 8 and not target.software else "dont_unroll" %}
{% if guard %}
    // A result is trusted when it is finite and outweighs what its operands' tiniest elements may have lost.
#define DOUBTFUL(lane) (live && (tpx_isinf(result[lane]) || tpx_isnan(result[lane]) || !(abs(result[lane]) >= slack + slacks[lane])))
    float results[{{ turns }}][{{ width }}];
    uint doubts[{{ (turns * width + 31) // 32 }}];
    [[unroll]] for (int word = 0; word < doubts.length(); word++) doubts[word] = 0u;
    bool any_doubt = false;
    [[unroll]] for (int turn = 0; turn < {{ turns }}; turn++) {
        PLACE(turn);
        float scale = a_scale(row), slack = a_slack(row), scales[] = b_scale(strip), slacks[] = b_slack(strip);
        float result[{{ width }}];
        [[unroll]] for (int lane = 0; lane < {{ width }}; lane++) {
            result[lane] = uintBitsToFloat(STAGED(lane));
            bool doubtful = DOUBTFUL(lane);
            doubts[(turn * {{ width }} + lane) / 32] |= uint(doubtful) << (turn * {{ width }} + lane) % 32;
            any_doubt = any_doubt || doubtful;
            precise float unscaled = result[lane] * scale * scales[lane];
            results[turn][lane] = unscaled;
        }
    }
    if (subgroupBallot(any_doubt) != uvec4(0u)) {
        [[dont_unroll]] for (int item = 0; item < {{ turns * width }}; item++) {
            PLACE(item / {{ width }});
            bool doubtful = false;
            [[unroll]] for (int word = 0; word < doubts.length(); word++)
                if (word == item / 32) doubtful = (doubts[word] >> item % 32 & 1u) != 0u;
            float exact = repair(0.0, doubtful, row, strip * {{ width }} + item % {{ width }});
            [[unroll]] for (int other = 0; other < {{ turns * width }}; other++)
                if (doubtful && other == item) results[other / {{ width }}][other % {{ width }}] = exact;
        }
    }
    [[unroll]] for (int turn = 0; turn < {{ turns }}; turn++) {
        PLACE(turn);
        if (live) finish(row, strip, results[turn]);
    }
{% else %}
    [[{{ unrolling }}]] for (int turn = 0; turn < {{ turns }}; turn++) {
        PLACE(turn);
        float result[{{ width }}];
        [[unroll]] for (int lane = 0; lane < {{ width }}; lane++) result[lane] = uintBitsToFloat(STAGED(lane));
        if (live) finish(row, strip, result);
    }
{% endif %}
}

void main() {
    place();
    my_a = int(gl_SubgroupID % {{ tiling.rows // tiling.unit_rows }}u) * {{ tiling.unit_rows }};
    my_b = int(gl_SubgroupID / {{ tiling.rows // tiling.unit_rows }}u) * {{ tiling.unit_columns }};
    EACH_SUM {{ "totals[i][j] = " if flush }}sums[i][j] = Sum(0.0);
{{ common.main_loop(tiling, tiles, flush) }}
    barrier();
    [[dont_unroll]] for (int block = 0; block < {{ down }}; block++) finish_rows(block);
}
