// HIP, for the stand-in runtime, in which a kernel is its name.
#include <err.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

#include "device.h"

#define CHECK(call) ({ if (call) errx(1, "%s failed", #call); })

// The stand-ins have room for 64 kernels and streams, and a wait is for all threads' work.
const long MOST_KERNELS = 48, MOST_QUEUES = 48, MOST_THREADS = 16;

static char (*kernels)[64];
static const dim3 ONE = {1, 1, 1};

void device_open(long count) {
    CHECK(hipInit(0));
    kernels = calloc(count, sizeof *kernels);
    for (long k = 0; k < count; k++) sprintf(kernels[k], "_Z5emptyILi%ldEEvPf", k);
}

void *device_queue(void) {
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    return stream;
}

void device_launch(void *queue, long kernel) { CHECK(hipLaunchKernel(kernels[kernel], ONE, ONE, NULL, 0, queue)); }

void device_fan_in(void *queue, int count) {
    for (int i = 0; i <= count; i++) device_launch(queue, 0);
    device_wait(queue);
}

void device_wait(void *queue) { CHECK(hipDeviceSynchronize()); }

void *device_allocate(long bytes) {
    void *start;
    CHECK(hipMalloc(&start, bytes));
    return start;
}

void device_free(void *memory) { CHECK(hipFree(memory)); }
void device_refuse(void *queue) { CHECK(!hipLaunchKernel(kernels[0], (dim3){0}, ONE, NULL, 0, queue)); }
