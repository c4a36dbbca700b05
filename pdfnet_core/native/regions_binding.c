/* Connected regions and their necks, for perception/regions.py. A frame has dozens of small
   ones, and NumPy's and OpenCV's cost for each call would outweigh the work. */
#include "binding.h"

/* Set pixels of one row, from `start` to before `stop`. `link` is an earlier run of the same
   region or else the run itself; after `measure`, it is the region's number. */
typedef struct {
    int row, start, stop, link;
} Run;

typedef struct {
    int left, top, right, bottom, area, number;
} Box;

static int root(Run *runs, int at)
{
    while (runs[at].link != at) at = runs[at].link = runs[runs[at].link].link;
    return at;
}

/* Returns how many runs there are, or -1 if memory ran out. */
static int find_runs(const char *mask, int height, int width, Run **found)
{
    int count = 0, room = 0;
    for (int row = 0, above = 0; row < height; row++, mask += width) {
        const int first = count;
        for (const char *at = mask; (at = memchr(at, 1, mask + width - at));) {
            if (count == room) {
                Run *more = realloc(*found, (size_t)(room = 2 * room + 1023) * sizeof(Run));
                if (!more) return -1;
                *found = more;
            }
            Run *runs = *found, own = {row, at - mask, 0, count};
            while (at < mask + width && *at) at++;
            own.stop = at - mask;
            runs[count] = own;
            while (above < first && runs[above].stop < own.start) above++;
            for (int other = above; other < first && runs[other].start <= own.stop; other++) {
                const int one = root(runs, other), another = root(runs, count);
                runs[imax(one, another)].link = imin(one, another);
            }
            count++;
        }
        above = first;
    }
    return count;
}

/* Returns how many regions there are. */
static int measure(Run *runs, int count, Box *boxes)
{
    int regions = 0;
    for (int i = 0; i < count; i++) {
        Run *run = runs + i;
        if (run->link == i) {
            boxes[regions] = (Box){run->start, run->row, .number = regions};
            run->link = regions++;
        } else
            run->link = runs[run->link].link;
        Box *box = boxes + run->link;
        box->left = imin(box->left, run->start);
        box->right = imax(box->right, run->stop);
        box->bottom = run->row + 1;
        box->area += run->stop - run->start;
    }
    return regions;
}

static int pixels_of(const Box *box) { return (box->right - box->left) * (box->bottom - box->top); }

static int larger_first(const void *one, const void *other)
{
    const Box *a = one, *b = other;
    return pixels_of(a) == pixels_of(b) ? b->number - a->number : pixels_of(b) - pixels_of(a);
}

static PyObject *list_regions(Run *runs, int count, double min_area, double budget)
{
    Box *boxes = malloc((count + 1) * sizeof(Box));
    struct { char *pixels; const Box *box; } *masks = calloc(count + 1, sizeof(*masks));
    PyObject *list = boxes && masks ? PyList_New(0) : PyErr_NoMemory();
    int kept = 0;
    for (int i = 0, regions = list ? measure(runs, count, boxes) : 0; i < regions; i++)
        if (boxes[i].area >= min_area) boxes[kept++] = boxes[i];
    if (kept) qsort(boxes, kept, sizeof(Box), larger_first);
    for (Box *box = boxes; list && kept-- && (budget -= pixels_of(box)) >= 0; box++) {
        PyObject *mask = PyByteArray_FromStringAndSize(NULL, pixels_of(box));
        PyObject *entry = Py_BuildValue("iiiN", box->left, box->top, box->right - box->left, mask);
        if (entry && !PyList_Append(list, entry)) {
            masks[box->number].pixels = memset(PyByteArray_AS_STRING(mask), 0, pixels_of(box));
            masks[box->number].box = box;
        } else
            Py_CLEAR(list);
        Py_XDECREF(entry);
    }
    for (const Run *run = runs; list && count--; run++) {
        const Box *box = masks[run->link].box;
        if (!box) continue;
        const int at = (run->row - box->top) * (box->right - box->left) + run->start - box->left;
        memset(masks[run->link].pixels + at, 1, run->stop - run->start);
    }
    free(boxes);
    free(masks);
    return list;
}

PyObject *py_regions(PyObject *self, PyObject *args)
{
    int height, width, count;
    double min_area, budget;
    Py_buffer mask;
    Run *runs = NULL;
    PyObject *list = NULL;
    if (!PyArg_ParseTuple(args, "(ii)y*dd", &height, &width, &mask, &min_area, &budget)) return NULL;
    if (imin(height, width) < 0 || mask.len != (int64_t)height * width || mask.len > INT_MAX / 2)
        PyErr_SetString(PyExc_ValueError, "the size is out of range or does not fit the mask");
    else if ((count = find_runs(mask.buf, height, width, &runs)) < 0)
        PyErr_NoMemory();
    else
        list = list_regions(runs, count, min_area, budget);
    free(runs);
    PyBuffer_Release(&mask);
    return list;
}

/* The rows in which a column touches the next, or all from the first of them to the last. */
static int link_width(const Py_buffer *mask, int column, int fills_holes)
{
    const char *at = (const char *)mask->buf + column * mask->strides[1];
    int links = 0, first = 0, last = -1;
    for (int row = 0; row < mask->shape[0]; row++, at += mask->strides[0])
        if (at[0] & at[mask->strides[1]]) {
            first = links++ ? first : row;
            last = row;
        }
    return fills_holes ? last + 1 - first : links;
}

static PyObject *narrowest_neck(const Py_buffer *mask, int fills_holes, double least_side)
{
    const int count = imax(mask->shape[1] - 1, 0);
    struct { int width, widest_before; double share; } *links = calloc(count + 1, sizeof(*links));
    if (!links) return PyErr_NoMemory();
    for (int i = 0, widest = 0; i < count; i++) {
        links[i].width = link_width(mask, i, fills_holes);
        links[i].widest_before = widest = imax(widest, links[i].width);
    }
    double least = 1;
    int equals = 0, place = 0;
    for (int i = count - 1, widest = 0; i >= 0; i--) {
        const int side = imin(links[i].widest_before, widest = imax(widest, links[i].width));
        links[i].share = side >= least_side ? (double)links[i].width / imax(side, 1) : 1;
        if (links[i].share < least) least = links[i].share, equals = 0;
        equals += links[i].share == least;
    }
    /* Of a long, even neck each side gets half. */
    for (int passed = 0; place < count && passed <= equals / 2; place++)
        passed += links[place].share == least;
    free(links);
    return Py_BuildValue("di", least, place);
}

PyObject *py_neck(PyObject *self, PyObject *args)
{
    PyObject *array, *neck = NULL;
    int fills_holes;
    double least_side;
    Py_buffer mask;
    if (!PyArg_ParseTuple(args, "Opd", &array, &fills_holes, &least_side) ||
        PyObject_GetBuffer(array, &mask, PyBUF_STRIDES))
        return NULL;
    if (mask.ndim != 2 || mask.itemsize != 1)
        PyErr_SetString(PyExc_ValueError, "the mask must be a plane of bytes");
    else
        neck = narrowest_neck(&mask, fills_holes, least_side);
    PyBuffer_Release(&mask);
    return neck;
}
