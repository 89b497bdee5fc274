{# Sorts each row as (key, position) pairs, by a bitonic network. No two pairs are equal, so it is stable. #}
shared ivec2 pairs[{{ capacity }}];

int fetch(int at) {
    {{ fetch | indent }}
}

void put(int at, int value) {
    {{ put | indent }}
}

// The row and the position of a slot of shared memory; false for the slots that only fill up a block.
bool locate_slot(int slot, out int row, out int position) {
    row = GROUP * {{ capacity // block }} + slot / {{ block }};
    position = slot % {{ block }};
    return row < {{ rows }} && position < {{ length }};
}

void main() {
    int row, position;
    for (int slot = LOCAL; slot < {{ capacity }}; slot += {{ threads }}) {
        bool exists = locate_slot(slot, row, position);
        pairs[slot] = ivec2(exists ? fetch(row * {{ length }} + position) : 0x7fffffff, position);
    }
    for (int size = 2; size <= {{ block }}; size *= 2) {
        for (int apart = size / 2; apart > 0; apart /= 2) {
            barrier();
            for (int i = LOCAL; i < {{ capacity // 2 }}; i += {{ threads }}) {
                int low = 2 * i - (i & (apart - 1)), high = low ^ (2 * apart == size ? size - 1 : apart);
                ivec2 a = pairs[low], b = pairs[high];
                if (b.x < a.x || (b.x == a.x && b.y < a.y)) {
                    pairs[low] = b;
                    pairs[high] = a;
                }
            }
        }
    }
    barrier();
    for (int slot = LOCAL; slot < {{ capacity }}; slot += {{ threads }}) {
        if (!locate_slot(slot, row, position)) continue;
        put(row * {{ length }} + position, pairs[slot].x);
        put((row + {{ rows }}) * {{ length }} + position, pairs[slot].y);
    }
}
