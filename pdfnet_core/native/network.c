/* Laying a network's weights, features and tasks out in memory. */
#include "network.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 1 << 16 }; /* the largest base page of any Linux */

/* Hands out pieces of one allocation. Without a base it only measures. */
typedef struct {
    char *base;
    size_t used;
} Arena;

static void *take(Arena *arena, size_t count, size_t size)
{
    void *piece = arena->base ? arena->base + arena->used : NULL;
    arena->used += (count * size + 63) / 64 * 64;
    return piece;
}

static float *take_floats(Arena *arena, size_t count) { return take(arena, count, sizeof(float)); }

static const float *take_mix(const Network *n, Arena *arena, int blocks, int bytes)
{
    const int rows = blocks ? blocks * WIDTH >> (n->fixed + bytes) : stem_depth(n->fixed);
    return take_floats(arena, (rows + 1 + n->fixed) * WIDTH);
}

static Module take_module(const Network *n, Arena *arena, int dilation, int inputs)
{
    const int depthwise = depthwise_words(n->fixed);
    Module module = {dilation, inputs};
    module.spread = take_floats(arena, inputs * depthwise);
    module.mix = take_mix(n, arena, inputs, n->bytes);
    module.refine1 = take_floats(arena, depthwise);
    module.refine2 = take_floats(arena, depthwise);
    return module;
}

static void take_head(const Network *n, Arena *arena, Stage *stage, int hidden, int outputs)
{
    const int blocks = n->modules[stage->end_module - 1].inputs + 1;
    stage->hidden = hidden, stage->outputs = outputs;
    stage->head = take_floats(arena, ((blocks * WIDTH >> n->fixed) + 2) * pair_step(stage));
    stage->share = take_floats(arena, outputs * hidden);
}

static size_t lay_out_weights(Network *n, int depth)
{
    Arena arena = {(char *)n->weights, 0};
    take_floats(&arena, 3); /* the means */
    int m = 0;
    for (int s = 0; s < n->stage_count; s++) {
        Stage *stage = &n->stages[s];
        const int full_size = s + n->strided == 0;
        stage->first_module = m;
        stage->end_module = m + (full_size ? 2 : s + n->strided == 1 ? 3 : depth);
        for (; m < stage->end_module; m++)
            n->modules[m] =
                take_module(n, &arena, full_size ? 1 : (m - stage->first_module) % 3 + 1, m);
        take_head(n, &arena, stage, n->classes, n->classes);
    }
    if (n->box_planes) {
        Stage *boxes = &n->stages[n->stage_count];
        for (Stage *stage = boxes - LATERALS; stage < boxes; stage++)
            stage->lateral = take_mix(n, &arena, depth, 0);
        boxes->first_module = m, boxes->end_module = m + 1;
        n->modules[m] = take_module(n, &arena, 1, LATERALS);
        take_head(n, &arena, boxes, WIDTH, n->box_planes);
    }
    return arena.used;
}

const char *network_init(Network *n, const Kernels *kernels, int bits, int strided, int depth,
                         int classes, int box_planes, int threads, const float *weights,
                         size_t weight_count)
{
    memset(n, 0, sizeof *n);
    if (depth < 3 || depth > 12 || depth % 3) return "the depth is not 3, 6, 9 or 12";
    if (classes < 1 || classes > MAX_CLASSES) return "the class count is out of range";
    if (box_planes < 0 || box_planes > WIDTH) return "the count of box planes is out of range";
    if (threads < 1 || threads > MAX_THREADS) return "the thread count is out of range";
    n->kernels = kernels, n->strided = !!strided, n->classes = classes, n->threads = threads;
    if (bits != 32 && bits != 16 && bits != 8) return "the precision is not of 32, 16 or 8 bits";
    n->fixed = bits < 32, n->bytes = bits == 8;
    n->encode = n->fixed ? int16_encoder(kernels) : kernels->encode;
    if (!n->encode) return "these kernels have no integer precision";
    n->box_planes = box_planes;
    n->stage_count = MAX_STAGES - n->strided;
    const size_t bytes = lay_out_weights(n, depth);
    if (bytes != weight_count * sizeof(float)) return "the weights do not fit the architecture";
    if (!(n->weights = aligned_alloc(64, bytes))) return "there is no memory for the weights";
    memcpy(n->weights, weights, bytes);
    lay_out_weights(n, depth);
    const size_t size = sizeof(float) >> n->fixed;
    for (int i = 0; i < STEM_PIXELS; i++) memcpy(n->means + 3 * i * size, weights, 3 * size);
    return NULL;
}

