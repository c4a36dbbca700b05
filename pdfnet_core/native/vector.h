/* The two convolutions, on vectors of LANES floats. TILE_ROWS x 2 of them fit in registers. */
#include <string.h>

#include "kernels.h"

#define INLINE static inline __attribute__((always_inline))
#ifndef UNROLL
#define UNROLL _Pragma("GCC unroll 24")
#endif

#ifndef FIXED
#define FIXED 0
#endif

/* PIXEL counts the 32-bit words of one pixel's features. */
enum { LINE = 16, RUN = FIXED && LANES == 8 ? 8 : 12, PIXEL = WIDTH >> FIXED };

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef int64_t pair_vec __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4)));

INLINE vec load(const float *from) { return *(const unaligned_vec *)from; }
INLINE void store(float *to, vec v) { *(unaligned_vec *)to = v; }
INLINE vec splat(float value) { return value - (vec){0}; }

/* Keeps the compiler from loading a value again for each use, or regrouping integer sums. */
INLINE vec in_register(vec v)
{
#if defined(__x86_64__) && (LANES == 4 || defined(vmax))
    __asm__("" : "+v"(v));
#endif
    return v;
}

INLINE vec splat_word(const float *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    return FIXED ? (vec)(word + (ivec){0}) : splat(*from);
}

INLINE int64_t load_pair(const float *from)
{
    int64_t pair;
    memcpy(&pair, from, sizeof pair);
    return pair;
}

INLINE vec splat_pair(const float *from) { return (vec)(load_pair(from) + (pair_vec){0}); }

INLINE vec keep(vec v, ivec mask) { return (vec)((ivec)v & mask); }

#ifndef vmax
INLINE vec vmax(vec a, vec b) { return (vec)((ivec)keep(a, a > b) | (ivec)keep(b, ~(a > b))); }
#endif

INLINE vec relu(vec v) { return vmax(v, splat(0)); }

#if FIXED
#include "fixed.h"
#else
INLINE vec dot_add(vec sum, vec a, vec b) { return sum + a * b; }
INLINE vec tap_add(vec sum, vec w, vec v) { return sum + w * v; }
INLINE vec rectified(vec v) { return relu(v); }
INLINE vec mean_of(vec a, vec b, vec c, vec d) { return 0.25f * (a + b + (c + d)); }
INLINE vec with_residual(vec sum, vec residual, const float *terms) { return sum + residual; }
INLINE vec rescaled(vec v, const float *terms) { return v; }
INLINE vec as_bytes(vec v, const float *terms) { return v; }
INLINE vec as_float(vec even, vec odd) { return even + odd; }
#endif

#if LANES == 4
#define EVERY_SECOND(n) n, n + 2, n + 4, n + 6
#elif LANES == 8
#define EVERY_SECOND(n) n, n + 2, n + 4, n + 6, n + 8, n + 10, n + 12, n + 14
#else
#define EVERY_SECOND(n)                                                                         \
    n, n + 2, n + 4, n + 6, n + 8, n + 10, n + 12, n + 14, n + 16, n + 18, n + 20, n + 22, n + 24, \
        n + 26, n + 28, n + 30
#endif

/* Every second lane of a and then of b, from lane `first` on. */
#ifdef __clang__
#define unzip(a, b, first) __builtin_shufflevector(a, b, EVERY_SECOND(first))
#else
#define unzip(a, b, first) __builtin_shuffle(a, b, (ivec){EVERY_SECOND(first)})
#endif

/* Add neighbouring lanes and transpose: lane i of sums[k] comes from from[i * step + 2 * k]. */
INLINE void sum_pairs(const float *from, int step, vec sums[LANES / 2])
{
    UNROLL for (int i = 0; i < LANES / 2; i++) {
        const vec a = load(from + 2 * i * step), b = load(from + (2 * i + 1) * step);
        sums[i] = as_float(unzip(a, b, 0), unzip(a, b, 1));
    }
    UNROLL for (int round = 1; round < LANES / 2; round *= 2) {
        vec before[LANES / 2];
        UNROLL for (int i = 0; i < LANES / 2; i++) before[i] = sums[i];
        UNROLL for (int i = 0; i < LANES / 4; i++) {
            sums[i] = unzip(before[2 * i], before[2 * i + 1], 0);
            sums[i + LANES / 4] = unzip(before[2 * i], before[2 * i + 1], 1);
        }
    }
}

