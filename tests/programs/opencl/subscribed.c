// Calls for subscribers and injected faults to act on. It shows what it got.

#include "common.h"

#include <errno.h>
#include <pthread.h>

static cl_int first_item(const struct setup *s) {
    cl_int item;
    MUST(clEnqueueReadBuffer, s->queue, s->buffer, CL_TRUE, 0, sizeof item, &item, 0, NULL, NULL);
    return item;
}

// A kernel tells its work-group size: first with one given, and then with none.
static void group(char **args) {
    struct setup s = set_up();
    cl_program program =
        program_from(s.context, "kernel void tell(global int *x) { x[0] = get_local_size(0); }");
    MUST(clBuildProgram, program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = MAKE(clCreateKernel, program, "tell");
    MUST(clSetKernelArg, kernel, 0, sizeof s.buffer, &s.buffer);
    static const size_t global = ITEMS, read_only = 64;
    const size_t *locals[] = {&read_only, NULL};
    for (int i = 0; i < 2; i++) {
        MUST(clEnqueueNDRangeKernel, s.queue, kernel, 1, NULL, &global, locals[i], 0, NULL, NULL);
        cl_int seen = first_item(&s);
        SHOW(seen);
    }
}

// The kernel stores 100 * N + n: 102 if nothing interferes.
static void values(char **args) {
    struct setup s = set_up();
    cl_program program =
        program_from(s.context, "kernel void blend(global int *x, int n) { x[0] = 100 * N + n; }");
    MUST(clBuildProgram, program, 0, NULL, "-DN=1", NULL, NULL);
    cl_kernel kernel = MAKE(clCreateKernel, program, "blend");
    cl_int n = 2;
    MUST(clSetKernelArg, kernel, 0, sizeof s.buffer, &s.buffer);
    MUST(clSetKernelArg, kernel, 1, sizeof n, &n);
    launch(s.queue, kernel, 1);
    cl_int mixed = first_item(&s);
    SHOW(mixed);
    SHOW(n);
    show_device_name(s.device);
}

// After the set-up's buffer, six more. The last call gives no place for its status.
static void buffers(char **args) {
    struct setup s = set_up();
    for (int i = 0; i < 6; i++) {
        cl_int status = 1;
        int made = CALL(clCreateBuffer, s.context, 0, 64, NULL, i < 5 ? &status : NULL) != NULL;
        SHOW(status);
        SHOW(made);
    }
    errno = EDOM;
    cl_uint units;
    MUST(clGetDeviceInfo, s.device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
    SHOW(errno == EDOM);
    size_t global = ITEMS;
    for (int i = 0; i < 3; i++) {
        cl_int launched =
            CALL(clEnqueueNDRangeKernel, s.queue, s.add, 1, NULL, &global, NULL, 0, NULL, NULL);
        SHOW(launched);
    }
    cl_int finished = CALL(clFinish, s.queue), sum = first_item(&s);
    SHOW(finished);
    SHOW(sum);
}

static void *ask_often(void *device) {
    cl_uint units;
    for (int i = 0; i < 20000; i++)
        require(clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL), "");
    return NULL;
}

static void threads(char **args) {
    cl_device_id device;
    MUST(clGetDeviceIDs, first_platform(), CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    pthread_t all[16];
    for (size_t i = 0; i < LENGTH(all); i++) pthread_create(&all[i], NULL, ask_often, device);
    for (size_t i = 0; i < LENGTH(all); i++) pthread_join(all[i], NULL);
}

SCENARIOS(SCENARIO(group), SCENARIO(values), SCENARIO(buffers), SCENARIO(threads))
