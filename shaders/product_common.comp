{# What the product kernels share: placing the workgroup, and fetching tiles a step ahead. #}
{% macro declarations(problem, tiling) %}
int batch, split, first_a, first_b; // first_a is the tile's first row, first_b its first column

{% set down = (problem.rows + tiling.rows - 1) // tiling.rows %}
{% set along = (problem.columns + tiling.columns - 1) // tiling.columns %}
{% set band = [down, 8] | min %}
// Workgroups sweep bands of tiles, so that those running together share operands in the cache.
void place() {
    uint tile = uint(GROUP) % {{ down * along }}u, layer = uint(GROUP) / {{ down * along }}u;
    uint band = tile / {{ band * along }}u, inside = tile % {{ band * along }}u;
    uint height = {{ "%du" % band if down % band == 0 else "min(%du, %du - band * %du)" % (band, down, band) }};
    first_a = int(band * {{ band }}u + inside % height) * {{ tiling.rows }};
    first_b = int(inside / height) * {{ tiling.columns }};
    split = int(layer % {{ tiling.splits }}u);
    batch = int(layer / {{ tiling.splits }}u);
}
{% endmacro %}

{# Runs the caller's lines for each of this thread's items of an operand's tile, with `free` and `term`
   counted in fetches. Neighbouring threads take neighbouring memory. #}
{% macro each_item(side, tiling, threads) %}
{% set count = side.extent * tiling.depth // side.width %}
{% set run = [tiling.depth // side.width, 8] | min if side.along_depth else side.extent // side.width %}
[[unroll]] for (int item = 0; item < {{ items(side, tiling, threads) }}; item++) {
    uvec2 parts = uvec2(LOCAL & {{ threads - 1 }}, item * {{ threads }}); // their bits do not overlap, so the items' places differ by constants
{% if side.along_depth %}
    ivec2 frees = ivec2(parts / {{ run }}u % {{ side.extent }}u), terms = ivec2(parts % {{ run }}u + parts / {{ run * side.extent }}u * {{ run }}u);
{% else %}
    ivec2 frees = ivec2(parts % {{ run }}u), terms = ivec2(parts / {{ run }}u);
{% endif %}
    int free = frees.x + frees.y, term = terms.x + terms.y;
{% if side.along_depth and tiling.matrix and run * side.width < 64 %}
{% set apart = 4 if run * side.width == 32 else 2 %}
    free = free & ~7 | (free * {{ apart }} & 7) | (free & 7) / {{ 8 // apart }}; // rows that are stashed together take different banks
{% endif %}
{% if count % threads %}
    if (parts.x + parts.y >= {{ count }}u) continue;
{% endif %}
    {{ caller() | trim | indent }}
}
{% endmacro %}

{% macro items(side, tiling, threads) %}{{ (side.extent * tiling.depth // side.width + threads - 1) // threads }}{% endmacro %}

{% macro fetching(sides, tiling, threads, fetched_type) %}
{% for side in sides %}
{{ fetched_type(side) }} fetch_{{ side.name }}(int free, int tile, int term) {
    {{ side.fetch | indent }}
}

{{ fetched_type(side) }} ahead_{{ side.name }}[{{ items(side, tiling, threads) }}];
{% endfor %}

void fetch(int tile) {
{% for side in sides %}
{% filter indent(first=true) %}
{% call each_item(side, tiling, threads) %}
ahead_{{ side.name }}[item] = fetch_{{ side.name }}(first_{{ side.name }}{{ "" if side.along_depth else " / %d" % side.width }} + free, tile, term);
{% endcall %}
{% endfilter %}
{% endfor %}
}
{% endmacro %}

{# The loop over the depth. `stash(stage)` moves the fetched tile to shared memory, `multiply(stage)`
   consumes it, and `flush()` adds the accumulators to the totals. #}
{% macro main_loop(tiling, tiles, flush) %}
    fetch(split * {{ tiles }});
    stash(0);
    barrier();
    [[dont_unroll]] for (int step = 1; step < {{ tiles }}; step++) {
        fetch(split * {{ tiles }} + step);
        multiply({{ "(step - 1) & 1" if tiling.stages == 2 else 0 }});
{% if flush %}
        {{ "if (uint(step) %% %du == 0u) " % flush if flush > 1 }}flush();
{% endif %}
{% if tiling.stages == 1 %}
        barrier();
{% endif %}
        stash({{ "step & 1" if tiling.stages == 2 else 0 }});
        barrier();
    }
    multiply({{ (tiles - 1) % tiling.stages }});
{% if flush %}
    flush();
{% endif %}
{% endmacro %}
