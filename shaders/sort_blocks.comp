{# Sorts each row as (key, position) pairs, by a bitonic network. No two pairs are equal, so it is stable.
   In a round, a thread takes the pairs whose slots differ in a few neighbouring bits, and does those bits' levels. #}
{% set held, stages = 2 ** held_bits, block.bit_length() - 1 %}
shared ivec2 pairs[{{ capacity }}];

// Where a slot lies, so that neighbouring threads meet different banks whichever bits they hold.
int spread(int slot) { return slot ^ slot >> {{ held_bits }} & 15; }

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

void order(inout ivec2 a, inout ivec2 b) {
    bool swaps = mix(b.x < a.x, b.y < a.y, a.x == b.x);
    ivec2 first = mix(a, b, bvec2(swaps));
    b = mix(b, a, bvec2(swaps)), a = first;
}

{# Orders the held pairs whose numbers differ in that bit, or with `mirrored` in all bits up to it. #}
{% macro level(bit, mirrored) %}
{% set half = 2 ** bit %}
{% for i in range(held) if i % (2 * half) < half %}
order(own{{ i }}, own{{ i + (2 * (half - i % half) - 1 if mirrored else half) }}){{ "" if loop.last else ", " }}
{%- endfor %}
{% endmacro %}
// The levels of the bits from `top` down, at most as many as a thread holds, of the merge into runs of 2^stage.
// A merge's first level pairs slots with their mirror images, so that every run rises.
void do_round(int stage, int top) {
    int low = max(top - {{ held_bits - 1 }}, 0), mirror = top + 1 == stage ? (1 << low) - 1 : 0;
    barrier();
    for (int thread = LOCAL; thread < {{ capacity // held }}; thread += {{ threads }}) {
        int first = thread >> low << low + {{ held_bits }} | thread & (1 << low) - 1;
{% for i in range(held) %}
        int at{{ i }} = spread(first{{ " ^ mirror" if i >= held // 2 }}) ^ spread({{ i }} << low);
        ivec2 own{{ i }} = pairs[at{{ i }}];
{% endfor %}
        if (stage <= {{ held_bits }}) { // all the merges that stay within a thread
{% for stage in range([held_bits, stages] | min) %}
{% for bit in range(stage, -1, -1) %}
            {{ level(bit, loop.first) }};
{% endfor %}
{% endfor %}
        } else {
            if (top + 1 == stage) {{ level(held_bits - 1, true) }};
            else if (top >= {{ held_bits - 1 }}) {{ level(held_bits - 1, false) }};
{% for bit in range(held_bits - 2, -1, -1) %}
            if (top >= {{ bit }}) {{ level(bit, false) }};
{% endfor %}
        }
{% for i in range(held) %}
        pairs[at{{ i }}] = own{{ i }};
{% endfor %}
    }
}

void main() {
    int row, position;
    for (int slot = LOCAL; slot < {{ capacity }}; slot += {{ threads }}) {
        bool exists = locate_slot(slot, row, position);
        pairs[spread(slot)] = ivec2(exists ? fetch(row * {{ length }} + position) : 0x7fffffff, position);
    }
    {{ unroll }} for (int stage = {{ [held_bits, stages] | min }}; stage <= {{ stages }}; stage++)
        {{ unroll }} for (int top = stage - 1; top >= 0; top -= {{ held_bits }}) do_round(stage, top);
    barrier();
    for (int slot = LOCAL; slot < {{ capacity }}; slot += {{ threads }}) {
        if (!locate_slot(slot, row, position)) continue;
        put(row * {{ length }} + position, pairs[spread(slot)].x);
        put((row + {{ rows }}) * {{ length }} + position, pairs[spread(slot)].y);
    }
}
