/* The two convolutions, on vectors of LANES floats. TILE_ROWS x 2 of them fit in registers. */
#include <string.h>

#include "kernels.h"

#define INLINE static inline __attribute__((always_inline))
#ifndef UNROLL
#define UNROLL _Pragma("GCC unroll 16")
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4)));

INLINE vec load(const float *from) { return *(const unaligned_vec *)from; }
INLINE void store(float *to, vec v) { *(unaligned_vec *)to = v; }
INLINE vec splat(float value) { return value - (vec){0}; }
INLINE vec keep(vec v, ivec mask) { return (vec)((ivec)v & mask); }

#ifndef vmax
INLINE vec vmax(vec a, vec b) { return (vec)((ivec)keep(a, a > b) | (ivec)keep(b, ~(a > b))); }
#endif

INLINE vec relu(vec v) { return vmax(v, splat(0)); }

/* Features that the caller will touch soon, of the tile's shape. Asking for them a line at a time
 * from within the arithmetic hides the wait for memory; the processor's own guess does not. */
typedef struct {
    const float *first, *second;
} Upcoming;

INLINE void prefetch(Upcoming upcoming, ptrdiff_t at)
{
    if (upcoming.first) __builtin_prefetch(upcoming.first + at, 0, 2);
    if (upcoming.second) __builtin_prefetch(upcoming.second + at, 0, 2);
}

/* out = start + a x b, through a ReLU if `rectify`. A start_step of 0 makes `start` a bias. */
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
} Product;

INLINE void multiply_tile(Product p, int row, int column, const int rows, const int vectors)
{
    vec sum[TILE_ROWS][3];
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++)
            sum[r][v] = load(p.start + (row + r) * p.start_step + column + v * LANES);
    enum { LINE = 16 };
    if (column == 0)
        UNROLL for (int line = 0; line < rows * WIDTH / LINE; line++)
            prefetch(p.upcoming, row * WIDTH + line * LINE);
    const float *a = p.a + row * p.a_row_step, *b = p.b + column;
    _Pragma("GCC unroll 4")
    for (int k = 0; k < p.depth; k++, a += p.a_depth_step, b += p.b_step)
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++)
                sum[r][v] += a[r * p.a_row_step] * load(b + v * LANES);
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++)
            store(p.out + (row + r) * p.out_step + column + v * LANES,
                  p.rectify ? relu(sum[r][v]) : sum[r][v]);
}

INLINE void multiply_panel(Product p, int rows, int column, const int vectors)
{
    const int tile = vectors == 3 ? TILE_ROWS * 2 / 3 : TILE_ROWS;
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
INLINE void depthwise_at(const float *const rows[3], const int dilation, const float *weight,
                         const float *bias, const float *residual, int rectify, float *out,
                         int pixels, Upcoming upcoming)
{
    const int reach = dilation * WIDTH;
    for (int c = 0; c < WIDTH; c += LANES) {
        vec w[TAPS];
        UNROLL for (int t = 0; t < TAPS; t++) w[t] = load(weight + t * WIDTH + c);
        const vec start = bias ? load(bias + c) : splat(0);
        const float *above = rows[0], *level = rows[1], *below = rows[2];
        for (ptrdiff_t i = c; i < pixels * WIDTH; i += WIDTH) {
            prefetch(upcoming, i);
            vec sum = residual ? start + load(residual + i) : start;
            UNROLL for (int t = 0; t < 3; t++) {
                sum += w[t] * load(above + i + (t - 1) * reach);
                sum += w[3 + t] * load(level + i + (t - 1) * reach);
                sum += w[6 + t] * load(below + i + (t - 1) * reach);
            }
            store(out + i, rectify ? relu(sum) : sum);
        }
    }
}

/* A constant dilation turns the nine addresses into three registers and offsets. */
INLINE void depthwise(const float *const rows[3], int dilation, const float *weight,
                      const float *bias, const float *residual, int rectify, float *out, int pixels,
                      Upcoming next)
{
    if (dilation == 1) depthwise_at(rows, 1, weight, bias, residual, rectify, out, pixels, next);
    else if (dilation == 2) depthwise_at(rows, 2, weight, bias, residual, rectify, out, pixels, next);
    else depthwise_at(rows, 3, weight, bias, residual, rectify, out, pixels, next);
}

/* 2x2 average pooling of two rows into `pixels` pixels. */
static void pool_rows(const float *upper, const float *lower, int pixels, float *out)
{
    for (int x = 0; x < pixels; x++, upper += 2 * WIDTH, lower += 2 * WIDTH, out += WIDTH)
        UNROLL for (int c = 0; c < WIDTH; c += LANES)
            store(out + c, 0.25f * (load(upper + c) + load(upper + WIDTH + c) +
                                    (load(lower + c) + load(lower + WIDTH + c))));
}
