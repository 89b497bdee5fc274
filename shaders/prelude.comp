{# What every kernel starts with: extensions, its tensors, and the maths that it calls. #}
#version 450
#extension GL_EXT_control_flow_attributes : require
{% if subgroup %}
#extension GL_KHR_shader_subgroup_shuffle : require
{% endif %}
{% if "uint8_t" in types %}
#extension GL_EXT_shader_8bit_storage : require
{% endif %}
{% if "uint16_t" in types %}
#extension GL_EXT_shader_16bit_storage : require
{% endif %}
{% if buffers.by_address %}
#extension GL_EXT_buffer_reference : require
{% endif %}
{% if buffers.by_address or "u64vec2" in types %}
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
{% endif %}
{% if uses_matrices %}
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_vote : require
{% endif %}
{% if uses_matrices or uses_halves %}
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
{% endif %}
#extension GL_EXT_spirv_intrinsics : require
{% macro mode(capability, number, bits) %}spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [{{ capability }}], {{ number }}, {{ bits }});{% endmacro %}
{% if target.preserves_nan %}
{{ mode(4466, 4461, 32) }} // SignedZeroInfNanPreserve
{% endif %}
{% if uses_halves %}
{{ mode(4466, 4461, 16) }}
{{ mode(4467, 4462, 16) }} // RoundingModeRTE
{% endif %}
{% if uses_halves and target.half_subnormals %}
{{ mode(4464, 4459, 16) }} // DenormPreserve
{% endif %}

layout(local_size_x_id = 0) in;

layout(push_constant) uniform Launch {
    int first_group; // a long dispatch is cut into several
    int zero;        // which the driver cannot fold
{% if buffers.by_address %}
    uint64_t addresses[{{ buffers.nodes | length }}];
{% endif %}
} launch;

#define FUSES_FMA {{ target.fuses_fma | int }}
#define GROUP (launch.first_group + int(gl_WorkGroupID.x))
{% if subgroup %}
#define LOCAL int(gl_SubgroupID * {{ subgroup }}u + gl_SubgroupInvocationID)
{% else %}
#define LOCAL int(gl_LocalInvocationID.x)
{% endif %}

{% if buffers.by_address %}
{% for slot, type in buffers.types | sort %}
layout(buffer_reference, buffer_reference_align = {{ types[type] }}) {{ "" if slot in buffers.written else "restrict readonly " }}buffer T{{ slot }}_{{ type }} { {{ type }} items[]; };
{% endfor %}
{% else %}
{% for slot, type in buffers.types | sort %}
{# Drivers may take two views of one binding for different memory, unless they are decorated as Aliased. #}
{% set aliased = "spirv_decorate(20) " if buffers.types | selectattr(0, "eq", slot) | list | length > 1 else "" %}
layout(binding = {{ slot }}) {{ aliased if slot in buffers.written else "restrict readonly " }}buffer T{{ slot }}_{{ type }} { {{ type }} t{{ slot }}_{{ type }}[]; };
{% endfor %}
{% endif %}
{% for node in buffers.nodes %}
{% if node.op == "image" and loop.index0 in buffers.written %}
layout(binding = {{ loop.index0 }}, r32f) uniform writeonly image2DArray image{{ loop.index0 }};
{% elif node.op == "image" %}
layout(binding = {{ loop.index0 }}) uniform sampler2DArray image{{ loop.index0 }};
{% endif %}
{% endfor %}

{{ maths }}

{{ body }}
