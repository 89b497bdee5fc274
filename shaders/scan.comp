{# Running sums. A team, which lies in one subgroup, goes along a part of a row from the sum of all before it. #}
{% set team, width, steps, turns = walk %}
void fetch(int row, int vector, out {{ scalar }} values[{{ width }}]) {
    {{ fetch | indent }}
}

void fetch_before(int row, int part, out {{ scalar }} values[1]) {
    {{ fetch_before | indent }}
}

void finish(int row, int vector, {{ scalar }} values[{{ width }}]) {
    {{ finish | indent }}
}

// Gives the sum over the members before this one, and leaves that over all of them.
{{ scalar }} team_scan(int member, inout {{ scalar }} sum) {
{% if team > 1 %}
    uint lane = gl_SubgroupInvocationID;
    [[unroll]] for (int apart = 1; apart < {{ team }}; apart *= 2) {
        {{ scalar }} earlier = subgroupShuffle(sum, (lane - apart) % {{ subgroup }}u);
        if (member >= apart) sum += earlier;
    }
    {{ scalar }} before = subgroupShuffle(sum, (lane - 1u) % {{ subgroup }}u);
    sum = subgroupShuffle(sum, lane | {{ team - 1 }}u);
    return member > 0 ? before : 0;
{% else %}
    return 0;
{% endif %}
}

void main() {
    int member = LOCAL % {{ team }}, number = GROUP * {{ threads // team }} + LOCAL / {{ team }};
    bool live = number < {{ rows * parts }};
    number = min(number, {{ rows * parts - 1 }});
    int row = number {{ "/ " ~ parts if innermost else "% " ~ rows }}, part = number {{ "% " ~ parts if innermost else "/ " ~ rows }};
    precise {{ scalar }} carried[1];
    fetch_before(row, part, carried);
    for (int turn = 0; turn < {{ turns }}; turn++) {
        uint first = uint(part * {{ turns }} + turn) * {{ steps * team }}u + member;
        precise {{ scalar }} values[{{ steps }}][{{ width }}], sum = 0;
        // What lies past the end of the row only feeds sums that are past it too.
        [[unroll]] for (int i = 0; i < {{ steps }}; i++) fetch(row, int(min(first + i * {{ team }}, {{ vectors - 1 }}u)), values[i]);
        [[unroll]] for (int i = 0; i < {{ steps }}; i++) {
            [[unroll]] for (int lane = 1; lane < {{ width }}; lane++) values[i][lane] += values[i][lane - 1];
            precise {{ scalar }} total = values[i][{{ width - 1 }}], before = sum + team_scan(member, total);
            [[unroll]] for (int lane = 0; lane < {{ width }}; lane++) values[i][lane] = (values[i][lane] + before) + carried[0];
            sum += total;
            if (live && first + i * {{ team }} < {{ vectors }}u) finish(row, int(first) + i * {{ team }}, values[i]);
        }
        carried[0] += sum;
    }
}
