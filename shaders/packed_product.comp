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
int my_a, my_b; // the subgroup's first row and column in the tile

{{ common.declarations(problem, tiling, scalar, width, finish) }}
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
{% endif %}
{% if guard and "term" in guard %}
float exact_term(int row, int column, int term) {
    {{ guard.term | indent }}
}

// A result may be small only because its terms cancel. A few of them then outweigh the slack by themselves.
bool outweighs_slack(int row, int strip, int lane) {
    int first = split * {{ tiles * tiling.depth }}, count = min({{ tiles * tiling.depth }}, {{ problem.depth }} - first);
    float weight = 0.0, scales[] = b_scale(strip), slacks[] = b_slack(strip), scale = 0.0, slack = 0.0;
    [[unroll]] for (int other = 0; other < {{ width }}; other++) if (other == lane) scale = scales[other], slack = slacks[other];
    [[{{ "dont_unroll" if target.software else "unroll" }}]] for (int i = 0; i < 8; i++)
        weight += abs(exact_term(row, strip * {{ width }} + lane, first + (count - 1) * (2 * i + 1) / 17));
    precise float needed = (a_slack(row) + slack) * a_scale(row) * scale;
    return count >= 17 && weight > needed;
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
float repair(bool doubtful, int row, int column) {
    float result = 0.0;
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

{% set words = 2 * per_cell %}
{% set pitch = tiling.unit_columns + 4 %}
{% set strips = tiling.unit_columns // width %}
{% set turns = m * strips // subgroup %}
{% set together = 1 if target.software else [turns, 4 if width == 4 else 8] | min %}
#define EACH_TURN [[unroll]] for (int turn = 0; turn < {{ together }}; turn++)
#define EACH_LANE [[unroll]] for (int lane = 0; lane < {{ width }}; lane++)

// Where a thread's strip of results is; false, and somewhere valid, if that is past the edge.
bool locate_strip(int block, int turn, out int row, out int strip) {
    uint at = gl_SubgroupInvocationID + uint(turn) * {{ subgroup }}u;
    row = first_a + my_a + block * {{ m }} + int(at / {{ strips }}u);
    strip = int(uint(first_b + my_b) / {{ width }}u + at % {{ strips }}u);
    bool live = row < {{ problem.rows }} && strip < {{ problem.columns // width }};
    row = min(row, {{ problem.rows - 1 }});
    strip = min(strip, {{ problem.columns // width - 1 }});
    return live;
}

// Several strips at once, so that their loads overlap.
void finish_strips(int block, int first) {
    float results[{{ together }}][{{ width }}];
    int row, strip;
    EACH_TURN {
        uint at = gl_SubgroupInvocationID + uint(first + turn) * {{ subgroup }}u;
        uint word = (gl_SubgroupID * {{ m }}u + at / {{ strips }}u) * {{ pitch }}u + at % {{ strips }}u * {{ width }}u;
        EACH_LANE results[turn][lane] = uintBitsToFloat(tile[(word + lane) / {{ words }}u][{{ "lane" if width == 4 else "word" }} % {{ words }}]);
    }
{% if guard %}
    // A result is trusted when it is finite and outweighs what its operands' tiniest elements may have lost.
    uint doubts = 0u, small = 0u;
    EACH_TURN {
        bool live = locate_strip(block, first + turn, row, strip);
        float scale = a_scale(row), slack = a_slack(row), scales[] = b_scale(strip), slacks[] = b_slack(strip);
        EACH_LANE {
            uint bit = live ? 1u << (turn * {{ width }} + lane) : 0u;
            if (!tpx_isfinite(results[turn][lane])) doubts |= bit;
            else if (abs(results[turn][lane]) < slack + slacks[lane] && min(scale, scales[lane]) > 0.0) small |= bit;
            precise float unscaled = results[turn][lane] * scale * scales[lane];
            results[turn][lane] = unscaled;
        }
    }
{% endif %}
{% if guard and "term" in guard %}
    [[dont_unroll]] for (int left = bitCount(small); left > 0; left--) {
        int item = findLSB(small);
        small ^= 1u << item;
        locate_strip(block, first + item / {{ width }}, row, strip);
        if (!outweighs_slack(row, strip, item % {{ width }})) doubts |= 1u << item;
    }
    if (subgroupBallot(doubts != 0u) != uvec4(0u)) {
        [[dont_unroll]] for (int item = 0; item < {{ together * width }}; item++) {
            locate_strip(block, first + item / {{ width }}, row, strip);
            bool doubtful = (doubts >> item & 1u) != 0u;
            float exact = repair(doubtful, row, strip * {{ width }} + item % {{ width }});
            EACH_TURN EACH_LANE if (doubtful && turn * {{ width }} + lane == item) results[turn][lane] = exact;
        }
    }
{% endif %}
    EACH_TURN if (locate_strip(block, first + turn, row, strip)) finish(row, strip, results[turn]);
}

// A matrix's layout in registers is the driver's secret, so results pass through shared memory.
void finish_rows(int block) {
    subgroupBarrier();
    EACH_ROW EACH_COLUMN if (i == block)
        coopMatStore(sums[i][j], tile, gl_SubgroupID * {{ m * pitch // words }} + j * {{ n // words }}, {{ pitch // words }}, gl_CooperativeMatrixLayoutRowMajor);
    subgroupBarrier();
    [[dont_unroll]] for (int first = 0; first < {{ turns }}; first += {{ together }}) finish_strips(block, first);
}

void main() {
    place();
    my_a = int(gl_SubgroupID % {{ tiling.rows // tiling.unit_rows }}u) * {{ tiling.unit_rows }};
    my_b = int(gl_SubgroupID / {{ tiling.rows // tiling.unit_rows }}u) * {{ tiling.unit_columns }};
    EACH_ROW EACH_COLUMN sums[i][j] = Sum(0.0);
{{ common.main_loop(tiling, tiles, flush) }}
    barrier();
    [[dont_unroll]] for (int block = 0; block < {{ down }}; block++) finish_rows(block);
}
