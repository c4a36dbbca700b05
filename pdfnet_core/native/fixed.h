/* The int16 precision's arithmetic; engines/fixed_point.py chooses the units.
 * A word of features holds two channels. No sum can overflow, whatever the frame. */

/* The instruction set's file gives DOT_ADD and BYTE_DOT_ADD, how a run of the second starts and
 * ends, and SIMD to name its intrinsics. */
#define ON_SHORTS(name, a, b) ((vec)SIMD(name)((integers)(a), (integers)(b)))

/* Given the intrinsics, GCC copies or spills the sums. */
INLINE vec dot_add(vec sum, vec a, vec b)
{
    vec spare;
    __asm__(DOT_ADD : [sum] "+v"(sum), [spare] "=&v"(spare) : [a] "v"(a), [b] "v"(b));
    return sum;
}

/* `a` has unsigned bytes, and `b` signed ones. */
INLINE vec byte_dot_add(vec sum, vec a, vec b)
{
    vec spare;
    __asm__(BYTE_DOT_ADD : [sum] "+v"(sum), [spare] "=&v"(spare) : [a] "v"(a), [b] "v"(b));
    return sum;
}

INLINE vec tap_add(vec sum, vec w, vec v)
{
    return in_register(ON_SHORTS(add_epi16, sum, ON_SHORTS(mulhrs_epi16, w, v)));
}

INLINE vec rectified(vec v) { return ON_SHORTS(max_epi16, v, splat(0)); }

INLINE vec mean_of(vec a, vec b, vec c, vec d)
{
    return ON_SHORTS(avg_epu16, ON_SHORTS(avg_epu16, a, b), ON_SHORTS(avg_epu16, c, d));
}

/* `terms` follow a depthwise bias: the residual's weight, a ceiling and a factor. */
INLINE vec with_residual(vec sum, vec residual, const float *terms)
{
    return tap_add(sum, load(terms), residual);
}

INLINE vec rescaled(vec v, const float *terms)
{
    return ON_SHORTS(mullo_epi16, ON_SHORTS(min_epi16, v, load(terms + PIXEL)),
                     load(terms + 2 * PIXEL));
}

/* Each eight channels become eight bytes, twice over, which is the cheapest way to narrow. */
INLINE vec as_bytes(vec v, const float *terms)
{
    const vec levels = ON_SHORTS(mulhrs_epi16, v, load(terms + 2 * PIXEL));
    return ON_SHORTS(packus_epi16, levels, levels);
}

INLINE vec as_float(vec even, vec odd)
{
    return __builtin_convertvector((ivec)even + (ivec)odd, vec);
}

/* A 1x1 convolution's 32-bit sums, of the even and then the odd channels, become features. */
INLINE void narrow_sums(const float *sums, const float *shifts, int pixels, float *out)
{
    for (int c = 0; c < PIXEL; c += LANES)
        for (int x = 0; x < pixels; x++) {
            ivec level[2];
            UNROLL for (int odd = 0; odd < 2; odd++) {
                const int at = odd * PIXEL + c;
                const ivec wide = (ivec)load(sums + x * WIDTH + at) >> (ivec)load(shifts + at);
                level[odd] = (ivec)ON_SHORTS(min_epi32, ON_SHORTS(max_epi32, wide, splat(0)),
                                             INT16_MAX + (ivec){0});
            }
            store(out + x * PIXEL + c, (vec)(level[0] | level[1] << 16));
        }
}
