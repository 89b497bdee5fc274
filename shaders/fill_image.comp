{# Puts a tensor into an image. A driver's own copy takes ten times as long on some GPUs. #}
float fetch(int at) {
    {{ fetch | indent }}
}

void main() {
    // Patches of threads suit both the rows of the tensor and the tiles of the image.
    int x = GROUP % {{ across }} * {{ patch_width }} + LOCAL % {{ patch_width }};
    int y = GROUP / {{ across }} % {{ down }} * {{ threads // patch_width }} + LOCAL / {{ patch_width }};
    int layer = GROUP / {{ across * down }};
    if (x < {{ width }} && y < {{ height }})
        imageStore(image{{ slot }}, ivec3(x, y, layer), vec4(fetch((layer * {{ height }} + y) * {{ width }} + x)));
}
