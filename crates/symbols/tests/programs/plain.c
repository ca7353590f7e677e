#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

static inline __attribute__((always_inline)) void inlined(void) {
    clFinish(0); /* site */
}

__attribute__((noinline)) static void outer(void) {
    inlined(); /* inlined here */
    __asm__ volatile(""); /* Not a tail call. */
}

int main(void) {
    outer();
    clFinish(0); /* site */
    return 0;
}
