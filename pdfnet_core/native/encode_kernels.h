/* Inference: a module's convolutions, the head and the pooling, row by row down one strip.
 * Each row is made when the next convolution asks for it, and is used while still in the cache. */

typedef struct Pipe {
    const Network *network;
    const Stage *stage;
    const Module *module;
    const Plane *inputs;
    struct Pipe *upstream; /* the module before, if it runs in the same task */
    Plane mixed, refined, output;
    int left, right, next_mixed, next_refined, next_output;
} Pipe;

INLINE float *pixel(const Plane *plane, int y, int x)
{
    const int row = y < plane->rows ? y : y % plane->rows;
    return plane->data + row * plane->row_floats + (x - plane->left) * PIXEL;
}

/* The three rows of `source` that the module's depthwise convolution reads for row y. */
INLINE void tap_rows(const Pipe *p, const Plane *source, int y, int x, const float *rows[3])
{
    for (int r = 0; r < 3; r++) {
        const int row = y + (r - 1) * p->module->dilation;
        rows[r] = row >= 0 && row < p->stage->height ? pixel(source, row, x)
                                                     : p->network->zeros + MAX_DILATION * PIXEL;
    }
}

INLINE void convolve_plane(const Pipe *p, const Plane *source, int y, int x, int pixels,
                           Depthwise d)
{
    d.bias = d.weight + TAPS * PIXEL, d.rectify = 1;
    tap_rows(p, source, y, x, d.rows);
    depthwise(d, p->module->dilation, pixels);
}

/* Add a tile's product to what earlier blocks gave. `terms` is the bias, and for int16 then the
 * shifts. The last block's result goes through a ReLU to `out`. */
INLINE void mix_block(Product p, const float *terms, int first, int last, float *wide, float *out,
                      int pixels)
{
    p.out = FIXED ? wide : out;
    p.start = first ? terms : p.out, p.start_step = first ? 0 : WIDTH;
    p.a_depth_step = 1, p.b_step = p.out_step = WIDTH, p.rectify = last && !FIXED;
    multiply(p, pixels, WIDTH);
#if FIXED
    if (last) narrow_sums(wide, terms + WIDTH, pixels, out);
#endif
}

/* With three image rows interleaved, each 3x3x3 window lies in a row. */
static void stem_tile(const Pipe *p, int y, int x, int pixels, float *out)
{
#if FIXED
    typedef int16_t level;
#else
    typedef float level;
#endif
    const Network *n = p->network;
    const int stride = 1 + n->strided, left = x * stride - 1, count = (pixels - 1) * stride + 3;
    const int first = 3 * imax(0, -left), end = 3 * imin(count, n->width - left);
    const int column = stem_depth(FIXED) / 3;
    _Alignas(64) float windows[TAPS * STEM_PIXELS + 1], wide[FIXED ? TILE * WIDTH : 1];
    level rows[3][3 * STEM_PIXELS + 1], means[3 * STEM_PIXELS];
    memcpy(means, n->means, sizeof means);
    memset(rows, 0, sizeof rows);
    for (int r = 0; r < 3; r++) {
        const int row = y * stride + r - 1;
        if (row < 0 || row >= n->height) continue;
        const uint8_t *bytes = n->rgb + (size_t)row * n->width * 3;
        for (int i = first; i < end; i++)
            rows[r][i] = (bytes[3 * left + i] << FIXED * STEM_SHIFT) - means[i];
    }
    /* Four levels are one move. The next move overwrites the fourth, or else it has no weight. */
    for (int i = 0; i < count; i++)
        UNROLL for (int r = 0; r < 3; r++)
            memcpy((level *)(windows + i * column) + r * 3, rows[r] + i * 3, 4 * sizeof(level));
    const float *weight = p->module->mix;
    mix_block((Product){windows, column * stride, .depth = 3 * column, .b = weight},
              weight + 3 * column * WIDTH, 1, 1, wide, out, pixels);
}

INLINE void spread_and_mix(const Pipe *p, int y, int x, int pixels, float *out, const int bytes)
{
    _Alignas(64) float spread[TILE * PIXEL], wide[FIXED ? TILE * WIDTH : 1];
    const Module *m = p->module;
    const int block_words = PIXEL * WIDTH >> bytes;
    for (int b = 0; b < m->inputs; b++) {
        const int last = b == m->inputs - 1;
        convolve_plane(p, &p->inputs[b], y, x, pixels,
                       (Depthwise){.weight = m->spread + b * depthwise_words(FIXED), .out = spread,
                                   .bytes = bytes});
        /* The depthwise convolutions wait for memory and the products do not, so they fetch. */
        Upcoming upcoming = {pixel(&p->inputs[b], y + m->dilation + 1, x)};
        tap_rows(p, &p->inputs[last ? 0 : b + 1], y, x + last * pixels, upcoming.next);
        mix_block((Product){spread, PIXEL, .depth = PIXEL, .b = m->mix + b * block_words,
                            .upcoming = upcoming, .bytes = bytes},
                  m->mix + m->inputs * block_words, b == 0, last, wide, out, pixels);
    }
}

