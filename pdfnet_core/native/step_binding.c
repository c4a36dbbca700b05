/* Python's way to the training kernels. Every buffer's size is checked against the shape. */
#include "binding.h"

/* Call one of the fastest kernels if the buffers are valid, and let go of them. */
#define RUN(valid, buffers, call)                                                               \
    do {                                                                                        \
        const int ran = (valid);                                                                \
        Py_BEGIN_ALLOW_THREADS                                                                  \
        if (ran) fastest()->call;                                                               \
        Py_END_ALLOW_THREADS                                                                    \
        for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)                           \
            PyBuffer_Release(&buffers[i]);                                                      \
        return ran ? Py_NewRef(Py_None)                                                         \
                   : PyErr_Format(PyExc_ValueError, "a buffer does not fit the shape");         \
    } while (0)

static const Kernels *fastest(void)
{
    const Kernels *found[MAX_KERNEL_SETS];
    usable_kernels(found);
    return found[0];
}

static int holds(const Py_buffer *buffer, size_t floats)
{
    return (size_t)buffer->len == floats * sizeof(float);
}

static size_t pixels_in(const Py_buffer *buffer, int narrow)
{
    return buffer->len / sizeof(float) / (WIDTH >> narrow);
}

PyObject *py_convolve(PyObject *self, PyObject *args)
{
    enum { INPUT, ACTIVATION, WEIGHT, OUTPUT, SUMS, SCRATCH, OUTPUT_GRAD, NORM_GRAD, INPUT_GRAD,
           WEIGHT_GRAD, BUFFERS };
    Py_buffer b[BUFFERS] = {0};
    Step s = {0};
    if (!PyArg_ParseTuple(args, "(iiii)(ii)pi(ii)y*y*y*w*w*w*|y*y*w*w*p", &s.blocks, &s.images,
                          &s.height, &s.width, &s.first, &s.last, &s.narrow, &s.dilation,
                          &s.outputs, &s.inputs, b, b + 1, b + 2, b + 3, b + 4, b + 5, b + 6, b + 7,
                          b + 8, b + 9, &s.accumulate))
        return NULL;
    const int backward = b[OUTPUT_GRAD].buf != NULL;
    const size_t block = (size_t)s.images * s.height * s.width * (WIDTH >> s.narrow);
    const size_t inputs = s.blocks, outputs = output_blocks(&s);
    const size_t weights = s.dilation ? inputs * TAPS * WIDTH : (size_t)s.outputs * s.inputs;
    int valid = imin(s.blocks, imin(s.height, s.width)) > 0 && 0 <= s.first &&
                s.last <= s.images && s.first <= s.last && 0 <= s.dilation &&
                s.dilation <= MAX_DILATION && imin(s.outputs, s.inputs) > 0 &&
                (s.dilation || (s.outputs <= WIDTH && s.inputs <= s.blocks * WIDTH)) &&
                holds(b + INPUT, inputs * block) && holds(b + ACTIVATION, inputs * 3 * WIDTH) &&
                holds(b + WEIGHT, weights) && holds(b + OUTPUT, outputs * block) &&
                holds(b + SUMS, (backward ? inputs : outputs) * 4 * WIDTH) &&
                holds(b + SCRATCH, step_scratch_floats(&s));
    if (backward)
        valid = valid && holds(b + OUTPUT_GRAD, outputs * block) &&
                holds(b + NORM_GRAD, outputs * 3 * WIDTH) && holds(b + WEIGHT_GRAD, weights) &&
                (holds(b + INPUT_GRAD, inputs * block) || (!s.dilation && !b[INPUT_GRAD].len));
    s.input = b[INPUT].buf, s.activation = b[ACTIVATION].buf, s.weight = b[WEIGHT].buf;
    s.output = b[OUTPUT].buf, s.sums = b[SUMS].buf, s.scratch = b[SCRATCH].buf;
    s.output_grad = b[OUTPUT_GRAD].buf, s.norm_grad = b[NORM_GRAD].buf;
    s.input_grad = b[INPUT_GRAD].len ? b[INPUT_GRAD].buf : NULL, s.weight_grad = b[WEIGHT_GRAD].buf;
    RUN(valid, b, convolve(&s));
}

