/* Training: what lies between the convolutions. Each of these takes one image's planes. */

/* Lay each 3x3x3 window of three planes out as a pixel, so that the first convolution is a 1x1. */
static void step_patches(const float *planes, int height, int width, int stride, int narrow,
                         float *out)
{
    float window[WIDTH] = {0};
    for (int y = 0, at = 0; y < height; y += stride)
        for (int x = 0; x < width; x += stride, at++) {
            const int inside = y > 0 && x > 0 && y + 1 < height && x + 1 < width;
            for (int plane = 0; plane < 3; plane++)
                UNROLL for (int t = 0; t < TAPS; t++) {
                    const int row = y + t / 3 - 1, column = x + t % 3 - 1;
                    const int real =
                        inside || (row >= 0 && column >= 0 && row < height && column < width);
                    window[plane * TAPS + t] =
                        real ? planes[((size_t)plane * height + row) * width + column] : 0;
                }
            UNROLL for (int c = 0; c < HALF; c += LANES)
                remember(out, at, c, narrow, load_halves(window + c));
        }
}

/* A module's output. `activations` holds that of `mixed`, then that of `refined`. */
static void step_join(const float *mixed, const float *refined, const float *activations,
                      size_t pixels, int narrow, float *out)
{
    const Halves zero = {0};
    for (size_t i = 0; i < pixels; i++)
        UNROLL for (int c = 0; c < HALF; c += LANES) {
            const float *terms = activations + c;
            const Halves skip = multiply_add(recall(mixed, i, c, narrow), load_halves(terms),
                                             load_halves(terms + WIDTH));
            const Halves side =
                multiply_add(recall(refined, i, c, narrow), load_halves(terms + 3 * WIDTH),
                             load_halves(terms + 4 * WIDTH));
            remember(out, i, c, narrow, at_least(plus(at_least(skip, zero), side), zero));
        }
}

static void step_moments(const float *v, const float *z, size_t pixels, int narrow, double *sums)
{
    for (size_t start = 0; start < pixels; start += STEP_TILE)
        for (int c = 0; c < HALF; c += LANES) {
            Moments moments = {0};
            for (size_t i = start; i < start + STEP_TILE && i < pixels; i++)
                moments = with_pixel(moments, recall(v, i, c, narrow), recall(z, i, c, narrow));
            add_moments(moments, sums + c, sums + WIDTH + c);
        }
}

static void step_pool(float *fine, float *coarse, int height, int width, int narrow, int backward)
{
    const int rows = height / 2, columns = width / 2;
    for (int y = 0; y < (backward ? height : rows); y++)
        for (int x = 0; x < (backward ? width : columns); x++)
            UNROLL for (int c = 0; c < HALF; c += LANES) {
                Halves sum = {0};
                if (!backward)
                    UNROLL for (int i = 0; i < 4; i++)
                        sum = plus(sum, recall(fine,
                                               (size_t)(2 * y + i / 2) * width + 2 * x + i % 2,
                                               c, narrow));
                else if (y / 2 < rows && x / 2 < columns)
                    sum = recall(coarse, (size_t)(y / 2) * columns + x / 2, c, narrow);
                remember(backward ? fine : coarse, (size_t)y * (backward ? width : columns) + x, c,
                         narrow, times(sum, 0.25f));
            }
}
