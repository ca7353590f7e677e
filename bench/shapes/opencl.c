// OpenCL, on the first device of the first platform.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "device.h"

#define CHECK(call) ({ if (call) errx(1, "%s failed", #call); })
#define MADE(call) ({ (call) ?: (errx(1, "%s failed", #call), NULL); })

// PoCL takes a tenth of a second to compile each kernel.
const long MOST_KERNELS = 100, MOST_QUEUES = 1000, MOST_THREADS = 256;

static cl_device_id device;
static cl_context context;
static cl_kernel *kernels;
static const size_t ONE = 1;

void device_open(long count) {
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = MADE(clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
    char *source = malloc(count * 64), *end = source;
    for (long k = 0; k < count; k++) end += sprintf(end, "kernel void empty%ld(void) {}\n", k);
    cl_program program = MADE(clCreateProgramWithSource(context, 1, (const char **)&source, NULL, NULL));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    kernels = calloc(count, sizeof *kernels);
    CHECK(clCreateKernelsInProgram(program, count, kernels, NULL));
}

void *device_queue(void) { return MADE(clCreateCommandQueueWithProperties(context, device, NULL, NULL)); }

void device_launch(void *queue, long kernel) {
    CHECK(clEnqueueNDRangeKernel(queue, kernels[kernel], 1, NULL, &ONE, &ONE, 0, NULL, NULL));
}

void device_fan_in(void *queue, int count) {
    cl_event *events = calloc(count, sizeof *events);
    for (int i = 0; i < count; i++)
        CHECK(clEnqueueNDRangeKernel(queue, kernels[0], 1, NULL, &ONE, &ONE, 0, NULL, &events[i]));
    CHECK(clEnqueueNDRangeKernel(queue, kernels[0], 1, NULL, &ONE, &ONE, count, events, NULL));
    CHECK(clWaitForEvents(count, events));
    for (int i = 0; i < count; i++) CHECK(clReleaseEvent(events[i]));
    free(events);
}

void device_wait(void *queue) { CHECK(clFinish(queue)); }
void *device_allocate(long bytes) { return MADE(clCreateBuffer(context, 0, bytes, NULL, NULL)); }
void device_free(void *memory) { CHECK(clReleaseMemObject(memory)); }
void device_refuse(void *queue) { CHECK(!clEnqueueNDRangeKernel(queue, kernels[0], 0, NULL, &ONE, &ONE, 0, NULL, NULL)); }
