/* Python's way to the training kernels. Every buffer's size is checked against the shape. */
#include "binding.h"

static const Kernels *fastest(void)
{
    const Kernels *found[MAX_KERNEL_SETS];
    usable_kernels(found);
    return found[0];
}

static PyObject *release(Py_buffer *buffers, int count, int valid)
{
    for (int i = 0; i < count; i++) PyBuffer_Release(&buffers[i]);
    if (!valid) return PyErr_Format(PyExc_ValueError, "a buffer does not fit the shape");
    Py_RETURN_NONE;
}

static int holds(const Py_buffer *buffer, size_t floats)
{
    return (size_t)buffer->len == floats * sizeof(float);
}

PyObject *py_convolve(PyObject *self, PyObject *args)
{
    enum { INPUT, ACTIVATION, WEIGHT, OUTPUT, SUMS, OUTPUT_GRAD, NORM_GRAD, INPUT_GRAD, WEIGHT_GRAD,
           BUFFERS };
    Py_buffer b[BUFFERS] = {0};
    Step s = {0};
    if (!PyArg_ParseTuple(args, "(iiii)(ii)iy*y*y*w*w*|y*y*w*w*p", &s.blocks, &s.images, &s.height,
                          &s.width, &s.first, &s.last, &s.dilation, b, b + 1, b + 2, b + 3, b + 4,
                          b + 5, b + 6, b + 7, b + 8, &s.accumulate))
        return NULL;
    const int backward = b[OUTPUT_GRAD].buf != NULL;
    const size_t block = (size_t)s.images * s.height * s.width * WIDTH, inputs = s.blocks;
    const size_t outputs = s.dilation ? inputs : 1;
    const size_t weights = inputs * (s.dilation ? TAPS : WIDTH) * WIDTH;
    int valid = s.blocks > 0 && s.height > 0 && s.width > 0 && 0 <= s.first &&
                s.last <= s.images && s.first <= s.last && 0 <= s.dilation &&
                s.dilation <= MAX_DILATION && holds(b + INPUT, inputs * block) &&
                holds(b + ACTIVATION, inputs * 3 * WIDTH) && holds(b + WEIGHT, weights) &&
                holds(b + OUTPUT, outputs * block) &&
                holds(b + SUMS, (backward ? inputs : outputs) * 4 * WIDTH);
    if (backward)
        valid = valid && holds(b + OUTPUT_GRAD, outputs * block) &&
                holds(b + NORM_GRAD, outputs * 3 * WIDTH) &&
                holds(b + INPUT_GRAD, inputs * block) && holds(b + WEIGHT_GRAD, weights);
    if (!valid) return release(b, BUFFERS, 0);

    s.input = b[INPUT].buf, s.activation = b[ACTIVATION].buf, s.weight = b[WEIGHT].buf;
    s.output = b[OUTPUT].buf, s.sums = b[SUMS].buf;
    s.output_grad = b[OUTPUT_GRAD].buf, s.norm_grad = b[NORM_GRAD].buf;
    s.input_grad = b[INPUT_GRAD].buf, s.weight_grad = b[WEIGHT_GRAD].buf;
    const size_t scratch_bytes = step_scratch_floats(s.width) * sizeof(float);
    s.scratch = aligned_alloc(64, scratch_bytes);
    if (!s.scratch) {
        Py_DECREF(release(b, BUFFERS, 1));
        return PyErr_NoMemory();
    }
    Py_BEGIN_ALLOW_THREADS
    memset(s.scratch, 0, scratch_bytes);
    (backward ? fastest()->step_backward : fastest()->step_forward)(&s);
    free(s.scratch);
    Py_END_ALLOW_THREADS
    return release(b, BUFFERS, 1);
}

PyObject *py_moments(PyObject *self, PyObject *args)
{
    Py_buffer b[3];
    if (!PyArg_ParseTuple(args, "y*y*w*", b, b + 1, b + 2)) return NULL;
    const size_t pixels = b[0].len / sizeof(float) / WIDTH;
    const int valid = b[0].len == b[1].len && holds(b + 2, 4 * WIDTH);
    if (valid) fastest()->step_moments(b[0].buf, b[1].buf, pixels, b[2].buf);
    return release(b, 3, valid);
}

PyObject *py_join(PyObject *self, PyObject *args)
{
    Py_buffer b[4];
    if (!PyArg_ParseTuple(args, "y*y*y*w*", b, b + 1, b + 2, b + 3)) return NULL;
    const size_t pixels = b[0].len / sizeof(float) / WIDTH;
    const int valid = b[0].len == b[1].len && b[0].len == b[3].len && holds(b + 2, 6 * WIDTH);
    if (valid) fastest()->step_join(b[0].buf, b[1].buf, b[2].buf, pixels, b[3].buf);
    return release(b, 4, valid);
}

PyObject *py_pool(PyObject *self, PyObject *args)
{
    Py_buffer b[2];
    int height, width, backward;
    if (!PyArg_ParseTuple(args, "(ii)w*w*p", &height, &width, b, b + 1, &backward)) return NULL;
    if (height < 1 || width < 1) return release(b, 2, 0);
    const size_t maps = b[0].len / sizeof(float) / WIDTH / height / width;
    const int valid = holds(b + 1, maps * (height / 2) * (width / 2) * WIDTH);
    if (valid) fastest()->step_pool(b[0].buf, b[1].buf, maps, height, width, backward);
    return release(b, 2, valid);
}
