{# A product's epilogue. A thread has `turns` strips of `width` results, and finishes `together` of them at a time. #}
{% macro together(turns, width, target) %}{{ 1 if target.software else [turns, 4 if width == 4 else 8] | min }}{% endmacro %}

{% macro definitions(problem, tiling, scalar, width, epilogue, together) %}
struct Strip {
    int row, strip;
    bool mine;
    {{ scalar }} result[{{ width }}];
};
struct Ending { {{ epilogue.fields }} };

void conclude(int row, int strip, {{ scalar }} result[{{ width }}], out Ending ending) {
    {{ epilogue.compute | indent }}
}

void store(int row, int strip, Ending ending) {
    {{ epilogue.store | indent }}
}

#define EACH_TURN [[unroll]] for (int turn = 0; turn < {{ together }}; turn++)
#define EACH_LANE [[unroll]] for (int lane = 0; lane < {{ width }}; lane++)

// A strip that is past the edge becomes the last one, but not this thread's.
void keep_inside(inout Strip s) {
{% if problem.rows % tiling.rows %}
    s.mine = s.mine && s.row < {{ problem.rows }}, s.row = min(s.row, {{ problem.rows - 1 }});
{% endif %}
{% if problem.columns % tiling.columns %}
    s.mine = s.mine && s.strip < {{ problem.columns // width }}, s.strip = min(s.strip, {{ problem.columns // width - 1 }});
{% endif %}
}

// No store and no branch lies between the strips' loads, so their latencies overlap.
void finish(Strip strips[{{ together }}]) {
    bool any_mine = false;
    EACH_TURN keep_inside(strips[turn]), any_mine = any_mine || strips[turn].mine;
    if (!any_mine) return;
    Ending endings[{{ together }}];
    EACH_TURN conclude(strips[turn].row, strips[turn].strip, strips[turn].result, endings[turn]);
    EACH_TURN if (strips[turn].mine) store(strips[turn].row, strips[turn].strip, endings[turn]);
}
{% endmacro %}