/* How many modules a task runs together. A stage's last task feeds the head and the pooling
 * directly, so the two largest sizes are never stored if their modules run as one. That repeats
 * work at each strip's border, which narrow strips would not repay. */
static int fused_modules(const Network *n, int s)
{
    enum { LEAST_FUSED_STRIP = 150 };
    const int halvings = s + n->strided;
    if (halvings == 0) return 2;
    return halvings == 1 && n->stages[s].width >= LEAST_FUSED_STRIP * n->threads ? MAX_FUSED : 1;
}

/* Boundaries are even, so that pooling never straddles two tasks. */
static int boundary(int length, int part, int parts)
{
    return part == parts ? length : (int)((int64_t)length * part / parts) & ~1;
}

static void add_pass(Network *n, Task pass, int height, int width, int strips, int bands)
{
    /* Memory that two stages share is safe, since at most two passes run at once. The box branch
     * and the decoder each wait for the whole encoder, and not for each other. */
    pass.after = pass.pass = n->task_count;
    const int overlaps = pass.stage == DECODER ? n->box_planes : pass.stage < n->stage_count;
    if (n->tasks && n->task_count && overlaps) pass.after = n->tasks[n->task_count - 1].pass;
    for (int m = pass.first_module; m < pass.end_module; m++)
        pass.reach += 3 * n->modules[m].dilation;
    for (int i = 0; i < strips * bands; i++, n->task_count++) {
        pass.left = boundary(width, i % strips, strips);
        pass.right = boundary(width, i % strips + 1, strips);
        pass.top = boundary(height, i / strips, bands);
        pass.bottom = boundary(height, i / strips + 1, bands);
        if (n->tasks) n->tasks[n->task_count] = pass;
    }
}

static void plan_tasks(Network *n)
{
    /* Neighbouring tasks repeat the work at their border, which smaller ones would not repay. */
    enum { LEAST_STRIP = 32, LEAST_BAND = 16 };
    n->task_count = 0;
    for (int s = 0; s < n->stage_count + !!n->box_planes; s++) {
        const Stage *stage = &n->stages[s];
        const int fewest = (stage->width + STRIP - 3) / (STRIP - 2);
        const int most = imax(fewest, stage->width / LEAST_STRIP);
        const int strips = imin(round_up(fewest, n->threads), most);
        const int bands = imax(1, imin(n->threads / strips, stage->height / LEAST_BAND));
        const int fused = fused_modules(n, s);
        for (int m = stage->first_module; m < stage->end_module; m += fused)
            add_pass(n, (Task){s, m, m + fused}, stage->height, stage->width, strips, bands);
    }
    add_pass(n, (Task){DECODER}, n->height, n->width, 1, imin(4 * n->threads, n->height / 8));
}

static Columns map_columns(Arena *arena, int source, int target)
{
    const int padded = round_up(target, MAX_LANES);
    Columns columns;
    columns.index = take(arena, padded, sizeof(int32_t));
    columns.fraction = take_floats(arena, padded);
    for (int x = 0; arena->base && x < padded; x++) {
        const double position = (double)imin(x, target - 1) * (source - 1) / (target - 1);
        columns.index[x] = (int32_t)position;
        columns.fraction[x] = (float)(position - columns.index[x]);
    }
    return columns;
}

