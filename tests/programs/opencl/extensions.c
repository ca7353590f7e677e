// Functions that are reached by lookup, and so pass by a loader's layers.
#include "common.h"

static void unified_memory(char **args) {
    struct setup s = set_up();
    typedef const cl_event *events;
    EXTENSION(s.platform, void *, clDeviceMemAllocINTEL, cl_context, cl_device_id, const cl_ulong *,
              size_t, cl_uint, cl_int *);
    EXTENSION(s.platform, void *, clHostMemAllocINTEL, cl_context, const cl_ulong *, size_t,
              cl_uint, cl_int *);
    EXTENSION(s.platform, cl_int, clEnqueueMemcpyINTEL, cl_command_queue, cl_bool, void *,
              const void *, size_t, cl_uint, events, cl_event *);
    EXTENSION(s.platform, cl_int, clEnqueueMemFillINTEL, cl_command_queue, void *, const void *,
              size_t, size_t, cl_uint, events, cl_event *);
    EXTENSION(s.platform, cl_int, clSetKernelArgMemPointerINTEL, cl_kernel, cl_uint, const void *);
    EXTENSION(s.platform, cl_int, clGetMemAllocInfoINTEL, cl_context, const void *, cl_uint, size_t,
              void *, size_t *);
    EXTENSION(s.platform, cl_int, clMemBlockingFreeINTEL, cl_context, void *);

    cl_int *a = MAKE(clDeviceMemAllocINTEL, s.context, s.device, NULL, BYTES, 0);
    cl_int *b = MAKE(clDeviceMemAllocINTEL, s.context, s.device, NULL, BYTES, 64);
    cl_int *pinned = MAKE(clHostMemAllocINTEL, s.context, NULL, BYTES, 0);
    cl_int plain[ITEMS] = {0}, five = 5;
    MUST(clEnqueueMemFillINTEL, s.queue, a, &five, sizeof five, BYTES, 0, NULL, NULL);
    MUST(clEnqueueMemcpyINTEL, s.queue, CL_FALSE, a + 1, plain, 100, 0, NULL, NULL);
    MUST(clSetKernelArgMemPointerINTEL, s.add, 0, a);
    launch(s.queue, s.add, 1);
    MUST(clEnqueueMemcpyINTEL, s.queue, CL_FALSE, b, a, 200, 0, NULL, NULL);
    MUST(clEnqueueMemcpyINTEL, s.queue, CL_FALSE, pinned, b, 120, 0, NULL, NULL);
    MUST(clEnqueueMemcpyINTEL, s.queue, CL_TRUE, plain, pinned, 40, 0, NULL, NULL);
    SHOW(plain[0]);
    SHOW(plain[1]);
    SHOW(QUERY(cl_uint, clGetMemAllocInfoINTEL, s.context, b, CL_MEM_ALLOC_TYPE_INTEL));
    MUST(clMemBlockingFreeINTEL, s.context, a);
}

static cl_version command_buffer_version(cl_device_id device) {
    cl_name_version all[128] = {0};
    MUST(clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof all, all, NULL);
    for (size_t i = 0; i < LENGTH(all); i++)
        if (!strcmp(all[i].name, "cl_khr_command_buffer")) return all[i].version;
    return 0;
}

// Revision 0.9.5 put a `properties` parameter in the middle of this function.
static cl_uint record_copy(const struct setup *s, void *commands, cl_mem to, cl_uint after) {
    cl_uint point;
    if (command_buffer_version(s->device) < CL_MAKE_VERSION(0, 9, 5)) {
        EXTENSION(s->platform, cl_int, clCommandCopyBufferKHR, void *, void *, cl_mem, cl_mem,
                  size_t, size_t, size_t, cl_uint, const cl_uint *, cl_uint *, void *);
        MUST(clCommandCopyBufferKHR, commands, NULL, s->buffer, to, 16, 32, 400, 1, &after, &point,
             NULL);
    } else {
        EXTENSION(s->platform, cl_int, clCommandCopyBufferKHR, void *, void *, void *, cl_mem,
                  cl_mem, size_t, size_t, size_t, cl_uint, const cl_uint *, cl_uint *, void *);
        MUST(clCommandCopyBufferKHR, commands, NULL, NULL, s->buffer, to, 16, 32, 400, 1, &after,
             &point, NULL);
    }
    return point;
}

static void replay_on(cl_platform_id platform) {
    struct setup s = set_up_platform(platform);
    EXTENSION(platform, void *, clCreateCommandBufferKHR, cl_uint, cl_command_queue *, void *,
              cl_int *);
    EXTENSION(platform, cl_int, clCommandNDRangeKernelKHR, void *, void *, void *, cl_kernel,
              cl_uint, size_t *, size_t *, size_t *, cl_uint, cl_uint *, cl_uint *, void *);
    EXTENSION(platform, cl_int, clFinalizeCommandBufferKHR, void *);
    EXTENSION(platform, cl_int, clEnqueueCommandBufferKHR, cl_uint, void *, void *, cl_uint,
              cl_event *, cl_event *);

    cl_mem copy = MAKE(clCreateBuffer, s.context, 0, BYTES, NULL);
    size_t global = ITEMS, local = 64;
    for (int i = 0; i < 3; i++) {
        void *commands = MAKE(clCreateCommandBufferKHR, 1, &s.queue, NULL);
        cl_uint kernel_point;
        MUST(clCommandNDRangeKernelKHR, commands, NULL, NULL, s.add, 1, NULL, &global, &local, 0,
             NULL, &kernel_point, NULL);
        cl_uint copy_point = record_copy(&s, commands, copy, kernel_point);
        MUST(clFinalizeCommandBufferKHR, commands);
        MUST(clEnqueueCommandBufferKHR, 0, NULL, commands, 0, NULL, NULL);
        MUST(clFinish, s.queue);
        SHOW(kernel_point);
        SHOW(copy_point);
    }
    show_sum(&s);
    show_device_name(s.device);
}

// On every platform, since two vendors give different functions for one name.
static void command_buffers(char **args) {
    cl_platform_id platforms[8];
    cl_uint count;
    MUST(clGetPlatformIDs, LENGTH(platforms), platforms, &count);
    for (cl_uint i = 0; i < count; i++) replay_on(platforms[i]);
}

static void lookups(char **args) {
    cl_platform_id platform = first_platform();
    const char *names[] = {"clNoSuchFunction",       "clEnqueueMemcpyINTEL",
                           "clCreateSemaphoreKHR",   "clCreateCommandBufferKHR",
                           "clIcdGetPlatformIDsKHR", ""};
    for (size_t i = 0; i < LENGTH(names); i++) {
        void *first = CALL(clGetExtensionFunctionAddressForPlatform, platform, names[i]);
        int stable = 1;
        for (int again = 0; again < 100; again++)
            stable &= first == CALL(clGetExtensionFunctionAddressForPlatform, platform, names[i]);
        printf("%s: found %d, stable %d\n", names[i], first != NULL, stable);
    }
}

SCENARIOS(SCENARIO(unified_memory), SCENARIO(command_buffers), SCENARIO(lookups))
