// As many fused multiply-adds as the device can issue: independent chains, and no memory traffic.
#version 450
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x_id = 0) in;
layout(binding = 0) buffer Result { float result[]; };

const int CHAINS = 16;
const int STEPS = 8;
const int ROUNDS = 64;

void main() {
    float factor = 1.0 / float(gl_GlobalInvocationID.x + 2u), chains[CHAINS], total = 0.0;
    [[unroll]] for (int i = 0; i < CHAINS; i++) chains[i] = float(i);
    for (int turn = 0; turn < ROUNDS; turn++)
        [[unroll]] for (int i = 0; i < CHAINS * STEPS; i++)
            chains[i % CHAINS] = fma(chains[i % CHAINS], factor, 1.0);
    [[unroll]] for (int i = 0; i < CHAINS; i++) total += chains[i];
    result[gl_GlobalInvocationID.x] = total;
}
