// `launch N` and `killed N` enqueue kernels that count themselves. `costs` times an enqueue's parts.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCH = 500, ROUNDS = 41 };
static cl_kernel kernel;
static cl_event events[BATCH];

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static void enqueue(cl_command_queue queue, cl_event *event) {
    size_t one = 1;
    if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, event)) exit(1);
}

static int ascending(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static void costs(cl_command_queue plain, cl_command_queue profiled) {
    const char *parts[] = {"enqueue", "finish", "enqueue_with_event", "finish_with_event", "end",
                           "queued",  "submit", "start",              "release"};
    cl_uint queries[] = {CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_QUEUED,
                         CL_PROFILING_COMMAND_SUBMIT, CL_PROFILING_COMMAND_START};
    static double times[9][ROUNDS];
    cl_ulong time;
    for (int round = 0; round < ROUNDS; round++) {
        for (int part = 0; part < 9; part++) {
            double start = now_us();
            if (part == 1 || part == 3) clFinish(part == 1 ? plain : profiled);
            for (int i = 0; i < BATCH; i++) {
                if (part == 0) enqueue(plain, NULL);
                if (part == 2) enqueue(profiled, &events[i]);
                if (part >= 4 && part < 8)
                    clGetEventProfilingInfo(events[i], queries[part - 4], sizeof time, &time, NULL);
                if (part == 8) clReleaseEvent(events[i]);
            }
            times[part][round] = (now_us() - start) / BATCH;
        }
    }
    for (int part = 0; part < 9; part++) {
        qsort(times[part], ROUNDS, sizeof(double), ascending);
        printf("%s %.2f us%s", parts[part], times[part][ROUNDS / 2], part == 8 ? "\n" : ", ");
    }
}

int main(int argc, char **argv) {
    const char *source = "kernel void tick(global int *count) { atomic_inc(count); }";
    cl_platform_id platform;
    cl_device_id device;
    int count = 0;
    if (clGetPlatformIDs(1, &platform, NULL)) return 1;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL)) return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, NULL, NULL, NULL)) return 1;
    kernel = clCreateKernel(program, "tick", NULL);
    cl_mem counter = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof count, &count, NULL);
    clSetKernelArg(kernel, 0, sizeof counter, &counter);
    if (strcmp(argv[1], "costs") == 0) {
        costs(queue, clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL));
        return 0;
    }
    for (int i = 0; i < atoi(argv[argc - 1]); i++) {
        enqueue(queue, NULL);
        if (i % 100 == 0) clFinish(queue);
    }
    clFinish(queue);
    if (strcmp(argv[1], "killed") == 0) raise(SIGKILL);
    clEnqueueReadBuffer(queue, counter, CL_TRUE, 0, sizeof count, &count, 0, NULL, NULL);
    printf("%d\n", count);
}
