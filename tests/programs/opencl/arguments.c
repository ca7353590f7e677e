// Calls with every kind of argument. A test looks at the last call of each function, and the
// program shows the handles and answers that the test cannot know beforehand.
#include "common.h"

static void scalars(char **args) {
    struct setup s = set_up();
    cl_mem buffer = CALL(clCreateBuffer, s.context, CL_MEM_READ_ONLY | CL_MEM_ALLOC_HOST_PTR, 12345,
                         NULL, NULL);
    cl_sampler sampler =
        MAKE(clCreateSampler, s.context, CL_TRUE, CL_ADDRESS_REPEAT, CL_FILTER_LINEAR);
    cl_int value = 0x11223344;
    MUST(clSetKernelArg, s.add, 1, sizeof value, &value);
    CALL(clCreateKernel, s.program, "absent", NULL);
    SHOW_ADDRESS(s.context);
    SHOW_ADDRESS(s.add);
    SHOW_ADDRESS(buffer);
    SHOW_ADDRESS(sampler);
}

// These arrays are on the heap and are overwritten at once, so a late copy would show.
static void arrays(char **args) {
    struct setup s = set_up();
    cl_event *events = calloc(3, sizeof *events);
    size_t *sizes = malloc(sizeof(size_t[9]));
    memcpy(sizes, (size_t[]){1, 2, 3, 8, 4, 2, 4, 2, 1}, sizeof(size_t[9]));
    launch_after(s.queue, s.add, NULL, &events[0]);
    launch_after(s.queue, s.add, NULL, &events[1]);
    MUST(clEnqueueNDRangeKernel, s.queue, s.add, 3, sizes, sizes + 3, sizes + 6, 2, events,
         &events[2]);
    memset(sizes, 0, sizeof(size_t[9]));
    MUST(clWaitForEvents, 3, events);
    SHOW_ADDRESS(s.queue);
    SHOW_ADDRESS(events[0]);
    SHOW_ADDRESS(events[1]);
    SHOW_ADDRESS(events[2]);
}

static void structures(char **args) {
    struct setup s = set_up();
    cl_context_properties for_context[] = {CL_CONTEXT_PLATFORM, (intptr_t)s.platform, 0};
    MAKE(clCreateContext, for_context, 1, &s.device, NULL, NULL);
    cl_queue_properties for_queue[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
                                       0};
    MAKE(clCreateCommandQueueWithProperties, s.context, s.device, for_queue);
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = 16};
    MAKE(clCreateImage, s.context, CL_MEM_READ_WRITE, &format, &shape, NULL);
    cl_buffer_region region = {1024, 512};
    MAKE(clCreateSubBuffer, s.buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
    SHOW_ADDRESS(s.platform);
    SHOW_ADDRESS(s.device);
}

static void outputs(char **args) {
    struct setup s = set_up();
    cl_device_id devices[8];
    cl_uint found;
    memset(devices, 0xee, sizeof devices);
    MUST(clGetDeviceIDs, s.platform, CL_DEVICE_TYPE_CPU, LENGTH(devices), devices, &found);
    char name[256];
    size_t name_size;
    MUST(clGetPlatformInfo, s.platform, CL_PLATFORM_NAME, sizeof name, name, &name_size);
    QUERY(cl_device_type, clGetDeviceInfo, s.device, CL_DEVICE_TYPE);
    QUERY(size_t, clGetMemObjectInfo, s.buffer, CL_MEM_SIZE);
    QUERY(cl_context, clGetCommandQueueInfo, s.queue, CL_QUEUE_CONTEXT);
    size_t required[3];
    MUST(clGetKernelWorkGroupInfo, s.add, s.device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
         sizeof required, required, NULL);
    cl_event event = MAKE(clCreateUserEvent, s.context);
    MUST(clSetUserEventStatus, event, CL_COMPLETE);
    QUERY(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
    printf("name=%s\n", name);
    SHOW(name_size);
    SHOW(found);
    SHOW_ADDRESS(devices[0]);
    SHOW_ADDRESS(s.context);
}

// Builds args[0] with the options args[1].
static void build(char **args) {
    struct setup s = set_up();
    cl_program program = program_from(s.context, args[0]);
    SHOW(CALL(clBuildProgram, program, 0, NULL, args[1], NULL, NULL));
}

// Kernels that were not made by name, and handles that the runtime may hand out a second time.
static void kernel_names(char **args) {
    struct setup s = set_up();
    cl_kernel kernels[2];
    MUST(clCreateKernelsInProgram, s.program, 2, kernels, NULL);
    for (int i = 0; i < 2; i++) {
        char name[16];
        MUST(clGetKernelInfo, kernels[i], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
        if (strcmp(name, "negate")) continue;
        MUST(clSetKernelArg, kernels[i], 0, sizeof s.buffer, &s.buffer);
        launch(s.queue, kernels[i], 1);
    }
    launch(s.queue, MAKE(clCloneKernel, s.add), 1);
    for (int i = 0; i < 20; i++) {
        cl_int one = 1;
        cl_kernel kernel = MAKE(clCreateKernel, s.program, i % 2 ? "add" : "negate");
        MUST(clSetKernelArg, kernel, 0, sizeof s.buffer, &s.buffer);
        if (i % 2) MUST(clSetKernelArg, kernel, 1, sizeof one, &one);
        launch(s.queue, kernel, 1);
        MUST(clFinish, s.queue);
        MUST(clReleaseKernel, kernel);
    }
}

SCENARIOS(SCENARIO(scalars), SCENARIO(arrays), SCENARIO(structures), SCENARIO(outputs),
          SCENARIO(build), SCENARIO(kernel_names))
