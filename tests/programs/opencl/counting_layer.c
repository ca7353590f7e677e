// An OpenCL layer that counts calls, as a witness that shares no code with the tracer. The tests
// write `functions.h` from the dispatch table in cl_icd.h: one `FUNCTION(index, name)` a line.
// Counts go straight into the file $COUNTS, as one 64-bit number for each function.
#include "common.h"

#include <CL/cl_icd.h>
#include <stddef.h>

enum { SLOTS = sizeof(cl_icd_dispatch) / sizeof(void *) };
#define SLOT(name) (offsetof(cl_icd_dispatch, name) / sizeof(void *))

static any_function next[SLOTS], table[SLOTS];
static _Atomic uint64_t *counts;

#define FUNCTION(index, name)                                              \
    static long count_##name(PARAMETERS) {                                 \
        counts[index]++;                                                   \
        return next[SLOT(name)](a, b, c, d, e, f, g, h, i, j, k, l, m, n); \
    }
#include "functions.h"
#undef FUNCTION

cl_int clGetLayerInfo(cl_uint name, size_t size, void *value, size_t *size_ret) {
    enum { LAYER_API_VERSION = 0x4240 };
    if (name != LAYER_API_VERSION || (value && size < sizeof(cl_uint))) return CL_INVALID_VALUE;
    if (value) *(cl_uint *)value = 100;
    if (size_ret) *size_ret = sizeof(cl_uint);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const any_function *target, cl_uint *entries_ret,
                   const any_function **table_ret) {
    size_t size = SLOTS * sizeof *counts;
    int file = open(getenv("COUNTS"), O_RDWR | O_CREAT, 0600);
    require(ftruncate(file, size), "making the file of counts");
    counts = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);

    *entries_ret = entries < SLOTS ? entries : SLOTS;
    memcpy(next, target, *entries_ret * sizeof *next);
#define FUNCTION(index, name) \
    if (next[SLOT(name)]) table[SLOT(name)] = count_##name;
#include "functions.h"
    *table_ret = table;
    return CL_SUCCESS;
}

cl_int clInitLayerWithProperties(cl_uint entries, const any_function *target, cl_uint *entries_ret,
                                 const any_function **table_ret, const void *properties) {
    return clInitLayer(entries, target, entries_ret, table_ret);
}
