// The OpenCL workload, on the first device of the first platform.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "../workload.h"

#define CHECK(call)                                           \
    do {                                                      \
        cl_int result = (call);                               \
        if (result) errx(1, "%s gave %d", #call, result);     \
    } while (0)

// For a call whose last argument is `&status`.
#define CREATE(object, call)                                  \
    do {                                                      \
        cl_int status;                                        \
        object = (call);                                      \
        if (status) errx(1, "%s gave %d", #call, status);     \
    } while (0)

enum { KERNELS = 32, BUFFERS = 16, GROUP = 8, MOST_GROUPS = 4 };

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel empty, kernels[KERNELS];
static cl_mem buffers[BUFFERS];
// Null unless the program takes its own times.
static cl_event events[MOST_TIMED_IN_FLIGHT], *next_event;

// clSetKernelArg is not thread-safe on a shared kernel.
struct caller {
    cl_kernel kernel;
};

static void build_program(void) {
    char source[8192] = "kernel void empty(void) {}\n", *end = source;
    for (int k = 0; k < KERNELS; k++) {
        while (*end) end++;
        sprintf(end,
                "kernel void mix%d(global float *y, global float *x, float a, uint n) {\n"
                "    size_t i = get_global_id(0);\n"
                "    if (i < n) y[i] = a * x[i] + %d;\n"
                "}\n",
                k, k);
    }
    const char *sources[] = {source};
    CREATE(program, clCreateProgramWithSource(context, 1, sources, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
}

void workload_open(void) {
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CREATE(context, clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    CREATE(queue, clCreateCommandQueueWithProperties(context, device, NULL, &status));
    build_program();

    CREATE(empty, clCreateKernel(program, "empty", &status));
    for (int k = 0; k < KERNELS; k++) {
        char name[16];
        sprintf(name, "mix%d", k);
        CREATE(kernels[k], clCreateKernel(program, name, &status));
    }
    float zeros[GROUP * MOST_GROUPS] = {0};
    for (int b = 0; b < BUFFERS; b++)
        CREATE(buffers[b],
               clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, &status));
}

struct caller *workload_new_caller(void) {
    struct caller *caller = malloc(sizeof *caller);
    if (!caller) err(1, "malloc");
    CREATE(caller->kernel, clCreateKernel(program, "mix0", &status));
    return caller;
}

void workload_cheap_call(struct caller *caller, uint64_t index) {
    cl_uint value = index;
    if (index & 1)
        CHECK(clSetKernelArg(caller->kernel, 3, sizeof value, &value));
    else
        CHECK(clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof value, &value, NULL));
}

void workload_launch(void) {
    size_t one = 1;
    cl_event *event = next_event ? next_event++ : NULL;
    CHECK(clEnqueueNDRangeKernel(queue, empty, 1, NULL, &one, &one, 0, NULL, event));
}

void workload_take_times(void) {
    cl_queue_properties profiling[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    CHECK(clReleaseCommandQueue(queue));
    CREATE(queue, clCreateCommandQueueWithProperties(context, device, profiling, &status));
    next_event = events;
}

unsigned workload_mixed_launch(uint64_t (*next_random)(void)) {
    cl_kernel kernel = kernels[next_random() % KERNELS];
    cl_mem y = buffers[next_random() % BUFFERS], x = buffers[next_random() % BUFFERS];
    cl_float a = next_random() / 4294967296.0;
    // One group size, since PoCL compiles a kernel anew for each.
    size_t local = GROUP, global = GROUP * (1 + next_random() % MOST_GROUPS);
    cl_uint n = next_random() % global;
    CHECK(clSetKernelArg(kernel, 0, sizeof y, &y));
    CHECK(clSetKernelArg(kernel, 1, sizeof x, &x));
    CHECK(clSetKernelArg(kernel, 2, sizeof a, &a));
    CHECK(clSetKernelArg(kernel, 3, sizeof n, &n));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
    return 5;
}

void workload_wait(void) {
    CHECK(clFinish(queue));
    if (!next_event) return;
    for (cl_event *event = events; event < next_event; event++) {
        cl_ulong time;
        for (cl_uint name = CL_PROFILING_COMMAND_QUEUED; name <= CL_PROFILING_COMMAND_END; name++)
            CHECK(clGetEventProfilingInfo(*event, name, sizeof time, &time, NULL));
        CHECK(clReleaseEvent(*event));
    }
    next_event = events;
}
