// What the Level Zero programs share.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ze_api.h>

#define CHECK(call) \
    do { \
        ze_result_t status = (call); \
        if (status) fprintf(stderr, "line %d: %#x from %s\n", __LINE__, status, #call), exit(1); \
    } while (0)

#define FOREVER UINT64_MAX

enum { COMPUTE_GROUP, COPY_GROUP };

static ze_driver_handle_t driver;
static ze_device_handle_t device;
static ze_context_handle_t context;
static ze_module_handle_t module;

static inline void set_up(void) {
    CHECK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    CHECK(zeDriverGet(&(uint32_t){1}, &driver));
    CHECK(zeDeviceGet(driver, &(uint32_t){1}, &device));
    CHECK(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
    ze_module_desc_t desc = {ZE_STRUCTURE_TYPE_MODULE_DESC, .inputSize = 6, .pInputModule = (uint8_t *)"module",
                             .pBuildFlags = "-ze-opt-level=2"};
    CHECK(zeModuleCreate(context, device, &desc, &module, NULL));
}

// The test driver refuses this while anything of the context is left.
static inline void tear_down(void) {
    CHECK(zeModuleDestroy(module));
    CHECK(zeContextDestroy(context));
}

static inline ze_kernel_handle_t kernel_named(const char *name) {
    ze_kernel_handle_t kernel;
    CHECK(zeKernelCreate(module, &(ze_kernel_desc_t){ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name}, &kernel));
    return kernel;
}

static inline ze_command_list_handle_t immediate_list(uint32_t group, ze_command_queue_flags_t flags,
                                                      ze_command_queue_mode_t mode) {
    ze_command_queue_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .ordinal = group, .flags = flags, .mode = mode};
    ze_command_list_handle_t list;
    CHECK(zeCommandListCreateImmediate(context, device, &desc, &list));
    return list;
}

static inline void *host_memory(size_t size) {
    void *start;
    CHECK(zeMemAllocHost(context, &(ze_host_mem_alloc_desc_t){ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC}, size, 0, &start));
    return memset(start, 0, size);
}

static inline ze_command_list_handle_t regular_list(uint32_t group, ze_command_list_flags_t flags) {
    ze_command_list_handle_t list;
    ze_command_list_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, NULL, group, flags};
    CHECK(zeCommandListCreate(context, device, &desc, &list));
    return list;
}

static inline ze_command_queue_handle_t queue_of(uint32_t group) {
    ze_command_queue_handle_t queue;
    ze_command_queue_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .ordinal = group};
    CHECK(zeCommandQueueCreate(context, device, &desc, &queue));
    return queue;
}

// Runs the function that the program's argument names.
struct scenario {
    const char *name;
    void (*run)(void);
};
#define SCENARIO(name) {#name, name}

static inline void run_scenario(const struct scenario *all, const char *name) {
    while (strcmp(all->name, name)) all++;
    all->run();
}
