// Subgroups of 32 lanes and their matrix units, as shaders/lanes.comp describes them, in shared memory.
// lavapipe runs a workgroup's vectors in turn, each as far as its next barrier(), wherever that is. So a
// barrier() keeps one subgroup in step, and the others may be anywhere.
#define LANE (gl_LocalInvocationIndex & 31u)
#define FIRST_LANE (gl_LocalInvocationIndex & ~31u)
#define Matrix float[8]

shared uint exchanged[gl_WorkGroupSize.x], arrivals;
shared float lefts[gl_WorkGroupSize.x][8], rights[gl_WorkGroupSize.x][8];
uint meetings = 0u;

void emulated_barrier() {
    meetings += gl_WorkGroupSize.x;
    atomicAdd(arrivals, 1u);
    bool met = false;
    for (int turn = 0; turn < 1000000 && !met; turn++) {
        barrier();
        met = atomicAdd(arrivals, 0u) >= meetings;
        barrier();
    }
}

void emulated_subgroupBarrier() { barrier(); }

void publish(uint x) {
    barrier();
    exchanged[gl_LocalInvocationIndex] = x;
    barrier();
}

uint emulated_subgroupShuffle(uint x, uint lane) {
    publish(x);
    return exchanged[FIRST_LANE + lane];
}
int emulated_subgroupShuffle(int x, uint lane) { return int(emulated_subgroupShuffle(uint(x), lane)); }
bool emulated_subgroupShuffle(bool x, uint lane) { return emulated_subgroupShuffle(uint(x), lane) != 0u; }
float emulated_subgroupShuffle(float x, uint lane) { return uintBitsToFloat(emulated_subgroupShuffle(floatBitsToUint(x), lane)); }
#define emulated_subgroupShuffleXor(x, mask) emulated_subgroupShuffle(x, LANE ^ (mask))

uint emulated_subgroupMax(uint x) {
    publish(x);
    [[dont_unroll]] for (uint lane = 0u; lane < 32u; lane++) x = max(x, exchanged[FIRST_LANE + lane]);
    return x;
}
#define emulated_subgroupAny(x) (emulated_subgroupMax(uint(x)) != 0u)
#define emulated_subgroupAll(x) (!emulated_subgroupAny(!(x)))

uvec4 emulated_subgroupBallot(bool x) {
    publish(uint(x) << LANE);
    uint bits = 0u;
    [[dont_unroll]] for (uint lane = 0u; lane < 32u; lane++) bits |= exchanged[FIRST_LANE + lane];
    return uvec4(bits, 0u, 0u, 0u);
}
#define emulated_subgroupBallotBitCount(bits) uint(bitCount(bits.x))
#define emulated_subgroupBallotFindLSB(bits) uint(findLSB(bits.x))

uint row_of(int e) { return LANE / 4u + uint(e / 4 * 8); }
uint column_of(int e) { return LANE % 4u * 2u + uint(e % 2 + e / 2 % 2 * 8); }

Matrix filled(float x) { return Matrix(x, x, x, x, x, x, x, x); }

Matrix added(Matrix a, Matrix b) {
    for (int e = 0; e < 8; e++) a[e] += b[e];
    return a;
}

Matrix emulated_coopMatMulAdd(Matrix left, Matrix right, Matrix sums) {
    barrier();
    for (int e = 0; e < 8; e++) {
        // The driver drops a conversion to f16 and back, unless something that it cannot know lies between.
        vec2 halves = unpackHalf2x16(packHalf2x16(vec2(left[e], right[e])) | arrivals >> 31);
        lefts[gl_LocalInvocationIndex][e] = halves.x, rights[gl_LocalInvocationIndex][e] = halves.y;
    }
    barrier();
    [[dont_unroll]] for (uint term = 0u; term < 16u; term++) {
        for (int e = 0; e < 8; e++) {
            uint row = row_of(e), column = column_of(e), quad = term / 4u;
            sums[e] += lefts[FIRST_LANE + row % 8u * 4u + quad][row / 8u * 4u + term % 4u]
                * rights[FIRST_LANE + column % 8u * 4u + quad][column / 8u * 4u + term % 4u];
        }
    }
    return sums;
}

#define emulated_coopMatStore(sums, cells, first, pitch, order) for (int e = 0; e < 8; e++) \
    cells[first + row_of(e) * pitch + column_of(e) / 4u][column_of(e) % 4u] = floatBitsToUint(sums[e])
