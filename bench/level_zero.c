// level_zero REPORT CALL COUNT [layer]: the calling thread's CPU time for one call, in ns.
// With `layer`, Intel's tracing layer calls an empty prologue and epilogue around it.

#include <layers/zel_tracing_api.h>
#include <time.h>

#include "../tests/programs/level_zero/common.h"

static void nothing(void) {}

static void enable_layer(void) {
    zel_tracer_handle_t tracer;
    zel_core_callbacks_t callbacks = {
        .Device.pfnGetPropertiesCb = (void *)nothing,
        .CommandList.pfnAppendLaunchKernelCb = (void *)nothing,
        .Kernel = {.pfnSetArgumentValueCb = (void *)nothing, .pfnSetGroupSizeCb = (void *)nothing,
                   .pfnSetIndirectAccessCb = (void *)nothing}};
    CHECK(zelTracerCreate(&(zel_tracer_desc_t){ZEL_STRUCTURE_TYPE_TRACER_DESC, NULL, &tracer}, &tracer));
    CHECK(zelTracerSetPrologues(tracer, &callbacks));
    CHECK(zelTracerSetEpilogues(tracer, &callbacks));
    CHECK(zelTracerSetEnabled(tracer, 1));
}

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

#define MEASURE(function, ...) \
    if (!strcmp(words[2], #function)) \
        for (long index = 0; index < calls; index++) CHECK(function(__VA_ARGS__))

int main(int count, char **words) {
    if (count > 4) setenv("ZE_ENABLE_TRACING_LAYER", "1", 1);
    set_up();
    if (count > 4) enable_layer();
    ze_kernel_handle_t kernel = kernel_named("empty");
    ze_command_list_handle_t list = immediate_list(COMPUTE_GROUP, ZE_COMMAND_QUEUE_FLAG_IN_ORDER, 0);
    ze_device_properties_t properties = {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    long calls = atol(words[3]);

    double start = cpu_ns();
    MEASURE(zeKernelSetArgumentValue, kernel, index & 3, sizeof index, &index);
    MEASURE(zeKernelSetGroupSize, kernel, 1 + (index & 63), 1, 1);
    MEASURE(zeKernelSetIndirectAccess, kernel, index & 7);
    MEASURE(zeDeviceGetProperties, device, &properties);
    MEASURE(zeCommandListAppendLaunchKernel, list, kernel, &(ze_group_count_t){1, 1, 1}, NULL, 0, NULL);
    double each = (cpu_ns() - start) / calls;

    CHECK(zeCommandListHostSynchronize(list, FOREVER));
    FILE *report = fopen(words[1], "w");
    return !report || fprintf(report, "%f", each) < 0 || fclose(report);
}
