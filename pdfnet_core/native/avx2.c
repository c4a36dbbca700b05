#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define LANES 8
#define TILE_ROWS 6
#define vmax(a, b) ((vec)_mm256_max_ps(a, b))
#define permute(v, order) ((vec)_mm256_permutevar8x32_ps(v, (__m256i)(order)))
#include "all_kernels.h"

const Kernels avx2_kernels = KERNELS("avx2");

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
