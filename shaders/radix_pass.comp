{# One stable pass of a radix sort. A workgroup orders a tile of pairs by one digit in shared memory, so that
   it can store each digit's pairs side by side. Each team ranks a stretch of the tile, a pair a member at a time. #}
{% set team, teams, held = tile %}
{% set counts = teams * digits %}
{% set team_barrier = "subgroupBarrier()" if subgroup else "barrier()" %}
// First, for each team and digit, a count and the members that hold it now. Later, one plane of the tile.
shared int space[{{ [2 * counts, tile.size] | max }}];
shared int slot_to_place[{{ digits }}];

{% for name, body in fetches.items() %}
int fetch_{{ name }}(int at) {
    {{ body | indent }}
}

{% endfor %}
void put(int at, int value) {
    {{ put | indent }}
}

int digit_of(int key) { return (key ^ 0x80000000) >> {{ shift }} & {{ digits - 1 }}; }

void main() {
    int member = LOCAL % {{ team }}, own = LOCAL / {{ team }} * {{ digits }};
    int row_start = GROUP / {{ tiles }} * {{ length }}, tile_start = GROUP % {{ tiles }} * {{ tile.size }};
    int first = tile_start + LOCAL / {{ team }} * {{ team * held }} + member;
    int keys[{{ held }}], slots[{{ held }}];
    {{ unroll }} for (int i = 0; i < {{ held }}; i++) {
        keys[i] = fetch_key(row_start + min(first + i * {{ team }}, {{ length - 1 }}));
        if (first + i * {{ team }} >= {{ length }}) keys[i] = 0x7fffffff; // which comes last in the tile
    }
    for (int i = LOCAL; i < {{ 2 * counts }}; i += {{ threads }}) space[i] = 0;
    barrier();

    {{ unroll }} for (int i = 0; i < {{ held }}; i++) {
        int count = own + digit_of(keys[i]), holders = count + {{ counts }};
        atomicOr(space[holders], 1 << member);
        {{ team_barrier }};
        uint peers = uint(space[holders]);
        slots[i] = space[count] + bitCount(peers & (1u << member) - 1u);
        {{ team_barrier }};
        if (peers >> member == 1u) space[count] = slots[i] + 1, space[holders] = 0;
        {{ team_barrier }};
    }
    barrier();
    for (int digit = LOCAL; digit < {{ digits }}; digit += {{ threads }}) {
        int slot = fetch_first(GROUP * {{ digits }} + digit);
        slot_to_place[digit] = fetch_first(({{ rows * tiles }} + GROUP) * {{ digits }} + digit) - slot;
        {{ unroll }} for (int other = 0; other < {{ counts }}; other += {{ digits }}) {
            int count = space[other + digit];
            space[other + digit] = slot;
            slot += count;
        }
    }
    barrier();
    {{ unroll }} for (int i = 0; i < {{ held }}; i++) slots[i] += space[own + digit_of(keys[i])];
    barrier();

    int positions[{{ held }}], places[{{ held }}];
    {{ unroll }} for (int i = 0; i < {{ held }}; i++) {
        space[slots[i]] = keys[i];
        positions[i] = fetch_position(row_start + min(first + i * {{ team }}, {{ length - 1 }}));
    }
    barrier();
    {{ unroll }} for (int i = 0; i < {{ held }}; i++) {
        int slot = i * {{ threads }} + LOCAL, key = space[slot];
        places[i] = row_start + slot_to_place[digit_of(key)] + slot;
        if (tile_start + slot < {{ length }}) put(places[i], key);
    }
    barrier();
    {{ unroll }} for (int i = 0; i < {{ held }}; i++) space[slots[i]] = positions[i];
    barrier();
    {{ unroll }} for (int i = 0; i < {{ held }}; i++) {
        int slot = i * {{ threads }} + LOCAL;
        if (tile_start + slot < {{ length }}) put({{ plane }} + places[i], space[slot]);
    }
}
