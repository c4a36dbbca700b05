/* Training: a convolution fused with the batch norm and ReLU on either side of it. See Step. */

static const float no_bias[WIDTH];

static size_t pixel_offset(const Step *s, int block, int image, int y)
{
    return (((size_t)block * s->images + image) * s->height + y) * s->width * WIDTH;
}

static void activate(const float *z, const float *activation, int pixels, float *out)
{
    for (int i = 0; i < pixels * WIDTH; i += WIDTH)
        UNROLL for (int c = 0; c < WIDTH; c += LANES) {
            vec v = load(z + i + c) * load(activation + c) + load(activation + WIDTH + c);
            store(out + i + c, vmax(v, load(activation + 2 * WIDTH + c)));
        }
}

static void through_norm(const float *grad, const float *z, const float *terms, int pixels,
                         float *out)
{
    for (int i = 0; i < pixels * WIDTH; i += WIDTH)
        UNROLL for (int c = 0; c < WIDTH; c += LANES)
            store(out + i + c, load(grad + i + c) * load(terms + c) +
                                   (load(z + i + c) * load(terms + WIDTH + c) +
                                    load(terms + 2 * WIDTH + c)));
}

/* Short runs are summed in floats, and the runs in doubles, to keep the variance exact enough. */
static void step_moments(const float *v, const float *z, size_t pixels, double *sums)
{
    enum { SPAN = 256 * WIDTH };
    for (size_t start = 0; start < pixels * WIDTH; start += SPAN) {
        const size_t end = start + SPAN < pixels * WIDTH ? start + SPAN : pixels * WIDTH;
        vec run[2 * WIDTH / LANES] = {0};
        for (size_t i = start; i < end; i += WIDTH)
            UNROLL for (int c = 0; c < WIDTH; c += LANES) {
                run[c / LANES] += load(v + i + c);
                run[(WIDTH + c) / LANES] += load(v + i + c) * load(z + i + c);
            }
        float flat[2 * WIDTH];
        UNROLL for (int c = 0; c < 2 * WIDTH; c += LANES) store(flat + c, run[c / LANES]);
        for (int c = 0; c < 2 * WIDTH; c++) sums[c] += flat[c];
    }
}

/* Pass `grad` back through the input's gate, into input_grad. */
static void through_gate(const Step *s, int block, size_t at, const float *grad,
                         const float *activated, int pixels)
{
    const float *floor = s->activation + (block * 3 + 2) * WIDTH;
    float *total = s->input_grad + at;
    const int accumulate = s->accumulate;
    for (int i = 0; i < pixels * WIDTH; i += WIDTH)
        UNROLL for (int c = 0; c < WIDTH; c += LANES) {
            vec v = accumulate ? load(grad + i + c) + load(total + i + c) : load(grad + i + c);
            store(total + i + c, keep(v, load(activated + i + c) > load(floor + c)));
        }
    step_moments(total, s->input + at, pixels, s->sums + block * 2 * WIDTH);
}

/* The scratch is a ring of zero-padded rows, then a row of zeros for beyond the image. */
static float *ring_row(const Step *s, int y)
{
    const int slot = y < 0 || y >= s->height ? STEP_RING : y % (2 * s->dilation + 1);
    return s->scratch + ((size_t)slot * (s->width + 2 * MAX_DILATION) + MAX_DILATION) * WIDTH;
}

static void ring_window(const Step *s, int y, int x, const float *rows[3])
{
    for (int r = 0; r < 3; r++) rows[r] = ring_row(s, y + (r - 1) * s->dilation) + x * WIDTH;
}

