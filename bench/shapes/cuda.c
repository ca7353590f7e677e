// CUDA's driver, on the first GPU.
#include <cuda.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "device.h"

#define CHECK(call) ({ if (call) errx(1, "%s failed", #call); })

const long MOST_KERNELS = 2000, MOST_QUEUES = 1000, MOST_THREADS = 256;

static CUcontext context;
static CUfunction *kernels;

static void enter(void) {
    static __thread int is_inside;
    if (!is_inside++) CHECK(cuCtxSetCurrent(context));
}

void device_open(long count) {
    CUdevice device;
    CUmodule module;
    CHECK(cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device));
    enter();
    char *source = malloc(count * 64 + 64), *end = source, name[32];
    end += sprintf(end, ".version 6.0\n.target sm_50\n.address_size 64\n");
    for (long k = 0; k < count; k++) end += sprintf(end, ".visible .entry empty%ld() { ret; }\n", k);
    CHECK(cuModuleLoadData(&module, source));
    kernels = calloc(count, sizeof *kernels);
    for (long k = 0; k < count; k++) {
        sprintf(name, "empty%ld", k);
        CHECK(cuModuleGetFunction(&kernels[k], module, name));
    }
}

void *device_queue(void) {
    CUstream stream;
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

void device_launch(void *queue, long kernel) {
    enter();
    CHECK(cuLaunchKernel(kernels[kernel], 1, 1, 1, 1, 1, 1, 0, queue, NULL, NULL));
}

void device_fan_in(void *queue, int count) {
    CUevent *events = calloc(count, sizeof *events);
    for (int i = 0; i < count; i++) {
        device_launch(queue, 0);
        CHECK(cuEventCreate(&events[i], CU_EVENT_DISABLE_TIMING) || cuEventRecord(events[i], queue));
    }
    for (int i = 0; i < count; i++) CHECK(cuStreamWaitEvent(queue, events[i], 0) || cuEventDestroy(events[i]));
    device_launch(queue, 0);
    device_wait(queue);
    free(events);
}

void device_wait(void *queue) { CHECK(cuStreamSynchronize(queue)); }

void *device_allocate(long bytes) {
    CUdeviceptr start;
    CHECK(cuMemAlloc(&start, bytes));
    return (void *)start;
}

void device_free(void *memory) { CHECK(cuMemFree((CUdeviceptr)memory)); }
void device_refuse(void *queue) { CHECK(!cuLaunchKernel(kernels[0], 0, 1, 1, 1, 1, 1, 0, queue, NULL, NULL)); }
