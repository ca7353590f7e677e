// Work for the device: each kind of command, and each way of waiting for one.
#include "common.h"

static void kernels(char **args) {
    struct setup s = set_up();
    cl_command_queue second = MAKE(clCreateCommandQueueWithProperties, s.context, s.device, NULL);
    size_t global[] = {16, 4, 2}, local[] = {4, 2, 1};
    MUST(clEnqueueNDRangeKernel, s.queue, s.add, 3, NULL, global, local, 0, NULL, NULL);
    MUST(clFinish, s.queue);
    MUST(clEnqueueNDRangeKernel, second, s.add, 2, NULL, global, NULL, 0, NULL, NULL);
    MUST(clEnqueueTask, second, s.add, 0, NULL, NULL);
    MUST(clFinish, second);
    SHOW_ADDRESS(s.context);
    SHOW_ADDRESS(s.queue);
    SHOW_ADDRESS(second);
    show_device_name(s.device);
}

static void transfers(char **args) {
    struct setup s = set_up();
    cl_command_queue q = s.queue;
    cl_mem a = s.buffer, b = MAKE(clCreateBuffer, s.context, 0, BYTES, NULL);
    static char host[BYTES];
    cl_int pattern[4] = {7};
    MUST(clEnqueueWriteBuffer, q, a, CL_FALSE, 0, 1000, host, 0, NULL, NULL);
    MUST(clEnqueueReadBuffer, q, a, CL_FALSE, 8, 2000, host, 0, NULL, NULL);
    MUST(clEnqueueCopyBuffer, q, a, b, 0, 16, 3000, 0, NULL, NULL);
    MUST(clEnqueueFillBuffer, q, b, pattern, sizeof *pattern, 0, 400, 0, NULL, NULL);

    size_t zero[3] = {0}, box[] = {16, 4, 2};
    MUST(clEnqueueWriteBufferRect, q, a, CL_FALSE, zero, zero, box, 0, 0, 0, 0, host, 0, NULL,
         NULL);
    MUST(clEnqueueReadBufferRect, q, a, CL_FALSE, zero, zero, box, 0, 0, 0, 0, host, 0, NULL, NULL);
    MUST(clEnqueueCopyBufferRect, q, a, b, zero, zero, box, 0, 0, 0, 0, 0, NULL, NULL);

    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16};
    cl_mem image = MAKE(clCreateImage, s.context, 0, &format, &shape, NULL);
    cl_mem other = MAKE(clCreateImage, s.context, 0, &format, &shape, NULL);
    size_t pixels[] = {10, 5, 1};
    MUST(clEnqueueWriteImage, q, image, CL_FALSE, zero, pixels, 0, 0, host, 0, NULL, NULL);
    MUST(clEnqueueReadImage, q, image, CL_FALSE, zero, pixels, 0, 0, host, 0, NULL, NULL);
    MUST(clEnqueueCopyImage, q, image, other, zero, zero, pixels, 0, NULL, NULL);
    MUST(clEnqueueCopyImageToBuffer, q, image, b, zero, pixels, 0, 0, NULL, NULL);
    MUST(clEnqueueCopyBufferToImage, q, b, image, 0, zero, pixels, 0, NULL, NULL);
    MUST(clEnqueueFillImage, q, image, pattern, zero, pixels, 0, NULL, NULL);

    void *shared = CALL(clSVMAlloc, s.context, CL_MEM_READ_WRITE, BYTES, 0);
    MUST(clEnqueueSVMMemFill, q, shared, pattern, sizeof *pattern, 800, 0, NULL, NULL);
    MUST(clEnqueueSVMMemcpy, q, CL_FALSE, shared, host, 600, 0, NULL, NULL);
    MUST(clFinish, q);
}

static void others(char **args) {
    struct setup s = set_up();
    void *mapped =
        MAKE(clEnqueueMapBuffer, s.queue, s.buffer, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL);
    MUST(clEnqueueUnmapMemObject, s.queue, s.buffer, mapped, 0, NULL, NULL);
    MUST(clEnqueueMigrateMemObjects, s.queue, 1, &s.buffer, 0, 0, NULL, NULL);
    MUST(clEnqueueMarkerWithWaitList, s.queue, 0, NULL, NULL);
    MUST(clEnqueueBarrierWithWaitList, s.queue, 0, NULL, NULL);
    MUST(clFinish, s.queue);
}

