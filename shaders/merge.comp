{# Merges neighbouring sorted runs of (key, position) pairs: each pair counts those before it in the other run. #}
ivec2 fetch(int at) {
    {{ fetch | indent }}
}

void put(int at, ivec2 pair) {
    {{ put | indent }}
}

void main() {
    int at = GROUP * {{ threads }} + LOCAL;
    if (at >= {{ count }}) return;
    uint position = uint(at) % {{ length }}u, other = position / {{ run }}u * {{ run }}u ^ {{ run }}u;
    int row = at - int(position), available = clamp({{ length }} - int(other), 0, {{ run }}), before = 0;
    ivec2 pair = fetch(at);
    for (int stride = {{ run }}; stride > 0; stride /= 2) {
        if (stride > available - before) continue;
        ivec2 probe = fetch(row + int(other) + before + stride - 1);
        if (probe.x < pair.x || (probe.x == pair.x && probe.y < pair.y)) before += stride;
    }
    put(row + int(position & ~{{ run }}u) + before, pair);
}
