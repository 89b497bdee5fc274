{# A product with no shared memory and no barrier. Each lane loads its own columns and a few of the
   subgroup's rows, and gets the other rows from the other lanes. #}
{% import "product_common.comp" as common %}
{% import "product_ending.comp" as ending %}
{% set a, b = sides %}
{% set own = tiling.rows // subgroup %}
#define Quad {{ "vec4" if scalar == "float" else "ivec4" }}
#define EACH(i, n) [[unroll]] for (int i = 0; i < n; i++)

{{ common.declarations(problem, tiling) }}
{{ ending.definitions(problem, tiling, scalar, width, epilogue, 1) }}
{% for side in sides %}
Quad[{{ side.count }}] fetch_{{ side.name }}(int free, int tile) {
    {{ side.fetch | indent }}
}

{% endfor %}
{% set span = flush or tiles %}
void main() {
    place();
    int lane = int(gl_SubgroupInvocationID), column = first_b + LOCAL * {{ tiling.unit_columns }};
    {{ scalar }} totals[{{ tiling.rows * tiling.unit_columns }}];
    [[dont_unroll]] for (int first = 0; first < {{ tiles }}; first += {{ span }}) {
        {{ scalar }} sums[{{ tiling.rows }}][{{ tiling.unit_columns }}];
        EACH(i, {{ tiling.rows }}) EACH(j, {{ tiling.unit_columns }}) sums[i][j] = 0;
        [[dont_unroll]] for (int step = first; step < min(first + {{ span }}, {{ tiles }}); step++) {
            int tile = split * {{ tiles }} + step;
            Quad a[{{ own }}], b[] = fetch_b(int(uint(column) / {{ b.count }}u), tile);
            EACH(i, {{ own }}) a[i] = fetch_a(first_a + i * {{ subgroup }} + lane, tile)[0];
            EACH(i, {{ own }}) EACH(other, {{ subgroup }}) EACH(k, 4) {
                {{ scalar }} shared_value = subgroupShuffle(a[i][k], other);
                EACH(j, {{ tiling.unit_columns }}) sums[i * {{ subgroup }} + other][j] += shared_value * b[j][k];
            }
        }
        EACH(i, {{ tiling.rows }}) EACH(j, {{ tiling.unit_columns }})
            totals[i * {{ tiling.unit_columns }} + j] = sums[i][j]{{ " + (first > 0 ? totals[i * %d + j] : 0)" % tiling.unit_columns if flush }};
    }
{% set strips = tiling.unit_columns // width %}
    [[dont_unroll]] for (int at = 0; at < {{ tiling.rows * strips }}; at++) {
        Strip s = { first_a + at / {{ strips }}, column / {{ width }} + at % {{ strips }}, true, {{ scalar }}[]({% for j in range(width) %}{{ ", " if j }}totals[at * {{ width }} + {{ j }}]{% endfor %}) };
        finish(Strip[](s));
    }
}
