/* Included once by each instruction set's file, which sets LANES and TILE_ROWS. */
#include "vector.h"

#include "step_kernels.h"

#define KERNELS(name) {name, step_forward, step_backward, step_moments, step_join, step_pool}
