/* What each instruction set provides. Features lie in blocks of WIDTH channels a pixel. */
#ifndef PDFNET_KERNELS_H
#define PDFNET_KERNELS_H

#include <stddef.h>
#include <stdint.h>

enum { WIDTH = 32, TAPS = 9, MAX_DILATION = 3 };

static inline int imin(int a, int b) { return a < b ? a : b; }
static inline int imax(int a, int b) { return a > b ? a : b; }

/* One convolution of a training step, over the images first..last of a batch.
 *
 * Activations are never stored. The input is gate(input * scale + shift), where the gate zeroes
 * what does not exceed the floor. Likewise the output's gradient is given before its batch norm's
 * share: a * output_grad + b * output + c. */
typedef struct {
    int blocks, images, height, width, first, last;
    int dilation;              /* 0 for a 1x1 convolution, which mixes all blocks into one */
    int accumulate;            /* add to input_grad instead of replacing it */
    const float *input;        /* [blocks][images][height][width][WIDTH] */
    const float *activation;   /* [blocks][scale, shift, floor][WIDTH] */
    const float *weight;       /* [blocks][TAPS or WIDTH][WIDTH] */
    float *output;
    const float *output_grad;
    const float *norm_grad;    /* [output blocks][a, b, c][WIDTH] */
    float *input_grad, *weight_grad;
    double *sums;              /* [blocks][2][WIDTH]: of v and v * z, where forward v = z = output,
                                  and backward v = input_grad and z = input */
    float *scratch;
} Step;

enum { STEP_TILE = 48, STEP_RING = 2 * MAX_DILATION + 1 };

static inline size_t step_scratch_floats(int width)
{
    return (size_t)(STEP_RING + 2) * (width + 2 * MAX_DILATION) * WIDTH + 4 * STEP_TILE * WIDTH;
}

typedef struct Network Network;
typedef struct Task Task;

typedef struct {
    const char *name;
    void (*encode)(const Network *, const Task *, float *scratch);
    void (*decode)(const Network *, const Task *, float *scratch);
    void (*step_forward)(const Step *);
    void (*step_backward)(const Step *);
    void (*step_moments)(const float *v, const float *z, size_t pixels, double *sums);
    void (*step_join)(const float *mixed, const float *refined, const float *activations,
                      size_t pixels, float *out);
    void (*step_pool)(float *fine, float *coarse, size_t maps, int height, int width, int backward);
} Kernels;

extern const Kernels avx512_kernels, avx2_kernels, portable_kernels;

enum { MAX_KERNEL_SETS = 3 };

/* List the instruction sets that this processor runs, fastest first, and return how many. */
int usable_kernels(const Kernels *found[MAX_KERNEL_SETS]);

#endif
