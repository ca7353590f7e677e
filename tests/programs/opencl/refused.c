// Calls that the runtime refuses before it reads their pointers. Each prints its status.
#include "common.h"

#define STATUS(function, ...) printf("%s=%d\n", #function, CALL(function, __VA_ARGS__))
#define ERRCODE(function, ...)                \
    do {                                      \
        cl_int status = 1;                    \
        CALL(function, __VA_ARGS__, &status); \
        printf("%s=%d\n", #function, status); \
    } while (0)

static const size_t one = 1;

// Passes `bad` wherever a pointer goes, along with another fault that the runtime finds first.
static void pass_everywhere(const struct setup *s, void *bad) {
    STATUS(clSetKernelArg, s->add, 9, 64, bad);
    STATUS(clEnqueueNDRangeKernel, s->queue, s->add, 0, bad, bad, bad, 0, NULL, NULL);
    STATUS(clEnqueueNDRangeKernel, NULL, s->add, 3, bad, bad, bad, 4, bad, bad);
    STATUS(clEnqueueReadBuffer, s->queue, NULL, CL_TRUE, 0, 64, bad, 4, bad, bad);
    STATUS(clEnqueueFillBuffer, s->queue, NULL, bad, 64, 0, 64, 0, NULL, NULL);
    STATUS(clEnqueueCopyBufferRect, NULL, NULL, NULL, bad, bad, bad, 0, 0, 0, 0, 0, NULL, NULL);
    STATUS(clWaitForEvents, 0, bad);
    STATUS(clGetDeviceInfo, s->device, 0xdead, 64, bad, bad);
    STATUS(clGetCommandQueueInfo, NULL, CL_QUEUE_PROPERTIES, 64, bad, bad);
    STATUS(clGetCommandQueueInfo, NULL, CL_QUEUE_PROPERTIES_ARRAY, 64, bad, bad);
    STATUS(clGetEventProfilingInfo, NULL, CL_PROFILING_COMMAND_END, 64, bad, bad);
    STATUS(clBuildProgram, NULL, 4, bad, bad, NULL, NULL);
    ERRCODE(clCreateKernel, NULL, bad);
    ERRCODE(clCreateProgramWithSource, NULL, 4, bad, bad);
    ERRCODE(clCreateProgramWithBinary, NULL, 4, bad, bad, bad, bad);
    ERRCODE(clCreateProgramWithIL, NULL, bad, 64);
    ERRCODE(clCreateCommandQueueWithProperties, NULL, s->device, bad);
    ERRCODE(clCreateImage, NULL, 0, bad, bad, bad);
    ERRCODE(clCreateSubBuffer, NULL, 0, CL_BUFFER_CREATE_TYPE_REGION, bad);
}

// `size` bytes, none of them zero, that end where readable memory does.
static void *before_a_hole(size_t size) {
    size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 'x', page);
    mprotect(pages + page, page, PROT_NONE);
    return pages + page - size;
}

static void null_pointers(char **args) {
    struct setup s = set_up();
    pass_everywhere(&s, NULL);
    STATUS(clGetPlatformIDs, 1, NULL, NULL);
    STATUS(clWaitForEvents, 2, NULL);
    STATUS(clEnqueueMarkerWithWaitList, s.queue, 2, NULL, NULL);
    STATUS(clEnqueueReadBuffer, s.queue, s.buffer, CL_TRUE, 0, 64, NULL, 0, NULL, NULL);
    ERRCODE(clCreateKernel, s.program, NULL);
    ERRCODE(clCreateContext, NULL, 1, NULL, NULL, NULL);
    ERRCODE(clCreateProgramWithSource, s.context, 1, (const char *[]){NULL}, NULL);
}

static void wild_pointers(char **args) {
    struct setup s = set_up();
    void *wild[] = {(void *)0x10, (void *)-8, (void *)0xdeadbeefdeadbeef, before_a_hole(0)};
    for (size_t i = 0; i < LENGTH(wild); i++) pass_everywhere(&s, wild[i]);
    ERRCODE(clCreateProgramWithSource, NULL, LENGTH(wild), (const char **)wild, NULL);
}

