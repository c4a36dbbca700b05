/* Stands in for avx512_int16.c: the same vector width, with each instruction as two of AVX2's. */
#include <immintrin.h>

#pragma GCC target("avx2")

#define FIXED 1
#define LANES 16
#define TILE_ROWS 12
#define SIMD(name) wide_##name
#define first_sum(start) (start)
#define last_sum(sum, start) (sum)
typedef long long integers __attribute__((vector_size(64)));

#define IN_HALVES(name)                                                          \
    static integers wide_##name(integers a, integers b)                          \
    {                                                                            \
        union { integers whole; __m256i halves[2]; } x = {a}, y = {b};           \
        for (int i = 0; i < 2; i++) x.halves[i] = _mm256_##name(x.halves[i], y.halves[i]); \
        return x.whole;                                                          \
    }

IN_HALVES(add_epi16) IN_HALVES(min_epi16) IN_HALVES(max_epi16) IN_HALVES(avg_epu16)
IN_HALVES(add_epi32) IN_HALVES(min_epi32) IN_HALVES(max_epi32)
IN_HALVES(madd_epi16) IN_HALVES(mullo_epi16) IN_HALVES(mulhrs_epi16)
IN_HALVES(packus_epi16)

static integers wide_dpbusd(integers sums, integers features, integers weights)
{
    for (int i = 0; i < 64; i++)
        ((int *)&sums)[i / 4] += ((unsigned char *)&features)[i] * ((signed char *)&weights)[i];
    return sums;
}

#include "network.h"
#include "vector.h"

#include "encode_kernels.h"

void wide_int16_encode(const Network *n, const Task *task, float *scratch)
{
    encode(n, task, scratch);
}
