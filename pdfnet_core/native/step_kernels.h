/* Training: a convolution fused with the batch norm and ReLU on either side of it. See Step.
 * The arithmetic is on tiles of floats, which stay in the first cache. */

static const float no_bias[WIDTH];

INLINE size_t pixel_index(const Step *s, int block, int image, int y)
{
    return (((size_t)block * s->images + image) * s->height + y) * s->width;
}

INLINE Upcoming ahead(const Step *s, const float *first, const float *second, size_t pixel)
{
    const size_t at = pixel * (WIDTH >> s->narrow);
    return (Upcoming){first ? first + at : NULL, second ? second + at : NULL, s->narrow};
}

static void activate(const Step *s, int block, size_t at, int pixels, float *tile)
{
    const float *input = s->input, *terms = s->activation + block * WIDTH;
    const int narrow = s->narrow, step = s->blocks * WIDTH;
    for (int c = 0; c < HALF; c += LANES) {
        const Halves scale = load_halves(terms + c), shift = load_halves(terms + step + c),
                     floor = load_halves(terms + 2 * step + c);
        for (int i = 0; i < pixels; i++)
            store_halves(tile + i * WIDTH + c,
                         at_least(multiply_add(recall(input, at + i, c, narrow), scale, shift),
                                  floor));
    }
}

static void through_norm(const Step *s, int block, size_t at, int pixels, float *tile)
{
    const float *grad = s->output_grad, *output = s->output, *terms = s->norm_grad + block * WIDTH;
    const int narrow = s->narrow, step = output_blocks(s) * WIDTH;
    for (int c = 0; c < HALF; c += LANES) {
        const Halves scale = load_halves(terms + c), slope = load_halves(terms + step + c),
                     offset = load_halves(terms + 2 * step + c);
        for (int i = 0; i < pixels; i++)
            store_halves(tile + i * WIDTH + c,
                         multiply_add(recall(grad, at + i, c, narrow), scale,
                                      multiply_add(recall(output, at + i, c, narrow), slope,
                                                   offset)));
    }
}

static void keep_output(const Step *s, int block, size_t at, int pixels, const float *tile)
{
    float *output = s->output;
    double *sums = s->sums + block * WIDTH;
    const int narrow = s->narrow;
    for (int c = 0; c < HALF; c += LANES) {
        Moments moments = {0};
        for (int i = 0; i < pixels; i++) {
            const Halves v = load_halves(tile + i * WIDTH + c);
            remember(output, at + i, c, narrow, v);
            moments = with_pixel(moments, v, v);
        }
        add_moments(moments, sums + c, sums + output_blocks(s) * WIDTH + c);
    }
}

/* Pass `grad` back through the input's gate, into input_grad. */
static void through_gate(const Step *s, int block, size_t at, int pixels, const float *grad,
                         const float *activated)
{
    const float *input = s->input;
    float *total = s->input_grad;
    double *sums = s->sums + block * WIDTH;
    const int narrow = s->narrow, accumulate = s->accumulate, step = s->blocks * WIDTH;
    for (int c = 0; c < HALF; c += LANES) {
        const Halves floor = load_halves(s->activation + 2 * step + block * WIDTH + c);
        Moments moments = {0};
        for (int i = 0; i < pixels; i++) {
            const Halves gate = load_halves(activated + i * WIDTH + c);
            Halves v = load_halves(grad + i * WIDTH + c);
            if (accumulate) v = plus(v, recall(total, at + i, c, narrow));
            v = (Halves){keep(v.low, gate.low > floor.low), keep(v.high, gate.high > floor.high)};
            remember(total, at + i, c, narrow, v);
            moments = with_pixel(moments, v, recall(input, at + i, c, narrow));
        }
        add_moments(moments, sums + c, sums + step + c);
    }
}

