{# A team of threads shares a bundle of rows. Its members lie `stride` apart in the workgroup, and
   `shuffling` of them lie in one subgroup. Every member ends with the same bits. #}
{% set parts = layout.team // shuffling %}
{% macro butterfly(lanes) %}
    [[unroll]] for (uint apart = {{ stride }}u; apart < {{ stride * lanes }}u; apart *= 2u) {
        b = subgroupShuffleXor(a, apart);
        a = CODE;
    }
{% endmacro %}
{% if parts > 1 %}
{% for type in combiners | map(attribute="type") | unique %}
shared {{ type }} partial_{{ type }}[{{ parts * layout.teams }}];
{% endfor %}
{% endif %}
int team, member;

{% for combiner in combiners %}
{{ combiner.type }} {{ combiner.name }}({{ combiner.type }} a) {
    {{ combiner.type }} b;
{% if shuffling > 1 %}
{{ butterfly(shuffling) | replace("CODE", combiner.code) -}}
{% endif %}
{% if parts > 1 %}
{% set partial = "partial_" ~ combiner.type %}
{% set left = [parts, 8 * shuffling] | min %}
    int part = member / {{ shuffling }}, lane = member % {{ shuffling }};
    barrier();
    if (lane == 0) {{ partial }}[part * {{ layout.teams }} + team] = a;
    barrier();
{% if left < parts %}
    for (int apart = {{ parts // 2 }}; apart >= {{ left }}; apart /= 2) {
        if (lane == 0 && part < apart) {
            b = {{ partial }}[(part + apart) * {{ layout.teams }} + team];
            a = {{ combiner.code }};
            {{ partial }}[part * {{ layout.teams }} + team] = a;
        }
        barrier();
    }
{% endif %}
    a = {{ partial }}[lane % {{ left }} * {{ layout.teams }} + team];
    [[unroll]] for (int next = {{ shuffling }}; next < {{ left }}; next += {{ shuffling }}) {
        b = {{ partial }}[(next + lane) * {{ layout.teams }} + team];
        a = {{ combiner.code }};
    }
{% if shuffling > 1 %}
{{ butterfly([shuffling, left] | min) | replace("CODE", combiner.code) -}}
{% endif %}
{% endif %}
    return a;
}

{% endfor %}
void main() {
    team = LOCAL {{ "% " ~ layout.teams if layout.across else "/ " ~ layout.team }};
    member = LOCAL {{ "/ " ~ layout.teams if layout.across else "% " ~ layout.team }};
    bool live = GROUP * {{ layout.teams }} + team < {{ bundles }};
    int bundle = min(GROUP * {{ layout.teams }} + team, {{ bundles - 1 }});
    {{ body | indent }}
}
