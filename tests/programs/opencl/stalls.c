// Leaves the device idle in known ways. For each it shows the least that the stall can have lasted,
// and the most: the time from before the work ahead of it to after the work behind it.
#include "card.h"

static struct setup s;

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void host(int ms) {
    cl_int first;
    MUST(clEnqueueReadBuffer, s.queue, s.buffer, CL_TRUE, 0, sizeof first, &first, 0, NULL, NULL);  // [host]
    usleep(ms * 1000);
    size_t global = ITEMS, local = 64;
    MUST(clEnqueueNDRangeKernel, s.queue, s.add, 1, NULL, &global, &local, 0, NULL, NULL);  // [next]
}

static void blocking_call(int ms) {
    stall_ms = ms;
    MUST(clFinish, s.queue);  // [blocking_call]
}

static void compilation(int ms) {
    stall_ms = ms;
    // It is refused at once, so that the real compiler's time does not add to the stall.
    CALL(clBuildProgram, s.program, 1, NULL, NULL, NULL, NULL);  // [compilation]
}

static void allocation(int ms) {
    stall_ms = ms;
    MAKE(clCreateBuffer, s.context, 0, BYTES, NULL);  // [allocation]
}

static void launch_latency(int ms) {
    stall_ms = ms;
    size_t global = ITEMS, local = 64;
    MUST(clEnqueueNDRangeKernel, s.queue, s.add, 1, NULL, &global, &local, 0, NULL, NULL);  // [launch_latency]
}

static void other_queue(int ms) {
    cl_event gate = MAKE(clCreateUserEvent, s.context);
    size_t global = ITEMS, local = 64;
    MUST(clEnqueueNDRangeKernel, s.queue, s.add, 1, NULL, &global, &local, 1, &gate, NULL);  // [other_queue]
    usleep(ms * 1000);
    MUST(clSetUserEventStatus, gate, CL_COMPLETE);
}

static void plant(const char *cause, void (*cause_stall)(int), int ms) {
    long long start = now();
    launch_and_finish(&s, 1);
    cause_stall(ms);
    launch_and_finish(&s, 1);
    printf("least_%s=%lld\nmost_%s=%lld\n", cause, ms * 1000000LL, cause, now() - start);
}

static void every_cause(char **args) {
    be_a_card();
    s = set_up();
    launch_and_finish(&s, 1);
    plant("host", host, 300);
    plant("blocking_call", blocking_call, 60);
    plant("compilation", compilation, 70);
    plant("allocation", allocation, 80);
    plant("launch_latency", launch_latency, 90);
    plant("other_queue", other_queue, 100);
}

static void only_host(char **args) {
    s = set_up();
    host(atoi(args[0]));
    MUST(clFinish, s.queue);
}

static void doze(void *unused) { usleep(100000); }

// The first device waits for the second.
static void two_devices(char **args) {
    cl_device_id devices[2];
    MUST(clGetDeviceIDs, first_platform(), CL_DEVICE_TYPE_ALL, 2, devices, NULL);
    cl_context context = MAKE(clCreateContext, NULL, 2, devices, NULL, NULL);
    cl_command_queue first = MAKE(clCreateCommandQueue, context, devices[0], 0);
    cl_command_queue second = MAKE(clCreateCommandQueue, context, devices[1], 0);
    cl_event gate = MAKE(clCreateUserEvent, context), dozed;
    long unused = 0;
    MUST(clEnqueueNativeKernel, first, doze, &unused, sizeof unused, 0, NULL, NULL, 0, NULL, NULL);
    MUST(clFinish, first);
    MUST(clEnqueueNativeKernel, second, doze, &unused, sizeof unused, 0, NULL, NULL, 1, &gate, &dozed);
    MUST(clEnqueueNativeKernel, first, doze, &unused, sizeof unused, 0, NULL, NULL, 1, &dozed, NULL);  // [two_devices]
    MUST(clSetUserEventStatus, gate, CL_COMPLETE);
    MUST(clFinish, first);
}

SCENARIOS(SCENARIO(every_cause), SCENARIO(only_host), SCENARIO(two_devices))
