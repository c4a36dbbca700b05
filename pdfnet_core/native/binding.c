/* The module pdfnet_core.native._native, and its Network. */
#include "binding.h"

#include "network.h"

typedef struct {
    PyObject_HEAD
    Network network;
    int running;
} NetworkObject;

static const Kernels *find_kernels(const char *name)
{
    const Kernels *found[MAX_KERNEL_SETS];
    for (int i = usable_kernels(found) - 1; i >= 0; i--)
        if (!strcmp(found[i]->name, name)) return found[i];
    return NULL;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    const char *name, *refusal = "this processor lacks the instruction set";
    int strided, depth, classes, threads, bits = 32, box_planes = 0;
    Py_buffer weights;
    if (!PyArg_ParseTuple(args, "spiiiy*|ii", &name, &strided, &depth, &classes, &threads, &weights,
                          &bits, &box_planes))
        return NULL;
    NetworkObject *self = (NetworkObject *)type->tp_alloc(type, 0);
    const Kernels *kernels = find_kernels(name);
    if (self && kernels)
        refusal = network_init(&self->network, kernels, bits, strided, depth, classes, box_planes,
                               threads, weights.buf, weights.len / sizeof(float));
    PyBuffer_Release(&weights);
    if (self && refusal) {
        Py_CLEAR(self);
        PyErr_SetString(PyExc_ValueError, refusal);
    }
    return (PyObject *)self;
}

static void destroy(NetworkObject *self)
{
    network_free(&self->network);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *run(NetworkObject *self, PyObject *args)
{
    int height, width;
    Py_buffer rgb, labels, confidence, box_maps = {0};
    if (!PyArg_ParseTuple(args, "(ii)y*w*w*|w*", &height, &width, &rgb, &labels, &confidence,
                          &box_maps))
        return NULL;
    const int64_t pixels = (int64_t)height * width;
    if (imin(height, width) < MIN_SIDE || imax(height, width) > MAX_SIDE || rgb.len != 3 * pixels ||
        labels.len != pixels || confidence.len != pixels)
        PyErr_SetString(PyExc_ValueError, "the size is out of range or does not fit the buffers");
    else if (self->running)
        PyErr_SetString(PyExc_RuntimeError, "another thread is running this network");
    else if (!network_resize(&self->network, height, width))
        PyErr_NoMemory();
    else if ((size_t)box_maps.len != sizeof(float) * box_map_floats(&self->network))
        PyErr_SetString(PyExc_ValueError, "the box maps do not fit the size");
    else {
        self->running = 1;
        Py_BEGIN_ALLOW_THREADS
        network_run(&self->network, rgb.buf, labels.buf, confidence.buf, box_maps.buf);
        Py_END_ALLOW_THREADS
        self->running = 0;
    }
    PyBuffer_Release(&rgb);
    PyBuffer_Release(&labels);
    PyBuffer_Release(&confidence);
    PyBuffer_Release(&box_maps);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *instruction_sets(PyObject *module, PyObject *unused)
{
    const Kernels *found[MAX_KERNEL_SETS];
    const int count = usable_kernels(found);
    return Py_BuildValue(count == 1 ? "[s]" : count == 2 ? "[ss]" : "[sss]", found[0]->name,
                         found[1 % count]->name, found[2 % count]->name);
}

static PyMethodDef network_methods[] = {{"run", (PyCFunction)run, METH_VARARGS, NULL}, {NULL}};

static PyTypeObject network_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pdfnet_core.native._native.Network",
    .tp_basicsize = sizeof(NetworkObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods = network_methods,
};

static PyMethodDef functions[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS, NULL},
    {"convolve", py_convolve, METH_VARARGS, NULL},
    {"moments", py_moments, METH_VARARGS, NULL},
    {"join", py_join, METH_VARARGS, NULL},
    {"patches", py_patches, METH_VARARGS, NULL},
    {"tally", py_tally, METH_VARARGS, NULL},
    {"pool", py_pool, METH_VARARGS, NULL},
    {"regions", py_regions, METH_VARARGS, NULL},
    {"neck", py_neck, METH_VARARGS, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, functions};

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &network_type) < 0 ||
                   PyModule_AddIntConstant(module, "HAS_VNNI", has_vnni()) < 0))
        Py_CLEAR(module);
    return module;
}