static void mix_tile(const Pipe *p, int y, int x, int pixels, float *out)
{
    if (FIXED && p->network->bytes) spread_and_mix(p, y, x, pixels, out, 1);
    else spread_and_mix(p, y, x, pixels, out, 0);
}

static void refine1_tile(const Pipe *p, int y, int x, int pixels, float *out)
{
    convolve_plane(p, &p->mixed, y, x, pixels,
                   (Depthwise){.weight = p->module->refine1, .out = out, .rescale = 1});
}

static void refine2_tile(const Pipe *p, int y, int x, int pixels, float *out)
{
    convolve_plane(p, &p->refined, y, x, pixels,
                   (Depthwise){.weight = p->module->refine2, .residual = pixel(&p->mixed, y, x),
                               .out = out, .upcoming = {pixel(&p->output, y + 1, x)},
                               .rescale = 1});
}

/* Fill one row of the strip, and `halo` pixels to each side of it. */
INLINE void fill_row(const Pipe *p, void tile(const Pipe *, int, int, int, float *),
                     const Plane *target, int y, int halo)
{
    const int right = imin(p->right + halo, p->stage->width);
    for (int x = imax(p->left - halo, 0), pixels; x < right; x += pixels) {
        pixels = next_tile(right - x, TILE);
        tile(p, y, x, pixels, pixel(target, y, x));
    }
}

/* Make the module's output up to row y. */
static void advance(Pipe *p, int y)
{
    const int d = p->module->dilation, last = p->stage->height - 1;
    for (; p->next_output <= imin(y, last); p->next_output++) {
        for (; p->next_refined <= imin(p->next_output + d, last); p->next_refined++) {
            for (; p->next_mixed <= imin(p->next_refined + d, last); p->next_mixed++) {
                if (p->upstream) advance(p->upstream, p->next_mixed + d);
                fill_row(p, p->module->inputs ? mix_tile : stem_tile, &p->mixed, p->next_mixed,
                         2 * d);
            }
            fill_row(p, refine1_tile, &p->refined, p->next_refined, d);
        }
        fill_row(p, refine2_tile, &p->output, p->next_output, 0);
    }
}

/* Each class takes two lanes, for the even and the odd channels, so that 19 classes leave few
 * lanes idle. From there on a vector holds neighbouring pixels, as the decoder needs them. */
static void vote_tile(const Network *n, const Stage *stage, const Plane *blocks, int y, int x,
                      int pixels)
{
    _Alignas(64) float halves[TILE * 2 * (MAX_CLASSES + 1)], hidden[(MAX_CLASSES + 1) * TILE];
    const int count = n->modules[stage->end_module - 1].inputs + 1, step = 2 * pair_step(stage);
    const int channels = stage->hidden, outputs = stage->outputs;
    const int pooled = y % 2 == 0 && stage + 1 < n->stages + n->stage_count;
    const float *bias = stage->head + count * PIXEL / 2 * step;
    for (int b = 0; b < count; b++)
        multiply((Product){pixel(&blocks[b], y, x), PIXEL, 2, PIXEL / 2,
                           stage->head + b * PIXEL / 2 * step, step, b ? halves : bias,
                           b ? step : 0, halves, step, 0,
                           {pooled ? pixel(&stage[1].blocks[b], y / 2, x / 2) : NULL}, .paired = 1},
                 pixels, round_up(2 * channels, LANES));
    const int padded = round_up(pixels, LANES);
    memset(halves + pixels * step, 0, sizeof(float) * (padded - pixels) * step);
    float *out = stage->votes + (size_t)y * outputs * stage->vote_step + x;
    for (int first = 0; first < channels; first += LANES / 2)
        for (int i = 0; i < padded; i += LANES) {
            vec sums[LANES / 2];
            sum_pairs(halves + i * step + 2 * first, step, sums);
            UNROLL for (int k = first; k < first + LANES / 2; k++) {
                prefetch((Upcoming){out + (outputs + k) * stage->vote_step}, i);
                store(hidden + k * TILE + i, relu(sums[k - first]));
            }
        }
    /* Past the tile's end lie another thread's votes. */
    float *votes = padded == pixels ? out : halves;
    multiply((Product){stage->share, channels, 1, channels, hidden, TILE, n->zeros, 0, votes,
                       votes == out ? stage->vote_step : TILE, .floats = 1},
             outputs, padded);
    for (int k = 0; votes != out && k < outputs; k++)
        memcpy(out + k * stage->vote_step, votes + k * TILE, sizeof(float) * pixels);
}

/* Give the box branch its block from this stage. Each pixel is repeated over those that were
 * pooled into it, and the last row and column over what pooling rounded off. */