static Plane take_plane(const Network *n, Arena *arena, const Stage *stage)
{
    /* An odd count of pixels keeps rows from landing on the same cache sets. */
    const size_t row_floats = (size_t)((stage->width + 2 * MAX_DILATION) | 1) * WIDTH >> n->fixed;
    return (Plane){take_floats(arena, row_floats * stage->height), row_floats, -MAX_DILATION,
                   stage->height};
}

/* Its votes are the caller's box maps. */
static void lay_out_box_branch(Network *n, Arena *arena)
{
    Stage *boxes = &n->stages[n->stage_count];
    boxes->height = boxes[-LATERALS].height;
    boxes->width = boxes->vote_step = boxes[-LATERALS].width;
    for (int b = 0; b < LATERALS; b++) boxes->blocks[b] = take_plane(n, arena, boxes);
}

/* A stage's features are dead once the next has begun, so every second stage shares memory. */
static void lay_out_features(Network *n, Arena *arena, int first_stage)
{
    const Arena start = *arena;
    for (int s = first_stage; s < n->stage_count; s += 2) {
        Stage *stage = &n->stages[s];
        Arena own = start;
        memset(stage->blocks, 0, sizeof stage->blocks);
        for (int b = 0; b < stage->end_module - fused_modules(n, s); b++)
            stage->blocks[b] = take_plane(n, &own, stage);
        if (own.used > arena->used) *arena = own;
    }
}

static size_t lay_out_frame(Network *n, char *base)
{
    Arena arena = {base, 0};
    int height = (n->height + n->strided) >> n->strided;
    int width = (n->width + n->strided) >> n->strided;
    n->zeros = take_floats(&arena, RING_PIXELS * WIDTH);
    for (int s = 0; s < n->stage_count; s++, height /= 2, width /= 2) {
        Stage *stage = &n->stages[s];
        stage->height = height, stage->width = width;
        stage->vote_step = round_up(width, MAX_LANES) + MAX_LANES;
        stage->votes = take_floats(&arena, (size_t)height * n->classes * stage->vote_step);
        stage->columns = map_columns(&arena, width, s ? n->stages[0].width : n->width);
    }
    lay_out_features(n, &arena, 0);
    lay_out_features(n, &arena, 1);
    if (n->box_planes) lay_out_box_branch(n, &arena);
    const size_t encoder = RING_ROWS * RING_PIXELS * WIDTH >> n->fixed;
    const size_t decoder = 4 * (size_t)n->classes * (round_up(n->width, MAX_LANES) + MAX_LANES);
    n->scratch_floats = encoder > decoder ? encoder : decoder;
    n->scratch = take_floats(&arena, n->scratch_floats * n->threads);
    n->tasks = NULL;
    plan_tasks(n);
    n->tasks = take(&arena, n->task_count, sizeof(Task));
    plan_tasks(n);
    return arena.used;
}

int network_resize(Network *n, int height, int width)
{
    if (imin(height, width) < MIN_SIDE || imax(height, width) > MAX_SIDE) return 0;
    if (n->memory && height == n->height && width == n->width) return 1;
    free(n->memory);
    n->height = height, n->width = width;
    const size_t bytes = lay_out_frame(n, NULL);
    if (!(n->memory = calloc(bytes + PAGE, 1))) return 0;
    char *base = (char *)n->memory + (-(uintptr_t)n->memory & (PAGE - 1));
    /* A strip's rows lie far apart, each on small pages of its own. A refusal costs only speed. */
    madvise(base, bytes, MADV_HUGEPAGE);
    lay_out_frame(n, base);
    return 1;
}

size_t box_map_floats(const Network *n)
{
    const Stage *boxes = &n->stages[n->stage_count];
    return (size_t)boxes->height * n->box_planes * boxes->width;
}

void network_free(Network *n)
{
    free(n->memory);
    free(n->weights);
    n->memory = n->weights = NULL;
}
