/* Stands in for an OpenCL runtime. Each call prints its stack, one "address module" a frame, and
 * then an empty line. The frames come from glibc, so these tests do not depend on our unwinder. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdio.h>

static int print_stack(void) {
    void *frames[64];
    for (int i = 0, count = backtrace(frames, 64); i < count; i++) {
        Dl_info unused;
        struct link_map *module;
        dladdr1(frames[i], &unused, (void **)&module, RTLD_DL_LINKMAP);
        printf("%lu %s\n", (unsigned long)frames[i] - 1 - module->l_addr, module->l_name);
    }
    printf("\n");
    return 0;
}

int clFinish(void) { return print_stack(); }
int clGetCommandQueueInfo(void) { return print_stack(); }
int clEnqueueNDRangeKernel(void) { return print_stack(); }
int clSetKernelArg(void) { return print_stack(); }
int clReleaseMemObject(void) { return print_stack(); }

int clReleaseCommandQueue(void) { return 0; }
int clReleaseContext(void) { return 0; }
int clReleaseDevice(void) { return 0; }
int clReleaseEvent(void) { return 0; }
int clRetainMemObject(void) { return 0; }