static void lateral_tile(const Network *n, const Stage *stage, const Plane *blocks, int y, int x,
                         int pixels)
{
    _Alignas(64) float coarse[TILE * PIXEL], wide[FIXED ? TILE * WIDTH : 1];
    const Stage *boxes = &n->stages[n->stage_count];
    const int halvings = LATERALS - (int)(boxes - stage);
    const int count = stage->end_module - stage->first_module;
    const Plane *target = &boxes->blocks[halvings];
    for (int b = 0; b < count; b++)
        mix_block((Product){pixel(&blocks[stage->first_module + b], y, x), PIXEL, .depth = PIXEL,
                            .b = stage->lateral + b * PIXEL * WIDTH,
                            .upcoming = {b ? NULL : pixel(target, y << halvings, x << halvings)}},
                  stage->lateral + count * PIXEL * WIDTH, b == 0, b == count - 1, wide,
                  halvings ? coarse : pixel(target, y, x), pixels);
    if (!halvings) return;
    const int left = x << halvings, top = y << halvings;
    const int right = x + pixels == stage->width ? boxes->width : (x + pixels) << halvings;
    const int bottom = y + 1 == stage->height ? boxes->height : (y + 1) << halvings;
    float *row = pixel(target, top, left);
    for (int i = 0; i < right - left; i++)
        memcpy(row + i * PIXEL, coarse + imin(i >> halvings, pixels - 1) * PIXEL,
               sizeof(float) * PIXEL);
    for (int below = top + 1; below < bottom; below++)
        memcpy(pixel(target, below, left), row, sizeof(float) * PIXEL * (right - left));
}

/* Another stage has used a whole block's memory, so the tasks at its edges renew its margins. */
static void clear_margins(const Network *n, const Task *task, const Plane *block, int y, int width)
{
    const size_t bytes = sizeof(float) * MAX_DILATION * PIXEL;
    if (task->left == 0) memset(pixel(block, y, -MAX_DILATION), 0, bytes);
    if (task->right == n->stages[task->stage].width) memset(pixel(block, y, width), 0, bytes);
}

static void finish_row(const Network *n, const Task *task, const Plane *blocks, int y)
{
    const Stage *stage = &n->stages[task->stage];
    const int pooled = y % 2 && task->stage + 1 < n->stage_count ? stage->end_module : 0;
    for (int x = task->left; x < task->right; x += TILE) {
        const int pixels = imin(TILE, task->right - x);
        vote_tile(n, stage, blocks, y, x, pixels);
        if (stage->lateral) lateral_tile(n, stage, blocks, y, x, pixels);
        for (int b = 0; b < pooled; b++)
            pool_rows(pixel(&blocks[b], y - 1, x), pixel(&blocks[b], y, x), pixels / 2,
                      pixel(&stage[1].blocks[b], y / 2, x / 2));
    }
    for (int b = 0; b < pooled; b++)
        clear_margins(n, task, &stage[1].blocks[b], y / 2, stage[1].width);
}

/* A ring's columns beyond the image are never written, so they are zeroed once. */
static Plane open_ring(float **scratch, const Pipe *p, int rows)
{
    const Plane ring = {*scratch, RING_PIXELS * PIXEL, p->left - 2 * p->module->dilation, rows};
    const int before = imax(0, -ring.left), inside = imin(RING_PIXELS, p->stage->width - ring.left);
    for (int y = 0; y < rows; y++) {
        float *row = ring.data + y * ring.row_floats;
        memset(row, 0, sizeof(float) * PIXEL * before);
        memset(row + inside * PIXEL, 0,
               sizeof(float) * PIXEL * imin(RING_PIXELS - inside, MAX_DILATION));
    }
    *scratch += rows * ring.row_floats;
    return ring;
}

static void encode(const Network *n, const Task *task, float *scratch)
{
    const Stage *stage = &n->stages[task->stage];
    Plane blocks[MAX_MODULES];
    memcpy(blocks, stage->blocks, sizeof blocks);
    Pipe pipes[MAX_FUSED], *p = NULL;
    for (int m = task->first_module; m < task->end_module; m++) {
        const int d = n->modules[m].dilation;
        int halo = 0;
        for (int later = m + 1; later < task->end_module; later++)
            halo += 3 * n->modules[later].dilation;
        Pipe *upstream = p;
        p = &pipes[m - task->first_module];
        *p = (Pipe){n, stage, &n->modules[m], blocks, upstream};
        p->left = task->left - halo, p->right = task->right + halo;
        p->next_output = imax(0, task->top - halo);
        p->next_refined = imax(0, p->next_output - d);
        p->next_mixed = imax(0, p->next_refined - d);
        p->mixed = open_ring(&scratch, p, 2 * d + 1);
        p->refined = open_ring(&scratch, p, 2 * d + 1);
        /* Pooling looks one row back, and the later modules `halo` rows ahead. */
        Plane *own = &blocks[p->module->inputs];
        if (!own->data) *own = open_ring(&scratch, p, halo + 2);
        p->output = *own;
    }
    for (int y = task->top; y < task->bottom; y++) {
        begin_row(n, task, y);
        advance(p, y);
        if (task->end_module == stage->end_module) finish_row(n, task, blocks, y);
        else clear_margins(n, task, &p->output, y, stage->width);
    }
}
