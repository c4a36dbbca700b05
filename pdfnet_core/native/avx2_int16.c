#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define FIXED 1
#define LANES 8
#define TILE_ROWS 6
#define SIMD(name) _mm256_##name
#define vmax(a, b) ((vec)_mm256_max_ps(a, b))
#define DOT_ADD "vpmaddwd %[a], %[b], %[spare]; vpaddd %[spare], %[sum], %[sum]"
/* One block's products are added in 16 bits, which saturate rather than wrap. */
#define BYTE_DOT_ADD "vpmaddubsw %[b], %[a], %[spare]; vpaddsw %[spare], %[sum], %[sum]"
#define first_sum(start) splat(0)
#define last_sum(sum, start) \
    ((vec)((ivec)(start) + (ivec)_mm256_madd_epi16((integers)(sum), _mm256_set1_epi16(1))))
typedef __m256i integers;

#include "network.h"
#include "vector.h"

#include "encode_kernels.h"

void avx2_int16_encode(const Network *n, const Task *task, float *scratch)
{
    encode(n, task, scratch);
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