/* Features that the caller will touch soon, of the tile's shape. Asking for them a line at a time
 * from within the arithmetic hides the wait for memory; the processor's own guess does not. */
typedef struct {
    const float *first, *second;
    int narrow;           /* they take half the room of floats */
    const float *next[3]; /* rows that are read at once, and so go to the first cache */
} Upcoming;

INLINE void prefetch(Upcoming upcoming, ptrdiff_t at)
{
    if (upcoming.first) __builtin_prefetch(upcoming.first + (at >> upcoming.narrow), 0, 2);
    if (upcoming.second) __builtin_prefetch(upcoming.second + (at >> upcoming.narrow), 0, 2);
    UNROLL for (int r = 0; r < 3; r++)
        if (upcoming.next[0]) __builtin_prefetch(upcoming.next[r] + at);
}

/* out = start + a x b, through a ReLU if `rectify`. A start_step of 0 makes `start` a bias.
 * If `paired`, the even columns take a's element and the odd ones the element after it. */
typedef struct {
    const float *a;
    int a_row_step, a_depth_step, depth;
    const float *b;
    int b_step;
    const float *start;
    int start_step;
    float *out;
    int out_step, rectify;
    Upcoming upcoming;
    int paired;
    int floats; /* whatever the features' precision */
    int bytes;  /* `a` is as as_bytes leaves it, and a word of `b` has four weights */
} Product;

#if FIXED
INLINE void multiply_bytes(Product p, int row, int column, const int rows)
{
    enum { DEPTH = PIXEL / 2 };
    const float *a = p.a + row * PIXEL, *b = p.b + column;
    const float *start = p.start + row * p.start_step + column;
    const int lines = column ? 0 : (rows * PIXEL / LINE + DEPTH - 1) / DEPTH;
    vec sum[TILE_ROWS][2];
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < 2; v++)
            sum[r][v] = first_sum(load(start + r * p.start_step + v * LANES));
    _Pragma("GCC unroll 1")
    for (int k = 0; k < DEPTH; k++, b += WIDTH) {
        const vec w[] = {in_register(load(b)), in_register(load(b + LANES))};
        UNROLL for (int line = 0; line < lines; line++)
            prefetch(p.upcoming, row * PIXEL + (k * lines + line) * LINE);
        UNROLL for (int r = 0; r < rows; r++) {
            const vec features = splat_word(a + r * PIXEL + k + (k & ~1));
            UNROLL for (int v = 0; v < 2; v++) sum[r][v] = byte_dot_add(sum[r][v], features, w[v]);
        }
    }
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < 2; v++)
            store(p.out + (row + r) * WIDTH + column + v * LANES,
                  last_sum(sum[r][v], load(start + r * p.start_step + v * LANES)));
}
#endif

INLINE void multiply_tile(Product p, int row, int column, const int rows, const int vectors)
{
#if FIXED
    if (p.bytes) return multiply_bytes(p, row, column, rows);
#endif
    vec sum[TILE_ROWS][3];
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++)
            sum[r][v] = load(p.start + (row + r) * p.start_step + column + v * LANES);
    if (column == 0)
        UNROLL for (int line = 0; line < rows * PIXEL / LINE; line++)
            prefetch(p.upcoming, row * PIXEL + line * LINE);
    const float *a = p.a + row * p.a_row_step, *b = p.b + column;
    _Pragma("GCC unroll 1") /* or GCC spills the sums */
    for (int k = 0; k < p.depth; k++, a += p.a_depth_step, b += p.b_step) {
        vec w[3];
        UNROLL for (int v = 0; v < vectors; v++) w[v] = in_register(load(b + v * LANES));
        UNROLL for (int r = 0; r < rows; r++) {
            const float *from = a + r * p.a_row_step;
            const vec factor = p.paired ? splat_pair(from) : splat_word(from);
            UNROLL for (int v = 0; v < vectors; v++)
                sum[r][v] =
                    p.floats ? sum[r][v] + factor * w[v] : dot_add(sum[r][v], factor, w[v]);
        }
    }
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++)
            store(p.out + (row + r) * p.out_step + column + v * LANES,
                  p.rectify ? relu(sum[r][v]) : sum[r][v]);
}

INLINE void multiply_panel(Product p, int rows, int column, const int vectors)
{
    const int tile = vectors == 3 ? TILE_ROWS / 2 : TILE_ROWS;
    int row = 0;
    for (; row + tile <= rows; row += tile) multiply_tile(p, row, column, tile, vectors);
    for (; row + 2 <= rows; row += 2) multiply_tile(p, row, column, 2, vectors);
    if (row < rows) multiply_tile(p, row, column, 1, vectors);
}

