{# How the kernels on packed operands end: results are unscaled, judged, repaired if in doubt, and finished.
   The subgroup's `sums` start at row `unit_a` and column `unit_b`; `tile` is shared memory of `per_cell` pairs of words. #}
{% import "product_ending.comp" as ending %}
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
{% set together = ending.together(turns, width, target) | int %}
{{ ending.definitions(problem, tiling, scalar, width, epilogue, together) }}
// Where one of a thread's strips is, with no results yet.
Strip locate_strip(int block, int turn) {
    uint at = gl_SubgroupInvocationID + uint(turn) * {{ subgroup }}u;
    Strip s;
    s.row = unit_a + block * {{ m }} + int(at / {{ strips }}u);
    s.strip = int(uint(unit_b) / {{ width }}u + at % {{ strips }}u);
{% set overlaps = tiling.kind == "direct" and (a.size % a.unit or b.size % b.unit) %}
    s.mine = {{ "s.row >= first_a + my_a && s.strip * %d >= first_b + my_b" % width if overlaps else "true" }};
    keep_inside(s);
    return s;
}

void finish_strips(int block, int first) {
    Strip strips[{{ together }}];
    EACH_TURN {
        uint at = gl_SubgroupInvocationID + uint(first + turn) * {{ subgroup }}u;
        uint word = (gl_SubgroupID * {{ m }}u + at / {{ strips }}u) * {{ pitch }}u + at % {{ strips }}u * {{ width }}u;
        strips[turn] = locate_strip(block, first + turn);
        EACH_LANE strips[turn].result[lane] = uintBitsToFloat(tile[(word + lane) / {{ words }}u][{{ "lane" if width == 4 else "word" }} % {{ words }}]);
    }
{% if guard %}
    // A result is trusted when it is finite and outweighs what its operands' tiniest elements may have lost.
    uint doubts = 0u, small = 0u;
    EACH_TURN {
        Strip s = strips[turn];
        float scale = a_scale(s.row), slack = a_slack(s.row), scales[] = b_scale(s.strip), slacks[] = b_slack(s.strip);
        EACH_LANE {
            uint bit = s.mine && tpx_isfinite(scale + scales[lane]) ? 1u << (turn * {{ width }} + lane) : 0u;
            if (!tpx_isfinite(s.result[lane])) doubts |= bit;
            else if (abs(s.result[lane]) < slack + slacks[lane] && min(scale, scales[lane]) > 0.0) small |= bit;
            precise float unscaled = s.result[lane] * scale * scales[lane];
            strips[turn].result[lane] = unscaled;
        }
    }
{% endif %}
{% if guard and "term" in guard %}
    [[dont_unroll]] for (int left = bitCount(small); left > 0; left--) {
        int item = findLSB(small);
        small ^= 1u << item;
        Strip s = locate_strip(block, first + item / {{ width }});
        if (!outweighs_slack(s.row, s.strip, item % {{ width }})) doubts |= 1u << item;
    }
    if (subgroupBallot(doubts != 0u) != uvec4(0u)) {
        [[dont_unroll]] for (int item = 0; item < {{ together * width }}; item++) {
            Strip s = locate_strip(block, first + item / {{ width }});
            bool doubtful = (doubts >> item & 1u) != 0u;
            float exact = repair(doubtful, s.row, s.strip * {{ width }} + item % {{ width }});
            EACH_TURN EACH_LANE if (doubtful && turn * {{ width }} + lane == item) strips[turn].result[lane] = exact;
        }
    }
{% endif %}
    finish(strips);
}

// A matrix's layout in registers is the driver's secret, so results pass through shared memory.
void finish_rows(int block) {
    subgroupBarrier();
    EACH_ROW EACH_COLUMN if (i == block)
        coopMatStore(sums[i][j], tile, gl_SubgroupID * {{ m * pitch // words }} + j * {{ n // words }}, {{ pitch // words }}, gl_CooperativeMatrixLayoutRowMajor);
    subgroupBarrier();
    [[dont_unroll]] for (int first = 0; first < {{ turns }}; first += {{ together }}) finish_strips(block, first);
}
