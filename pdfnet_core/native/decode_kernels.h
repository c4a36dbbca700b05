/* Inference: resizing, summing, argmax and confidence in one pass. */

#ifndef permute
INLINE vec permute(vec v, ivec order)
{
    vec picked = {0};
    UNROLL for (int i = 0; i < LANES; i++) picked[i] = v[order[i]];
    return picked;
}
#endif

INLINE vec lerp(vec a, vec b, vec fraction) { return a + (b - a) * fraction; }

/* One row of every class. A vector of pixels from x on lies at k * class_step + x * pixel_step. */
typedef struct {
    float *data;
    size_t class_step, pixel_step;
} Row;

INLINE float *row_at(Row row, int k, int x)
{
    return row.data + k * row.class_step + x * row.pixel_step;
}

/* out = base + source, enlarged. A vector's columns all lie within one vector of the source. */
INLINE void widen(Row source, Columns columns, const Row *base, Row out, int classes, int width)
{
    for (int x = 0; x < width; x += LANES) {
        ivec order;
        memcpy(&order, columns.index + x, sizeof order);
        const int first = columns.index[x];
        const vec fraction = load(columns.fraction + x);
        order -= first;
        for (int k = 0; k < classes; k++) {
            const float *window = row_at(source, k, first);
            const vec v =
                lerp(permute(load(window), order), permute(load(window + 1), order), fraction);
            if (base) __builtin_prefetch(row_at(*base, k, x + 4 * LINE));
            store(row_at(out, k, x), base ? v + load(row_at(*base, k, x)) : v);
        }
    }
}

static Row vote_row(const Network *n, const Stage *s, int y)
{
    return (Row){s->votes + (size_t)y * n->classes * s->vote_step, s->vote_step, 1};
}

/* Return the source row at or above row y of the resized image. */
static int row_above(int y, int source, int target, float *fraction)
{
    const double position = (double)y * (source - 1) / (target - 1);
    *fraction = (float)(position - (int)position);
    return (int)position;
}

/* The logits of the first stage's row y, at the frame's width. */
static void sum_votes(const Network *n, int y, Row out, Row spare, Row spare_sum)
{
    const Stage *finest = n->stages;
    const Row sum = n->strided ? spare_sum : out;
    Row base = vote_row(n, finest, y);
    for (const Stage *s = finest + 1; s < finest + n->stage_count; s++, base = sum) {
        float fraction;
        const int row = row_above(y, s->height, finest->height, &fraction);
        const Row upper = vote_row(n, s, row), lower = vote_row(n, s, imin(row + 1, s->height - 1));
        for (int k = 0, width = s->width; k < n->classes; k++)
            for (int x = 0; x < width; x += LANES)
                store(row_at(spare, k, x),
                      lerp(load(row_at(upper, k, x)), load(row_at(lower, k, x)), splat(fraction)));
        widen(spare, s->columns, &base, sum, n->classes, finest->width);
    }
    if (n->strided) widen(sum, finest->columns, NULL, out, n->classes, n->width);
}

/* e to the power of x - top <= 0, to two parts in 10,000: ample for 8 bits of confidence. */
INLINE vec approximate_exp(vec x, vec top)
{
    const float log2_e = 1.44269504f;
    const vec shifted = vmax(x * log2_e + (127 - top * log2_e), splat(64));
    const ivec whole = __builtin_convertvector(shifted, ivec);
    const vec f = shifted - __builtin_convertvector(whole, vec);
    return (vec)(whole << 23) * (1 + f * (0.69583f + f * (0.22606f + f * 0.07811f)));
}

/* `upper` and `lower` hold all classes of a vector of pixels, then those of the next. */
static void label_row(const Network *n, int y, const float *upper, const float *lower,
                      float fraction)
{
    typedef uint8_t bytes __attribute__((vector_size(LANES)));
    vec logits[MAX_CLASSES];
    const int classes = n->classes;
    for (int x = 0; x < n->width; x += LANES) {
        vec best = splat(-__builtin_inff()), total = splat(0);
        ivec label = {0}, candidate = {0};
        _Pragma("GCC unroll 4")
        for (int k = 0; k < classes; k++, candidate += 1, upper += LANES, lower += LANES) {
            logits[k] = lerp(load(upper), load(lower), splat(fraction));
            label ^= (label ^ candidate) & (logits[k] > best);
            best = vmax(logits[k], best);
        }
        _Pragma("GCC unroll 4")
        for (int k = 0; k < classes; k++) total += approximate_exp(logits[k], best);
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
    const Row rows[2] = {{scratch, LANES, n->classes}, {scratch + row_floats, LANES, n->classes}};
    const Row spare = {scratch + 2 * row_floats, step, 1};
    const Row spare_sum = {scratch + 3 * row_floats, step, 1};
    /* Resizing reads one column past the last, with no weight; it must be a number. */
    memset(spare.data, 0, sizeof(float) * 2 * row_floats);
    for (int y = task->top, next = 0; y < task->bottom; y++) {
        float fraction;
        const int upper = row_above(y, height, n->height, &fraction);
        const int lower = upper + (fraction > 0);
        for (next = imax(next, upper); next <= lower; next++)
            sum_votes(n, next, rows[next % 2], spare, spare_sum);
        label_row(n, y, rows[upper % 2].data, rows[lower % 2].data, fraction);
    }
}
