#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx2,fma")
#endif

#define LANES 16
#define TILE_ROWS 12
#define vmax(a, b) ((vec)_mm512_max_ps(a, b))
#define permute(v, order) ((vec)_mm512_permutexvar_ps((__m512i)(order), v))
#include "all_kernels.h"

const Kernels avx512_kernels = KERNELS("avx512");

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