static void depthwise_forward(const Step *s, int block, int image)
{
    const size_t row = (size_t)s->width * WIDTH;
    for (int y = -s->dilation; y < s->height; y++) {
        const int ahead = y + s->dilation;
        if (ahead < s->height)
            activate(s->input + pixel_offset(s, block, image, ahead),
                     s->activation + block * 3 * WIDTH, s->width, ring_row(s, ahead));
        for (int x = 0; y >= 0 && x < s->width; x += STEP_TILE) {
            const int pixels = imin(STEP_TILE, s->width - x);
            float *out = s->output + pixel_offset(s, block, image, y) + x * WIDTH;
            const float *later = s->input + (out - s->output) + row * (s->dilation + 1);
            Depthwise d = {.weight = s->weight + block * TAPS * WIDTH, .out = out,
                           .upcoming = {later, out + row}};
            ring_window(s, y, x, d.rows);
            depthwise(d, s->dilation, pixels);
            step_moments(out, out, pixels, s->sums + block * 2 * WIDTH);
        }
    }
}

INLINE void correlate(const float *const rows[3], int dilation, const float *activated, int pixels,
                      float *weight_grad, Upcoming upcoming)
{
    for (int c = 0; c < WIDTH; c += LANES) {
        vec sum[TAPS] = {0};
        for (int i = c; i < pixels * WIDTH; i += WIDTH) {
            prefetch(upcoming, i);
            UNROLL for (int t = 0; t < TAPS; t++)
                sum[t] += load(activated + i) *
                          load(rows[t / 3] + (t % 3 - 1) * dilation * WIDTH + i);
        }
        UNROLL for (int t = 0; t < TAPS; t++) {
            float *total = weight_grad + (TAPS - 1 - t) * WIDTH + c;
            store(total, load(total) + sum[t]);
        }
    }
}

static void depthwise_backward(const Step *s, int block, int image)
{
    const size_t row = (size_t)s->width * WIDTH;
    float flipped[TAPS * WIDTH];
    for (int t = 0; t < TAPS; t++)
        memcpy(flipped + t * WIDTH, s->weight + (block * TAPS + TAPS - 1 - t) * WIDTH,
               sizeof(float) * WIDTH);
    float *activated = s->scratch + step_scratch_floats(s->width) - 2 * STEP_TILE * WIDTH;
    float *grad = activated + STEP_TILE * WIDTH;
    for (int y = -s->dilation; y < s->height; y++) {
        const int ahead = y + s->dilation;
        if (ahead < s->height) {
            const size_t at = pixel_offset(s, block, image, ahead);
            through_norm(s->output_grad + at, s->output + at, s->norm_grad + block * 3 * WIDTH,
                         s->width, ring_row(s, ahead));
        }
        for (int x = 0; y >= 0 && x < s->width; x += STEP_TILE) {
            const int pixels = imin(STEP_TILE, s->width - x);
            const size_t at = pixel_offset(s, block, image, y) + x * WIDTH;
            Depthwise d = {.weight = flipped, .out = grad,
                           .upcoming = {s->input + at + row, s->input_grad + at + row}};
            ring_window(s, y, x, d.rows);
            activate(s->input + at, s->activation + block * 3 * WIDTH, pixels, activated);
            const size_t later = at + row * (s->dilation + 1);
            depthwise(d, s->dilation, pixels);
            correlate(d.rows, s->dilation, activated, pixels,
                      s->weight_grad + block * TAPS * WIDTH,
                      (Upcoming){s->output + later, s->output_grad + later});
            through_gate(s, block, at, grad, activated, pixels);
        }
    }
}

static void pointwise_forward(const Step *s, size_t at, int pixels)
{
    float *activated = s->scratch, *out = s->output + at;
    for (int block = 0; block < s->blocks; block++) {
        const float *input = s->input + pixel_offset(s, block, 0, 0) + at;
        activate(input, s->activation + block * 3 * WIDTH, pixels, activated);
        multiply((Product){activated, WIDTH, 1, WIDTH, s->weight + block * WIDTH * WIDTH, WIDTH,
                           block ? out : no_bias, block ? WIDTH : 0, out, WIDTH, 0,
                           {input + STEP_TILE * WIDTH, out + STEP_TILE * WIDTH}},
                 pixels, WIDTH);
    }
    step_moments(out, out, pixels, s->sums);
}

