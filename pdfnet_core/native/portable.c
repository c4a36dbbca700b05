/* 128-bit vectors: NEON on 64-bit Arm, which always has it, and whatever the compiler makes of
 * them elsewhere. */
#define LANES 4

#ifdef __aarch64__
#include <arm_neon.h>
#define NAME "neon"
#define TILE_ROWS 12
#define vmax(a, b) ((vec)vmaxq_f32(a, b))
#define permute(v, order) \
    ((vec)vqtbl1q_u8((uint8x16_t)(v), (uint8x16_t)((order) * 0x04040404 + 0x03020100)))
#else
#define NAME "portable"
#define TILE_ROWS 6
#endif

#include "all_kernels.h"

const Kernels portable_kernels = KERNELS(NAME);
