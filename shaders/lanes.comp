{# What the kernels share that build a matrix unit's operands in registers.

   Vulkan does not say which lane holds which element of a matrix. These rely on one layout, and run only
   where a self-test has confirmed it: of a 16×16 matrix, lane 4·pair + quad holds rows `pair` and `pair` + 8,
   and in each of them columns 2·quad, 2·quad + 1, 2·quad + 8 and 2·quad + 9. Since terms may come in any
   order, a lane takes four neighbouring terms for those. #}
#define Left coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator>
#define EACH(i, n) [[unroll]] for (int i = 0; i < n; i++)
#define FILL(matrix, words) EACH(e, 8) matrix[e] = unpackFloat2x16(words[e / 2])[e % 2]

// Always taken. In straight code the driver puts off every addition to the sums until after the last
// multiplication, which doubles the registers that they need.
#define FENCE(n) [[dont_flatten]] if (launch.zero != n + 1)

