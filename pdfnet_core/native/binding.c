#include "binding.h"
static PyMethodDef methods[] = {
    {"convolve", py_convolve, METH_VARARGS, NULL},
    {"moments", py_moments, METH_VARARGS, NULL},
    {"join", py_join, METH_VARARGS, NULL},
    {"pool", py_pool, METH_VARARGS, NULL},
    {NULL},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, methods};
PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&module); }
