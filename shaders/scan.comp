{# Running sums. Each member of a team sums a run of its row, and then learns the total of the runs before it. #}
{% set teams = threads // team %}
shared {{ scalar }} totals[{{ threads }}];

void fetch(int row, int vector, out {{ scalar }} values[{{ width }}]) {
    {{ fetch | indent }}
}

void finish(int row, int vector, {{ scalar }} values[{{ width }}]) {
    {{ finish | indent }}
}

void main() {
    int member = LOCAL {{ "% " ~ team if innermost else "/ " ~ teams }};
    int row = GROUP * {{ teams }} + LOCAL {{ "/ " ~ team if innermost else "% " ~ teams }};
    {{ scalar }} values[{{ run }}][{{ width }}], sum = 0;
    [[unroll]] for (int i = 0; i < {{ run }}; i++) {
        // What lies past the end of the row only feeds sums that are past it too.
        fetch(min(row, {{ rows - 1 }}), min(member * {{ run }} + i, {{ vectors - 1 }}), values[i]);
        [[unroll]] for (int lane = 0; lane < {{ width }}; lane++) values[i][lane] = sum += values[i][lane];
    }
    {{ scalar }} before = 0;
{% if team > 1 %}
{% set stride = 1 if innermost else teams %}
    totals[LOCAL] = sum;
    barrier();
    for (int apart = 1; apart < {{ team }}; apart *= 2) {
        if (member >= apart) sum += totals[LOCAL - apart * {{ stride }}];
        barrier();
        totals[LOCAL] = sum;
        barrier();
    }
    if (member > 0) before = totals[LOCAL - {{ stride }}];
{% endif %}
    [[unroll]] for (int i = 0; i < {{ run }}; i++) {
        [[unroll]] for (int lane = 0; lane < {{ width }}; lane++) values[i][lane] += before;
        if (row < {{ rows }} && member * {{ run }} + i < {{ vectors }}) finish(row, member * {{ run }} + i, values[i]);
    }
}
