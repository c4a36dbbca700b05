/* Training: from one image's votes to the sums that its loss depends on, and back. See Tally. */

enum { VECTORS = WIDTH / LANES };

typedef struct {
    vec v[VECTORS];
} Classes;

#define EACH_VECTOR UNROLL for (int i = 0; i < VECTORS; i++)

INLINE Classes load_classes(const float *from)
{
    Classes c;
    EACH_VECTOR c.v[i] = load(from + i * LANES);
    return c;
}

INLINE void add_classes(float *to, Classes c, float factor)
{
    EACH_VECTOR store(to + i * LANES, load(to + i * LANES) + c.v[i] * factor);
}

/* The sum or the maximum over the classes, in every lane. */
INLINE vec across(Classes c, const int maximum)
{
    ivec lane;
    UNROLL for (int i = 0; i < LANES; i++) lane[i] = i;
    vec all = c.v[0];
    UNROLL for (int i = 1; i < VECTORS; i++) all = maximum ? vmax(all, c.v[i]) : all + c.v[i];
    UNROLL for (int bit = 1; bit < LANES; bit *= 2) {
        const vec other = permute(all, lane ^ bit);
        all = maximum ? vmax(all, other) : all + other;
    }
    return all;
}

INLINE vec dot(Classes a, Classes b)
{
    EACH_VECTOR a.v[i] *= b.v[i];
    return across(a, 0);
}

/* The four pixels of a plane between which pixel (y, x) of an enlarged copy lies. */
typedef struct {
    float *at[4], weight[4];
} Corners;

INLINE Corners corners(const Votes *from, float *plane, int y, int x, int height, int width)
{
    const float row = y * ((from->height - 1.0f) / (height - 1));
    const float column = x * ((from->width - 1.0f) / (width - 1));
    const int top = (int)row, left = (int)column;
    const float lower = row - top, right = column - left;
    const size_t across = left + 1 < from->width ? WIDTH : 0;
    const size_t down = top + 1 < from->height ? (size_t)from->width * WIDTH : 0;
    float *at = plane + ((size_t)top * from->width + left) * WIDTH;
    return (Corners){{at, at + across, at + down, at + down + across},
                     {(1 - lower) * (1 - right), (1 - lower) * right, lower * (1 - right),
                      lower * right}};
}

INLINE Classes gather(Corners from)
{
    Classes sum = {0};
    UNROLL for (int k = 0; k < 4; k++)
        EACH_VECTOR sum.v[i] += load(from.at[k] + i * LANES) * from.weight[k];
    return sum;
}

INLINE void scatter(Corners to, Classes grad)
{
    UNROLL for (int k = 0; k < 4; k++) add_classes(to.at[k], grad, to.weight[k]);
}

static void convert_plane(const Tally *t, const Votes *votes, float *plane, int backward)
{
    for (size_t p = 0; p < (size_t)votes->height * votes->width; p++)
        UNROLL for (int c = 0; c < HALF; c += LANES) {
            if (backward)
                remember(votes->data, p, c, t->narrow, load_halves(plane + p * WIDTH + c));
            else store_halves(plane + p * WIDTH + c, recall(votes->data, p, c, t->narrow));
        }
}

/* Add the coarser votes, enlarged, to the finest plane; or hand that plane's gradient to them. */
INLINE void share_planes(const Tally *t, const int backward)
{
    const int height = t->votes->height, width = t->votes->width;
    float *plane = t->scratch + (size_t)height * width * WIDTH;
    for (const Votes *votes = t->votes + 1; votes < t->votes + t->stages; votes++) {
        if (backward) memset(plane, 0, sizeof(float) * votes->height * votes->width * WIDTH);
        else convert_plane(t, votes, plane, 0);
        float *finest = t->scratch;
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++, finest += WIDTH) {
                const Corners around = corners(votes, plane, y, x, height, width);
                if (backward) scatter(around, load_classes(finest));
                else add_classes(finest, gather(around), 1);
            }
        if (backward) convert_plane(t, votes, plane, 1);
    }
}

INLINE Classes softmax(Classes logits, Classes padding)
{
    EACH_VECTOR logits.v[i] += padding.v[i];
    const vec top = across(logits, 1);
    EACH_VECTOR logits.v[i] = approximate_exp(logits.v[i], top);
    const float inverse = 1 / across(logits, 0)[0];
    EACH_VECTOR logits.v[i] *= inverse;
    return logits;
}

INLINE void score_lattice(const Tally *t, const int backward)
{
    Classes padding;
    for (int k = 0; k < WIDTH; k++) padding.v[k / LANES][k % LANES] = k < t->classes ? 0 : -1e30f;
    size_t at = 0;
    for (int y = t->top; y < t->height; y += t->stride)
        for (int x = t->left; x < t->width; x += t->stride) {
            const int label = t->labels[(size_t)y * t->width + x];
            const int row = label < t->rows ? label : t->void_row;
            if (row < 0) continue;
            const Corners around = corners(t->votes, t->scratch, y, x, t->height, t->width);
            float *sums = t->sums + row * TALLY_COLUMNS;
            Classes p;
            if (!backward) p = softmax(gather(around), padding);
            UNROLL for (int i = 0; i < VECTORS / 2; i++) {
                vec *low = p.v + i, *high = low + VECTORS / 2;
                if (backward) {
                    const Halves h = recall(t->probabilities, at, i * LANES, t->narrow);
                    *low = h.low, *high = h.high;
                } else
                    remember(t->probabilities, at, i * LANES, t->narrow, (Halves){*low, *high});
            }
            at++;
            const Classes covers = load_classes(t->covers + row * WIDTH);
            const float mistaken = dot(p, load_classes(t->mistakes + row * WIDTH))[0];
            const float emphasis = t->emphasis[(size_t)y * t->width + x];
            const float times = mistaken > emphasis ? mistaken : emphasis;
            const float correct = dot(p, covers)[0] + 1e-12f;
            if (!backward) {
                add_classes(sums, p, times);
                sums[WIDTH] += times, sums[WIDTH + 1] -= times * __builtin_logf(correct);
                continue;
            }
            Classes grad = load_classes(sums);
            EACH_VECTOR grad.v[i] -= covers.v[i] * (sums[WIDTH + 1] / correct);
            const vec mean = dot(p, grad);
            EACH_VECTOR grad.v[i] = p.v[i] * (grad.v[i] - mean) * times;
            scatter(around, grad);
        }
}

static void step_tally(const Tally *t, int backward)
{
    if (backward) {
        memset(t->scratch, 0, sizeof(float) * t->votes->height * t->votes->width * WIDTH);
        score_lattice(t, 1);
        share_planes(t, 1);
        convert_plane(t, t->votes, t->scratch, 1);
    } else {
        convert_plane(t, t->votes, t->scratch, 0);
        share_planes(t, 0);
        score_lattice(t, 0);
    }
}
