{# Sums ranges of rows. These are the leaves of a tree, whose branches hold the sums of every `fan` of them,
   then of every `fan` of those, and so on, so any range takes few additions. #}
{{ scalar }} totals[{{ run }}][{{ width }}];
int member;

{% for name, body in fetches.items() %}
void fetch_{{ name }}(int row, int vector, out {{ scalar }} values[{{ width }}]) {
    {{ body | indent }}
}

void add_{{ name }}(int row) {
    [[unroll]] for (int i = 0; i < {{ run }}; i++) {
        {{ scalar }} values[{{ width }}];
        fetch_{{ name }}(row, min(i * {{ team }} + member, {{ vectors - 1 }}), values);
        [[unroll]] for (int lane = 0; lane < {{ width }}; lane++) totals[i][lane] += values[lane];
    }
}

{% endfor %}
int fetch_bound(int at) {
    {{ fetch_bound | indent }}
}

void finish(int row, int vector, {{ scalar }} values[{{ width }}]) {
    {{ finish | indent }}
}

void main() {
    int thread = GROUP * {{ threads }} + LOCAL, range = thread / {{ team }};
    if (range >= {{ ranges }}) return;
    member = thread % {{ team }};
    [[unroll]] for (int i = 0; i < {{ run * width }}; i++) totals[i / {{ width }}][i % {{ width }}] = 0;
    int low = fetch_bound(range), high = fetch_bound(range + 1);
{% for start in [0] + starts | list %}
    {
        // What no whole branch covers lies at the two ends.
        int head = {{ "high - low" if loop.last else "min(-low & %d, high - low)" % (fan - 1) }};
        int ends = min(head + (high & {{ fan - 1 }}), high - low);
        [[dont_unroll]] for (int i = 0; i < min(ends, {{ 2 * fan }}); i++)
            add_{{ "leaf" if loop.first else "branch" }}({{ start }} + (i < head ? low + i : high - ends + i));
        high /= {{ fan }}, low = min((low + {{ fan - 1 }}) / {{ fan }}, high);
    }
{% endfor %}
    [[unroll]] for (int i = 0; i < {{ run }}; i++)
        if (i * {{ team }} + member < {{ vectors }}) finish(range, i * {{ team }} + member, totals[i]);
}
