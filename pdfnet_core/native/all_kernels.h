/* Included once by each instruction set's file, which sets LANES and TILE_ROWS. */
#include "network.h"
#include "vector.h"

#include "decode_kernels.h"
#include "encode_kernels.h"

#include "stored.h"

#include "joint_kernels.h"
#include "step_kernels.h"
#include "tally_kernels.h"

#define KERNELS(name)                                                                       \
    {name, encode, decode, step_convolve, step_patches, step_join, step_moments, step_pool, \
     step_tally}
