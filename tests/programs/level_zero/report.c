// Launches one kernel, and prints the group size and count that reached the device.

#include "common.h"

int main(void) {
    set_up();
    ze_command_list_handle_t list = immediate_list(COMPUTE_GROUP, 0, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
    ze_kernel_handle_t kernel = kernel_named("report");
    uint32_t *got = host_memory(6 * sizeof *got);
    CHECK(zeKernelSetArgumentValue(kernel, 0, sizeof got, &got));
    CHECK(zeKernelSetGroupSize(kernel, 16, 2, 1));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &(ze_group_count_t){8, 4, 2}, NULL, 0, NULL));
    printf("group_size=%u,%u,%u\ngroup_count=%u,%u,%u\n", got[0], got[1], got[2], got[3], got[4], got[5]);
    CHECK(zeMemFree(context, got));
    CHECK(zeKernelDestroy(kernel));
    CHECK(zeCommandListDestroy(list));
    tear_down();
}