static void maps(char **args) {
    struct setup s = set_up();
    cl_map_flags flags[] = {CL_MAP_READ, CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION};
    for (size_t i = 0; i < LENGTH(flags); i++) {
        void *mapped = MAKE(clEnqueueMapBuffer, s.queue, s.buffer, CL_TRUE, flags[i], 0, 100 << i,
                            0, NULL, NULL);
        MUST(clEnqueueUnmapMemObject, s.queue, s.buffer, mapped, 0, NULL, NULL);
    }
    void *shared = CALL(clSVMAlloc, s.context, CL_MEM_READ_WRITE, BYTES, 0);
    MUST(clEnqueueSVMMap, s.queue, CL_TRUE, CL_MAP_WRITE, shared, 800, 0, NULL, NULL);
    MUST(clEnqueueSVMUnmap, s.queue, shared, 0, NULL, NULL);
    MUST(clEnqueueMigrateMemObjects, s.queue, 1, &s.buffer, 0, 0, NULL, NULL);
    MUST(clFinish, s.queue);
}

// Rounds of kernels, each ended by one of three kinds of wait. The pauses spread them over many
// of the recorder's passes, so that the clocks are compared more than once.
static void waits(char **args) {
    struct setup s = set_up();
    for (int round = 0; round < 150; round++) {
        cl_event last;
        launch(s.queue, s.add, round % 7);
        launch_after(s.queue, s.add, NULL, &last);
        if (round % 3 == 0) MUST(clFinish, s.queue);
        if (round % 3 == 1) MUST(clWaitForEvents, 1, &last);
        if (round % 3 == 2) show_sum(&s);
        MUST(clReleaseEvent, last);
        usleep(5000);
    }
}

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Measures 50 kernels for itself, by the host's clock and by the runtime's.
static void self_timed(char **args) {
    struct setup s = set_up();
    s.queue = MAKE(clCreateCommandQueue, s.context, s.device, CL_QUEUE_PROFILING_ENABLE);
    for (int i = 0; i < 50; i++) {
        cl_event event;
        long long before = now();
        launch_after(s.queue, s.add, NULL, &event);
        MUST(clFinish, s.queue);
        long long after = now();
        cl_ulong start =
            QUERY(cl_ulong, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START);
        cl_ulong end = QUERY(cl_ulong, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END);
        SHOW(before);
        SHOW(after);
        SHOW(end - start);
    }
}

// Learns that its kernels are done by asking, and never calls a function that waits.
static void polling(char **args) {
    struct setup s = set_up();
    cl_event last;
    launch(s.queue, s.add, 9);
    launch_after(s.queue, s.add, NULL, &last);
    MUST(clFlush, s.queue);
    while (QUERY(cl_int, clGetEventInfo, last, CL_EVENT_COMMAND_EXECUTION_STATUS) != CL_COMPLETE)
        usleep(1000);
}

// Holds 20,000 kernels behind a user event, so that all are in flight at once.
static void backlog(char **args) {
    struct setup s = set_up();
    cl_event gate = MAKE(clCreateUserEvent, s.context);
    launch_after(s.queue, s.add, &gate, NULL);
    launch(s.queue, s.add, 19999);
    MUST(clSetUserEventStatus, gate, CL_COMPLETE);
    show_sum(&s);
}

// Two queues whose long kernels, of one work-item each, are free to run side by side.
static void overlap(char **args) {
    struct setup s = set_up();
    cl_program program = program_from(s.context,
                                      "kernel void spin(global volatile int *x) {"
                                      "    for (int i = 0; i < 2000000; i++) x[0]++;"
                                      "}");
    MUST(clBuildProgram, program, 0, NULL, NULL, NULL, NULL);
    cl_kernel spin = MAKE(clCreateKernel, program, "spin");
    cl_command_queue queues[] = {s.queue, MAKE(clCreateCommandQueue, s.context, s.device, 0)};
    for (int i = 0; i < 20; i++) {
        cl_mem buffer = MAKE(clCreateBuffer, s.context, 0, BYTES, NULL);
        MUST(clSetKernelArg, spin, 0, sizeof buffer, &buffer);
        MUST(clEnqueueTask, queues[i % 2], spin, 0, NULL, NULL);
    }
    for (int i = 0; i < 2; i++) MUST(clFinish, queues[i]);
    show_device_name(s.device);
}

SCENARIOS(SCENARIO(kernels), SCENARIO(transfers), SCENARIO(others), SCENARIO(maps), SCENARIO(waits),
          SCENARIO(self_timed), SCENARIO(polling), SCENARIO(backlog), SCENARIO(overlap))
