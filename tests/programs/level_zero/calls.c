// Makes calls whose arguments, or whose mistakes, a test looks for.

#include <sys/mman.h>
#include <zes_api.h>
#include <zet_api.h>

#include "common.h"

static void *device_memory(const void *extension, size_t size) {
    void *start;
    ze_device_mem_alloc_desc_t desc = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, extension,
                                       ZE_DEVICE_MEM_ALLOC_FLAG_BIAS_CACHED | ZE_DEVICE_MEM_ALLOC_FLAG_BIAS_INITIAL_PLACEMENT};
    CHECK(zeMemAllocDevice(context, &desc, size, 0, device, &start)); // [allocate]
    return start;
}

static void structs(void) {
    // One link is on the heap, and one is of a kind that no header names.
    ze_relaxed_allocation_limits_exp_desc_t *last = malloc(sizeof *last);
    *last = (ze_relaxed_allocation_limits_exp_desc_t){ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC, NULL,
                                                      ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE};
    CHECK(zeMemFree(context, device_memory(&(ze_base_desc_t){0x7e570000, last}, 64)));

    ze_device_ip_version_ext_t ip = {ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT};
    CHECK(zeDeviceGetProperties(device, &(ze_device_properties_t){ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2, &ip}));

    // A count of zero asks for the count alone, so the array stays as it is.
    ze_base_properties_t extension = {0x7e570001};
    ze_command_queue_group_properties_t groups[4] = {{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES},
                                                     {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES, &extension}};
    CHECK(zeDeviceGetCommandQueueGroupProperties(device, &(uint32_t){0}, groups));
    CHECK(zeDeviceGetCommandQueueGroupProperties(device, &(uint32_t){4}, groups));

    ze_kernel_handle_t kernel = kernel_named("add");
    char name[32];
    CHECK(zeKernelGetName(kernel, &(size_t){sizeof name}, name));
    CHECK(zeKernelSetArgumentValue(kernel, 1, sizeof(int), &(int){0x1234}));
    CHECK(zeKernelDestroy(kernel));
}

// The test driver looks at none of these chains.
static void bad_chains(void) {
    ze_base_desc_t loop = {0x7e570000, &loop};
    void *forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(zeMemFree(context, device_memory(&loop, 64)));
    CHECK(zeMemFree(context, device_memory(forbidden, 64)));
    ze_module_desc_t desc = {ZE_STRUCTURE_TYPE_MODULE_DESC, .inputSize = 5, .pInputModule = (uint8_t *)"error",
                             .pBuildFlags = forbidden};
    printf("status=%#x\n", zeModuleCreate(context, device, &desc, &(ze_module_handle_t){0}, NULL));
}

static void other_apis(void) {
    zes_temp_handle_t sensor;
    double celsius;
    CHECK(zesDeviceEnumTemperatureSensors(device, &(uint32_t){1}, &sensor));
    CHECK(zesTemperatureGetState(sensor, &celsius));
    CHECK(zetDeviceGetDebugProperties(device, &(zet_device_debug_properties_t){ZET_STRUCTURE_TYPE_DEVICE_DEBUG_PROPERTIES}));
}

static void lookups(void) {
    __typeof__(zeCommandListAppendMemoryFill) *fill;
    __typeof__(zeDeviceGetStatus) *unknown;
    CHECK(zeDriverGetExtensionFunctionAddress(driver, "zeCommandListAppendMemoryFill", (void **)&fill));
    CHECK(zeDriverGetExtensionFunctionAddress(driver, "zexTestDeviceGetStatus", (void **)&unknown));
    printf("absent=%#x\n", zeDriverGetExtensionFunctionAddress(driver, "zexAbsent", &(void *){0}));
    CHECK(unknown(device));
    ze_command_list_handle_t list = immediate_list(COMPUTE_GROUP, 0, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
    char text[8] = "";
    CHECK(fill(list, text, "ab", 2, 6, NULL, 0, NULL));
    printf("text=%s\n", text);
    CHECK(zeCommandListDestroy(list));
}

static void mistakes(void) {
    ze_command_list_handle_t list = immediate_list(COMPUTE_GROUP, 0, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
    ze_kernel_handle_t kernel = kernel_named("nothing");
    device_memory(NULL, 3 << 20);
    CHECK(zeMemFree(context, device_memory(NULL, 1 << 20)));
    zeKernelSetGroupSize(kernel, 0, 1, 1); // [refused]
    CHECK(zeKernelDestroy(kernel));
    zeCommandListAppendLaunchKernel(list, kernel, &(ze_group_count_t){1, 1, 1}, NULL, 0, NULL); // [destroyed]
    CHECK(zeCommandListDestroy(list));
    CHECK(zeModuleDestroy(module));
    exit(0);
}

int main(int count, char **words) {
    set_up();
    const struct scenario all[] = {SCENARIO(structs), SCENARIO(bad_chains), SCENARIO(other_apis), SCENARIO(lookups),
                                   SCENARIO(mistakes)};
    run_scenario(all, words[1]);
    tear_down();
}
