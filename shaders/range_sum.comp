{# Sums ranges of rows. The tree holds the rows, then the sums of every `fan` of them, and so on, so any
   range takes few additions. #}
{{ scalar }} fetch_tree(int at) {
    {{ fetch_tree | indent }}
}

int fetch_bound(int at) {
    {{ fetch_bound | indent }}
}

void put(int at, {{ scalar }} total) {
    {{ put | indent }}
}

void main() {
    int at = GROUP * {{ threads }} + LOCAL;
    if (at >= {{ count }}) return;
    int column = at % {{ width }}, low = fetch_bound(at / {{ width }}), high = fetch_bound(at / {{ width }} + 1);
    {{ scalar }} total = 0;
{% for start in starts %}
{% set whole = "true" if loop.last else "%s %% %d != 0" %}
    for (int i = 0; i < {{ fan }} && low < high && {{ "true" if loop.last else whole % ("low", fan) }}; i++) total += fetch_tree(({{ start }} + low++) * {{ width }} + column);
{% if not loop.last %}
    for (int i = 0; i < {{ fan }} && low < high && {{ whole % ("high", fan) }}; i++) total += fetch_tree(({{ start }} + --high) * {{ width }} + column);
    low /= {{ fan }}, high /= {{ fan }};
{% endif %}
{% endfor %}
    put(at, total);
}