/* Here `weight` holds each block transposed. */
static void pointwise_backward(const Step *s, size_t at, int pixels)
{
    float *activated = s->scratch, *output_grad = activated + STEP_TILE * WIDTH;
    float *grad = output_grad + STEP_TILE * WIDTH;
    through_norm(s->output_grad + at, s->output + at, s->norm_grad, pixels, output_grad);
    for (int block = 0; block < s->blocks; block++) {
        const size_t input_at = pixel_offset(s, block, 0, 0) + at;
        const size_t next = at + STEP_TILE * WIDTH, next_input = input_at + STEP_TILE * WIDTH;
        float *weight_grad = s->weight_grad + block * WIDTH * WIDTH;
        activate(s->input + input_at, s->activation + block * 3 * WIDTH, pixels, activated);
        multiply((Product){activated, 1, WIDTH, pixels, output_grad, WIDTH, weight_grad, WIDTH,
                           weight_grad, WIDTH, 0, {s->output + next, s->output_grad + next}},
                 WIDTH, WIDTH);
        multiply((Product){output_grad, WIDTH, 1, WIDTH, s->weight + block * WIDTH * WIDTH, WIDTH,
                           no_bias, 0, grad, WIDTH, 0,
                           {s->input + next_input, s->input_grad + next_input}},
                 pixels, WIDTH);
        through_gate(s, block, input_at, grad, activated, pixels);
    }
}

INLINE void run_step(const Step *s, void depthwise_image(const Step *, int, int),
                     void pointwise_tile(const Step *, size_t, int))
{
    if (s->dilation) {
        for (int block = 0; block < s->blocks; block++)
            for (int image = s->first; image < s->last; image++) depthwise_image(s, block, image);
        return;
    }
    const size_t end = pixel_offset(s, 0, s->last, 0), tile = STEP_TILE * WIDTH;
    for (size_t at = pixel_offset(s, 0, s->first, 0); at < end; at += tile)
        pointwise_tile(s, at, end - at < tile ? (int)(end - at) / WIDTH : STEP_TILE);
}

static void step_forward(const Step *s) { run_step(s, depthwise_forward, pointwise_forward); }
static void step_backward(const Step *s) { run_step(s, depthwise_backward, pointwise_backward); }

/* A module's output. `activations` holds that of `mixed`, then that of `refined`. */
static void step_join(const float *mixed, const float *refined, const float *activations,
                      size_t pixels, float *out)
{
    const float *first = activations, *second = activations + 3 * WIDTH;
    for (size_t i = 0; i < pixels * WIDTH; i += WIDTH)
        UNROLL for (int c = 0; c < WIDTH; c += LANES) {
            vec skip = relu(load(mixed + i + c) * load(first + c) + load(first + WIDTH + c));
            vec side = load(refined + i + c) * load(second + c) + load(second + WIDTH + c);
            store(out + i + c, relu(skip + side));
        }
}

static void step_pool(float *fine, float *coarse, size_t maps, int height, int width, int backward)
{
    const size_t row = (size_t)width * WIDTH, half_row = (size_t)(width / 2) * WIDTH;
    for (size_t map = 0; map < maps; map++, coarse += height / 2 * half_row)
        for (int y = 0; y < height; y++, fine += row) {
            float *pooled = coarse + y / 2 * half_row;
            if (!backward) {
                if (y % 2) pool_rows(fine - row, fine, width / 2, pooled);
                continue;
            }
            const int covered = y / 2 < height / 2 ? width / 2 * 2 : 0;
            for (int x = 0; x < width; x++)
                UNROLL for (int c = 0; c < WIDTH; c += LANES)
                    store(fine + x * WIDTH + c,
                          x < covered ? 0.25f * load(pooled + x / 2 * WIDTH + c) : splat(0));
        }
}