INLINE void correlate(const float *const rows[3], int dilation, const float *activated, int pixels,
                      float *weight_grad, Upcoming upcoming)
{
    for (int c = 0; c < WIDTH; c += LANES) {
        vec sum[TAPS];
        UNROLL for (int t = 0; t < TAPS; t++) sum[t] = load(weight_grad + t * WIDTH + c);
        for (int i = c; i < pixels * WIDTH; i += WIDTH) {
            prefetch(upcoming, i);
            UNROLL for (int t = 0; t < TAPS; t++)
                sum[t] += load(activated + i) *
                          load(rows[t / 3] + (t % 3 - 1) * dilation * WIDTH + i);
        }
        UNROLL for (int t = 0; t < TAPS; t++) store(weight_grad + t * WIDTH + c, sum[t]);
    }
}

/* One block's depthwise convolution. Backward, its taps are in reverse. */
typedef struct {
    _Alignas(64) float ring[3][(STRIP_TILE + 2 * MAX_DILATION) * WIDTH];
    float out[STRIP_TILE * WIDTH], activated[STRIP_TILE * WIDTH];
    float weight[TAPS * WIDTH], weight_grad[TAPS * WIDTH];
} Strip;

/* Every dilation-th row from `top`, in a strip of columns: each then needs only the last two. */
INLINE void depthwise_strip(const Step *s, Strip *strip, int block, int image, int top, int left,
                            int pixels, const int backward)
{
    const int d = s->dilation, from = imax(0, left - d), to = imin(s->width, left + pixels + d);
    const size_t down = (size_t)d * s->width;
    memset(strip->ring, 0, sizeof strip->ring);
    for (int y = top - d, turn = 0; y < s->height; y += d, turn++) {
        const size_t below = pixel_index(s, block, image, y + d), at = below - down + left;
        float *newest = strip->ring[turn % 3];
        if (y + d >= s->height) memset(newest, 0, sizeof *strip->ring);
        else
            (backward ? through_norm : activate)(s, block, below + from, to - from,
                                                 newest + (from - left + MAX_DILATION) * WIDTH);
        if (y < 0) continue;
        Depthwise conv = {.weight = strip->weight, .out = strip->out};
        for (int r = 0; r < 3; r++)
            conv.rows[r] = strip->ring[(turn + 1 + r) % 3] + MAX_DILATION * WIDTH;
        if (!backward) {
            conv.upcoming = ahead(s, s->input + down * (WIDTH >> s->narrow), s->output, at + down);
            depthwise(conv, d, pixels);
            keep_output(s, block, at, pixels, strip->out);
            continue;
        }
        conv.upcoming = ahead(s, s->input, s->input_grad, at + down);
        depthwise(conv, d, pixels);
        activate(s, block, at, pixels, strip->activated);
        correlate(conv.rows, d, strip->activated, pixels, strip->weight_grad,
                  ahead(s, s->output, s->output_grad, at + 2 * down));
        through_gate(s, block, at, pixels, strip->out, strip->activated);
    }
}

INLINE void depthwise_step(const Step *s, const int backward)
{
    Strip strip;
    for (int block = 0; block < s->blocks; block++)
        for (int image = s->first; image < s->last; image++) {
            const size_t own = (size_t)block * WIDTH * TAPS;
            for (int c = 0; c < WIDTH; c++)
                for (int t = 0; t < TAPS; t++)
                    strip.weight[t * WIDTH + c] =
                        s->weight[own + c * TAPS + (backward ? TAPS - 1 - t : t)];
            memset(strip.weight_grad, 0, sizeof strip.weight_grad);
            for (int x = 0, pixels; x < s->width; x += pixels) {
                pixels = next_tile(s->width - x, STRIP_TILE);
                for (int top = 0; top < s->dilation; top++)
                    depthwise_strip(s, &strip, block, image, top, x, pixels, backward);
            }
            for (int c = 0; backward && c < WIDTH; c++)
                for (int t = 0; t < TAPS; t++)
                    s->weight_grad[own + c * TAPS + TAPS - 1 - t] +=
                        strip.weight_grad[t * WIDTH + c];
        }
}

