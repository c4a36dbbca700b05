/* A PDFNet with its batch norms folded in, from an RGB frame to labels. Knows nothing of Python. */
#ifndef PDFNET_NETWORK_H
#define PDFNET_NETWORK_H

#include "kernels.h"

enum {
    MAX_MODULES = 42,
    LATERALS = 3, /* the last stages, which the box branch reads */
    MAX_CLASSES = 255,
    MAX_THREADS = 256,
    MIN_SIDE = 16,
    MAX_SIDE = 1 << 17,
    MAX_LANES = 16,
    STEM_SHIFT = 6, /* int16 keeps this many bits of a colour's fraction */
    /* A task is a strip of columns, narrow enough for its rows to stay in the caches. */
    STRIP = 320,
    MAX_FUSED = 3,
    /* Three fused modules, of dilations 1, 2 and 3, reach 17 columns to each side of a strip. Their
     * rings hold 3 + 3 + 17, 5 + 5 + 11 and 7 + 7 + 2 rows. */
    RING_PIXELS = STRIP + 2 * 17 + 1,
    RING_ROWS = 60,
    TILE = 48,
    STEM_PIXELS = 2 * TILE + 1,
};

static inline int round_up(int value, int step) { return (value + step - 1) / step * step; }

/* In 32-bit words. For int16, see fixed.h and stem_tile. */
static inline int stem_depth(int fixed) { return fixed ? 3 * (TAPS + 1) / 2 : 3 * TAPS; }
static inline int depthwise_words(int fixed) { return (TAPS + 1 + 3 * fixed) * WIDTH >> fixed; }

/* One block of features: whole, with a margin of zeros, or the last few rows of one strip. */
typedef struct {
    float *data;
    size_t row_floats;
    int left, rows;
} Plane;

/* Every weight is [inputs][outputs] and is followed by its bias. */
typedef struct {
    int dilation, inputs; /* inputs counts blocks; the first module has 0 and reads the image */
    const float *spread, *mix, *refine1, *refine2;
} Module;

/* Where each column of a resized row lies in the source row. */
typedef struct {
    int32_t *index;
    float *fraction;
} Columns;

typedef struct {
    int first_module, end_module, height, width;
    int hidden, outputs;       /* the channels of the head, and of the votes */
    const float *head;         /* [inputs / 2][pair_step][2], and the bias as one more pair */
    const float *share;        /* [outputs][hidden], without bias */
    const float *lateral;      /* from its own modules' blocks to one of the box branch, or NULL */
    Plane blocks[MAX_MODULES]; /* NULL data where a block lives only in a task's rings */
    float *votes;              /* [height][outputs][vote_step] */
    int vote_step;
    Columns columns;           /* to the first stage's width; for that one, to the frame's */
} Stage;

static inline int pair_step(const Stage *stage) { return round_up(stage->hidden, MAX_LANES / 2); }

/* Modules first..end of a stage over one rectangle; for the decoder, rows of the frame. */
struct Task {
    int stage, first_module, end_module, left, right, top, bottom;
    int after; /* how many tasks must be done before it starts */
    int pass;  /* its pass's first task; it follows those from `after` to there, row by row */
    int reach; /* how many rows below its own it reads */
    int made;  /* the first row that it has yet to make */
};

enum { DECODER = -1 };

typedef struct Queue Queue;

struct Network {
    const Kernels *kernels;
    Pass *encode;
    int fixed; /* features and weights are int16, two to each float's room */
    int bytes; /* and the modules' 1x1 convolutions multiply in 8 bits */
    int strided, classes, box_planes, stage_count, threads;
    float *weights;
    char means[3 * STEM_PIXELS * sizeof(float)]; /* of red, green and blue, over and over */
    Module modules[MAX_MODULES];
    Stage stages[MAX_STAGES + 1]; /* the box branch is one more, after the stage_count others */

    /* The rest depends on the frame's size. */
    int height, width, task_count;
    void *memory;
    Task *tasks;
    float *zeros, *scratch;
    size_t scratch_floats; /* a thread's */

    const uint8_t *rgb;
    uint8_t *labels, *confidence;
    Queue *queue;
};

/* `bits` is 32, 16 or 8. Return NULL or the reason for refusing. Call network_free in either case. */
const char *network_init(Network *, const Kernels *, int bits, int strided, int depth,
                         int classes, int box_planes, int threads, const float *weights,
                         size_t weight_count);

/* Get ready for frames of one size; return 0 if it is out of range or there is no memory. */
int network_resize(Network *, int height, int width);

/* How many floats the box maps of that size take. They are [rows][box_planes][columns]. */
size_t box_map_floats(const Network *);

void network_run(Network *, const uint8_t *rgb, uint8_t *labels, uint8_t *confidence,
                 float *box_maps);

/* Say that a task has made its rows above y, and wait until it can make that one. */
void begin_row(const Network *, const Task *, int y);

void network_free(Network *);

#endif
