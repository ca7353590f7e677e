// Fills, adds to and reads back device memory through Unified Runtime, in a queue whose flags the
// argument gives as a number.

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <ur_api.h>

#define CHECK(call) \
    do { \
        ur_result_t status = (call); \
        if (status) fprintf(stderr, "line %d: %d from %s\n", __LINE__, status, #call), exit(1); \
    } while (0)

enum { ITEMS = 1024, LAUNCHES = 5 };

int main(int count, char **words) {
    ur_adapter_handle_t adapter;
    ur_platform_handle_t platform;
    ur_device_handle_t device;
    ur_context_handle_t context;
    ur_queue_handle_t queue;
    ur_program_handle_t program;
    ur_kernel_handle_t kernel;
    CHECK(urLoaderInit(0, NULL));
    CHECK(urAdapterGet(1, &adapter, NULL));
    CHECK(urPlatformGet(adapter, 1, &platform, NULL));
    CHECK(urDeviceGet(platform, UR_DEVICE_TYPE_GPU, 1, &device, NULL));
    CHECK(urContextCreate(1, &device, NULL, &context));
    ur_queue_properties_t properties = {UR_STRUCTURE_TYPE_QUEUE_PROPERTIES, NULL, count > 1 ? atoi(words[1]) : 0};
    CHECK(urQueueCreate(context, device, &properties, &queue));
    const uint32_t spirv_header[] = {0x07230203, 0x10000, 0, 1, 0};
    CHECK(urProgramCreateWithIL(context, spirv_header, sizeof spirv_header, NULL, &program));
    CHECK(urProgramBuild(context, program, ""));
    CHECK(urKernelCreate(program, "add", &kernel));

    static int values[ITEMS];
    void *memory;
    ur_event_handle_t last, next;
    CHECK(urUSMDeviceAlloc(context, device, NULL, NULL, sizeof values, &memory));
    CHECK(urEnqueueUSMFill(queue, memory, sizeof(int), &(int){7}, sizeof values, 0, NULL, &last));
    ur_exp_kernel_arg_properties_t arguments[] = {
        {UR_STRUCTURE_TYPE_EXP_KERNEL_ARG_PROPERTIES, NULL, UR_EXP_KERNEL_ARG_TYPE_POINTER, 0, sizeof memory, {memory}},
        {UR_STRUCTURE_TYPE_EXP_KERNEL_ARG_PROPERTIES, NULL, UR_EXP_KERNEL_ARG_TYPE_VALUE, 1, sizeof(int), {&(int){3}}}};
    size_t items = ITEMS;
    for (int launch = 0; launch < LAUNCHES; launch++, last = next) {
        CHECK(urEnqueueKernelLaunchWithArgsExp(queue, kernel, 1, NULL, &items, NULL, 2, arguments, NULL, 1, &last, &next)); // [launch]
        CHECK(urEventRelease(last));
    }
    CHECK(urEnqueueUSMMemcpy(queue, true, values, memory, sizeof values, 1, &last, NULL));
    CHECK(urQueueFinish(queue));
    int sum = 0;
    for (int item = 0; item < ITEMS; item++) sum += values[item];
    printf("sum=%d\n", sum);

    CHECK(urEventRelease(last));
    CHECK(urUSMFree(context, memory));
    CHECK(urKernelRelease(kernel));
    CHECK(urProgramRelease(program));
    CHECK(urQueueRelease(queue));
    CHECK(urContextRelease(context));
    CHECK(urAdapterRelease(adapter));
    CHECK(urLoaderTearDown());
}
