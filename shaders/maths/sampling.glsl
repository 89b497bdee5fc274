// A sampler may do anything with a coordinate that is not finite.
float tpx_sample(sampler2DArray image, float u, float v, int layer) {
    float value = textureLod(image, vec3(clamp(vec2(u, v), 0.0, 1.0), layer), 0.0).x;
    return tpx_isnan(u) || tpx_isnan(v) ? TPX_NAN : value;
}
