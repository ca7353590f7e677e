// Runs every kernel with the work-group size in GROUP_SIZE, to try one without a rebuild.
// It serves SYCL programs too, through the back end that they run on.
//
//     cc -shared -fPIC -I../include -o libgroup_size.so group_size.c
//     GROUP_SIZE=32 acceltrace record --subscriber libgroup_size.so -- PROGRAM

#include <acceltrace_subscriber.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t size;

static void report(acceltrace_call *call, const char *failure) {
    acceltrace_mark_call(call, failure ? failure : "group size changed");
}

static void resize_opencl(acceltrace_call *call, acceltrace_data *data, void *context) {
    uint64_t dimensions;
    const char *failure = acceltrace_get_unsigned(call, "work_dim", &dimensions);
    for (unsigned dimension = 0; dimension < dimensions && !failure; dimension++) {
        char path[32];
        snprintf(path, sizeof path, "local_work_size[%u]", dimension);
        failure = acceltrace_set_unsigned(call, path, dimension == 0 ? size : 1);
    }
    report(call, failure);
}

static void resize_level_zero(acceltrace_call *call, acceltrace_data *data, void *context) {
    report(call, acceltrace_set_unsigned(call, "groupSizeX", size));
}

ACCELTRACE_SUBSCRIBER(host) {
    const char *wanted = getenv("GROUP_SIZE"), *refusal = "set GROUP_SIZE to a number";
    size = wanted ? strtoull(wanted, NULL, 10) : 0;
    if (size == 0) host->refuse(refusal, strlen(refusal));
    host->subscribe(&(acceltrace_subscription){
        .functions = "clEnqueueNDRangeKernel", .changes = 1, .prologue = resize_opencl});
    host->subscribe(&(acceltrace_subscription){
        .functions = "zeKernelSetGroupSize", .changes = 1, .prologue = resize_level_zero});
}
