// Built twice, into libraries whose code is the same and whose lines are not.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

void wait_in_plugin(cl_command_queue queue) {
#ifdef FIRST
    clFinish(queue); // [first]
#else
    clFinish(queue); // [second]
#endif
    asm volatile("");
}
