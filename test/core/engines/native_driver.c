/* Runs the network without Python, for sanitizers and emulators. Each case on standard input is
 * nine ints, the weights and a frame; its labels go to the output. */
#include <stdio.h>
#include <stdlib.h>

#include "network.h"

int main(void)
{
    const Kernels *sets[MAX_KERNEL_SETS];
    const int set_count = usable_kernels(sets);
    struct {
        int bits, strided, depth, classes, box_planes, threads, height, width, weights;
    } c;
    while (fread(&c, sizeof c, 1, stdin)) {
        const size_t pixels = (size_t)c.height * c.width;
        float *weights = malloc(sizeof(float) * c.weights);
        uint8_t *rgb = malloc(3 * pixels), *labels = malloc(pixels), *confidence = malloc(pixels);
        if (!fread(weights, sizeof(float) * c.weights, 1, stdin) ||
            !fread(rgb, 3 * pixels, 1, stdin))
            return 1;
        for (int i = 0; i < set_count; i++) {
            if (c.bits < 32 && !int16_encoder(sets[i])) continue;
            Network n;
            if (network_init(&n, sets[i], c.bits, c.strided, c.depth, c.classes, c.box_planes,
                             c.threads, weights, c.weights) ||
                !network_resize(&n, c.height, c.width))
                return 1;
            float *box_maps = malloc(sizeof(float) * box_map_floats(&n));
            network_run(&n, rgb, labels, confidence, box_maps);
            free(box_maps);
            network_free(&n);
            fwrite(labels, pixels, 1, stdout);
            fprintf(stderr, "%s\n", sets[i]->name);
        }
        free(weights), free(rgb), free(labels), free(confidence);
    }
    return 0;
}
