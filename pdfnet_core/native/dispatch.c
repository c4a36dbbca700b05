#include "kernels.h"

int usable_kernels(const Kernels *found[MAX_KERNEL_SETS])
{
    int count = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx512f")) found[count++] = &avx512_kernels;
        found[count++] = &avx2_kernels;
    }
#endif
    found[count++] = &portable_kernels;
    return count;
}

int has_vnni(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni");
#else
    return 0;
#endif
}

Pass *int16_encoder(const Kernels *kernels)
{
#ifdef __x86_64__
    if (kernels == &avx512_kernels && has_vnni()) return avx512_int16_encode;
    if (kernels != &portable_kernels) return avx2_int16_encode;
#endif
    return NULL;
}