static void short_pointers(char **args) {
    struct setup s = set_up();
    pass_everywhere(&s, before_a_hole(8));
    pass_everywhere(&s, before_a_hole(3));
    char byte;
    STATUS(clGetDeviceInfo, s.device, CL_DEVICE_NAME, 1, &byte, NULL);
    STATUS(clGetCommandQueueInfo, s.queue, CL_QUEUE_PROPERTIES, 1, before_a_hole(1), NULL);
    STATUS(clSetKernelArg, s.add, 0, 1, before_a_hole(1));
}

static void bad_handles(char **args) {
    struct setup s = set_up();
    cl_event none = NULL, untouched = (cl_event)0x1234;
    STATUS(clFinish, NULL);
    STATUS(clRetainEvent, NULL);
    STATUS(clReleaseEvent, NULL);
    STATUS(clReleaseCommandQueue, NULL);
    STATUS(clReleaseKernel, NULL);
    STATUS(clReleaseContext, NULL);
    STATUS(clWaitForEvents, 1, &none);
    STATUS(clEnqueueCopyBuffer, s.queue, s.buffer, NULL, 0, 0, 4, 0, NULL, &untouched);
    ERRCODE(clCreateCommandQueue, s.context, NULL, 0);
    ERRCODE(clCloneKernel, NULL);
    SHOW_ADDRESS(untouched);

    // Good handles of another context.
    struct setup other = set_up();
    STATUS(clEnqueueNDRangeKernel, s.queue, other.add, 1, NULL, &one, NULL, 0, NULL, NULL);
    STATUS(clEnqueueCopyBuffer, s.queue, s.buffer, other.buffer, 0, 0, 4, 0, NULL, NULL);
}

// Arrays on the stack too, where a tracer may think that any length is safe to read.
static void huge_counts(char **args) {
    struct setup s = set_up();
    size_t on_stack[3] = {0};
    void *places[] = {on_stack, before_a_hole(24)};
    for (size_t i = 0; i < LENGTH(places); i++) {
        void *p = places[i];
        STATUS(clSetKernelArg, s.add, 9, SIZE_MAX, p);
        STATUS(clEnqueueNDRangeKernel, s.queue, s.add, CL_UINT_MAX, p, p, p, 0, NULL, NULL);
        STATUS(clEnqueueMarkerWithWaitList, NULL, CL_UINT_MAX, p, NULL);
        STATUS(clEnqueueMigrateMemObjects, NULL, CL_UINT_MAX, p, 0, 0, NULL, NULL);
        STATUS(clEnqueueFillBuffer, s.queue, s.buffer, p, SIZE_MAX, 0, SIZE_MAX, 0, NULL, NULL);
        STATUS(clEnqueueReadBuffer, s.queue, s.buffer, CL_TRUE, 0, SIZE_MAX, p, 0, NULL, NULL);
        STATUS(clGetDeviceInfo, s.device, 0xdead, SIZE_MAX, p, NULL);
        STATUS(clBuildProgram, NULL, CL_UINT_MAX, p, NULL, NULL, NULL);
        ERRCODE(clCreateProgramWithSource, NULL, CL_UINT_MAX, p, p);
        ERRCODE(clCreateProgramWithIL, NULL, p, SIZE_MAX);
    }
    STATUS(clWaitForEvents, CL_UINT_MAX, (cl_event *)on_stack);
    size_t vast[] = {SIZE_MAX, SIZE_MAX, SIZE_MAX};
    STATUS(clEnqueueCopyBufferRect, NULL, NULL, NULL, vast, vast, vast, 0, 0, 0, 0, 0, NULL, NULL);
    ERRCODE(clCreateBuffer, s.context, 0, SIZE_MAX, NULL);
}

// A tracer that adds profiling must not mend or worsen these.
static void bad_queue_properties(char **args) {
    struct setup s = set_up();
    ERRCODE(clCreateCommandQueue, s.context, s.device, 1 << 20);
    cl_queue_properties unknown[] = {0xdead, 1, 0};
    ERRCODE(clCreateCommandQueueWithProperties, s.context, s.device, unknown);
    cl_queue_properties bad_flag[] = {CL_QUEUE_PROPERTIES, 1 << 20, 0};
    ERRCODE(clCreateCommandQueueWithProperties, s.context, s.device, bad_flag);
}

SCENARIOS(SCENARIO(null_pointers), SCENARIO(wild_pointers), SCENARIO(short_pointers),
          SCENARIO(bad_handles), SCENARIO(huge_counts), SCENARIO(bad_queue_properties))