/* `columns` is a multiple of LANES. */
INLINE void multiply(Product p, int rows, int columns)
{
    int column = 0;
    if (columns == LANES) {
        multiply_panel(p, rows, 0, 1);
        return;
    }
    if (columns / LANES % 2) {
        multiply_panel(p, rows, 0, 3);
        column = 3 * LANES;
    }
    for (; column < columns; column += 2 * LANES) multiply_panel(p, rows, column, 2);
}

/* A 3x3 depthwise convolution along one row. `rows` can be read `dilation` pixels past both ends.
 * `bias` and `residual` may be NULL. */
typedef struct {
    const float *rows[3], *weight, *bias, *residual;
    int rectify;
    float *out;
    Upcoming upcoming;
    int rescale; /* int16: return to a fine unit */
    int bytes;   /* int16: give 8-bit features instead, for multiply_bytes */
} Depthwise;

/* Neighbouring outputs share their loads, and their sums do not wait for each other. */
INLINE void depthwise_run(Depthwise d, const int dilation, ptrdiff_t at, const int pixels)
{
    _Pragma("GCC unroll 1")
    for (int c = 0; c < PIXEL; c += LANES, at += LANES) {
        vec sum[RUN];
        UNROLL for (int x = 0; x < pixels; x++) {
            sum[x] = d.bias ? load(d.bias + c) : splat(0);
            if (d.residual)
                sum[x] =
                    with_residual(sum[x], load(d.residual + at + x * PIXEL), d.bias + PIXEL + c);
        }
        /* Each turn of this loop asks for its share of the lines that come next. */
        const ptrdiff_t share = at - c + c * pixels, lines = pixels * LANES / LINE;
        UNROLL for (int line = 0; line < lines; line++) prefetch(d.upcoming, share + line * LINE);
        UNROLL for (int r = 0; r < 3; r++) {
            vec w[3];
            UNROLL for (int t = 0; t < 3; t++) w[t] = load(d.weight + (r * 3 + t) * PIXEL + c);
            UNROLL for (int x = -dilation; x < pixels + dilation; x++) {
                const vec v = in_register(load(d.rows[r] + at + x * PIXEL));
                UNROLL for (int t = 0; t < 3; t++) {
                    const int target = x - (t - 1) * dilation;
                    if (target >= 0 && target < pixels) sum[target] = tap_add(sum[target], w[t], v);
                }
            }
        }
        UNROLL for (int x = 0; x < pixels; x++) {
            const vec v = d.bytes     ? as_bytes(sum[x], d.bias + PIXEL + c)
                          : d.rectify ? rectified(sum[x])
                                      : sum[x];
            store(d.out + at + x * PIXEL, d.rescale ? rescaled(v, d.bias + PIXEL + c) : v);
        }
    }
}

INLINE void depthwise_row(Depthwise d, const int dilation, int pixels)
{
    if (pixels < RUN) {
        for (int x = 0; x < pixels; x++) depthwise_run(d, dilation, x * PIXEL, 1);
        return;
    }
    /* The last run overlaps the one before, rather than being short. */
    for (int x = 0; x < pixels; x += RUN)
        depthwise_run(d, dilation, imin(x, pixels - RUN) * PIXEL, RUN);
}

/* Leave a row's last tile a whole run, without which it would go pixel by pixel. */
INLINE int next_tile(int remaining, int tile)
{
    return remaining <= tile ? remaining : remaining < tile + RUN ? tile - RUN : tile;
}

INLINE void depthwise(Depthwise d, int dilation, int pixels)
{
    if (dilation == 1) depthwise_row(d, 1, pixels);
    else if (dilation == 2) depthwise_row(d, 2, pixels);
    else depthwise_row(d, 3, pixels);
}

/* 2x2 average pooling of two rows into `pixels` pixels. */
static void pool_rows(const float *upper, const float *lower, int pixels, float *out)
{
    for (int x = 0; x < pixels; x++, upper += 2 * PIXEL, lower += 2 * PIXEL, out += PIXEL)
        UNROLL for (int c = 0; c < PIXEL; c += LANES)
            store(out + c, mean_of(load(upper + c), load(upper + PIXEL + c), load(lower + c),
                                   load(lower + PIXEL + c)));
}
