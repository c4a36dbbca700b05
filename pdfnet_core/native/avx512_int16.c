#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512vnni,avx2,fma"))), \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512vnni,avx2,fma")
#endif

#define FIXED 1
#define LANES 16
#define TILE_ROWS 12
#define SIMD(name) _mm512_##name
#define vmax(a, b) ((vec)_mm512_max_ps(a, b))
#define DOT_ADD "vpdpwssd %[a], %[b], %[sum]"
#define BYTE_DOT_ADD "vpdpbusd %[b], %[a], %[sum]"
#define first_sum(start) (start)
#define last_sum(sum, start) (sum)
typedef __m512i integers;

#include "network.h"
#include "vector.h"

#include "encode_kernels.h"

void avx512_int16_encode(const Network *n, const Task *task, float *scratch)
{
    encode(n, task, scratch);
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
