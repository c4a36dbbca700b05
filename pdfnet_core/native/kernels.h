/* What each instruction set provides. Features lie in blocks of WIDTH channels a pixel. */
#ifndef PDFNET_KERNELS_H
#define PDFNET_KERNELS_H

#include <stddef.h>
#include <stdint.h>

enum { WIDTH = 32, TAPS = 9, MAX_DILATION = 3, MAX_STAGES = 5 };

static inline int imin(int a, int b) { return a < b ? a : b; }
static inline int imax(int a, int b) { return a > b ? a : b; }

/* One convolution of a training step, over the images first..last of a batch.
 *
 * Activations are never stored. The input is gate(input * scale + shift), where the gate zeroes
 * what does not exceed the floor. Likewise the output's gradient is given before its batch norm's
 * share: a * output_grad + b * output + c. */
typedef struct {
    int blocks, images, height, width, first, last;
    int narrow;              /* features are bfloat16; see stored.h */
    int dilation;            /* 0 for a 1x1 convolution, which mixes all blocks into one */
    int outputs, inputs;     /* the channels of a 1x1 convolution that are not padding */
    int accumulate;          /* add to input_grad instead of replacing it */
    const float *input;      /* [blocks][images][height][width][WIDTH] */
    const float *activation; /* [scale, shift, floor][blocks][WIDTH] */
    const float *weight;     /* as torch has it */
    float *output;
    const float *output_grad; /* NULL on the way forward */
    const float *norm_grad;   /* [a, b, c][output blocks][WIDTH] */
    float *input_grad;        /* NULL where a 1x1 convolution reads the image */
    float *weight_grad;
    double *sums; /* [2][blocks][WIDTH]: of v and v * z, where forward v = z = output, and backward
                     v = input_grad and z = input */
    float *scratch;
} Step;

enum { STEP_TILE = 48, STRIP_TILE = 36 };

static inline int output_blocks(const Step *s) { return s->dilation ? s->blocks : 1; }
static inline size_t step_scratch_floats(const Step *s) { return 2 * s->blocks * WIDTH * WIDTH; }

typedef struct {
    int height, width;
    float *data;
} Votes;

enum { TALLY_COLUMNS = WIDTH + 2 };

/* What one image's loss depends on. For each label, over its pixels on a lattice: the sum of each
 * class's probability, their count, and the summed surprise at the classes that the label covers.
 * Backward, `sums` holds their gradients, and the votes are replaced by theirs. */
typedef struct {
    int height, width, top, left, stride;
    int narrow, classes, stages;
    int rows, void_row; /* a label from `rows` up counts in void_row, or not at all if that is -1 */
    Votes votes[MAX_STAGES];
    const uint8_t *labels, *emphasis; /* the second is how many times each pixel counts */
    const float *covers;  /* [rows][WIDTH] */
    const float *mistakes; /* as `covers`: the least times that a pixel taken for a class counts */
    float *sums;          /* [rows][TALLY_COLUMNS] */
    float *probabilities; /* a pixel for each of the lattice's, kept for the way back */
    float *scratch;       /* two planes of floats, of the first votes' size */
} Tally;

typedef struct Network Network;
typedef struct Task Task;
typedef void Pass(const Network *, const Task *, float *scratch);

typedef struct {
    const char *name;
    Pass *encode, *decode;
    void (*convolve)(const Step *);
    void (*patches)(const float *planes, int height, int width, int stride, int narrow, float *out);
    void (*join)(const float *mixed, const float *refined, const float *activations, size_t pixels,
                 int narrow, float *out);
    void (*moments)(const float *v, const float *z, size_t pixels, int narrow, double *sums);
    void (*pool)(float *fine, float *coarse, int height, int width, int narrow, int backward);
    void (*tally)(const Tally *, int backward);
} Kernels;

extern const Kernels avx512_kernels, avx2_kernels, portable_kernels;

enum { MAX_KERNEL_SETS = 3 };

/* List the instruction sets that this processor runs, fastest first, and return how many. */
int usable_kernels(const Kernels *found[MAX_KERNEL_SETS]);

Pass avx512_int16_encode, avx2_int16_encode;

int has_vnni(void);

/* Return the int16 encoder that goes with an instruction set, or NULL. */
Pass *int16_encoder(const Kernels *);

#endif
