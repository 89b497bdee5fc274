{# Phases hand their results on through `held`, in which a tensor has only this workgroup's rows. #}
shared uvec4 held[{{ vectors }}];

void main() {
    // A last tile that would overhang overlaps the one before it instead, and writes the same values there.
    int tile = GROUP, first = min(tile * {{ chain.tile_rows }}, {{ chain.rows - chain.tile_rows }});
{% for kind, body in phases %}

    // {{ kind }}
    {{ body | indent }}
{% if not loop.last %}
    barrier();
{% endif %}
{% endfor %}
}