PyObject *py_patches(PyObject *self, PyObject *args)
{
    Py_buffer b[2];
    int height, width, strided, narrow;
    if (!PyArg_ParseTuple(args, "(ii)ppy*w*", &height, &width, &strided, &narrow, b, b + 1))
        return NULL;
    const size_t pixels = (size_t)((height + strided) >> strided) * ((width + strided) >> strided);
    RUN(imin(height, width) > 0 && holds(b, (size_t)3 * height * width) &&
            pixels_in(b + 1, narrow) == pixels,
        b, patches(b[0].buf, height, width, 1 + strided, narrow, b[1].buf));
}

PyObject *py_join(PyObject *self, PyObject *args)
{
    Py_buffer b[4];
    int narrow;
    if (!PyArg_ParseTuple(args, "py*y*y*w*", &narrow, b, b + 1, b + 2, b + 3)) return NULL;
    RUN(b[0].len == b[1].len && b[0].len == b[3].len && holds(b + 2, 6 * WIDTH), b,
        join(b[0].buf, b[1].buf, b[2].buf, pixels_in(b, narrow), narrow, b[3].buf));
}

PyObject *py_moments(PyObject *self, PyObject *args)
{
    Py_buffer b[3];
    int narrow;
    if (!PyArg_ParseTuple(args, "py*y*w*", &narrow, b, b + 1, b + 2)) return NULL;
    RUN(b[0].len == b[1].len && holds(b + 2, 4 * WIDTH), b,
        moments(b[0].buf, b[1].buf, pixels_in(b, narrow), narrow, b[2].buf));
}

PyObject *py_pool(PyObject *self, PyObject *args)
{
    Py_buffer b[2];
    int height, width, narrow, backward;
    if (!PyArg_ParseTuple(args, "(ii)pw*w*p", &height, &width, &narrow, b, b + 1, &backward))
        return NULL;
    RUN(imin(height, width) > 0 && pixels_in(b, narrow) == (size_t)height * width &&
            pixels_in(b + 1, narrow) == (size_t)(height / 2) * (width / 2),
        b, pool(b[0].buf, b[1].buf, height, width, narrow, backward));
}

PyObject *py_tally(PyObject *self, PyObject *args)
{
    enum { LABELS, EMPHASIS, COVERS, MISTAKES, SUMS, PROBABILITIES, SCRATCH, VOTES };
    Py_buffer b[VOTES + MAX_STAGES] = {0};
    Tally t = {0};
    int height, width, learn_void, backward;
    if (!PyArg_ParseTuple(args, "(ii)(ii)i(ii)pippy*y*y*y*w*w*w*w*|w*w*w*w*", &t.height, &t.width,
                          &t.top, &t.left, &t.stride, &height, &width, &t.narrow, &t.classes,
                          &learn_void, &backward, b, b + 1, b + 2, b + 3, b + 4, b + 5, b + 6,
                          b + 7, b + 8, b + 9, b + 10, b + 11))
        return NULL;
    t.rows = pixels_in(b + COVERS, 0), t.void_row = learn_void ? t.rows - 1 : -1;
    int valid = imin(imin(t.height, t.width), imin(height, width)) > 1 && t.stride > 0 &&
                imin(t.top, t.left) >= 0 && b[LABELS].len == (Py_ssize_t)t.height * t.width &&
                b[EMPHASIS].len == b[LABELS].len && holds(b + SUMS, t.rows * TALLY_COLUMNS) &&
                b[MISTAKES].len == b[COVERS].len &&
                pixels_in(b + SCRATCH, 0) >= (size_t)2 * height * width &&
                pixels_in(b + PROBABILITIES, t.narrow) >=
                    (size_t)((t.height - 1) / t.stride + 1) * ((t.width - 1) / t.stride + 1);
    for (; t.stages < MAX_STAGES && b[VOTES + t.stages].buf; t.stages++, height /= 2, width /= 2) {
        t.votes[t.stages] = (Votes){height, width, b[VOTES + t.stages].buf};
        valid = valid && imin(height, width) > 0 &&
                pixels_in(b + VOTES + t.stages, t.narrow) == (size_t)height * width;
    }
    t.labels = b[LABELS].buf, t.emphasis = b[EMPHASIS].buf;
    t.covers = b[COVERS].buf, t.mistakes = b[MISTAKES].buf, t.sums = b[SUMS].buf;
    t.probabilities = b[PROBABILITIES].buf, t.scratch = b[SCRATCH].buf;
    RUN(valid, b, tally(&t, backward));
}
