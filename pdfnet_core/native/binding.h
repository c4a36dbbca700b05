#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "kernels.h"

PyObject *py_convolve(PyObject *self, PyObject *args);
PyObject *py_moments(PyObject *self, PyObject *args);
PyObject *py_patches(PyObject *self, PyObject *args);
PyObject *py_tally(PyObject *self, PyObject *args);
PyObject *py_pool(PyObject *self, PyObject *args);
PyObject *py_join(PyObject *self, PyObject *args);
PyObject *py_regions(PyObject *self, PyObject *args);
PyObject *py_neck(PyObject *self, PyObject *args);
