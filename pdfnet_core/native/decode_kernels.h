/* Inference: resizing, summing, argmax and confidence in one pass. Rows are [class][x]. */

#ifndef permute
INLINE vec permute(vec v, ivec order)
{
    vec picked = {0};
    UNROLL for (int i = 0; i < LANES; i++) picked[i] = v[order[i]];
    return picked;
}
#endif

INLINE vec lerp(vec a, vec b, vec fraction) { return a + (b - a) * fraction; }

/* out = base + source, enlarged. A vector's columns all lie within one vector of the source. */
INLINE void widen(const float *source, Columns columns, const float *base, float *out, int width)
{
    for (int x = 0; x < width; x += LANES) {
        ivec order;
        memcpy(&order, columns.index + x, sizeof order);
        const float *window = source + columns.index[x];
        order -= columns.index[x];
        const vec v = lerp(permute(load(window), order), permute(load(window + 1), order),
                           load(columns.fraction + x));
        store(out + x, base ? v + load(base + x) : v);
    }
}

/* Return the source row at or above row y of the resized image. */
static int row_above(int y, int source, int target, float *fraction)
{
    const double position = (double)y * (source - 1) / (target - 1);
    *fraction = (float)(position - (int)position);
    return (int)position;
}

/* The logits of the first stage's row y, at the frame's width. `spare` holds two rows. */
static void sum_votes(const Network *n, int y, float *out, int step, float *spare)
{
    const Stage *finest = n->stages;
    for (int k = 0; k < n->classes; k++, out += step) {
        float *sum = n->strided ? spare + step : out;
        const float *base = finest->votes + ((size_t)y * n->classes + k) * finest->vote_step;
        for (const Stage *s = finest + 1; s < finest + n->stage_count; s++, base = sum) {
            float fraction;
            const int row = row_above(y, s->height, finest->height, &fraction);
            const float *upper = s->votes + ((size_t)row * n->classes + k) * s->vote_step;
            const float *lower = upper + (row + 1 < s->height ? n->classes * s->vote_step : 0);
            for (int x = 0; x < s->width; x += LANES)
                store(spare + x, lerp(load(upper + x), load(lower + x), splat(fraction)));
            widen(spare, s->columns, base, sum, finest->width);
        }
        if (n->strided) widen(sum, finest->columns, NULL, out, n->width);
    }
}

/* e to the power of x <= 0, to two parts in 10,000: ample for 8 bits of confidence. */
INLINE vec approximate_exp(vec x)
{
    const vec shifted = vmax(x * 1.44269504f, splat(-60)) + 127;
    const ivec whole = __builtin_convertvector(shifted, ivec);
    const vec f = shifted - __builtin_convertvector(whole, vec);
    return (vec)(whole << 23) * (1 + f * (0.69583f + f * (0.22606f + f * 0.07811f)));
}

static void label_row(const Network *n, int y, const float *upper, const float *lower,
                      float fraction, int step)
{
    typedef uint8_t bytes __attribute__((vector_size(LANES)));
    vec logits[MAX_CLASSES];
    const int classes = n->classes;
    for (int x = 0; x < n->width; x += LANES) {
        vec best = splat(-__builtin_inff()), total = splat(0);
        ivec label = {0}, candidate = {0};
        for (int k = 0; k < classes; k++, candidate += 1) {
            const size_t at = (size_t)k * step + x;
            logits[k] = lerp(load(upper + at), load(lower + at), splat(fraction));
            label ^= (label ^ candidate) & (logits[k] > best);
            best = vmax(logits[k], best);
        }
        _Pragma("GCC unroll 4")
        for (int k = 0; k < classes; k++) total += approximate_exp(logits[k] - best);
        const ivec level = __builtin_convertvector(255 / vmax(total, splat(1)) + 0.5f, ivec);
        const bytes labels = __builtin_convertvector(label, bytes);
        const bytes confidence = __builtin_convertvector(level, bytes);
        const size_t at = (size_t)y * n->width + x;
        if (x + LANES <= n->width) {
            memcpy(n->labels + at, &labels, LANES);
            memcpy(n->confidence + at, &confidence, LANES);
        } else {
            memcpy(n->labels + at, &labels, n->width - x);
            memcpy(n->confidence + at, &confidence, n->width - x);
        }
    }
}

static void decode(const Network *n, const Task *task, float *scratch)
{
    const int step = round_up(n->width, MAX_LANES) + MAX_LANES, height = n->stages[0].height;
    const size_t row_floats = (size_t)n->classes * step;
    float *rows[2] = {scratch, scratch + row_floats}, *spare = scratch + 2 * row_floats;
    /* Resizing reads one column past the last, with no weight; it must be a number. */
    memset(spare, 0, sizeof(float) * 2 * step);
    for (int y = task->top, next = 0; y < task->bottom; y++) {
        float fraction;
        const int upper = row_above(y, height, n->height, &fraction);
        const int lower = upper + (fraction > 0);
        for (next = imax(next, upper); next <= lower; next++)
            sum_votes(n, next, rows[next % 2], step, spare);
        label_row(n, y, rows[upper % 2], rows[lower % 2], fraction, step);
    }
}
