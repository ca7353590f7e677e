// Level Zero, for the test driver, which has a kernel of any name.
#include "../../tests/programs/level_zero/common.h"
#include "device.h"

// The driver wakes every queue's thread for each command.
const long MOST_KERNELS = 100000, MOST_QUEUES = 8, MOST_THREADS = 256;

static ze_kernel_handle_t *kernels;
static const ze_group_count_t ONE = {1, 1, 1};

void device_open(long count) {
    set_up();
    kernels = calloc(count, sizeof *kernels);
    for (long k = 0; k < count; k++) {
        char name[256];
        sprintf(name, "_ZTSN4sycl3_V16detail18RoundedRangeKernelINS0_4itemILi%ldELb1EEELi1EZ4mainEUlS4_E_EE", k);
        kernels[k] = kernel_named(name);
    }
}

void *device_queue(void) { return immediate_list(COMPUTE_GROUP, ZE_COMMAND_QUEUE_FLAG_IN_ORDER, 0); }

void device_launch(void *queue, long kernel) {
    CHECK(zeCommandListAppendLaunchKernel(queue, kernels[kernel], &ONE, NULL, 0, NULL));
}

void device_fan_in(void *queue, int count) {
    ze_event_pool_handle_t pool;
    ze_event_pool_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, count};
    CHECK(zeEventPoolCreate(context, &desc, 1, &device, &pool));
    ze_event_handle_t *events = calloc(count, sizeof *events);
    for (int i = 0; i < count; i++) {
        CHECK(zeEventCreate(pool, &(ze_event_desc_t){ZE_STRUCTURE_TYPE_EVENT_DESC, .index = i}, &events[i]));
        CHECK(zeCommandListAppendLaunchKernel(queue, kernels[0], &ONE, events[i], 0, NULL));
    }
    CHECK(zeCommandListAppendLaunchKernel(queue, kernels[0], &ONE, NULL, count, events));
    device_wait(queue);
    for (int i = 0; i < count; i++) CHECK(zeEventDestroy(events[i]));
    CHECK(zeEventPoolDestroy(pool));
    free(events);
}

void device_wait(void *queue) { CHECK(zeCommandListHostSynchronize(queue, FOREVER)); }

void *device_allocate(long bytes) {
    void *start;
    ze_device_mem_alloc_desc_t desc = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    CHECK(zeMemAllocDevice(context, &desc, bytes, 0, device, &start));
    return start;
}

void device_free(void *memory) { CHECK(zeMemFree(context, memory)); }
void device_refuse(void *queue) { CHECK(!zeKernelSetGroupSize(kernels[0], 0, 0, 0)); }