/* The scratch holds each block's weights, padded: forward as [input][output], and backward as
 * [output][input], followed by their gradients. */
static void lay_out_matrix(const Step *s, int backward)
{
    memset(s->scratch, 0, sizeof(float) * step_scratch_floats(s));
    for (int out = 0; out < s->outputs; out++)
        for (int in = 0; in < s->inputs; in++)
            s->scratch[backward ? (in / WIDTH * WIDTH + out) * WIDTH + in % WIDTH
                                : in * WIDTH + out] =
                s->weight[out * s->inputs + in];
}

static void pointwise_forward(const Step *s)
{
    _Alignas(64) float activated[STEP_TILE * WIDTH], out[STEP_TILE * WIDTH];
    const size_t end = pixel_index(s, 0, s->last, 0), plane = pixel_index(s, 1, 0, 0);
    lay_out_matrix(s, 0);
    for (size_t at = pixel_index(s, 0, s->first, 0); at < end; at += STEP_TILE) {
        const int pixels = end - at < STEP_TILE ? (int)(end - at) : STEP_TILE;
        for (int block = 0; block < s->blocks; block++) {
            activate(s, block, block * plane + at, pixels, activated);
            multiply((Product){activated, WIDTH, 1, imin(WIDTH, s->inputs),
                               s->scratch + block * WIDTH * WIDTH, WIDTH, block ? out : no_bias,
                               block ? WIDTH : 0, out, WIDTH, 0,
                               ahead(s, s->input, block ? NULL : s->output,
                                     block * plane + at + STEP_TILE)},
                     pixels, WIDTH);
        }
        keep_output(s, 0, at, pixels, out);
    }
}

static void pointwise_backward(const Step *s)
{
    _Alignas(64) float activated[STEP_TILE * WIDTH], output_grad[STEP_TILE * WIDTH],
        grad[STEP_TILE * WIDTH];
    const size_t end = pixel_index(s, 0, s->last, 0), plane = pixel_index(s, 1, 0, 0);
    float *weight_grads = s->scratch + s->blocks * WIDTH * WIDTH;
    lay_out_matrix(s, 1);
    for (size_t at = pixel_index(s, 0, s->first, 0); at < end; at += STEP_TILE) {
        const int pixels = end - at < STEP_TILE ? (int)(end - at) : STEP_TILE;
        through_norm(s, 0, at, pixels, output_grad);
        for (int block = 0; block < s->blocks; block++) {
            const size_t own = block * plane + at;
            float *weight_grad = weight_grads + block * WIDTH * WIDTH;
            activate(s, block, own, pixels, activated);
            multiply((Product){output_grad, 1, WIDTH, pixels, activated, WIDTH, weight_grad, WIDTH,
                               weight_grad, WIDTH, 0,
                               ahead(s, s->output, s->output_grad, at + STEP_TILE)},
                     s->outputs, WIDTH);
            if (!s->input_grad) continue;
            multiply((Product){output_grad, WIDTH, 1, s->outputs,
                               s->scratch + block * WIDTH * WIDTH, WIDTH, no_bias, 0, grad,
                               WIDTH, 0, ahead(s, s->input, s->input_grad, own + STEP_TILE)},
                     pixels, WIDTH);
            through_gate(s, block, own, pixels, grad, activated);
        }
    }
    for (int out = 0; out < s->outputs; out++)
        for (int in = 0; in < s->inputs; in++)
            s->weight_grad[out * s->inputs + in] +=
                weight_grads[(in / WIDTH * WIDTH + out) * WIDTH + in % WIDTH];
}

static void step_convolve(const Step *s)
{
    if (!s->dilation) (s->output_grad ? pointwise_backward : pointwise_forward)(s);
    else if (s->output_grad) depthwise_step(s, 1);
    else depthwise_step(s, 0);
}
