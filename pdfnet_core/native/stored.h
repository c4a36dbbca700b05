/* Training: features as they lie in memory, which bounds the step's speed.
 * A narrow pixel is 16 words, each with channel c as bfloat16 below channel c + HALF. Unlike a
 * plain row of bfloat16, that needs no shuffle. */

enum { HALF = WIDTH / 2 };

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

/* A vector of channels from each half of a pixel. */
typedef struct {
    vec low, high;
} Halves;

INLINE Halves load_halves(const float *from) { return (Halves){load(from), load(from + HALF)}; }

INLINE void store_halves(float *to, Halves h)
{
    store(to, h.low);
    store(to + HALF, h.high);
}

INLINE Halves recall(const float *features, size_t pixel, int c, int narrow)
{
    if (!narrow) return load_halves(features + pixel * WIDTH + c);
    const words both = (words)load(features + pixel * HALF + c);
    return (Halves){(vec)(both << 16), (vec)(both & 0xffff0000)};
}

INLINE void remember(float *features, size_t pixel, int c, int narrow, Halves h)
{
    if (!narrow) return store_halves(features + pixel * WIDTH + c, h);
    const words low = (words)h.low + 0x8000, high = (words)h.high + 0x8000;
    store(features + pixel * HALF + c, (vec)(low >> 16 | (high & 0xffff0000)));
}

INLINE Halves plus(Halves a, Halves b) { return (Halves){a.low + b.low, a.high + b.high}; }
INLINE Halves times(Halves a, float b) { return (Halves){a.low * b, a.high * b}; }

INLINE Halves multiply_add(Halves a, Halves b, Halves c)
{
    return (Halves){a.low * b.low + c.low, a.high * b.high + c.high};
}

INLINE Halves at_least(Halves a, Halves b)
{
    return (Halves){vmax(a.low, b.low), vmax(a.high, b.high)};
}

/* The sums of v and of v * z. A short run is added in floats, and the runs in doubles. */
typedef struct {
    Halves plain, weighted;
} Moments;

INLINE Moments with_pixel(Moments m, Halves v, Halves z)
{
    return (Moments){plus(m.plain, v), multiply_add(v, z, m.weighted)};
}

INLINE void add_moments(Moments m, double *plain, double *weighted)
{
    const vec runs[] = {m.plain.low, m.plain.high, m.weighted.low, m.weighted.high};
    double *const sums[] = {plain, plain + HALF, weighted, weighted + HALF};
    typedef double doubles __attribute__((vector_size(8 * LANES), aligned(8)));
    UNROLL for (int i = 0; i < 4; i++)
        *(doubles *)sums[i] += __builtin_convertvector(runs[i], doubles);
}
